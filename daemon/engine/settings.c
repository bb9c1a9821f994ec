#include "engine/settings.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* The length of the first label. An IPv4 address has no short form. */
static size_t short_length(const char *name)
{
	size_t length = strlen(name);

	return strspn(name, "0123456789.") == length ? length : strcspn(name, ".");
}

bool settings_same_node(const char *a, const char *b)
{
	size_t length = short_length(a);

	if (length != short_length(b) || strncasecmp(a, b, length) != 0)
		return false;
	return !a[length] || !b[length] || strcasecmp(a, b) == 0;
}

/* From @low on, the first peer that does not sort before @name, if it is the same node as @wanted.
 */
static const struct peer_setting *match_from(const struct settings *settings, size_t low,
					     const char *name, const char *wanted)
{
	size_t high = settings->peer_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strcasecmp(settings->peers[middle].node, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == settings->peer_count || !settings_same_node(settings->peers[low].node, wanted))
		return NULL;
	return &settings->peers[low];
}

const struct peer_setting *settings_find_peer(const struct settings *settings, const char *name)
{
	const struct peer_setting *peer = match_from(settings, 0, name, name);
	size_t length = short_length(name);
	char other_form[RP_NODE_NAME_BYTES + 1];

	if (peer && strcasecmp(peer->node, name) == 0)
		return peer;

	snprintf(other_form, sizeof(other_form), "%.*s%s", (int)length, name,
		 name[length] ? "" : ".");
	peer = match_from(settings, 0, other_form, name);

	/* A short name that fits nodes in two domains names neither. */
	if (peer && peer + 1 < settings->peers + settings->peer_count &&
	    settings_same_node(peer[1].node, name))
		return NULL;
	return peer;
}

const struct peer_setting *settings_next_peer(const struct settings *settings, const char *name,
					      size_t from)
{
	size_t length = short_length(name);
	char form[RP_NODE_NAME_BYTES + 1];
	const struct peer_setting *peer;

	/* The short name sorts before the full ones, with other names in between. */
	snprintf(form, sizeof(form), "%.*s", (int)length, name);
	peer = match_from(settings, from, form, name);
	snprintf(form, sizeof(form), "%s%s", name, name[length] ? "" : ".");
	return peer ? peer : match_from(settings, from, form, name);
}

uint64_t settings_count_other_nodes(const struct settings *settings)
{
	return settings->peer_count - (settings_find_peer(settings, settings->core.node) != NULL);
}

const char *settings_transport_name(const struct settings *settings)
{
	static const char *const names[] = {
		[TRANSPORT_AUTO] = "auto", [TRANSPORT_RDMA] = "rdma", [TRANSPORT_TCP] = "tcp"
	};

	return names[settings->transport];
}

static bool in_group(const struct credentials *credentials, uint32_t gid)
{
	for (uint32_t i = 0; i < credentials->group_count && i < GROUPS_MAX; i++)
		if (credentials->groups[i] == gid)
			return true;
	return false;
}

bool settings_in_admin_group(const struct settings *settings, const struct credentials *credentials)
{
	return settings->has_admin_group && in_group(credentials, settings->admin_gid);
}

const struct limit_override *settings_find_override(const struct settings *settings, bool is_group,
						    uint32_t id)
{
	struct tree_entry *entry = tree_find(&settings->overrides_by_id, is_group, id);

	return entry ? container_of(entry, struct limit_override, by_id) : NULL;
}

static const struct limit_override *first_for_a_group(const struct settings *settings,
						      const struct credentials *credentials)
{
	const struct limit_override *first = NULL;

	for (uint32_t i = 0; i < credentials->group_count && i < GROUPS_MAX; i++) {
		const struct limit_override *entry =
			settings_find_override(settings, true, credentials->groups[i]);

		if (entry && (!first || entry < first))
			first = entry;
	}
	return first;
}

void settings_limits_for(const struct settings *settings, const struct credentials *credentials,
			 struct tenant_limits *limits)
{
	const struct limit_override *best =
		settings_find_override(settings, false, credentials->uid);

	if (!best)
		best = first_for_a_group(settings, credentials);
	*limits = best ? best->limits : settings->default_limits;
}

void settings_fini(struct settings *settings)
{
	free(settings->peers);
	free(settings->overrides);
	sodium_memzero(settings, sizeof(*settings));
}

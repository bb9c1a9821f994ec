#include "control/admin_peers.h"

#include <errno.h>

#include "control/admin_json.h"
#include "core/link/link.h"

/* Configured peers are keyed by their places, and come before the links of unlisted nodes. */
#define UNLISTED_KEYS (UINT64_C(1) << 32)

static json_t *describe_transport(const struct link *link)
{
	enum path_kind kind = link->path ? link->path->kind : link->last_kind;

	if (!link->path && !link->counters.paths)
		return json_null();
	return admin_text(kind == PATH_RDMA ? "rdma" : "tcp");
}

/* Those that both daemons offered on the latest path. */
static json_t *describe_features(const struct link *link)
{
	json_t *names = link->counters.paths ? json_array() : json_null();

	if (link->terms.features & WIRE_FEATURE_OPTIONAL_ENTRIES)
		json_array_append_new(names, admin_text("optional-entries"));
	return names;
}

static json_t *describe_link_counters(const struct link_counters *counters)
{
	struct admin_field fields[] = {
		{ "sent_bytes", admin_number(counters->sent_bytes) },
		{ "received_bytes", admin_number(counters->received_bytes) },
		{ "copied_bytes", admin_number(counters->copied_bytes) },
		{ "sent_frames", admin_number(counters->sent_frames) },
		{ "received_frames", admin_number(counters->received_frames) },
		{ "paths", admin_number(counters->paths) },
	};

	return admin_object(fields, array_length(fields));
}

static json_t *describe_path_counters(const struct path_counters *counters)
{
	struct admin_field fields[] = {
		{ "work_requests", admin_number(counters->work_requests) },
		{ "doorbells", admin_number(counters->doorbells) },
		{ "completions", admin_number(counters->completions) },
	};

	return admin_object(fields, array_length(fields));
}

static json_t *describe_link(const char *name, const struct endpoint *endpoint,
			     const struct link *link)
{
	static const char *const states[] = { [LINK_IDLE] = "idle",
					      [LINK_CONNECTING] = "connecting",
					      [LINK_UP] = "up",
					      [LINK_DOWN] = "down" };
	const struct path *path = link->path;
	struct admin_field fields[] = {
		{ "node", admin_text(name) },
		{ "address", admin_endpoint(endpoint) },
		{ "state", admin_text(states[link_state(link)]) },
		{ "transport", describe_transport(link) },
		{ "device", admin_text(path ? path->device : NULL) },
		{ "reason", admin_text(path ? path->description : NULL) },
		{ "error", admin_text(link->error.text) },
		{ "last_error", admin_text(link->last_error.text) },
		{ "incarnation", admin_incarnation(link->saved.incarnation) },
		{ "wire_version", admin_number_if(link->counters.paths, link->terms.version) },
		{ "features", describe_features(link) },
		{ "round_trip_ns", admin_number_if(link->ping_answered, link->round_trip_ns) },
		{ "channels", admin_number(link->channel_count) },
		{ "queued_bytes", admin_number(link->queued_bytes) },
		{ "inflight_bytes",
		  admin_number(path ? link->path_sent_bytes - link->path_acked_bytes : 0) },
		{ "reconnects", admin_number(max_u64(link->counters.paths, 1) - 1) },
		{ "counters", describe_link_counters(&link->counters) },
		{ "path_counters", path ? describe_path_counters(&path->counters) : json_null() },
	};

	return admin_object(fields, array_length(fields));
}

static json_t *describe_any_link(const struct admin_item *item)
{
	const struct link *link = item->object;

	return describe_link(link->saved.node, NULL, link);
}

static struct admin_item link_after(const struct admin_call *call, uint64_t key)
{
	struct tree_entry *entry = tree_seek(&call->setup->core->links_by_id, key + 1, 0);

	if (!entry)
		return (struct admin_item){ 0 };
	return (struct admin_item){ entry->major, container_of(entry, struct link, by_id) };
}

const struct admin_listing admin_link_listing = { link_after, describe_any_link };

static json_t *describe_peer(const struct admin_item *item)
{
	static const struct link never_used;
	const struct admin_setup *setup = item->object;
	const struct peer_setting *peer;
	const struct link *link;

	if (item->key > UNLISTED_KEYS)
		return describe_any_link(item);
	peer = &setup->settings->peers[item->key - 1];
	link = link_find(setup->core, peer->node);
	return describe_link(peer->node, &peer->endpoint, link ? link : &never_used);
}

static bool is_this_node(const struct admin_setup *setup, const char *name)
{
	return strcmp(name, ".") == 0 || settings_same_node(name, setup->core->settings.node);
}

static void refuse_node(struct admin_call *call)
{
	cause_set(
		&call->cause, -ENXIO,
		"there is no node \"%.100s\"; check the name, or add it under \"peers\" in the configuration",
		call->request.node);
}

/* Of the links that may be to the request's node, if it names one. */
static struct admin_item named_link_after(const struct admin_call *call, uint64_t id)
{
	const struct core *core = call->setup->core;
	const char *wanted = call->request.node;
	struct tree_entry *entry;
	struct link *link;

	if (!*wanted)
		return link_after(call, id);
	entry = tree_seek_within(&core->links_by_label, link_label_key(core, wanted), id + 1);
	if (!entry)
		return (struct admin_item){ 0 };
	link = container_of(entry, struct link, by_label);
	return (struct admin_item){ link->saved.id,
				    settings_same_node(wanted, link->saved.node) ? link : NULL };
}

static struct admin_item unlisted_after(const struct admin_call *call, uint64_t id)
{
	struct admin_item item = named_link_after(call, id);
	const struct link *link = item.object;
	const struct peer_setting *peer =
		link ? settings_find_peer(call->setup->settings, link->saved.node) : NULL;

	if (peer && strcmp(peer->node, link->saved.node) == 0)
		item.object = NULL;
	if (item.key)
		item.key += UNLISTED_KEYS;
	return item;
}

static struct admin_item peer_after(const struct admin_call *call, uint64_t key)
{
	const struct admin_setup *setup = call->setup;
	const struct settings *settings = setup->settings;
	const char *wanted = call->request.node;
	const struct peer_setting *peer = NULL;

	if (key < settings->peer_count)
		peer = *wanted ? settings_next_peer(settings, wanted, key) : &settings->peers[key];
	if (!peer)
		return unlisted_after(call, key - min_u64(key, UNLISTED_KEYS));
	return (struct admin_item){ (uint64_t)(peer - settings->peers) + 1,
				    peer == settings_find_peer(settings, setup->core->settings.node)
					    ? NULL
					    : (void *)setup };
}

int admin_peers(struct admin_call *call)
{
	static const struct admin_listing peers = { peer_after, describe_peer };
	const struct admin_setup *setup = call->setup;
	const char *wanted = call->request.node;
	int err = admin_page_write(call, &peers);

	if (err || !*wanted || call->request.id || !admin_page_is_empty(call))
		return err;
	if (is_this_node(setup, wanted))
		return cause_set(&call->cause, -ENXIO,
				 "\"%.100s\" is this node, not a peer; see \"ringpostctl status\"",
				 wanted);
	refuse_node(call);
	return -ENXIO;
}

struct link *admin_link_named(struct admin_call *call)
{
	const struct admin_setup *setup = call->setup;
	const char *name = call->request.node;
	const struct peer_setting *peer = settings_find_peer(setup->settings, name);
	struct link *link;

	if (is_this_node(setup, name))
		return setup->core->self;
	link = peer ? link_get(setup->core, peer->node) : link_find(setup->core, name);
	if (!link && peer)
		cause_set(&call->cause, -ENOMEM, "the daemon has no room for another link");
	else if (!link)
		refuse_node(call);
	return link;
}

json_t *admin_describe_ping(const struct link *link)
{
	bool self = link_is_self(link);
	struct admin_field fields[] = {
		{ "node", admin_text(self ? link->core->settings.node : link->saved.node) },
		{ "transport", self ? admin_text("local") : describe_transport(link) },
		{ "round_trip_ns", admin_number(link->round_trip_ns) },
	};

	return admin_object(fields, array_length(fields));
}

#include "core/channel/pending_open.h"

#include <stdlib.h>

#include "core/memory/quota.h"

static uint64_t name_key(const struct core *core, const char *port)
{
	return table_hash_text(&core->ports_by_name, port);
}

struct pending_open *pending_open_new(struct channel *channel, uint32_t owner_uid, const char *port,
				      const struct credentials *opener)
{
	size_t group_bytes = opener->group_count * sizeof(opener->groups[0]);
	struct pending_open *open = malloc(sizeof(*open) + group_bytes);

	if (!open)
		return NULL;
	*open = (struct pending_open){ .channel = channel,
				       .port = port,
				       .owner_uid = owner_uid,
				       .group_count = opener->group_count };
	memcpy(open->groups, opener->groups, group_bytes);
	return open;
}

void pending_open_list(struct core *core, struct pending_open *open)
{
	tree_insert(&core->pending_opens, &open->by_name, open->owner_uid,
		    name_key(core, open->port));
}

void pending_open_list_put_off(struct tenant *payer, struct pending_open *open)
{
	open->payer = tenant_ref(payer);
	tree_insert(&payer->put_off_opens, &open->by_name, open->owner_uid,
		    name_key(payer->core, open->port));
}

void pending_open_free(struct core *core, struct pending_open **open)
{
	struct tenant *payer;

	if (!*open)
		return;
	payer = (*open)->payer;
	tree_remove(payer ? &payer->put_off_opens : &core->pending_opens, &(*open)->by_name);
	if (payer)
		tenant_put(payer);
	free(*open);
	*open = NULL;
}

static struct pending_open *first_in(const struct core *core, const struct tree *opens,
				     uint32_t owner_uid, const char *port)
{
	uint64_t key = name_key(core, port);

	for (struct tree_entry *entry = tree_find(opens, owner_uid, key);
	     entry && entry->major == owner_uid && entry->minor == key; entry = tree_next(entry)) {
		struct pending_open *open = container_of(entry, struct pending_open, by_name);

		if (strcmp(open->port, port) == 0)
			return open;
	}
	return NULL;
}

struct pending_open *pending_open_first(struct core *core, uint32_t owner_uid, const char *port)
{
	return first_in(core, &core->pending_opens, owner_uid, port);
}

struct pending_open *pending_open_first_put_off(struct tenant *payer, uint32_t owner_uid,
						const char *port)
{
	if (!payer->put_off_opens.count)
		return NULL;
	return first_in(payer->core, &payer->put_off_opens, owner_uid, port);
}

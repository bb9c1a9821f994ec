#include "core/channel/pending_open.h"

#include <stdlib.h>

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

void pending_open_free(struct core *core, struct pending_open **open)
{
	if (!*open)
		return;
	tree_remove(&core->pending_opens, &(*open)->by_name);
	free(*open);
	*open = NULL;
}

struct pending_open *pending_open_first(struct core *core, uint32_t owner_uid, const char *port)
{
	uint64_t key = name_key(core, port);

	for (struct tree_entry *entry = tree_find(&core->pending_opens, owner_uid, key);
	     entry && entry->major == owner_uid && entry->minor == key; entry = tree_next(entry)) {
		struct pending_open *open = container_of(entry, struct pending_open, by_name);

		if (strcmp(open->port, port) == 0)
			return open;
	}
	return NULL;
}

#include "core/channel/pending_open.h"

#include <stdlib.h>

struct pending_open *pending_open_new(struct core *core, struct channel *channel,
				      uint32_t owner_uid, const char *port,
				      const struct credentials *opener)
{
	size_t group_bytes = opener->group_count * sizeof(opener->groups[0]);
	struct pending_open *open = malloc(sizeof(*open) + group_bytes);

	if (!open)
		return NULL;
	open->channel = channel;
	open->port = port;
	open->group_count = opener->group_count;
	memcpy(open->groups, opener->groups, group_bytes);
	table_insert(&core->pending_opens, &open->by_name, owner_uid,
		     table_hash_text(&core->pending_opens, port));
	return open;
}

void pending_open_free(struct core *core, struct pending_open **open)
{
	if (!*open)
		return;
	table_remove(&core->pending_opens, &(*open)->by_name);
	free(*open);
	*open = NULL;
}

static struct pending_open *first_from(struct table *table, struct table_entry *entry,
				       const char *port)
{
	for (; entry; entry = table_find_newer(table, entry)) {
		struct pending_open *open = container_of(entry, struct pending_open, by_name);

		if (strcmp(open->port, port) == 0)
			return open;
	}
	return NULL;
}

struct pending_open *pending_open_first(struct core *core, uint32_t owner_uid, const char *port)
{
	struct table *table = &core->pending_opens;

	return first_from(table, table_find_oldest(table, owner_uid, table_hash_text(table, port)),
			  port);
}

struct pending_open *pending_open_next(struct core *core, const struct pending_open *open)
{
	struct table *table = &core->pending_opens;

	return first_from(table, table_find_newer(table, &open->by_name), open->port);
}

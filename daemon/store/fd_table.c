#include "store/fd_table.h"

#include <errno.h>
#include <stdlib.h>

#include "store/descriptor.h"

void fd_table_init(struct fd_table *fd_table)
{
	*fd_table = (struct fd_table){ 0 };
	list_init(&fd_table->items);
}

void fd_table_fini(struct fd_table *fd_table)
{
	list_for_each(node, &fd_table->items) {
		struct fd_table_item *item = container_of(node, struct fd_table_item, node);

		descriptor_close(fd_table_take(fd_table, item->kind, item->id));
	}
}

int fd_table_put(struct fd_table *fd_table, uint32_t kind, uint64_t id, int fd)
{
	struct fd_table_item *item = malloc(sizeof(*item));

	if (!item) {
		descriptor_close(fd);
		return -ENOMEM;
	}
	descriptor_close(fd_table_take(fd_table, kind, id));
	*item = (struct fd_table_item){ .kind = kind, .id = id, .fd = fd };
	list_init(&item->node);
	list_append(&fd_table->items, &item->node);
	table_insert(&fd_table->names, &item->by_name, kind, id);
	return 0;
}

int fd_table_take(struct fd_table *fd_table, uint32_t kind, uint64_t id)
{
	struct table_entry *entry = table_find(&fd_table->names, kind, id);
	struct fd_table_item *item;
	int fd;

	if (!entry)
		return -ENOENT;
	item = container_of(entry, struct fd_table_item, by_name);
	fd = item->fd;
	table_remove(&fd_table->names, entry);
	list_remove(&item->node);
	free(item);
	return fd;
}

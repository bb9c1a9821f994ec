#include "store/shelf.h"

#include <errno.h>
#include <stdlib.h>

#include "store/descriptor.h"

void shelf_init(struct shelf *shelf)
{
	*shelf = (struct shelf){ 0 };
	list_init(&shelf->items);
}

void shelf_fini(struct shelf *shelf)
{
	list_for_each(node, &shelf->items) {
		struct shelf_item *item = container_of(node, struct shelf_item, node);

		descriptor_close(shelf_take(shelf, item->kind, item->id));
	}
}

int shelf_put(struct shelf *shelf, uint32_t kind, uint64_t id, int fd)
{
	struct shelf_item *item = malloc(sizeof(*item));

	if (!item) {
		descriptor_close(fd);
		return -ENOMEM;
	}
	descriptor_close(shelf_take(shelf, kind, id));
	*item = (struct shelf_item){ .kind = kind, .id = id, .fd = fd };
	list_init(&item->node);
	list_append(&shelf->items, &item->node);
	table_insert(&shelf->names, &item->by_name, kind, id);
	return 0;
}

int shelf_take(struct shelf *shelf, uint32_t kind, uint64_t id)
{
	struct table_entry *entry = table_find(&shelf->names, kind, id);
	struct shelf_item *item;
	int fd;

	if (!entry)
		return -ENOENT;
	item = container_of(entry, struct shelf_item, by_name);
	fd = item->fd;
	table_remove(&shelf->names, entry);
	list_remove(&item->node);
	free(item);
	return fd;
}

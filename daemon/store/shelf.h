/* A set of named descriptors, which it owns. */
#ifndef STORE_SHELF_H
#define STORE_SHELF_H

#include "base/list.h"
#include "base/table.h"

/* The letters are part of the names that a successor inherits. */
enum stored_kind {
	STORED_STATE = 'S',
	STORED_ACTIVATED = 'A', /* the clients' listener, when a socket unit owns it */
	STORED_CLIENT_LISTENER = 'U',
	STORED_PEER_LISTENER = 'T',
	STORED_ARENA = 'm',
	STORED_SOCKET = 's',
	STORED_WAKE = 'w',
	STORED_LOCAL = 'l',
};

struct shelf_item {
	struct list node;
	struct table_entry by_name;
	uint32_t kind; /* enum stored_kind, or one of a later version */
	uint64_t id;
	int fd;
};

struct shelf {
	struct list items;
	struct table names;
};

void shelf_init(struct shelf *shelf);
/* Closes all that is left. */
void shelf_fini(struct shelf *shelf);

/* Takes over @fd, even on failure, and closes any descriptor that had the name. */
int shelf_put(struct shelf *shelf, uint32_t kind, uint64_t id, int fd);

/* Gives up the descriptor, or returns -ENOENT. */
int shelf_take(struct shelf *shelf, uint32_t kind, uint64_t id);

#endif

/* A set of named descriptors, which it owns. */
#ifndef STORE_FD_TABLE_H
#define STORE_FD_TABLE_H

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

struct fd_table_item {
	struct list node;
	struct table_entry by_name;
	uint32_t kind; /* enum stored_kind, or one of a later version */
	uint64_t id;
	int fd;
};

struct fd_table {
	struct list items;
	struct table names;
};

void fd_table_init(struct fd_table *fd_table);
/* Closes all that is left. */
void fd_table_fini(struct fd_table *fd_table);

/* Takes over @fd, even on failure, and closes any descriptor that had the name. */
int fd_table_put(struct fd_table *fd_table, uint32_t kind, uint64_t id, int fd);

/* Gives up the descriptor, or returns -ENOENT. */
int fd_table_take(struct fd_table *fd_table, uint32_t kind, uint64_t id);

#endif

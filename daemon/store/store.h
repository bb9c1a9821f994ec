/*
 * The descriptors that outlive this daemon, kept by systemd or by `ringpostd --supervise`.
 *
 * Each change is one packet in a queue that the service manager empties, in order, before it starts
 * a successor. So a descriptor is safe as soon as store_add() has returned. Event-loop thread only.
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "base/cause.h"
#include "store/fd_table.h"

#define STORE_ANY_KIND 0

enum service_manager {
	MANAGER_NONE,
	MANAGER_SUPERVISOR,
	MANAGER_SYSTEMD
};

struct store {
	enum service_manager manager;
	struct fd_table inherited; /* what nobody has claimed yet */
	int supervisor;		   /* the socket to it */
	size_t name_bytes;	   /* what the names take up in a successor's environment */
};

/* Finds the manager, and what it has passed on. Changes the environment: call it before threads. */
int store_init(struct store *store, struct cause *cause);
/* Leaves what is stored in the store. */
void store_fini(struct store *store);

/* The caller keeps @fd. */
int store_add(struct store *store, enum stored_kind kind, uint64_t id, int fd, struct cause *cause);
/* Call it once for each descriptor that was added or claimed. */
void store_remove(struct store *store, enum stored_kind kind, uint64_t id);

/* Returns an inherited descriptor, which stays stored, or -ENOENT. */
int store_claim(struct store *store, enum stored_kind kind, uint64_t id);
bool store_has_inherited(const struct store *store, enum stored_kind kind, uint64_t id);
/* Hangs up on, and removes, what is inherited and unclaimed. Returns how many there were. */
size_t store_drop_unclaimed(struct store *store, uint32_t kind);

/* "systemd", "supervise" or "none". */
const char *store_manager_name(const struct store *store);

#endif

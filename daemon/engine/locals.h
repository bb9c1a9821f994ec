/* The files of local channels: one descriptor each, which is also in the store. */
#ifndef ENGINE_LOCALS_H
#define ENGINE_LOCALS_H

#include "base/host.h"
#include "store/store.h"

struct locals {
	struct host *host;
	struct store *store;
	struct list files;
};

struct local {
	struct list node;
	struct host *host;
	struct job close, reclaim;
	int fd;
	bool released;

	/* The worker has these while @reclaiming. */
	bool reclaiming, barrier_reaches_apps;
	bool emptied;	    /* the last reclaim left nothing behind */
	uint64_t heads_sum; /* the sum of both heads when it began */
};

void locals_init(struct locals *locals, struct host *host, struct store *store);
/* Closes the files that are left, which stay stored. */
void locals_fini(struct locals *locals);

/*
 * These serve the core_ops of the same names; *@file is a struct local. @tenant_fds is about how
 * many descriptors the opener's tenant has, and the work on the file takes the turns of @uid.
 */
int local_create(struct locals *locals, uint64_t id, uint64_t window_bytes, uint32_t uid,
		 uint64_t tenant_fds, void **file, struct cause *cause);
int local_restore(struct locals *locals, uint64_t id, uint32_t uid, void **file);
void local_release(struct locals *locals, uint64_t id, struct local *local);
/* Starts a reclaim, and answers for the one before it. */
bool local_reclaim(struct locals *locals, struct local *local, bool barrier_reaches_apps);

#endif

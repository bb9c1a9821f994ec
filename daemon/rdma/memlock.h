/* Shares RLIMIT_MEMLOCK between links and regions, so that neither can keep the other out. */
#ifndef RDMA_MEMLOCK_H
#define RDMA_MEMLOCK_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/cause.h"

#define MEMLOCK_REMEDY "raise it with LimitMEMLOCK= in the unit or with ulimit -l"

struct memlock {
	uint64_t limit_bytes; /* UINT64_MAX if there is none */
	uint64_t link_bytes, region_bytes;
};

/* Raises the soft limit to the hard one. */
void memlock_init(struct memlock *memlock);
/* Fails if not even one link fits. */
int memlock_check(const struct memlock *memlock, struct cause *cause);
/* Whether @context registers beyond the limit. No other thread may be registering. */
bool memlock_is_exempt(struct ibv_context *context);

/* What regions may hold in all; never less than they do. */
uint64_t memlock_region_limit(const struct memlock *memlock);
/* The caller refunds by subtracting from the field. */
bool memlock_charge_region(struct memlock *memlock, uint64_t bytes, bool optional);
int memlock_charge_link(struct memlock *memlock, uint64_t bytes, struct cause *cause);

/* The size of the whole pages that a range touches. */
uint64_t memlock_cost(const void *base, uint64_t length);

#endif

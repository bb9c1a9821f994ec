/*
 * Counts what each tenant, a uid, holds. A tenant lives while anything refers to it, and each
 * charge lives in the object that it pays for.
 */
#ifndef CORE_MEMORY_QUOTA_H
#define CORE_MEMORY_QUOTA_H

#include "core/memory/refund.h"
#include "core/timer.h"

enum resource {
	RESOURCE_MEMORY,
	RESOURCE_CHANNELS,
	RESOURCE_PORTS,
	RESOURCE_CLIENTS,
	RESOURCES
};

struct tenant_limits {
	uint64_t most[RESOURCES];  /* memory is in bytes */
	uint64_t rate_bytes_per_s; /* over all links; 0 for no cap */
	uint32_t weight;	   /* its share of a link, from 1 to 1000 */
};

struct quota {
	uint64_t used; /* above the limit only if that was lowered */
};

struct tenant {
	struct core *core;
	struct list node;
	struct tree_entry by_uid;
	uint32_t uid, references;
	struct tenant_limits limits;
	struct quota quotas[RESOURCES];
	struct work_queue work; /* what it has the loop do */
	struct timer_set timers;
	uint64_t scope_ranges, scope_bytes; /* of ended scopes; part of its memory */
	double rate_credit_bytes;
	uint64_t rate_refill_ns;
	uint64_t slab_bytes[PURPOSES]; /* part of its memory */
	uint64_t uncharged_slots;      /* of its clients: see channel/control_area.h */
	struct refunds refunds;
	struct tree put_off_opens; /* see channel/pending_open.h */
	enum pressure pressure;	   /* on its own limit */

	/* For stream/reclaim.c, which goes round the streams that it pays for. */
	struct list elastic_streams, elastic_node;
	uint64_t elastic_rings; /* how many those are */
	struct work sweep;
	uint64_t ticks_owed, reliefs_owed; /* to so many of them, from the first on */
	enum pressure relief;		   /* what the present rebalancing asks of it */
};

struct charge {
	struct tenant *tenant; /* holds a reference; NULL when empty */
	enum resource resource;
	uint64_t amount;
	struct closing closing;
};

/* Returns a new reference, or NULL without memory. */
struct tenant *tenant_get(struct core *core, const struct credentials *credentials);
struct tenant *tenant_ref(struct tenant *tenant);
void tenant_put(struct tenant *tenant);

static inline uint64_t quota_room(const struct tenant *tenant, enum resource resource)
{
	uint64_t most = tenant->limits.most[resource];

	return most - min_u64(most, tenant->quotas[resource].used);
}

/* Counts and logs a refusal of @amount more, and returns -EDQUOT. */
int quota_refuse(struct tenant *tenant, enum resource resource, uint64_t amount,
		 struct cause *cause);
/* -EDQUOT if @tenant cannot take @amount more: it refuses, or puts the request off (refund.h). */
int quota_check(struct tenant *tenant, enum resource resource, uint64_t amount,
		struct cause *cause);

/* Fills @charge, after refunding what it held. Checks no limit. */
void charge_set(struct charge *charge, struct tenant *tenant, enum resource resource,
		uint64_t amount);

/* Nobody holds what @charge pays for, so a request may wait for it. Harmless if it is empty. */
void charge_expect_refund(struct charge *charge);

/* Refunds and empties @charge. Harmless if it is empty. */
void charge_release(struct charge *charge);

#endif

/*
 * Counts what each tenant, a uid, holds. A tenant lives while anything refers to it, and each
 * charge lives in the object that it pays for.
 */
#ifndef CORE_MEMORY_QUOTA_H
#define CORE_MEMORY_QUOTA_H

#include "core/context.h"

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
	uint64_t sent_bytes, received_bytes;
	uint64_t scope_ranges, scope_bytes; /* of ended scopes; part of its memory */
	double rate_credit_bytes;
	uint64_t rate_refill_ns;
	uint64_t elastic_rings; /* counted while memory is being rebalanced */
	enum pressure pressure; /* on its own limit */
	enum pressure relief;	/* what the present rebalancing asks of it */
};

struct charge {
	struct tenant *tenant; /* holds a reference; NULL when empty */
	enum resource resource;
	uint64_t amount;
};

/* Returns a new reference, or NULL without memory. */
struct tenant *tenant_get(struct core *core, const struct credentials *credentials);
struct tenant *tenant_ref(struct tenant *tenant);
void tenant_put(struct tenant *tenant);

/* Returns -EDQUOT, which it counts and logs, if @tenant cannot take @amount more. */
int quota_check(struct tenant *tenant, enum resource resource, uint64_t amount,
		struct cause *cause);

/* Fills @charge, after refunding what it held. Checks no limit. */
void charge_set(struct charge *charge, struct tenant *tenant, enum resource resource,
		uint64_t amount);

/* Refunds and empties @charge. Harmless if it is empty. */
void charge_release(struct charge *charge);

#endif

#include "core/memory/budget.h"

#include <errno.h>
#include <inttypes.h>

#define KEPT_FROM_BUFFERS_MAX_BYTES (64 * MIB)
#define KEPT_FOR_NEWCOMERS_MAX_BYTES (32 * MIB)
/* A user with this part of the node's memory on its way back gets no large slab until it is back.
 */
#define GARBAGE_DIVISOR 16
#define LARGE_BYTES MIB

struct demand {
	struct tenant *payer;
	struct path *path;
	enum purpose purpose;
	uint64_t own_refund, shared_refund; /* are taken to have come */
};

static uint64_t less(uint64_t bytes, uint64_t by)
{
	return bytes - min_u64(bytes, by);
}

static uint64_t room_in_shared(const struct demand *demand, uint64_t limit, uint64_t used)
{
	uint64_t left = less(limit, less(used, demand->shared_refund));
	uint64_t floors = less(demand->payer->slab_bytes[PURPOSE_FLOOR], demand->own_refund);

	if (demand->purpose == PURPOSE_RING)
		return less(left, limit - budget_elastic_part(limit));
	if (demand->purpose == PURPOSE_BUFFER)
		return less(left, min_u64(limit / 4, KEPT_FROM_BUFFERS_MAX_BYTES));
	return max_u64(less(left, min_u64(limit / 8, KEPT_FOR_NEWCOMERS_MAX_BYTES)),
		       less(left, floors) / 2);
}

static uint64_t node_room(const struct demand *demand)
{
	const struct core *core = demand->payer->core;

	return room_in_shared(demand, core->settings.memory_bytes, core->memory_used_bytes);
}

static uint64_t shared_room(const struct demand *demand)
{
	uint64_t used = 0, limit = UINT64_MAX;

	if (demand->path)
		demand->path->ops->pin_budget(demand->path, &used, &limit);
	return min_u64(node_room(demand), room_in_shared(demand, limit, used));
}

static uint64_t own_room(const struct demand *demand)
{
	uint64_t limit = demand->payer->limits.most[RESOURCE_MEMORY];

	return less(demand->purpose == PURPOSE_RING ? budget_elastic_part(limit) : limit,
		    less(demand->payer->quotas[RESOURCE_MEMORY].used, demand->own_refund));
}

static uint64_t room_after(struct demand demand, uint64_t own_refund, uint64_t shared_refund)
{
	demand.own_refund = own_refund;
	demand.shared_refund = shared_refund;
	return min_u64(own_room(&demand), shared_room(&demand));
}

void budget_press(struct tenant *payer, struct path *path, uint64_t bytes, enum pressure pressure)
{
	const struct demand ring = { .payer = payer, .path = path, .purpose = PURPOSE_RING };
	struct core *core = payer->core;
	/* What other tenants give up is no use to one that has reached its own limit. */
	bool own_limit_binds = own_room(&ring) < min_u64(bytes, shared_room(&ring));
	enum pressure *on = own_limit_binds ? &payer->pressure : &core->pressure;

	if (own_limit_binds && !payer->elastic_rings)
		return;
	if (pressure > *on)
		*on = pressure;
	core->relieve_ns = min_u64(core->relieve_ns, core->relieved_ns + BUDGET_RELIEF_NS);
}

static int refuse(const struct demand *demand, uint64_t bytes, struct cause *cause)
{
	struct core *core = demand->payer->core;
	enum rp_limit limit = RP_LIMIT_NODE_BUDGET;
	struct cause why;

	if (own_room(demand) < bytes)
		return quota_refuse(demand->payer, RESOURCE_MEMORY, bytes, cause);
	if (node_room(demand) < bytes) {
		cause_set(
			&why, 0,
			"node %s has used %" PRIu64 " of its %" PRIu64
			" bytes of channel memory, and keeps some for other users' channels; close "
			"channels, or raise \"memory: budget\"",
			core->settings.node, core->memory_used_bytes, core->settings.memory_bytes);
	} else {
		limit = RP_LIMIT_MEMLOCK;
		core->counters.memlock_refusals++;
		cause_set(&why, 0,
			  "node %s cannot pin %" PRIu64 " more bytes; close channels, or raise the "
			  "daemon's memlock limit (LimitMEMLOCK=, ulimit -l)",
			  core->settings.node, bytes);
	}
	core->counters.quota_refusals++;
	log_warning(core->log, "memory-exhausted", "%s", why.text);
	return cause_blame(cause, limit, cause_set(cause, -EDQUOT, "%s", why.text));
}

static enum prospect prospect_of(const struct demand *demand, uint64_t bytes)
{
	const struct tenant *payer = demand->payer;
	const struct core *core = payer->core;
	uint64_t own = payer->refunds.releasing_bytes, shared = core->releasing_bytes;

	if (room_after(*demand, own, own) >= bytes)
		return PROSPECT_OWN_RELEASE;
	if (room_after(*demand, own, shared) >= bytes)
		return PROSPECT_RELEASE;
	own += payer->slab_bytes[PURPOSE_RING];
	shared += core->slab_bytes[PURPOSE_RING];
	/* Nobody knows how many slabs a closed channel will leave empty. */
	if (core->closing_count && core->now_ns - core->closed_ns < CLOSING_PATIENCE_NS)
		shared = UINT64_MAX;
	return room_after(*demand, own, shared) >= bytes ? PROSPECT_GIVING_WAY : PROSPECT_NONE;
}

int budget_check(struct tenant *payer, struct path *path, uint64_t bytes, enum purpose purpose,
		 uint64_t *room, struct cause *cause)
{
	const struct demand demand = { .payer = payer, .path = path, .purpose = purpose };
	const struct demand ring = { .payer = payer, .path = path, .purpose = PURPOSE_RING };
	uint64_t garbage = payer->refunds.releasing_bytes;
	const struct core *core = payer->core;
	enum prospect prospect;

	*room = room_after(demand, 0, 0);
	if (purpose == PURPOSE_RING)
		return *room >= bytes ? 0 : -EDQUOT;
	if (*room >= bytes) {
		/* Or a user who frees faster than slabs come back would fill the node with them. */
		if (bytes >= LARGE_BYTES &&
		    garbage > core->settings.memory_bytes / GARBAGE_DIVISOR &&
		    refunds_await_release(&payer->refunds))
			return -EDQUOT;
		/* What reaches into the reserve makes rings give way before it is spent. */
		if (room_after(ring, garbage, core->releasing_bytes) < bytes)
			budget_press(payer, path, bytes, PRESSURE_STARVED);
		return 0;
	}
	prospect = prospect_of(&demand, bytes);
	if (prospect != PROSPECT_OWN_RELEASE)
		budget_press(payer, path, bytes, PRESSURE_STARVED);
	if (room_after(demand, UINT64_MAX, UINT64_MAX) >= bytes &&
	    refunds_await(&payer->refunds, prospect))
		return -EDQUOT;
	return refuse(&demand, bytes, cause);
}

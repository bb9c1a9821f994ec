#include "core/memory/budget.h"

#include <errno.h>
#include <inttypes.h>

static uint64_t room_in(uint64_t limit, uint64_t used, bool elastic)
{
	limit = elastic ? budget_elastic_part(limit) : limit;
	return limit > used ? limit - used : 0;
}

static uint64_t node_room(const struct core *core, bool elastic)
{
	return room_in(core->settings.memory_bytes, core->memory_used_bytes, elastic);
}

static uint64_t pin_room(struct path *path, bool elastic)
{
	uint64_t used = 0, limit = UINT64_MAX;

	if (path)
		path->ops->pin_budget(path, &used, &limit);
	return room_in(limit, used, elastic);
}

static uint64_t own_room(const struct tenant *payer, bool elastic)
{
	return room_in(payer->limits.most[RESOURCE_MEMORY], payer->quotas[RESOURCE_MEMORY].used,
		       elastic);
}

static uint64_t shared_room(const struct core *core, struct path *path, bool elastic)
{
	return min_u64(node_room(core, elastic), pin_room(path, elastic));
}

static uint64_t room_for(struct tenant *payer, struct path *path, bool elastic)
{
	return min_u64(own_room(payer, elastic), shared_room(payer->core, path, elastic));
}

void budget_press(struct tenant *payer, struct path *path, uint64_t bytes, enum pressure pressure)
{
	struct core *core = payer->core;
	/* What other tenants give up is no use to one that has reached its own limit. */
	bool own_limit_binds =
		own_room(payer, true) < min_u64(bytes, shared_room(core, path, true));
	enum pressure *on = own_limit_binds ? &payer->pressure : &core->pressure;

	if (pressure > *on)
		*on = pressure;
	core->relieve_ns = min_u64(core->relieve_ns, core->relieved_ns + BUDGET_RELIEF_NS);
}

static int refuse_floor(struct tenant *payer, uint64_t bytes, struct cause *cause)
{
	int err = quota_check(payer, RESOURCE_MEMORY, bytes, cause);
	struct core *core = payer->core;
	struct cause why;

	if (err)
		return err;
	if (node_room(core, false) < bytes) {
		cause_set(&why, 0,
			  "node %s has used %" PRIu64 " of its %" PRIu64
			  " bytes of channel memory; close channels, or raise \"memory: budget\"",
			  core->settings.node, core->memory_used_bytes,
			  core->settings.memory_bytes);
	} else {
		core->counters.memlock_refusals++;
		cause_set(&why, 0,
			  "node %s cannot pin %" PRIu64 " more bytes; close channels, or raise the "
			  "daemon's memlock limit (LimitMEMLOCK=, ulimit -l)",
			  core->settings.node, bytes);
	}
	core->counters.quota_refusals++;
	log_warning(core->log, "memory-exhausted", "%s", why.text);
	return cause_set(cause, -EDQUOT, "%s", why.text);
}

int budget_check(struct tenant *payer, struct path *path, uint64_t bytes, bool elastic,
		 uint64_t *room, struct cause *cause)
{
	*room = room_for(payer, path, elastic);

	/* Floors that reach into the reserve make rings give way before it is spent. */
	if (!elastic && room_for(payer, path, true) < bytes)
		budget_press(payer, path, bytes, PRESSURE_STARVED);
	if (*room >= bytes)
		return 0;
	return elastic ? -EDQUOT : refuse_floor(payer, bytes, cause);
}

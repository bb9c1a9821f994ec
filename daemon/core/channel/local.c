#include "core/channel/local.h"

#include <errno.h>
#include <stdlib.h>

#include "core/stream/growth.h"
#include "core/stream/reclaim.h"

#define LOCAL_FLOOR_BYTES (6 * KIB)

struct local_file {
	struct table_entry by_id;
	uint64_t id;
	void *file;
	uint32_t references;
};

static struct local_file *find_file(struct core *core, uint64_t id)
{
	struct table_entry *entry = table_find(&core->local_files, id, 0);

	return entry ? container_of(entry, struct local_file, by_id) : NULL;
}

/* The first end to come makes the file, or finds it in the store. */
static int join_file(struct local_end *end, uint64_t id, uint64_t window_bytes,
		     enum local_arrival arrival, struct cause *cause)
{
	struct core *core = end->handle->core;
	struct local_file *shared = find_file(core, id);

	if (!shared) {
		int err;

		if (arrival == LOCAL_ANSWERS)
			return -ENOENT;
		shared = calloc(1, sizeof(*shared));
		if (!shared)
			return core_out_of_memory(cause);
		err = arrival == LOCAL_RESTORED
			      ? core->ops->local_restore(core->context, id, end->charge.tenant,
							 &shared->file)
			      : core->ops->local_create(core->context, id, window_bytes,
							end->charge.tenant, &shared->file, cause);
		if (err) {
			free(shared);
			return err;
		}
		shared->id = id;
		table_insert(&core->local_files, &shared->by_id, id, 0);
	}
	shared->references++;
	end->shared = shared;
	return 0;
}

int local_end_new(struct handle *handle, uint64_t id, uint64_t window_bytes,
		  enum local_arrival arrival, struct local_end **end, struct cause *cause)
{
	uint64_t bytes = floor_bytes(LOCAL_FLOOR_BYTES, window_bytes);
	struct tenant *payer = handle->charge.tenant;
	bool restored = arrival == LOCAL_RESTORED;
	int err = restored ? 0 : quota_check(payer, RESOURCE_MEMORY, bytes, cause);
	struct local_end *fresh;

	if (err)
		return err;
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return core_out_of_memory(cause);
	fresh->handle = handle;
	charge_set(&fresh->charge, payer, RESOURCE_MEMORY, bytes);
	err = join_file(fresh, id, window_bytes, arrival, cause);
	/* A channel whose file is lost fails once the restore is complete. */
	if (err && (!restored || err == -ENOMEM)) {
		local_end_free(fresh, true);
		return err;
	}
	*end = fresh;
	return 0;
}

void local_end_free(struct local_end *end, bool release)
{
	if (!end)
		return;
	if (end->shared && !--end->shared->references) {
		struct core *core = end->handle->core;

		if (release)
			core->ops->local_release(core->context, end->shared->id, end->shared->file);
		table_remove(&core->local_files, &end->shared->by_id);
		free(end->shared);
	}
	charge_release(&end->charge);
	timer_stop(&end->look);
	free(end);
}

void *local_end_file(const struct local_end *end)
{
	return end && end->shared ? end->shared->file : NULL;
}

void local_end_wake(struct local_end *end)
{
	struct core *core = end->handle->core;

	if (end->shared)
		core->ops->local_wake(core->context, end->shared->file);
}

bool local_inspect(struct core *core, uint64_t id, struct local_offsets *offsets)
{
	const struct local_file *shared = find_file(core, id);

	if (shared)
		core->ops->local_inspect(core->context, shared->file, offsets);
	return shared;
}

static bool reclaim(struct local_end *end)
{
	struct rp_slot *slot = end->handle->slot;
	struct core *core = end->handle->core;

	/* Cleared first, so that growth from now on is reported anew. */
	if (slot)
		atomic_store(&slot->grown, 0);
	if (core->ops->local_reclaim(core->context, end->shared->file))
		return true;
	if (slot)
		atomic_store(&slot->grown, 1);
	return false;
}

static void look_later(struct local_end *end, uint64_t delay_ns, void (*look)(struct timer *timer))
{
	struct handle *handle = end->handle;

	timer_start(&end->look, &handle->client->tenant->timers, handle->core->now_ns + delay_ns,
		    look);
}

static void on_look(struct timer *timer)
{
	struct local_end *end = container_of(timer, struct local_end, look);
	struct core *core = end->handle->core;
	struct local_offsets offsets = { 0 };
	uint64_t before = end->mark;

	core_spend(core, COST_SYSTEM_CALL);
	core->ops->local_inspect(core->context, end->shared->file, &offsets);
	end->mark = offsets.head[0] + offsets.head[1] + offsets.tail[0] + offsets.tail[1];
	if (end->mark - before >= GROWN_RING_MIN_BYTES || !reclaim(end))
		look_later(end, RECLAIM_PERIOD_NS, on_look);
}

void local_end_watch(struct local_end *end)
{
	if (end->shared && !timer_is_running(&end->look))
		look_later(end, CORE_TICK_NS, on_look);
}

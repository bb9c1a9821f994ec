#include "core/stream/reclaim.h"

#include "core/memory/budget.h"
#include "core/stream/growth.h"
#include "core/stream/receiver.h"
#include "core/stream/sender.h"

#define FAIR_SHARE_NS (5 * NS_PER_S)
/* Taking a ring from its writer needs a barrier on every core. */
#define COST_SHRINK (COST_CHANGE + 2 * COST_SYSTEM_CALL)

static uint64_t room_wanted(struct stream *stream)
{
	return stream->use == REGION_SOURCE ? sender_of(stream)->want_room : 0;
}

static void shrink(struct stream *stream)
{
	if (!window_is_elastic(&stream->window))
		return;
	core_spend(stream->pool->core, COST_SHRINK);
	/* Nobody has looked at the app's offset since the stream went quiet. */
	stream->events->refresh(stream->owner);
	if (stream->use == REGION_SOURCE) {
		sender_shrink(sender_of(stream));
	} else {
		receiver_review(receiver_of(stream));
		receiver_shrink(receiver_of(stream));
	}
	if (stream->pending_entries)
		stream->events->wake(stream->owner);
}

/* Returns whether its writer still waits for a ring that it has been refused. */
static bool retry_growth(struct sender *sender)
{
	struct stream *stream = &sender->stream;

	if (sender->want_room && stream->usage.denied_ns && !stream->reader_gone) {
		stream->events->wake(stream->owner);
		return true;
	}
	/* The next large message may find memory. */
	stream->usage.denied_ns = 0;
	if (sender->capped) {
		sender->capped = false;
		stream->events->room_changed(stream->owner);
	}
	return false;
}

/* Returns whether it still needs watching. */
static bool tick_stream(struct stream *stream, uint64_t now_ns)
{
	const struct window *window = &stream->window;
	struct ring_usage *usage = &stream->usage;
	uint64_t moved = stream->head - usage->mark;

	if (now_ns - usage->mark_ns >= RECLAIM_PERIOD_NS) {
		usage->mark = stream->head;
		usage->mark_ns = now_ns;
		if (moved < window_held_bytes(window) - rp_chunk_bytes(window->base_ring))
			shrink(stream);
	}
	return (stream->use == REGION_SOURCE && retry_growth(sender_of(stream))) ||
	       window_is_elastic(window);
}

/* An equal part for each tenant that wants some, and an equal part of that for each ring. */
static uint64_t fair_share(const struct stream *stream)
{
	const struct tenant *tenant = stream->payer;
	uint64_t budget = tenant->core->settings.memory_bytes, pinned, pinnable = UINT64_MAX;

	if (stream->path)
		stream->path->ops->pin_budget(stream->path, &pinned, &pinnable);
	budget = min_u64(min_u64(budget, pinnable) / max_u64(tenant->core->elastic_tenant_count, 1),
			 tenant->limits.most[RESOURCE_MEMORY]);
	/* Half, because floors count too, and an old ring lives on beside the next. */
	budget = budget_elastic_part(budget) / 2 / max_u64(tenant->elastic_rings, 1);
	return max_u64(round_down_pow2(budget), GROWN_RING_MIN_BYTES);
}

/* The traffic itself empties the large ring, and grows another that is within the share. */
static void step_down(struct stream *stream, uint64_t share)
{
	struct core *core = stream->pool->core;
	struct window fresh = stream->window;

	stream->usage.cap_bytes = share;
	stream->usage.cap_ns = core->now_ns + FAIR_SHARE_NS;
	if (window_size(&fresh) <= share || !window_extend(&fresh, fresh.base_ring, stream->tail))
		return;
	core_spend(core, COST_CHANGE);
	core->counters.rings_shrunk++;
	stream_set_window(stream, &fresh);
	if (stream->use == REGION_SOURCE)
		stream->events->room_changed(stream->owner);
	stream->events->wake(stream->owner);
}

static void give_way(struct stream *stream, uint64_t now_ns)
{
	if (now_ns - stream->usage.moved_ns >= BUDGET_RELIEF_NS) {
		/* A ring that was grown for a refused send is about to be used. */
		if (!room_wanted(stream) || now_ns - stream->usage.mark_ns >= GROWTH_DENIAL_NS)
			shrink(stream);
	} else if (stream->payer->relief == PRESSURE_STARVED) {
		uint64_t share = fair_share(stream);

		if (room_wanted(stream) <= share)
			step_down(stream, share);
	}
}

/* Looks at the stream whose turn it is, which goes to the back. */
static void visit_next(struct tenant *tenant)
{
	struct stream *stream = list_first(&tenant->elastic_streams, struct stream, elastic_node);
	bool relieves = tenant->reliefs_owed, ticks = tenant->ticks_owed;
	uint64_t now_ns = tenant->core->now_ns;

	tenant->reliefs_owed -= relieves;
	tenant->ticks_owed -= ticks;
	list_append(&tenant->elastic_streams, &stream->elastic_node);
	core_spend(tenant->core, COST_STEP);
	if (relieves)
		give_way(stream, now_ns);
	if (ticks && !tick_stream(stream, now_ns))
		stream_unwatch(stream);
}

static void sweep(struct work *work)
{
	struct tenant *tenant = tenant_ref(container_of(work, struct tenant, sweep));

	while ((tenant->ticks_owed || tenant->reliefs_owed) && !core_turn_is_over(tenant->core))
		visit_next(tenant);
	if (tenant->ticks_owed || tenant->reliefs_owed)
		work_queue_add(&tenant->work, work);
	tenant_put(tenant);
}

static void sweep_soon(struct tenant *tenant)
{
	tenant->sweep.step = sweep;
	work_queue_add(&tenant->work, &tenant->sweep);
}

bool reclaim_tick(struct core *core)
{
	list_for_each(node, &core->elastic_tenants) {
		struct tenant *tenant = container_of(node, struct tenant, elastic_node);

		tenant->ticks_owed = tenant->elastic_rings;
		sweep_soon(tenant);
	}
	return !list_empty(&core->elastic_tenants);
}

void reclaim_under_pressure(struct core *core)
{
	list_for_each(node, &core->elastic_tenants) {
		struct tenant *tenant = container_of(node, struct tenant, elastic_node);
		enum pressure asked =
			tenant->pressure > core->pressure ? tenant->pressure : core->pressure;

		tenant->pressure = PRESSURE_NONE;
		if (asked == PRESSURE_NONE)
			continue;
		if (!tenant->reliefs_owed || asked > tenant->relief)
			tenant->relief = asked;
		tenant->reliefs_owed = tenant->elastic_rings;
		sweep_soon(tenant);
	}
	core->pressure = PRESSURE_NONE;
	core->relieve_ns = UINT64_MAX;
	core->relieved_ns = core->now_ns;
}

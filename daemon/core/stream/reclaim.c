#include "core/stream/reclaim.h"

#include "core/memory/budget.h"
#include "core/stream/growth.h"
#include "core/stream/receiver.h"
#include "core/stream/sender.h"

#define FAIR_SHARE_NS (5 * NS_PER_S)

static uint64_t room_wanted(struct stream *stream)
{
	return stream->use == REGION_SOURCE ? sender_of(stream)->want_room : 0;
}

static void shrink(struct stream *stream)
{
	if (!window_is_elastic(&stream->window))
		return;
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

bool reclaim_tick(struct core *core)
{
	list_for_each(node, &core->elastic_streams)
		if (!tick_stream(container_of(node, struct stream, elastic_node), core->now_ns))
			list_remove(node);
	return !list_empty(&core->elastic_streams);
}

/* An equal part for each tenant that wants some, and an equal part of that for each ring. */
static uint64_t fair_share(const struct stream *stream, uint64_t tenant_count)
{
	const struct tenant *tenant = stream->payer;
	uint64_t budget = tenant->core->settings.memory_bytes, pinned, pinnable = UINT64_MAX;

	if (stream->path)
		stream->path->ops->pin_budget(stream->path, &pinned, &pinnable);
	budget = min_u64(min_u64(budget, pinnable) / max_u64(tenant_count, 1),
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
	core->counters.rings_shrunk++;
	stream_set_window(stream, &fresh);
	if (stream->use == REGION_SOURCE)
		stream->events->room_changed(stream->owner);
	stream->events->wake(stream->owner);
}

static void give_way(struct stream *stream, uint64_t tenant_count, uint64_t now_ns)
{
	if (now_ns - stream->usage.moved_ns >= BUDGET_RELIEF_NS) {
		/* A ring that was grown for a refused send is about to be used. */
		if (!room_wanted(stream) || now_ns - stream->usage.mark_ns >= GROWTH_DENIAL_NS)
			shrink(stream);
	} else if (stream->payer->relief == PRESSURE_STARVED) {
		uint64_t share = fair_share(stream, tenant_count);

		if (room_wanted(stream) <= share)
			step_down(stream, share);
	}
}

/* Sets what is asked of each tenant, and returns how many have rings that grow. */
static uint64_t apportion(struct core *core)
{
	uint64_t tenant_count = 0;

	list_for_each(node, &core->tenants) {
		struct tenant *tenant = container_of(node, struct tenant, node);

		tenant->elastic_rings = 0;
		tenant->relief =
			tenant->pressure > core->pressure ? tenant->pressure : core->pressure;
		tenant->pressure = PRESSURE_NONE;
	}
	core->pressure = PRESSURE_NONE;
	list_for_each(node, &core->elastic_streams)
		if (container_of(node, struct stream, elastic_node)->payer->elastic_rings++ == 0)
			tenant_count++;
	return tenant_count;
}

void reclaim_under_pressure(struct core *core)
{
	uint64_t tenant_count = apportion(core);

	core->relieve_ns = UINT64_MAX;
	core->relieved_ns = core->now_ns;
	list_for_each(node, &core->elastic_streams) {
		struct stream *stream = container_of(node, struct stream, elastic_node);

		if (stream->payer->relief != PRESSURE_NONE)
			give_way(stream, tenant_count, core->now_ns);
	}
}

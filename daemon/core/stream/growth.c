#include "core/stream/growth.h"

#include "core/memory/budget.h"

bool stream_growth_is_denied(const struct stream *stream)
{
	uint64_t denied_ns = stream->usage.denied_ns;

	return denied_ns && stream->pool->core->now_ns - denied_ns >= GROWTH_DENIAL_NS;
}

/* Takes the largest chunk that it can, from @wanted down to @least; 0 if there is none. */
static uint64_t take_largest(struct stream *stream, uint64_t wanted, uint64_t least)
{
	uint64_t chunk_id;

	for (uint64_t bytes = wanted; bytes >= least; bytes /= 2)
		if (stream_take_chunk(stream, bytes, PURPOSE_RING, &chunk_id, NULL) == 0)
			return chunk_id;
	return 0;
}

bool stream_grow(struct stream *stream, uint64_t wanted, uint64_t needed)
{
	uint64_t size = window_size(&stream->window), chunk_id;
	struct ring_usage *usage = &stream->usage;
	struct core *core = stream->pool->core;
	struct window fresh;

	wanted = min_u64(max_u64(wanted, GROWN_RING_MIN_BYTES), core->settings.max_window_bytes);
	needed = needed > core->settings.max_window_bytes ? 0 : needed;
	if (core->now_ns < usage->cap_ns)
		wanted = min_u64(wanted, max_u64(usage->cap_bytes, round_up_pow2(needed)));
	if (needed <= size) {
		usage->denied_ns = 0;
	} else if (core->now_ns < usage->retry_ns && !usage->denied_ns) {
		/* Nothing else may happen on this stream, so a tick has to try again. */
		usage->denied_ns = core->now_ns;
		stream_watch(stream);
	}
	if (wanted <= size || core->now_ns < usage->retry_ns ||
	    rp_window_count(&stream->window.live) == RP_WINDOW_RINGS)
		return false;

	chunk_id = take_largest(stream, wanted, max_u64(2 * size, GROWN_RING_MIN_BYTES));
	size = chunk_id ? rp_chunk_bytes(chunk_id) : size;
	if (size < wanted) {
		usage->retry_ns = core->now_ns + BUDGET_RELIEF_NS;
		budget_press(stream->payer, stream->path, wanted,
			     size < max_u64(needed, GROWN_RING_MIN_BYTES) ? PRESSURE_STARVED
									  : PRESSURE_SHORT);
		stream_watch(stream);
	}
	if (size >= needed)
		usage->denied_ns = 0;
	else if (!usage->denied_ns)
		usage->denied_ns = core->now_ns;
	if (!chunk_id)
		return false;

	fresh = stream->window;
	window_extend(&fresh, chunk_id, stream->tail);
	stream_set_window(stream, &fresh);
	usage->mark = stream->head;
	usage->mark_ns = core->now_ns;
	core->counters.rings_grown++;
	return true;
}

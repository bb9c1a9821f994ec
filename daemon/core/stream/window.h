/*
 * Arithmetic on the rings of one stream (internal/window.h). A stream's head is where its writer
 * has got to, and its tail is where its reader has.
 */
#ifndef CORE_STREAM_WINDOW_H
#define CORE_STREAM_WINDOW_H

#include "base/util.h"
#include "internal/layout.h"
#include "state/records.h"

#define WINDOW_CHUNKS_MAX (RP_WINDOW_RINGS + 1)
/* No stream gets this far in a lifetime, and sums of offsets below it cannot overflow. */
#define STREAM_OFFSET_MAX (UINT64_C(1) << 62)

static inline const struct rp_ring *window_last(const struct window *window)
{
	const struct rp_ring *last = window->live.rings, *end = last + RP_WINDOW_RINGS;

	while (last + 1 < end && last[1].chunk_id)
		last++;
	return last;
}

/* The size of the newest ring. */
static inline uint64_t window_size(const struct window *window)
{
	return rp_chunk_bytes(window_last(window)->chunk_id);
}

/* How far the writer may go. */
static inline uint64_t window_limit(const struct window *window, uint64_t tail)
{
	return max_u64(tail, window_last(window)->start) + window_size(window);
}

static inline bool window_has_old_ring(const struct window *window)
{
	return window->live.rings[1].chunk_id;
}

/* Whether it holds more than its base ring. */
static inline bool window_is_elastic(const struct window *window)
{
	return window_has_old_ring(window) || window->live.rings[0].chunk_id != window->base_ring;
}

bool window_uses(const struct window *window, uint64_t chunk_id);
/* Lists each chunk that @window holds, its base ring first, and returns how many. */
size_t window_chunks(const struct window *window, uint64_t *chunk_ids);
/* The size of them all. */
uint64_t window_held_bytes(const struct window *window);

/* Each of these returns false, and changes nothing, if it cannot or need not be done. */

/* Drops the rings that @tail has passed. */
bool window_retire(struct window *window, uint64_t tail);
/* Starts another ring where the writer's room ends. */
bool window_extend(struct window *window, uint64_t chunk_id, uint64_t tail);
/* Goes on in the base ring from @head, beyond which nobody may be writing. */
bool window_return_to_base(struct window *window, uint64_t head, uint64_t tail);

/* For a saved window: whether its rings are in order, and whether they cover these bytes. */
bool window_is_sound(const struct window *window);
bool window_covers(const struct window *window, uint64_t head, uint64_t tail);

#endif

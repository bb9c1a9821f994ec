#include "core/stream/window.h"

bool window_uses(const struct window *window, uint64_t chunk_id)
{
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++)
		if (window->live.rings[i].chunk_id == chunk_id)
			return true;
	return false;
}

size_t window_chunks(const struct window *window, uint64_t *chunk_ids)
{
	size_t count = 0;

	if (!window->base_ring)
		return 0;
	chunk_ids[count++] = window->base_ring;
	for (unsigned int i = 0; i < rp_window_count(&window->live); i++)
		if (window->live.rings[i].chunk_id != window->base_ring)
			chunk_ids[count++] = window->live.rings[i].chunk_id;
	return count;
}

uint64_t window_held_bytes(const struct window *window)
{
	uint64_t chunk_ids[WINDOW_CHUNKS_MAX], bytes = 0;

	for (size_t i = window_chunks(window, chunk_ids); i-- > 0;)
		bytes += rp_chunk_bytes(chunk_ids[i]);
	return bytes;
}

bool window_retire(struct window *window, uint64_t tail)
{
	struct rp_ring *rings = window->live.rings;
	bool retired = false;

	while (rings[1].chunk_id && rings[1].start <= tail) {
		memmove(rings, rings + 1, (RP_WINDOW_RINGS - 1) * sizeof(*rings));
		rings[RP_WINDOW_RINGS - 1] = (struct rp_ring){ 0 };
		retired = true;
	}
	return retired;
}

static bool append(struct window *window, uint64_t start, uint64_t chunk_id)
{
	unsigned int count = rp_window_count(&window->live);

	if (count == RP_WINDOW_RINGS || window_uses(window, chunk_id))
		return false;
	window->live.rings[count] = (struct rp_ring){ start, chunk_id };
	return true;
}

bool window_extend(struct window *window, uint64_t chunk_id, uint64_t tail)
{
	return append(window, window_limit(window, tail), chunk_id);
}

bool window_return_to_base(struct window *window, uint64_t head, uint64_t tail)
{
	struct window fresh = *window;
	unsigned int count = rp_window_count(&fresh.live);

	if (window_last(window)->chunk_id == window->base_ring &&
	    window_last(window)->start <= head)
		return false;
	while (count > 0 && (fresh.live.rings[count - 1].start >= head || tail >= head))
		fresh.live.rings[--count] = (struct rp_ring){ 0 };
	if ((count == 0 || fresh.live.rings[count - 1].chunk_id != fresh.base_ring) &&
	    !append(&fresh, head, fresh.base_ring))
		return false;
	*window = fresh;
	return true;
}

bool window_is_sound(const struct window *window)
{
	unsigned int count = rp_window_count(&window->live), base_rings = 0;
	const struct rp_ring *rings = window->live.rings;

	if (!window->base_ring || count == 0)
		return false;
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++) {
		base_rings += rings[i].chunk_id == window->base_ring;
		if (base_rings > 1 || rings[i].start % RP_STREAM_ALIGN ||
		    rings[i].start > STREAM_OFFSET_MAX ||
		    (i >= count ? rings[i].chunk_id != 0
				: i > 0 && rings[i].start < rings[i - 1].start))
			return false;
	}
	return true;
}

bool window_covers(const struct window *window, uint64_t head, uint64_t tail)
{
	return window->live.rings[0].start <= tail && head <= window_limit(window, tail);
}

#include "core/window.h"

#include <assert.h>

#include "core/elastic.h"

static bool is_live(const struct saved_window *window, uint64_t place)
{
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++)
		if (window->live.rings[i].place == place)
			return true;
	return false;
}

size_t window_chunks(const struct saved_window *window, uint64_t *places)
{
	size_t count = 0;

	if (!window->home)
		return 0;
	places[count++] = window->home;
	for (unsigned int i = 0; i < rp_window_count(&window->live); i++)
		if (window->live.rings[i].place != window->home)
			places[count++] = window->live.rings[i].place;
	return count;
}

uint64_t window_held_bytes(const struct saved_window *window)
{
	uint64_t places[WINDOW_CHUNKS_MAX], bytes = 0;

	for (size_t i = window_chunks(window, places); i-- > 0;)
		bytes += rp_place_size(places[i]);
	return bytes;
}

bool window_retire(struct saved_window *window, uint64_t tail)
{
	struct rp_ring *rings = window->live.rings;
	bool retired = false;

	while (rings[1].place && rings[1].start <= tail) {
		memmove(rings, rings + 1, (RP_WINDOW_RINGS - 1) * sizeof(*rings));
		rings[RP_WINDOW_RINGS - 1] = (struct rp_ring){ 0 };
		retired = true;
	}
	return retired;
}

static bool append(struct saved_window *window, uint64_t start, uint64_t place)
{
	unsigned int count = rp_window_count(&window->live);

	if (count == RP_WINDOW_RINGS || is_live(window, place))
		return false;
	window->live.rings[count] = (struct rp_ring){ start, place };
	return true;
}

bool window_extend(struct saved_window *window, uint64_t place, uint64_t tail)
{
	return append(window, window_limit(window, tail), place);
}

bool window_go_home(struct saved_window *window, uint64_t head, uint64_t tail)
{
	struct saved_window fresh = *window;
	unsigned int count = rp_window_count(&fresh.live);

	if (window_last(window)->place == window->home && window_last(window)->start <= head)
		return false;
	while (count > 0 && (fresh.live.rings[count - 1].start >= head || tail >= head))
		fresh.live.rings[--count] = (struct rp_ring){ 0 };
	if ((count == 0 || fresh.live.rings[count - 1].place != fresh.home) &&
	    !append(&fresh, head, fresh.home))
		return false;
	*window = fresh;
	return true;
}

void window_commit(struct channel *channel, struct saved_window *window,
		   const struct saved_window *fresh)
{
	uint64_t places[WINDOW_CHUNKS_MAX];
	size_t count = window_chunks(window, places);
	struct rp_slot *slot = channel->slot;

	*window = *fresh;
	channel_save(channel);
	if (slot)
		rp_window_publish(window == &channel->saved.source ? &slot->out.window
								   : &slot->in.window,
				  &window->live);
	for (size_t i = 1; i < count; i++)
		if (!is_live(window, places[i]))
			pool_give(channel->client, places[i]);
	if (window_is_elastic(window))
		elastic_watch(channel);
}

struct slab *window_find(struct channel *channel, const struct saved_window *window,
			 uint64_t offset, struct rp_file_range *span)
{
	bool found = rp_window_locate(&window->live, offset, span);
	struct slab *slab;

	assert(found);
	if (!found)
		return NULL;
	if (window->home)
		return pool_slab_of(channel->client, window->live.rings[span->ring].place);
	/* A lent range may run over several slabs. */
	slab = pool_slab_of(channel->client,
			    rp_place(span->file_offset & ~(POOL_PAGE_BYTES - 1), POOL_PAGE_BYTES));
	span->length = slab->saved.file_offset + slab->region.length - span->file_offset;
	return slab;
}

void window_write(struct channel *channel, const struct saved_window *window, uint64_t offset,
		  const void *data, uint64_t length)
{
	const char *from = data;

	while (length) {
		struct rp_file_range span;
		const struct slab *slab = window_find(channel, window, offset, &span);

		span.length = min_u64(span.length, length);
		memcpy(slab_address(slab, span.file_offset), from, span.length);
		from += span.length;
		offset += span.length;
		length -= span.length;
	}
}

void window_lend(struct saved_window *window, uint64_t file_offset)
{
	window->live.rings[0] =
		(struct rp_ring){ RP_STREAM_ORIGIN, rp_place(file_offset, RP_AREA_BYTES) };
}

void window_release(struct client *client, struct saved_window *window)
{
	uint64_t places[WINDOW_CHUNKS_MAX];

	for (size_t i = window_chunks(window, places); i-- > 0;)
		pool_give(client, places[i]);
	*window = (struct saved_window){ 0 };
}

bool window_restore(struct client *client, const struct saved_window *window, enum region_use use)
{
	unsigned int count = rp_window_count(&window->live), homes = 0;
	const struct rp_ring *rings = window->live.rings;
	uint64_t places[WINDOW_CHUNKS_MAX];

	if (!window->home || count == 0)
		return false;
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++) {
		homes += rings[i].place == window->home;
		if (homes > 1 || rings[i].start % RP_STREAM_ALIGN ||
		    rings[i].start > STREAM_OFFSET_MAX ||
		    (i >= count ? rings[i].place != 0
				: i > 0 && rings[i].start < rings[i - 1].start))
			return false;
	}
	for (size_t i = window_chunks(window, places); i-- > 0;)
		if (!pool_restore_chunk(client, places[i]) ||
		    pool_slab_of(client, places[i])->region.use != use)
			return false;
	return true;
}

bool window_covers(const struct saved_window *window, uint64_t head, uint64_t tail)
{
	return (head | tail) % RP_STREAM_ALIGN == 0 && window->live.rings[0].start <= tail &&
	       tail <= head && head <= STREAM_OFFSET_MAX && head <= window_limit(window, tail);
}

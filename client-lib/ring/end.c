#include "ring/end.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER_MIN_BYTES 256
/* A buffer of more than this is never kept. */
#define BUFFER_HUGE_BYTES (UINT64_C(64) << 20)
/* A lesser one is kept for this many stream bytes: two laps of the largest ring. */
#define BUFFER_KEPT_FOR_BYTES (2 * RP_CHUNK_MAX_BYTES)

void rp_slot_claim(struct rp_slot *slot, uint32_t request)
{
	memset(slot, 0, sizeof(*slot));
	atomic_store_explicit(&slot->out.head, RP_STREAM_ORIGIN, memory_order_relaxed);
	atomic_store_explicit(&slot->out.tail, RP_STREAM_ORIGIN, memory_order_relaxed);
	atomic_store_explicit(&slot->in.head, RP_STREAM_ORIGIN, memory_order_relaxed);
	atomic_store_explicit(&slot->in.tail, RP_STREAM_ORIGIN, memory_order_relaxed);
	atomic_store_explicit(&slot->request, request, memory_order_relaxed);
	atomic_store_explicit(&slot->state, RP_SLOT_CLAIMED, memory_order_release);
}

void rp_end_ring(const struct rp_end *end, _Atomic uint32_t *bell)
{
	uint32_t waiters = atomic_fetch_and(bell, RP_BELL_FENCE);

	if (waiters & RP_BELL_FUTEX)
		end->ops->wake(end->context, bell);
	if (waiters & RP_BELL_MARK)
		end->ops->doorbell(end->context);
}

void rp_end_announce(const struct rp_end *end, uint32_t flags)
{
	if (end->file) {
		atomic_fetch_or(&end->file->app_flags[end->side], flags);
		rp_end_ring(end, &rp_end_out(end)->head_bell);
		rp_end_ring(end, &rp_end_in(end)->tail_bell);
	}
	atomic_fetch_or(&end->slot->app_flags, flags);
	end->ops->doorbell(end->context);
}

static uint64_t newest_ring_bytes(struct rp_stream *stream)
{
	struct rp_window window;
	unsigned int count;

	rp_window_read(&stream->window, &window);
	count = rp_window_count(&window);
	return count ? rp_min(rp_chunk_bytes(window.rings[count - 1].chunk_id), RP_CHUNK_MAX_BYTES)
		     : 0;
}

uint64_t rp_end_window_bytes(const struct rp_end *end)
{
	struct rp_local_file *file = end->file;
	uint64_t bytes;

	if (!file)
		return rp_max(newest_ring_bytes(&end->slot->out),
			      newest_ring_bytes(&end->slot->in));

	bytes = rp_max(end->window_bytes, atomic_load(&end->slot->peer_window));
	/* A ring that the daemon has emptied is listed until its writer next looks. */
	for (unsigned int side = 0; side < 2; side++)
		if (atomic_load(&file->sides[side].generation) == atomic_load(&file->generation))
			bytes = rp_max(bytes, newest_ring_bytes(&file->sides[side].stream));
	return rp_max(bytes, RP_LOCAL_SMALL_BYTES);
}

static bool lies_at_file(const struct rp_end *end, uint64_t chunk_id)
{
	return end->file &&
	       (!end->maps_large_rings || rp_chunk_offset(chunk_id) < RP_LOCAL_START_BYTES);
}

static int ring_map(const struct rp_end *end, uint64_t chunk_id, bool outgoing,
		    unsigned char **base)
{
	if (!lies_at_file(end, chunk_id))
		return end->ops->map(end->context, chunk_id, outgoing, base);
	*base = (unsigned char *)end->file + rp_chunk_offset(chunk_id);
	return 0;
}

static void ring_unmap(struct rp_view *view, const struct rp_end *end, unsigned int ring)
{
	uint64_t chunk_id = view->window.rings[ring].chunk_id;

	if (view->bases[ring] && end->ops->unmap && !lies_at_file(end, chunk_id))
		end->ops->unmap(end->context, chunk_id, view->bases[ring]);
	view->bases[ring] = NULL;
}

void rp_view_unmap(struct rp_view *view, const struct rp_end *end, uint64_t least_bytes)
{
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++)
		if (rp_chunk_bytes(view->window.rings[i].chunk_id) >= least_bytes)
			ring_unmap(view, end, i);
}

/* Takes the mapping of the ring at @chunk_id out of @view. NULL if it has none. */
static unsigned char *take_base(struct rp_view *view, uint64_t chunk_id)
{
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++) {
		unsigned char *base = view->bases[i];

		if (base && view->window.rings[i].chunk_id == chunk_id) {
			view->bases[i] = NULL;
			return base;
		}
	}
	return NULL;
}

int rp_view_map(struct rp_view *view, const struct rp_end *end, bool outgoing, uint64_t first,
		uint64_t last)
{
	const struct rp_ring *rings = view->window.rings;
	unsigned int count = rp_window_count(&view->window);
	int err = 0;

	/* Oldest first, so that a ring that has been passed makes room for the next. */
	for (unsigned int i = 0; i < count && !err; i++) {
		if (rings[i].start > last || (i + 1 < count && rings[i + 1].start <= first))
			ring_unmap(view, end, i);
		else if (!view->bases[i])
			err = ring_map(end, rings[i].chunk_id, outgoing, &view->bases[i]);
	}
	return err;
}

int rp_view_start_ring(struct rp_view *view, const struct rp_end *end,
		       const struct rp_window *window)
{
	unsigned int newest = rp_window_count(window) - 1;
	uint64_t chunk_id = window->rings[newest].chunk_id;
	unsigned char *base = take_base(view, chunk_id);
	int err = base ? 0 : ring_map(end, chunk_id, true, &base);

	if (err)
		return err;
	rp_view_unmap(view, end, 0);
	view->window = *window;
	view->bases[newest] = base;
	return 0;
}

static bool window_valid(const struct rp_window *window, const struct rp_end *end, bool outgoing)
{
	for (unsigned int i = 0; i < rp_window_count(window); i++) {
		const struct rp_ring *ring = &window->rings[i];

		if (ring->start % RP_WORD_BYTES ||
		    rp_chunk_bytes(ring->chunk_id) < 2 * RP_WORD_BYTES)
			return false;
		if (end->file &&
		    !rp_local_chunk_valid(outgoing ? end->side : !end->side, ring->chunk_id))
			return false;
	}
	return true;
}

int rp_view_load(struct rp_view *view, const struct rp_end *end, bool outgoing)
{
	struct rp_shared_window *shared = &(outgoing ? rp_end_out(end) : rp_end_in(end))->window;

	if (view->loaded &&
	    view->epoch == atomic_load_explicit(&shared->epoch, memory_order_acquire))
		return 0;

	for (int attempt = 0; attempt < RP_RING_ATTEMPTS; attempt++) {
		struct rp_view fresh = { .loaded = true };

		fresh.epoch = rp_window_read(shared, &fresh.window);
		if (fresh.epoch != atomic_load_explicit(&shared->epoch, memory_order_acquire))
			continue;
		if (!window_valid(&fresh.window, end, outgoing))
			return -EPROTO;
		for (unsigned int i = 0; i < rp_window_count(&fresh.window); i++)
			fresh.bases[i] = take_base(view, fresh.window.rings[i].chunk_id);
		rp_view_unmap(view, end, 0);
		*view = fresh;
		return 0;
	}
	return -EAGAIN;
}

bool rp_view_locate(const struct rp_view *view, uint64_t offset, struct rp_extent *extent)
{
	struct rp_file_range span;
	uint64_t chunk_id;

	if (!rp_window_locate(&view->window, offset, &span) || !view->bases[span.ring])
		return false;
	chunk_id = view->window.rings[span.ring].chunk_id;
	extent->data = view->bases[span.ring] + (span.file_offset - rp_chunk_offset(chunk_id));
	extent->length = span.length;
	extent->ring_bytes = rp_chunk_bytes(chunk_id);
	return true;
}

int rp_buffer_fit(struct rp_buffer *buffer, size_t length, size_t most, uint64_t offset)
{
	if (!buffer->data || length > buffer->capacity) {
		size_t doubled = rp_min(2 * (uint64_t)buffer->capacity, most);
		size_t capacity = rp_max(rp_max(length, doubled), BUFFER_MIN_BYTES);
		unsigned char *data = realloc(buffer->data, capacity);

		if (!data)
			return -ENOMEM;
		buffer->data = data;
		buffer->capacity = capacity;
	}
	if (length >= buffer->capacity / 4)
		buffer->needed_at = offset;
	return 0;
}

void rp_buffer_trim(struct rp_buffer *buffer, uint64_t offset)
{
	if (buffer->capacity > BUFFER_HUGE_BYTES ||
	    (buffer->capacity > RP_BUFFER_SMALL_BYTES &&
	     offset - buffer->needed_at > BUFFER_KEPT_FOR_BYTES))
		rp_buffer_fini(buffer);
}

void rp_buffer_fini(struct rp_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct rp_buffer){ 0 };
}

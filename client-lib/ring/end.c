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

static int view_map(struct rp_view *view, const struct rp_end *end, bool outgoing)
{
	for (unsigned int i = 0; i < rp_window_count(&view->window); i++) {
		const struct rp_ring *ring = &view->window.rings[i];
		int err;

		if (ring->start % RP_WORD_BYTES ||
		    rp_chunk_bytes(ring->chunk_id) < 2 * RP_WORD_BYTES)
			return -EPROTO;
		if (end->file) {
			if (!rp_local_chunk_valid(outgoing ? end->side : !end->side,
						  ring->chunk_id))
				return -EPROTO;
			view->bases[i] =
				(unsigned char *)end->file + rp_chunk_offset(ring->chunk_id);
			continue;
		}
		err = end->ops->map(end->context, ring->chunk_id, outgoing, &view->bases[i]);
		if (err)
			return err;
	}
	return 0;
}

int rp_view_load(struct rp_view *view, const struct rp_end *end, bool outgoing)
{
	struct rp_shared_window *shared = &(outgoing ? rp_end_out(end) : rp_end_in(end))->window;

	if (view->loaded &&
	    view->epoch == atomic_load_explicit(&shared->epoch, memory_order_acquire))
		return 0;

	for (int attempt = 0; attempt < RP_RING_ATTEMPTS; attempt++) {
		struct rp_view fresh = { .loaded = true };
		int err;

		fresh.epoch = rp_window_read(shared, &fresh.window);
		if (fresh.epoch != atomic_load_explicit(&shared->epoch, memory_order_acquire))
			continue;
		err = view_map(&fresh, end, outgoing);
		if (!err)
			*view = fresh;
		return err;
	}
	return -EAGAIN;
}

bool rp_view_locate(const struct rp_view *view, uint64_t offset, struct rp_extent *extent)
{
	struct rp_file_range span;
	uint64_t chunk_id;

	if (!rp_window_locate(&view->window, offset, &span))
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

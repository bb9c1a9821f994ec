#include "ring/room.h"

#include <errno.h>

/* How far a local ring grows by itself if the daemon has not said. */
#define LOCAL_DEFAULT_CEILING_BYTES (UINT64_C(4) << 20)

static struct rp_ring *newest_ring(struct rp_writer *writer)
{
	return &writer->view.window.rings[rp_window_count(&writer->view.window) - 1];
}

void rp_room_init(struct rp_writer *writer)
{
	const struct rp_end *end = writer->end;

	if (end->file) {
		struct rp_window window = rp_local_first_window(end->side);

		writer->claim = &end->file->sides[end->side].claim;
		writer->guard = &end->file->generation;
		writer->gate = &writer->stream->tail;
		writer->tail = RP_STREAM_ORIGIN;
		/* A small ring lies at the file, so this cannot fail. */
		rp_view_start_ring(&writer->view, end, &window);
	} else {
		writer->claim = &writer->stream->head;
		writer->guard = &writer->stream->window.epoch;
		writer->gate = &end->slot->limit;
	}
}

static int remote_refresh(struct rp_writer *writer)
{
	struct rp_slot *slot = writer->end->slot;
	int err = rp_view_load(&writer->view, writer->end, true);

	if (err)
		return err;
	/* A limit that belongs to a later window is never used: the claim then fails. */
	writer->guard_seen = writer->view.epoch;
	writer->limit = atomic_load_explicit(&slot->limit, memory_order_acquire);
	writer->ceiling = atomic_load_explicit(&slot->ceiling, memory_order_relaxed);
	writer->ring_bytes = rp_window_count(&writer->view.window)
				     ? rp_chunk_bytes(newest_ring(writer)->chunk_id)
				     : 0;
	return writer->limit % RP_WORD_BYTES ? -EPROTO : 0;
}

/* The size of the least large ring that holds @bytes, or of the largest. */
static uint64_t large_size(uint64_t bytes)
{
	uint64_t size = RP_LOCAL_LARGE_MIN_BYTES;

	while (size < bytes && size < RP_LOCAL_LARGE_MAX_BYTES)
		size *= 2;
	return size;
}

static void local_report_growth(struct rp_writer *writer)
{
	const struct rp_end *end = writer->end;

	if (!atomic_exchange(&end->slot->grown, 1))
		end->ops->doorbell(end->context);
}

/*
 * Goes on in the ring at @chunk_id. Returns 0, -ENOMEM, or -EAGAIN if the unread data needs that
 * ring, or every entry of the window.
 */
static int local_start_ring(struct rp_writer *writer, uint64_t chunk_id)
{
	const struct rp_window *old = &writer->view.window;
	unsigned int count = rp_window_count(old), kept = 0;
	struct rp_window window = { 0 };
	int err;

	for (unsigned int i = 0; i < count; i++) {
		uint64_t end = i + 1 < count ? old->rings[i + 1].start : writer->head;

		if (end <= rp_max(writer->tail, old->rings[i].start))
			continue;
		if (old->rings[i].chunk_id == chunk_id || kept == RP_WINDOW_RINGS - 1)
			return -EAGAIN;
		window.rings[kept++] = old->rings[i];
	}
	window.rings[kept] = (struct rp_ring){ .start = writer->head, .chunk_id = chunk_id };
	err = rp_view_start_ring(&writer->view, writer->end, &window);
	if (err)
		return err;
	rp_window_publish(&writer->stream->window, &window);
	writer->reader_kept_up = false;
	return 0;
}

static void local_measure(struct rp_writer *writer)
{
	const struct rp_ring *ring = newest_ring(writer);
	uint64_t size = rp_chunk_bytes(ring->chunk_id);
	bool usable =
		size == RP_LOCAL_SMALL_BYTES ||
		ring->chunk_id == rp_local_large_chunk(writer->end->side, writer->guard_seen, size);

	writer->ring_bytes = size;
	writer->limit = usable ? rp_max(writer->tail, ring->start) + size : writer->head;
}

/* The daemon has found the channel idle, and has given back, or is giving back, its pages. */
static void local_follow_reclaim(struct rp_writer *writer, uint64_t generation)
{
	const struct rp_end *end = writer->end;

	writer->guard_seen = generation;
	atomic_store(&end->file->sides[end->side].generation, generation);
	if (rp_chunk_bytes(newest_ring(writer)->chunk_id) == RP_LOCAL_SMALL_BYTES)
		return;
	if (writer->tail == writer->head)
		local_start_ring(writer, rp_local_small_chunk(end->side));
	else
		local_report_growth(writer);
}

static void local_grow(struct rp_writer *writer, uint64_t wanted, uint64_t floor)
{
	unsigned int side = writer->end->side;
	/* Twice the message, so that the next one need not wait for its release. */
	uint64_t size = rp_max(floor, large_size(2 * rp_min(wanted, writer->ceiling)));
	int err;

	size = rp_max(size, writer->reader_kept_up ? 2 * writer->ring_bytes : 0);
	size = rp_max(rp_min(size, writer->ceiling), writer->ring_bytes);
	/* This refuses the present ring while it holds data, unless that lies in the other bank. */
	do {
		err = local_start_ring(writer,
				       rp_local_large_chunk(side, writer->guard_seen, size));
		writer->growth_failed |= err == -ENOMEM;
		size /= 2;
	} while (err == -ENOMEM && size >= large_size(writer->ring_bytes));

	if (err == -EAGAIN)
		return;
	if (!err)
		local_report_growth(writer);
	else if (writer->ring_bytes != RP_LOCAL_SMALL_BYTES)
		/* The present ring lies in the other bank, and takes nothing more. */
		local_start_ring(writer, rp_local_small_chunk(side));
	local_measure(writer);
}

static int local_read_tail(struct rp_writer *writer)
{
	uint64_t tail = atomic_load_explicit(&writer->stream->tail, memory_order_acquire);

	if (tail < writer->tail || tail > writer->head || tail % RP_WORD_BYTES)
		return -EPROTO;
	writer->tail = tail;
	return 0;
}

static int local_refresh(struct rp_writer *writer, uint64_t wanted)
{
	const struct rp_end *end = writer->end;
	uint64_t generation = atomic_load_explicit(writer->guard, memory_order_acquire);
	uint64_t floor =
		large_size(rp_max(end->window_bytes, atomic_load(&end->slot->peer_window)));
	uint64_t ceiling = atomic_load_explicit(&end->slot->ceiling, memory_order_relaxed);
	bool was_refused = atomic_load_explicit(&writer->awaited, memory_order_relaxed);
	int err = local_read_tail(writer);

	if (err)
		return err;
	writer->ceiling =
		rp_max(floor, large_size(ceiling ? ceiling : LOCAL_DEFAULT_CEILING_BYTES));
	if (generation != writer->guard_seen)
		local_follow_reclaim(writer, generation);
	local_measure(writer);

	writer->growth_failed = false;
	if (rp_room_bytes(writer) < wanted)
		local_grow(writer, wanted, floor);
	else if (was_refused && writer->head - writer->tail <= writer->ring_bytes / 4)
		writer->reader_kept_up = true;
	return 0;
}

int rp_room_refresh(struct rp_writer *writer, uint64_t wanted)
{
	int err = writer->end->file ? local_refresh(writer, wanted) : remote_refresh(writer);

	return err ? err : rp_view_map(&writer->view, writer->end, true, writer->head, UINT64_MAX);
}

/* The tail at which @needed bytes will be free, in this ring or in one that can then be started. */
static uint64_t local_awaited_tail(struct rp_writer *writer, uint64_t needed)
{
	const struct rp_window *window = &writer->view.window;
	uint64_t tail = writer->head;

	if (needed <= writer->ring_bytes)
		tail = writer->head + needed - writer->ring_bytes;
	else if (rp_window_count(window) > 1 && window->rings[1].start > writer->tail)
		tail = window->rings[1].start;
	return rp_min(rp_max(tail, writer->tail + RP_WORD_BYTES), writer->head);
}

/* Stores @value, if that is news. */
static bool update(_Atomic uint64_t *word, uint64_t value)
{
	if (atomic_load_explicit(word, memory_order_relaxed) == value)
		return false;
	atomic_store(word, value);
	return true;
}

/* A refused send and a refused flush share one bell, so the reader rings for the earlier. */
static void local_ask(struct rp_writer *writer)
{
	uint64_t room = atomic_load_explicit(&writer->awaited, memory_order_relaxed);
	uint64_t flush = writer->flush_tail;

	update(&writer->stream->tail_wanted,
	       flush > writer->tail && (room <= writer->tail || flush < room) ? flush : room);
}

void rp_room_ask(struct rp_writer *writer, uint64_t wanted, uint64_t needed)
{
	const struct rp_end *end = writer->end;

	if (end->file) {
		update(&writer->awaited, local_awaited_tail(writer, needed));
		local_ask(writer);
		return;
	}
	update(&writer->awaited, writer->head + needed);
	update(&writer->awaited_ceiling, writer->ceiling);
	if (update(&end->slot->want_room, rp_max(needed, rp_min(wanted, writer->ceiling))))
		end->ops->doorbell(end->context);
}

void rp_room_withdraw(struct rp_writer *writer)
{
	if (update(&writer->awaited, 0) && !writer->end->file)
		update(&writer->end->slot->want_room, 0);
}

bool rp_writer_ready(struct rp_writer *writer)
{
	uint64_t awaited = atomic_load(&writer->awaited);

	/* The daemon drops a request along with the idle ring that it grew for it. */
	if (awaited && !writer->end->file && !atomic_load(&writer->end->slot->want_room))
		return true;
	/* Under a lower ceiling, the call may have to fail or to go on in fragments. */
	return !awaited || atomic_load(writer->gate) >= awaited ||
	       atomic_load(&writer->end->slot->ceiling) < atomic_load(&writer->awaited_ceiling);
}

static int local_flush(struct rp_writer *writer)
{
	int err = local_read_tail(writer);

	if (err || writer->tail >= writer->complete)
		return err;
	writer->flush_tail = writer->complete;
	local_ask(writer);
	return -EAGAIN;
}

int rp_writer_flush(struct rp_writer *writer, bool consumed)
{
	const struct rp_end *end = writer->end;
	struct rp_slot *slot = end->slot;

	if (end->file)
		return consumed ? local_flush(writer) : 0;
	if (writer->complete == RP_STREAM_ORIGIN ||
	    atomic_load(consumed ? &slot->consumed : &slot->out.tail) >= writer->complete)
		return 0;
	if (update(consumed ? &slot->want_consumed : &slot->want_delivered, writer->complete))
		end->ops->doorbell(end->context);
	return -EAGAIN;
}

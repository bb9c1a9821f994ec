#include "ring/reader.h"

#include <errno.h>
#include <string.h>

/* No window holds more, so one call has a bounded amount of work. */
#define UNREAD_MAX_BYTES (RP_WINDOW_RINGS * RP_CHUNK_MAX_BYTES)

/* A step's result, besides 0 for a message and a negative errno. */
enum {
	STEP_AGAIN = 1
};

void rp_reader_init(struct rp_reader *reader, const struct rp_end *end)
{
	*reader = (struct rp_reader){ .end = end,
				      .stream = rp_end_in(end),
				      .tail = RP_STREAM_ORIGIN,
				      .position = RP_STREAM_ORIGIN,
				      .head = RP_STREAM_ORIGIN,
				      .seen = RP_STREAM_ORIGIN };
}

void rp_reader_fini(struct rp_reader *reader)
{
	rp_view_unmap(&reader->view, reader->end, 0);
	rp_buffer_fini(&reader->buffer);
}

/* Returns -EAGAIN if nothing more has arrived. */
static int refresh(struct rp_reader *reader)
{
	uint64_t head = atomic_load_explicit(&reader->stream->head, memory_order_acquire) &
			~RP_HEAD_WRITING;
	int err;

	if (head == reader->head)
		return -EAGAIN;
	if (head < reader->head || head % RP_WORD_BYTES || head - reader->tail > UNREAD_MAX_BYTES)
		return -EPROTO;
	err = rp_view_load(&reader->view, reader->end, false);
	if (!err)
		reader->head = head;
	return err;
}

/* Only the ring that is being read is mapped, so no message may be held across this. */
static inline int locate(struct rp_reader *reader, uint64_t offset, struct rp_extent *extent)
{
	int err;

	if (rp_likely(rp_view_locate(&reader->view, offset, extent)))
		return 0;
	err = rp_view_map(&reader->view, reader->end, false, offset, offset);
	if (err)
		return err;
	return rp_view_locate(&reader->view, offset, extent) ? 0 : -EPROTO;
}

static uint64_t arrived(const struct rp_reader *reader)
{
	return reader->head - reader->position;
}

/* A record that filled its ring would, while it is held, keep out all news of the next. */
static uint64_t in_place_bytes(const struct rp_reader *reader, const struct rp_extent *extent)
{
	if (reader->end->distrusted)
		return 0;
	return rp_min(extent->length, extent->ring_bytes - RP_WORD_BYTES);
}

/* Opens the fast path to what has arrived in @extent, which lies at the position. */
static void open_fast_path(struct rp_reader *reader, const struct rp_extent *extent)
{
	reader->cursor = extent->data;
	reader->run = rp_min(in_place_bytes(reader, extent), arrived(reader));
}

static int begin(struct rp_reader *reader, const struct rp_target *target, uint32_t tag,
		 uint64_t total)
{
	if (total > reader->end->max_message_bytes || total > SIZE_MAX)
		return -EPROTO;
	reader->assembling = true;
	reader->tag = tag;
	reader->total = total;
	reader->filled = 0;
	reader->direct = target && total <= target->capacity ? target->data : NULL;
	return 0;
}

/* Steps over @skipped bytes, to a payload that belongs to the message being assembled. */
static int enter(struct rp_reader *reader, uint64_t skipped, uint64_t payload)
{
	if (!reader->assembling || payload > reader->total - reader->filled)
		return -EPROTO;
	reader->position += skipped;
	reader->record_left = payload;
	return STEP_AGAIN;
}

static int read_first(struct rp_reader *reader, const struct rp_target *target,
		      struct rp_record record)
{
	struct rp_extent extent;
	int err;

	if (record.length <= RP_WORD_BYTES)
		return -EPROTO;
	if (arrived(reader) < 2 * RP_WORD_BYTES)
		return -EAGAIN;
	err = locate(reader, reader->position + RP_WORD_BYTES, &extent);
	if (!err)
		err = begin(reader, target, record.tag, le64toh(rp_reader_word(extent.data)));
	return err ? err : enter(reader, 2 * RP_WORD_BYTES, record.length - RP_WORD_BYTES);
}

static int read_whole(struct rp_reader *reader, const struct rp_target *target,
		      struct rp_record record, const struct rp_extent *extent,
		      struct rp_message *message)
{
	uint64_t size = rp_record_size(record.length);
	int err;

	if (record.length > reader->end->max_message_bytes)
		return -EPROTO;
	reader->assembling = false;
	if (target && record.length > target->capacity) {
		*message = (struct rp_message){ .length = record.length, .tag = record.tag };
		return -ENOBUFS;
	}
	if (!target && size <= in_place_bytes(reader, extent)) {
		if (arrived(reader) < size)
			return -EAGAIN;
		open_fast_path(reader, extent);
		/* This fails only if the header has changed since it was published. */
		return rp_reader_try(reader, message) ? 0 : -EPROTO;
	}
	err = begin(reader, target, record.tag, record.length);
	return err ? err : enter(reader, RP_WORD_BYTES, record.length);
}

static int read_header(struct rp_reader *reader, const struct rp_target *target,
		       const struct rp_extent *extent, struct rp_message *message)
{
	struct rp_record record = rp_record_decode(rp_reader_word(extent->data));

	if (record.kind != RP_KIND_MESSAGE)
		return -EPROTO;
	switch (record.flags) {
	case 0:
		return read_whole(reader, target, record, extent, message);
	case RP_RECORD_FIRST:
		return read_first(reader, target, record);
	case RP_RECORD_MORE:
		return record.length ? enter(reader, RP_WORD_BYTES, record.length) : -EPROTO;
	default:
		return -EPROTO;
	}
}

static bool assembled(const struct rp_reader *reader)
{
	return reader->assembling && reader->filled == reader->total;
}

/* The private buffer grows with what has arrived, not with what the first fragment claims. */
static int fit(struct rp_reader *reader, uint64_t length)
{
	return rp_buffer_fit(&reader->buffer, length, reader->total, reader->position);
}

static int read_payload(struct rp_reader *reader, const struct rp_extent *extent)
{
	uint64_t piece = rp_min(reader->record_left, rp_min(extent->length, arrived(reader)));

	if (!reader->direct && fit(reader, reader->filled + piece))
		return -ENOMEM;
	memcpy((reader->direct ? reader->direct : reader->buffer.data) + reader->filled,
	       extent->data, piece);
	reader->filled += piece;
	reader->record_left -= piece;
	reader->position += rp_record_pad(piece);
	if (!assembled(reader))
		rp_reader_move_tail(reader, reader->position);
	return STEP_AGAIN;
}

static int hand_over(struct rp_reader *reader, const struct rp_target *target,
		     struct rp_message *message)
{
	struct rp_message whole = { .length = reader->total, .tag = reader->tag };

	if (!target && fit(reader, reader->total))
		return -ENOMEM;
	if (target && reader->total > target->capacity) {
		*message = whole;
		return -ENOBUFS;
	}
	if (target && !reader->direct && reader->total)
		memcpy(target->data, reader->buffer.data, reader->total);
	whole.data = target ? target->data : reader->buffer.data;
	*message = whole;

	reader->assembling = false;
	reader->holding = true;
	if (target)
		rp_reader_release(reader);
	else /* The last word stays, so that the message does not count as consumed. */
		rp_reader_move_tail(reader, reader->position - RP_WORD_BYTES);
	return 0;
}

static int step(struct rp_reader *reader, const struct rp_target *target,
		struct rp_message *message)
{
	struct rp_extent extent;
	int err;

	if (assembled(reader))
		return hand_over(reader, target, message);
	if (!arrived(reader))
		return -EAGAIN;
	err = locate(reader, reader->position, &extent);
	if (err)
		return err;
	if (reader->record_left)
		return read_payload(reader, &extent);
	return read_header(reader, target, &extent, message);
}

static int advance(struct rp_reader *reader, const struct rp_target *target,
		   struct rp_message *message)
{
	int result;

	do
		result = step(reader, target, message);
	while (result == STEP_AGAIN);
	return result;
}

int rp_reader_receive(struct rp_reader *reader, const struct rp_target *target,
		      struct rp_message *message)
{
	uint64_t seen;
	int err;

	rp_reader_release(reader);
	if (!target && rp_reader_try(reader, message))
		return 0;
	reader->run = 0;

	err = advance(reader, target, message);
	if (err == -EAGAIN) {
		err = refresh(reader);
		if (!err)
			err = advance(reader, target, message);
	}

	if (err == -EAGAIN) {
		/* A header may have been read, and the daemon grants by the tail. */
		if (reader->tail != reader->position)
			rp_reader_move_tail(reader, reader->position);
		seen = reader->head;
	} else {
		seen = err ? reader->position - RP_WORD_BYTES : reader->position;
	}
	atomic_store_explicit(&reader->seen, seen, memory_order_relaxed);
	return err;
}

void rp_reader_wake(struct rp_reader *reader, const struct rp_extent *next)
{
	uint64_t epoch = reader->view.epoch;

	if (!next->length || reader->assembling || refresh(reader) || reader->view.epoch != epoch)
		return;
	open_fast_path(reader, next);
}

int rp_reader_detach(struct rp_reader *reader)
{
	const unsigned char *direct = reader->direct;

	reader->direct = NULL;
	if (!reader->assembling || !direct)
		return 0;
	if (fit(reader, reader->filled))
		return -ENOMEM;
	memcpy(reader->buffer.data, direct, reader->filled);
	return 0;
}

void rp_reader_rest(struct rp_reader *reader)
{
	if (reader->holding)
		return;
	reader->run = 0;
	rp_view_unmap(&reader->view, reader->end, RP_RESTING_RING_MIN_BYTES);
	if (!reader->assembling && reader->buffer.capacity > RP_BUFFER_SMALL_BYTES)
		rp_buffer_fini(&reader->buffer);
}

/*
 * Turns the records in a channel's incoming stream into messages, trusting none of them. One thread
 * at a time, except for rp_reader_ready(). It knows nothing of a channel's errors.
 *
 * A record that lies in one span is handed over in place. Any other message is copied out as it
 * arrives, and the tail follows, so it may be larger than the ring.
 */
#ifndef RP_RING_READER_H
#define RP_RING_READER_H

#include "ring/end.h"
#include "ringpost.h"

struct rp_reader {
	const struct rp_end *end;
	struct rp_stream *stream;

	/* Offsets: tail <= position <= head. */
	uint64_t tail, position, head;
	_Atomic uint64_t seen; /* a head beyond this gives the next call something to do */
	bool holding;	       /* a message has been handed over, and not released */
	/* What has arrived at @position, contiguously. Zero if it may not be handed over in place.
	 */
	const unsigned char *cursor;
	uint64_t run;

	struct rp_view view;

	/* The message that is being copied out. */
	bool assembling;
	uint32_t tag;
	uint64_t total, filled, record_left;
	unsigned char *direct; /* the caller's buffer, if it goes there and not to @buffer */
	struct rp_buffer buffer;
};

/* Where the caller wants a message. */
struct rp_target {
	void *data;
	size_t capacity;
};

void rp_reader_init(struct rp_reader *reader, const struct rp_end *end);
void rp_reader_fini(struct rp_reader *reader);

/*
 * Releases the last message and takes the next. Without @target, it is held until its release.
 * With one, it is copied there and released at once; after -EAGAIN, either pass the same @target
 * again or call rp_reader_detach() while it is still valid.
 *
 * Returns 0, -EAGAIN, -ENOBUFS with the length and tag of a message that it keeps, -EPROTO,
 * -ENOMEM or an error of ops->map. Only -EPROTO is final.
 */
int rp_reader_receive(struct rp_reader *reader, const struct rp_target *target,
		      struct rp_message *message);

/*
 * A short cut to the fast path for a reader that has waited, and meanwhile located its position as
 * @next. It reports nothing, so a receive must follow.
 */
void rp_reader_wake(struct rp_reader *reader, const struct rp_extent *next);

/* Moves a partial message out of the caller's buffer. After -ENOMEM the reader is of no use. */
int rp_reader_detach(struct rp_reader *reader);

/* Frees memory and mappings that an idle channel has no need of. What was located is then void. */
void rp_reader_rest(struct rp_reader *reader);

/* After -EAGAIN: whether the stream stops inside a record, as no writer leaves it. */
static inline bool rp_reader_torn(const struct rp_reader *reader)
{
	return reader->record_left || reader->position != reader->head;
}

/* Whether more is missing of the message that is being copied out than the stream now holds. */
static inline bool rp_reader_lacks_rest(const struct rp_reader *reader)
{
	uint64_t head = atomic_load(&reader->stream->head) & ~RP_HEAD_WRITING;

	return reader->assembling && reader->total - reader->filled > head - reader->position;
}

/* Whether a receive would make progress. */
static inline bool rp_reader_ready(struct rp_reader *reader)
{
	return (atomic_load_explicit(&reader->stream->head, memory_order_acquire) &
		~RP_HEAD_WRITING) != atomic_load_explicit(&reader->seen, memory_order_relaxed);
}

static inline void rp_reader_move_tail(struct rp_reader *reader, uint64_t tail)
{
	struct rp_stream *stream = reader->stream;

	reader->tail = tail;
	atomic_store_explicit(&stream->tail, tail, memory_order_release);
	rp_end_order(reader->end);
	if (rp_unlikely(atomic_load_explicit(&stream->tail_bell, memory_order_acquire)) &&
	    (tail >= atomic_load_explicit(&stream->tail_wanted, memory_order_relaxed) ||
	     atomic_load_explicit(&stream->tail_bell, memory_order_relaxed) & RP_BELL_FENCE))
		rp_end_ring(reader->end, &stream->tail_bell);
}

static inline void rp_reader_release(struct rp_reader *reader)
{
	if (!reader->holding)
		return;
	reader->holding = false;
	rp_reader_move_tail(reader, reader->position);
	if (rp_unlikely(reader->buffer.capacity > RP_BUFFER_SMALL_BYTES))
		rp_buffer_trim(&reader->buffer, reader->position);
}

/* The writer may be changing it, so it is read exactly once. */
static inline uint64_t rp_reader_word(const unsigned char *at)
{
	return *(const volatile uint64_t *)(const void *)at;
}

/* The fast path: hands over a message that is known to lie at the cursor. Release first. */
static inline bool rp_reader_try(struct rp_reader *reader, struct rp_message *message)
{
	struct rp_record record;
	uint64_t size;

	if (!reader->run)
		return false;
	record = rp_record_decode(rp_reader_word(reader->cursor));
	size = rp_record_size(record.length);
	if (rp_unlikely(record.kind != RP_KIND_MESSAGE || record.flags || size > reader->run ||
			record.length > reader->end->max_message_bytes))
		return false;

	*message = (struct rp_message){ .data = reader->cursor + RP_WORD_BYTES,
					.length = record.length,
					.tag = record.tag };
	reader->cursor += size;
	reader->run -= size;
	reader->position += size;
	reader->holding = true;
	atomic_store_explicit(&reader->seen, reader->position, memory_order_relaxed);
	return true;
}

#endif

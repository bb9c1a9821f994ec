/*
 * The sending side of a stream: from its memory into the receiver's tokens. Its head is what has
 * been written, and its tail what the receiver has acknowledged. @sent lies between them.
 */
#ifndef CORE_STREAM_SENDER_H
#define CORE_STREAM_SENDER_H

#include "core/stream/stream.h"
#include "wire/frame.h"

#define SENDER_TOKENS 8

struct sender {
	struct stream stream;
	uint64_t sent;
	uint64_t consumed; /* the tail of the receiver's own reader */

	/* Inputs from the writer. */
	uint64_t want_room;			/* bytes beyond the head that it waits for */
	uint64_t want_delivered, want_consumed; /* offsets that it waits for */
	bool ended;				/* the head is final */
	bool discarded; /* what is unacknowledged will never be sent again */

	bool capped; /* it has been refused memory for so long that the writer is told */
	bool shrink_when_acked;
	uint64_t reader_ring_bytes; /* its own ring grows to twice this */

	/* These hold for the present path. */
	uint64_t asked;		/* the receiver will acknowledge up to here unprompted */
	uint64_t told_waiting;	/* it knows of data up to here */
	uint64_t told_consumed; /* it knows that the writer waits for this */
	uint32_t token_count;
	struct wire_token tokens[SENDER_TOKENS]; /* in stream order */
};

/* One frame, with the writes that go before it. */
struct frame_draft {
	struct wire_writer writer;
	int writes_left; /* how many more the path takes */
};

/* What one sender_send() has moved. */
struct sent_bytes {
	uint64_t written; /* by writes, whose sources the path may read until it has a receipt */
	uint64_t copied;  /* inside the frame */
};

static inline struct sender *sender_of(struct stream *stream)
{
	assert(stream->use == REGION_SOURCE);
	return container_of(stream, struct sender, stream);
}

void sender_init(struct sender *sender, const struct stream_events *events, void *owner);
/* Forgets the tokens, and all else that held for one path. */
void sender_reset(struct sender *sender);

/* The largest ring that the writer can hope for. */
uint64_t sender_ceiling(const struct sender *sender);

static inline bool sender_may_send(const struct sender *sender)
{
	const struct stream *stream = &sender->stream;

	return stream->flowing && stream_has_memory(stream) && !stream->reader_gone;
}

/* Bytes for which there are both data and tokens. */
static inline uint64_t sender_sendable(const struct sender *sender)
{
	if (sender->sent == sender->stream.head || !sender->token_count || !sender_may_send(sender))
		return 0;
	return min_u64(sender->stream.head, sender->tokens[sender->token_count - 1].end) -
	       sender->sent;
}

/* Whether data waits, and there is no token for it. */
bool sender_is_starved(const struct sender *sender);

/* Acts on what has changed: grows or shrinks the ring, and notes a WANT if one is due. */
void sender_review(struct sender *sender);

/*
 * Sends up to @budget bytes, and a DATA entry for the channel @name, behind which there is still
 * room for an ACK. If it sends nothing, the frame is full or it has parked.
 */
struct sent_bytes sender_send(struct sender *sender, uint64_t name, struct frame_draft *draft,
			      uint64_t budget);
/* False if the frame is full. */
bool sender_put_want(struct sender *sender, uint64_t name, struct wire_writer *writer);

/* These take what the receiver says, and return false if that cannot be true. */
bool sender_take_token(struct sender *sender, const struct wire_entry *entry);
bool sender_take_ack(struct sender *sender, uint64_t delivered, uint64_t consumed);
bool sender_take_listing(struct sender *sender, uint64_t delivered, uint64_t consumed);
void sender_take_recall(struct sender *sender);

/* For a stream that the daemon writes itself: it has written up to @head. */
void sender_append(struct sender *sender, uint64_t head);
/* For a stream that the daemon reads itself: it is done with the bytes below @tail. */
void sender_release(struct sender *sender, uint64_t tail);

/* Goes back to the base ring, as far as the writer and the data in flight allow now. */
void sender_shrink(struct sender *sender);

static inline void sender_save(const struct sender *sender, struct record_writer *writer)
{
	stream_save(&sender->stream, sender->consumed, writer);
}

/* Set @discarded first. See stream_restore(). */
bool sender_restore(struct sender *sender, struct record *record, bool with_rings);

#endif

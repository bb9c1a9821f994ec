/*
 * The receiving side of a stream: it grants its memory in tokens, and takes in what has arrived.
 * Its head is what has been delivered, and its tail what its reader has consumed.
 */
#ifndef CORE_STREAM_RECEIVER_H
#define CORE_STREAM_RECEIVER_H

#include "core/stream/stream.h"
#include "wire/frame.h"

#define STREAM_NO_END UINT64_MAX

struct receiver {
	struct stream stream;

	/* Inputs from the rows above. */
	uint64_t end;	       /* where the stream ends, or STREAM_NO_END; a region needs one */
	bool filled_by_daemon; /* through receiver_append(), so it grants nothing */

	/* These hold for the present path. */
	bool starved; /* the sender ran out of tokens, when it last spoke */
	bool recalling;
	uint64_t granted;	/* the sender has tokens up to here */
	uint64_t waiting;	/* it has data up to here */
	uint64_t want_consumed; /* its writer waits for the tail to get here; 0 if not */
	uint64_t told_head, told_tail;
};

static inline struct receiver *receiver_of(struct stream *stream)
{
	assert(stream->use == REGION_RECEIVE);
	return container_of(stream, struct receiver, stream);
}

void receiver_init(struct receiver *receiver, const struct stream_events *events, void *owner);
/* Forgets the tokens, and all else that held for one path. */
void receiver_reset(struct receiver *receiver);

/* Acts on what has changed: retires and grows rings, and notes the TOKENs and ACKs that are due. */
void receiver_review(struct receiver *receiver);
/* The stream has gone quiet, so room that was too little to be worth a token is granted now. */
void receiver_grant_rest(struct receiver *receiver);
/* The tail at which there will be something to do, for a stream with rings. */
uint64_t receiver_tail_of_interest(const struct receiver *receiver);

/* Whether the sender may still write into its memory. */
static inline bool receiver_has_tokens_out(const struct receiver *receiver)
{
	return receiver->granted != receiver->stream.head;
}

/* These write entries for the channel @name, and return false if the frame is full. */
bool receiver_put_tokens(struct receiver *receiver, uint64_t name, struct wire_writer *writer);
bool receiver_put_ack_if_new(struct receiver *receiver, uint64_t name, struct wire_writer *writer);

/* These take what the sender says, and return false or NULL if that cannot be true. */
void *receiver_place(struct receiver *receiver, uint64_t offset, uint64_t length);
bool receiver_take_data(struct receiver *receiver, const struct wire_entry *entry);
bool receiver_take_want(struct receiver *receiver, const struct wire_entry *entry);
bool receiver_take_return(struct receiver *receiver, uint64_t offset);

/* For a stream that the daemon fills: it has written up to @head. */
void receiver_append(struct receiver *receiver, uint64_t head);

/* Goes back to the base ring, recalling tokens first if the sender has any. */
void receiver_shrink(struct receiver *receiver);

static inline void receiver_save(const struct receiver *receiver, struct record_writer *writer)
{
	stream_save(&receiver->stream, 0, writer);
}

/* See stream_restore(). */
bool receiver_restore(struct receiver *receiver, struct record *record, bool with_rings);

#endif

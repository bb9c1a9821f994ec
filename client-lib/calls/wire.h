/*
 * Calls on a channel. All that describes a message is in its tag, so a payload travels as it is,
 * and is read in place. From its lowest bit up, a tag holds:
 *
 *   16 bits  the ticket, which the caller chose for the call
 *   14 bits  a value
 *    2 bits  the kind
 *
 * Each request gets exactly one answer, even if it was cancelled, and only that frees its ticket.
 * So a late reply cannot be taken for another call's.
 */
#ifndef RP_CALLS_WIRE_H
#define RP_CALLS_WIRE_H

#include "channel.h"

/* For the functions that every call passes through. */
#define RP_FLAT __attribute__((flatten))

#define RP_TICKET_BITS 16
#define RP_TICKETS (1U << RP_TICKET_BITS)
#define RP_VALUE_BITS 14
#define RP_VALUE_MASK ((1U << RP_VALUE_BITS) - 1)
#define RP_KIND_SHIFT (RP_TICKET_BITS + RP_VALUE_BITS)

/* From the caller. The value is the handler's number. */
enum {
	RP_CALL_REQUEST,
	RP_CALL_NOTICE, /* one-way, with no ticket */
	RP_CALL_CANCEL,
};

/* From the server. */
enum {
	RP_CALL_REPLY,	    /* the value is the status, signed */
	RP_CALL_HIGH_BITS,  /* no answer: in place of both fields, the upper bits of a status */
	RP_CALL_WIDE_REPLY, /* the value is the rest of that status */
	RP_CALL_FAILURE,    /* the value is an enum rp_call_failure */
};

/* Not errno values, which differ between architectures. */
enum rp_call_failure {
	RP_FAILURE_UNWANTED,
	RP_FAILURE_NO_HANDLER,
	RP_FAILURE_TOO_LARGE,
	RP_FAILURE_TOO_MANY,
	RP_FAILURE_NO_RETURN, /* the handler did not return; the first release reads -EPROTO */
	RP_FAILURES
};

/* Every ring holds this much as one record. */
#define RP_CALL_SMALL_BYTES 512
/* How much room a reader gives back at a time, and how far ahead both ends prefetch. */
#define RP_RELEASE_BATCH_BYTES 8192
#define RP_AHEAD_BYTES 768
#define RP_CACHE_LINE_BYTES 64

static inline uint32_t rp_tag(uint32_t kind, uint32_t value, uint32_t ticket)
{
	return kind << RP_KIND_SHIFT | (value & RP_VALUE_MASK) << RP_TICKET_BITS | ticket;
}

static inline uint32_t rp_tag_kind(uint32_t tag)
{
	return tag >> RP_KIND_SHIFT;
}

static inline uint32_t rp_tag_value(uint32_t tag)
{
	return tag >> RP_TICKET_BITS & RP_VALUE_MASK;
}

static inline uint32_t rp_tag_ticket(uint32_t tag)
{
	return tag & (RP_TICKETS - 1);
}

/* The status that the low bits of @bits stand for on their own. */
static inline int32_t rp_narrow_status(uint32_t bits)
{
	const uint32_t sign = 1U << (RP_VALUE_BITS - 1);

	return (int32_t)((bits & RP_VALUE_MASK) ^ sign) - (int32_t)sign;
}

/* Whether the other end of an open channel accepts that much. */
static inline bool rp_wire_fits(struct rp_channel *channel, size_t length)
{
	uint64_t limit = channel->max_send_bytes;

	if (rp_unlikely(!limit))
		limit = atomic_load(&channel->handle.slot->peer_max_message);
	return length <= (limit ? limit : RP_MESSAGE_DEFAULT_MAX_BYTES);
}

static inline void rp_prefetch_to_write(const unsigned char *at)
{
#ifdef __x86_64__
	/* The builtin gives this only when told that the processor has it. Others ignore it. */
	__asm__ volatile("prefetchw %0" : : "m"(*at));
#else
	__builtin_prefetch(at, 1);
#endif
}

/* Sends a message if that takes no more than a copy. */
static inline bool rp_wire_try(struct rp_channel *channel, uint32_t tag, const void *data,
			       size_t length)
{
	struct rp_writer *writer = &channel->writer;

	if (!rp_channel_can_send_at_once(channel, length) ||
	    !rp_writer_try(writer, tag, data, length))
		return false;
	/* A call makes too many stores for the processor to reach the next one's lines by itself.
	 */
	if (writer->run > RP_AHEAD_BYTES + RP_CACHE_LINE_BYTES) {
		rp_prefetch_to_write(writer->cursor + RP_AHEAD_BYTES);
		rp_prefetch_to_write(writer->cursor + RP_AHEAD_BYTES + RP_CACHE_LINE_BYTES);
	}
	return true;
}

/* As rp_send_part() at a time-out of 0, but *@done means nothing after a success. */
static inline int rp_wire_put(struct rp_channel *channel, uint32_t tag, const void *data,
			      size_t length, size_t *done)
{
	if (rp_likely(!*done && rp_wire_try(channel, tag, data, length)))
		return 0;
	if (length <= RP_CALL_SMALL_BYTES)
		return rp_send(channel, tag, length ? data : "", length, 0);
	return rp_send_part(channel, tag, data, length, done, 0);
}

/* Whether another message is known to have arrived, with no look at what the writer touches. */
static inline bool rp_wire_more(const struct rp_channel *channel)
{
	return channel->reader.run;
}

/*
 * After each read of a turn: whether the turn goes on. It ends at the head that its first read saw,
 * or a writer that always stops inside a record could hold it for ever. *@end starts at 0.
 */
static inline bool rp_wire_turn_lasts(const struct rp_channel *channel, uint64_t *end)
{
	if (!*end)
		*end = channel->reader.head;
	return channel->reader.position < *end;
}

/*
 * As rp_recv() at a time-out of 0, but within a run of messages it gives room back in lumps. A
 * writer that waits for room would otherwise take the tail's cache line for each of them.
 */
static inline int rp_wire_get(struct rp_channel *channel, struct rp_message *message)
{
	struct rp_reader *reader = &channel->reader;

	if (reader->run > RP_AHEAD_BYTES + RP_CACHE_LINE_BYTES) {
		__builtin_prefetch(reader->cursor + RP_AHEAD_BYTES);
		__builtin_prefetch(reader->cursor + RP_AHEAD_BYTES + RP_CACHE_LINE_BYTES);
	}
	if (rp_likely(reader->position - reader->tail < RP_RELEASE_BATCH_BYTES &&
		      !rp_channel_usable(channel) && rp_reader_try(reader, message)))
		return 0;
	return rp_recv(channel, message, 0);
}

#endif

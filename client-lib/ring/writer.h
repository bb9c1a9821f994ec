/*
 * Turns messages into records in a channel's outgoing stream. One thread at a time, except for
 * rp_writer_ready(). It knows nothing of a channel's errors, or of the receiver's limit.
 *
 * Besides the results named below, a call may give -EPROTO, -ENOMEM or an error of ops->map. After
 * -EAGAIN, room has been asked for, and rp_writer_ready() tells when to call again. Starting a
 * message drops a reservation, and voids an unfinished message.
 */
#ifndef RP_RING_WRITER_H
#define RP_RING_WRITER_H

#include "ring/room.h"

#include <string.h>
#include <sys/uio.h>

/* The slot must be bound, and nothing written yet. */
void rp_writer_init(struct rp_writer *writer, const struct rp_end *end);
void rp_writer_fini(struct rp_writer *writer);

/* All or nothing. Returns 0, -EAGAIN, or -EMSGSIZE if no ring on offer would hold it. */
int rp_writer_send(struct rp_writer *writer, uint32_t tag, const void *data, size_t length);

/*
 * Writes as much as there is room for, from *@done on, and moves that. Returns 0 once all is
 * written, -EAGAIN, or -EINVAL if *@done is neither zero nor where this message was left.
 */
int rp_writer_send_part(struct rp_writer *writer, uint32_t tag, const void *data, size_t length,
			size_t *done);

/* Either of those, for the @length bytes in @parts. @done is NULL for all or nothing. */
int rp_writer_gather(struct rp_writer *writer, uint32_t tag, const struct iovec *parts,
		     size_t length, size_t *done);

/* Secures room, so that the commit cannot fail. Returns as rp_writer_send() does. */
int rp_writer_reserve(struct rp_writer *writer, size_t length, void **data);

/* Returns 0, or -EINVAL unless @length bytes are reserved. */
int rp_writer_commit(struct rp_writer *writer, uint32_t tag, size_t length);

/* Drops a reservation or an unfinished message. Do so before announcing a shutdown. */
void rp_writer_cancel(struct rp_writer *writer);

/* Unmaps its large rings until the next message. Not while room is reserved. */
void rp_writer_rest(struct rp_writer *writer);

/* The rest is the fast path. */

/* A waiting reader holds the head's cache line. This fetches it while the record is written. */
static inline void rp_writer_prefetch_head(const struct rp_writer *writer)
{
#ifdef __x86_64__
	/* Without -mprfchw the built-in fetches only for reading. */
	__asm__ volatile("prefetchw %0" : : "m"(*(const char *)&writer->stream->head));
#else
	__builtin_prefetch(&writer->stream->head, 1);
#endif
}

static inline bool rp_writer_claim(struct rp_writer *writer)
{
	rp_writer_prefetch_head(writer);
	atomic_store_explicit(writer->claim, writer->head | RP_HEAD_WRITING, memory_order_release);
	rp_end_order(writer->end);
	if (rp_likely(atomic_load_explicit(writer->guard, memory_order_acquire) ==
		      writer->guard_seen))
		return true;
	atomic_store_explicit(writer->claim, writer->head, memory_order_release);
	return false;
}

/* @writing is RP_HEAD_WRITING to keep the claim, or 0. */
static inline void rp_writer_publish(struct rp_writer *writer, uint64_t writing)
{
	struct rp_stream *stream = writer->stream;

	atomic_store_explicit(&stream->head, writer->head | writing, memory_order_release);
	if (writer->claim != &stream->head)
		atomic_store_explicit(writer->claim, writer->head | writing, memory_order_release);
	rp_end_order(writer->end);
	if (rp_unlikely(atomic_load_explicit(&stream->head_bell, memory_order_relaxed)))
		rp_end_ring(writer->end, &stream->head_bell);
}

static inline bool rp_writer_fits(const struct rp_writer *writer, size_t length)
{
	return writer->run && length <= writer->run - RP_WORD_BYTES;
}

/* Completes the record at the cursor, whose payload and padding are in place. */
static inline void rp_writer_seal(struct rp_writer *writer, uint32_t tag, size_t length)
{
	uint64_t size = rp_record_size(length);
	uint64_t header = rp_record_encode(
		(struct rp_record){ .length = length, .kind = RP_KIND_MESSAGE, .tag = tag });

	memcpy(writer->cursor, &header, sizeof(header));
	writer->cursor += size;
	writer->run -= size;
	writer->head += size;
	writer->complete = writer->head;
	rp_writer_publish(writer, 0);
}

/* Sends the message if that takes no more than a copy. */
static inline bool rp_writer_try(struct rp_writer *writer, uint32_t tag, const void *data,
				 size_t length)
{
	if (rp_unlikely(!rp_writer_fits(writer, length) || !rp_writer_claim(writer)))
		return false;
	if (length % RP_WORD_BYTES)
		memset(writer->cursor + rp_record_pad(length), 0, RP_WORD_BYTES);
	if (length)
		memcpy(writer->cursor + RP_WORD_BYTES, data, length);
	rp_writer_seal(writer, tag, length);
	return true;
}

#endif

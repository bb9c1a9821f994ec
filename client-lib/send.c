/* The calls of a channel's sending thread. */
#include "channel.h"
#include "error.h"
#include "poll/poller.h"

#include <inttypes.h>

/* Between looks at a full ring, so that the reader keeps the cache line of its tail for a while. */
#define FULL_RING_PAUSES 8

enum send_mode {
	WHOLE,
	IN_PARTS,
	RESUMABLE, /* in parts, and the app keeps count of them */
	RESERVING,
};

struct sending {
	enum send_mode mode;
	uint32_t tag;
	const void *data;
	const struct iovec *parts; /* in place of @data, if set */
	size_t length, done;
	void *reserved;
	struct rp_progress *progress; /* of a layer's message that this continues, or NULL */
};

/* Learns the receiver's limit. A message that was sent before and exceeds it is lost: say so. */
static int learn_limit(struct rp_channel *channel)
{
	struct rp_slot *slot = channel->handle.slot;
	int err;

	if (channel->max_send_bytes || !atomic_load(&slot->open))
		return 0;
	err = rp_channel_check_formats(channel);
	if (err)
		return err;
	channel->max_send_bytes = atomic_load(&slot->peer_max_message);
	if (!channel->max_send_bytes)
		channel->max_send_bytes = RP_MESSAGE_DEFAULT_MAX_BYTES;
	return channel->max_sent_early > channel->max_send_bytes
		       ? rp_channel_fail(channel, -EMSGSIZE)
		       : 0;
}

static int check(struct rp_channel *channel, size_t length)
{
	int err = learn_limit(channel);

	if (!err && !atomic_load(&channel->status) && atomic_load(&channel->shut_down))
		err = -EPIPE;
	if (!err)
		err = rp_channel_send_error(channel);
	if (!err && channel->max_send_bytes && length > channel->max_send_bytes)
		err = -EMSGSIZE;
	return err;
}

static void note_sent(struct rp_channel *channel, size_t length)
{
	if (!channel->max_send_bytes)
		channel->max_sent_early = rp_max(channel->max_sent_early, length);
}

static int attempt(struct rp_channel *channel, struct sending *sending)
{
	struct rp_writer *writer = &channel->writer;
	uint64_t awaited = atomic_load_explicit(&writer->awaited, memory_order_relaxed);
	int err = check(channel, sending->length);

	if (err)
		return err;
	if (sending->mode == RESERVING)
		err = rp_writer_reserve(writer, sending->length, &sending->reserved);
	else if (sending->parts)
		err = rp_writer_gather(writer, sending->tag, sending->parts, sending->length,
				       sending->mode == WHOLE ? NULL : &sending->done);
	else if (sending->mode == WHOLE)
		err = rp_writer_send(writer, sending->tag, sending->data, sending->length);
	else
		err = rp_writer_send_part(writer, sending->tag, sending->data, sending->length,
					  &sending->done);
	if (sending->done || (!err && sending->mode == WHOLE))
		note_sent(channel, sending->length);
	/* A poller may be asleep on the refusal that this one replaces. */
	if (awaited && awaited != atomic_load_explicit(&writer->awaited, memory_order_relaxed))
		rp_poller_notify(&channel->handle, RP_OUT);
	return err;
}

static struct rp_waiter sender_waiter(struct rp_channel *channel, int timeout_ms)
{
	return (struct rp_waiter){ .client = channel->handle.client,
				   .spins = &channel->send_spins,
				   .timeout_ms = timeout_ms };
}

/* What the other end takes counts too: it may have to empty an older ring before there is room. */
static uint64_t progress_mark(const struct rp_writer *writer)
{
	return writer->head + atomic_load_explicit(&writer->stream->tail, memory_order_relaxed);
}

static int send_or_wait(struct rp_channel *channel, struct sending *sending, int timeout_ms)
{
	struct rp_progress progress = { .setbacks = &channel->send_setbacks,
					.holds_signals = !channel->handle.client->busy_poll };
	struct rp_waiter waiter = sender_waiter(channel, timeout_ms);
	size_t done = sending->done;
	int err;

	waiter.progress = sending->progress;
	while ((err = attempt(channel, sending)) == -EAGAIN) {
		if (done != sending->done)
			rp_waiter_progress(&waiter);
		done = sending->done;
		if (done && sending->mode == IN_PARTS)
			waiter.progress = &progress;
		if (waiter.progress)
			rp_progress_note(waiter.progress, progress_mark(&channel->writer));
		for (int i = 0; i < FULL_RING_PAUSES && timeout_ms; i++)
			rp_cpu_relax();
		err = rp_waiter_wait(&waiter, &channel->writer.stream->tail_bell,
				     channel->end.file);
		if (err)
			break;
	}
	if (waiter.progress == &progress)
		rp_progress_end(&progress, err);
	return err;
}

static void oversize_drop(struct rp_channel *channel)
{
	channel->oversize_bytes = 0;
	if (channel->oversize.data)
		rp_buffer_fini(&channel->oversize);
}

static int report(struct rp_channel *channel, const struct sending *sending, int err,
		  int timeout_ms)
{
	if (err == -EINVAL)
		return rp_fail_with(
			err,
			"rp_send_part() did not leave this message at that point; start with *done at 0, and repeat the same call");
	if (err != -EMSGSIZE || atomic_load(&channel->status))
		return rp_channel_report(channel, err, timeout_ms);
	if (channel->max_send_bytes && sending->length > channel->max_send_bytes)
		return rp_fail_with(
			err,
			"a message of %zu bytes is over the receiver's limit of %" PRIu64
			"; split it, or raise max_message_bytes there",
			sending->length, channel->max_send_bytes);
	return rp_fail_with(
		err,
		"a message of %zu bytes is more than the window can hold; use rp_send_part(), or a time-out of -1",
		sending->length);
}

static int start(struct rp_channel *channel, struct sending *sending, int timeout_ms)
{
	int err = rp_channel_usable(channel) ? rp_channel_enter(channel, &timeout_ms) : 0;

	if (err)
		return err;
	if (sending->mode != RESERVING && sending->length && !sending->data && !sending->parts)
		return rp_fail(-EINVAL);
	oversize_drop(channel);
	err = send_or_wait(channel, sending, timeout_ms);
	return err ? report(channel, sending, err, timeout_ms) : 0;
}

int rp_send(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
	    int timeout_ms)
{
	if (rp_likely(rp_channel_can_send_at_once(channel, length) && data &&
		      rp_writer_try(&channel->writer, tag, data, length)))
		return 0;
	return start(channel,
		     &(struct sending){ .mode = timeout_ms ? IN_PARTS : WHOLE,
					.tag = tag,
					.data = data,
					.length = length },
		     timeout_ms);
}

int rp_sendv(struct rp_channel *channel, uint32_t tag, const struct iovec *parts, int count,
	     int timeout_ms)
{
	struct sending sending = { .mode = timeout_ms ? IN_PARTS : WHOLE,
				   .tag = tag,
				   .parts = parts };

	if (count < 0 || (count && !parts))
		return rp_fail(-EINVAL);
	for (int i = 0; i < count; i++) {
		if (parts[i].iov_len && !parts[i].iov_base)
			return rp_fail_with(-EINVAL, "part %d has a length but no data; set both",
					    i);
		if (__builtin_add_overflow(sending.length, parts[i].iov_len, &sending.length))
			return rp_fail_with(
				-EINVAL,
				"the parts add up to more than a size_t holds; check their lengths");
	}
	if (rp_likely(rp_channel_can_send_at_once(channel, sending.length) &&
		      rp_writer_fits(&channel->writer, sending.length) &&
		      !rp_writer_gather(&channel->writer, tag, parts, sending.length, NULL)))
		return 0;
	return start(channel, &sending, timeout_ms);
}

int rp_send_part(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
		 size_t *done, int timeout_ms)
{
	struct sending sending = { .mode = RESUMABLE, .tag = tag, .data = data, .length = length };
	int err;

	if (!done)
		return rp_fail(-EINVAL);
	sending.done = *done;
	err = start(channel, &sending, timeout_ms);
	*done = sending.done;
	return err;
}

/* No ring would hold the message, so its commit sends it in parts. */
static int oversize_reserve(struct rp_channel *channel, size_t length, void **data)
{
	if (rp_buffer_fit(&channel->oversize, length, length, 0))
		return rp_fail(-ENOMEM);
	channel->oversize_bytes = length;
	*data = channel->oversize.data;
	return 0;
}

static int oversize_commit(struct rp_channel *channel, uint32_t tag, size_t length)
{
	struct sending sending = {
		.mode = IN_PARTS, .tag = tag, .data = channel->oversize.data, .length = length
	};
	int err = send_or_wait(channel, &sending, -1);

	if (err != -EINTR)
		oversize_drop(channel);
	return report(channel, &sending, err, -1);
}

static inline bool reserve_at_once(struct rp_channel *channel, size_t length, void **data)
{
	return rp_channel_can_send_at_once(channel, length) &&
	       rp_writer_fits(&channel->writer, length) &&
	       !rp_writer_reserve(&channel->writer, length, data);
}

int rp_reserve(struct rp_channel *channel, size_t length, void **data, int timeout_ms)
{
	struct sending sending = { .mode = RESERVING, .length = length };
	int err;

	if (!data)
		return rp_fail(-EINVAL);
	if (rp_likely(reserve_at_once(channel, length, data)))
		return 0;
	err = start(channel, &sending, timeout_ms);
	if (err == -EMSGSIZE && timeout_ms < 0 && !check(channel, length))
		return oversize_reserve(channel, length, data);
	if (!err)
		*data = sending.reserved;
	return err;
}

int rp_channel_reserve_more(struct rp_channel *channel, size_t length, void **data, int timeout_ms,
			    struct rp_progress *progress)
{
	struct sending sending = { .mode = RESERVING, .length = length, .progress = progress };
	int err;

	if (reserve_at_once(channel, length, data))
		return 0;
	err = start(channel, &sending, timeout_ms);
	if (!err)
		*data = sending.reserved;
	return err;
}

int rp_commit(struct rp_channel *channel, uint32_t tag, size_t length)
{
	int err = rp_channel_usable(channel);
	bool reserved;

	if (err && (err = rp_channel_enter(channel, &(int){ 0 })))
		return err;
	if (channel->oversize_bytes && length <= channel->oversize_bytes)
		return oversize_commit(channel, tag, length);

	reserved = channel->writer.reservation != RP_RESERVED_NOTHING &&
		   length <= channel->writer.reserved_bytes;
	if (!rp_channel_can_send_at_once(channel, length))
		err = check(channel, reserved ? length : 0);
	if (err) {
		rp_writer_cancel(&channel->writer);
		return report(channel, &(struct sending){ .length = length }, err, 0);
	}
	if (rp_writer_commit(&channel->writer, tag, length))
		return rp_fail_with(
			-EINVAL,
			"%zu bytes are not reserved; call rp_reserve() for at least as many first",
			length);
	note_sent(channel, length);
	return 0;
}

static int flush_look(struct rp_channel *channel, enum rp_stage stage)
{
	/* The error is read first: what reached the stage before it still counts. */
	int ended = learn_limit(channel), err;

	if (!ended)
		ended = rp_channel_send_error(channel);
	if (atomic_load(&channel->status))
		return atomic_load(&channel->status);
	if (!channel->max_send_bytes)
		return ended && !atomic_load(&channel->handle.slot->open) ? ended : -EAGAIN;

	/* Within a node, what is written is delivered, if anybody is left to read it. */
	err = rp_writer_flush(&channel->writer,
			      stage == RP_CONSUMED || (ended && channel->end.file));
	return err == -EAGAIN && ended ? ended : err;
}

/* For RP_FLUSHED. @stage is 0 after a success. */
static void note_flush(struct rp_channel *channel, int stage, uint64_t offset)
{
	atomic_store_explicit(&channel->flush_offset, offset, memory_order_relaxed);
	if (!stage && !atomic_load_explicit(&channel->flush_stage, memory_order_relaxed))
		return;
	atomic_store(&channel->flush_stage, stage);
	rp_poller_notify(&channel->handle, RP_FLUSHED);
}

int rp_flush(struct rp_channel *channel, enum rp_stage stage, int timeout_ms)
{
	struct rp_waiter waiter;
	int err = rp_channel_usable(channel);

	if (err && err != -EINPROGRESS)
		return rp_channel_enter(channel, &timeout_ms);
	if (stage != RP_DELIVERED && stage != RP_CONSUMED)
		return rp_fail_with(-EINVAL, "%d is no stage; use RP_DELIVERED or RP_CONSUMED",
				    (int)stage);
	if (err && (err = rp_channel_enter(channel, &timeout_ms))) {
		note_flush(channel, stage, 0);
		return err;
	}

	waiter = sender_waiter(channel, timeout_ms);
	while ((err = flush_look(channel, stage)) == -EAGAIN) {
		/* Until a listener is found, the news comes from the daemon. */
		struct rp_stream *stream = channel->max_send_bytes ? channel->writer.stream
								   : &channel->handle.slot->out;

		err = rp_waiter_wait(&waiter, &stream->tail_bell, channel->end.file);
		if (err)
			break;
	}
	note_flush(channel, err ? stage : 0,
		   channel->max_send_bytes ? channel->writer.complete : 0);
	return rp_channel_report(channel, err, timeout_ms);
}

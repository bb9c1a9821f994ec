/* The calls of a channel's receiving thread. */
#include "channel.h"
#include "error.h"

/*
 * A reader that looks at the head after every few messages takes that cache line, and the one being
 * written, from the writer each time. So once it has caught up with a stream, it backs off.
 */
#define STREAM_MIN_BATCH 2
#define STREAM_GOOD_BATCH 64
#define BACK_OFF_PAUSES 64

#define CACHE_LINE_BYTES 64

static int look(struct rp_channel *channel, const struct rp_target *target,
		struct rp_message *message)
{
	struct rp_reader *reader = &channel->reader;
	int err, ended;

	if (rp_unlikely(atomic_load_explicit(&channel->drained, memory_order_relaxed)))
		return rp_channel_receive_error(channel);
	err = rp_reader_receive(reader, target, message);
	if (err != -EAGAIN)
		return err;
	ended = rp_channel_receive_error(channel);
	if (!ended || atomic_load(&channel->status))
		return ended ? atomic_load(&channel->status) : -EAGAIN;

	err = rp_reader_receive(reader, target, message);
	if (err != -EAGAIN)
		return err;
	atomic_store(&channel->drained, true);
	return ended == -ESHUTDOWN && rp_reader_torn(reader) ? -EPROTO : ended;
}

static void back_off(struct rp_channel *channel, int timeout_ms)
{
	uint32_t batch = channel->batch;

	if (channel->reader.position != channel->reader.head)
		return;
	channel->batch = 0;
	if (timeout_ms && channel->end.file && batch >= STREAM_MIN_BATCH &&
	    batch < STREAM_GOOD_BATCH)
		for (int i = 0; i < BACK_OFF_PAUSES; i++)
			rp_cpu_relax();
}

/* Spins through @waiter with nothing but the loads that can end the wait. */
static int await_news(struct rp_channel *channel, struct rp_waiter *waiter)
{
	struct rp_reader *reader = &channel->reader;
	struct rp_extent next = { 0 };
	int err;

	rp_view_locate(&reader->view, reader->position, &next);
	do {
		err = rp_waiter_wait(waiter, &reader->stream->head_bell, channel->end.file);
		/* The record and the head then cross between the cores at the same time. */
		if (next.length > CACHE_LINE_BYTES)
			__builtin_prefetch(next.data + CACHE_LINE_BYTES);
		__builtin_prefetch(next.data);
		if (waiter->idle) {
			rp_reader_rest(reader);
			next.length = 0;
		}
	} while (!err && !rp_reader_ready(reader) && !rp_channel_receive_error(channel));
	if (!err)
		rp_reader_wake(reader, &next);
	return err;
}

static int receive(struct rp_channel *channel, const struct rp_target *target,
		   struct rp_message *message, int timeout_ms)
{
	struct rp_reader *reader = &channel->reader;
	struct rp_waiter waiter = { .client = channel->handle.client,
				    .spins = &channel->receive_spins,
				    .timeout_ms = timeout_ms };
	uint64_t position = reader->position;
	int err;

	back_off(channel, timeout_ms);
	while ((err = look(channel, target, message)) == -EAGAIN) {
		if (position != reader->position)
			rp_waiter_progress(&waiter);
		position = reader->position;
		err = await_news(channel, &waiter);
		if (err)
			break;
	}
	/* The first message always comes this way. */
	if (rp_unlikely(rp_peek(&channel->unchecked_formats)) && rp_channel_check_formats(channel))
		err = atomic_load(&channel->status);
	if (!err) {
		channel->batch++;
		return 0;
	}
	/* The caller's buffer is the caller's again, and need not come back. */
	if (rp_reader_detach(reader))
		err = rp_channel_fail(channel, -ENOMEM);
	return rp_channel_report(channel, err, timeout_ms);
}

/* For a call with a bad argument, or on a channel that is not usable. */
__attribute__((cold, noinline)) static int enter_and_receive(struct rp_channel *channel,
							     const struct rp_target *target,
							     struct rp_message *message,
							     int timeout_ms)
{
	int err = message ? rp_channel_enter(channel, &timeout_ms) : rp_fail(-EINVAL);

	return err ? err : receive(channel, target, message, timeout_ms);
}

int rp_recv(struct rp_channel *channel, struct rp_message *message, int timeout_ms)
{
	if (rp_unlikely(!message || rp_channel_usable(channel)))
		return enter_and_receive(channel, NULL, message, timeout_ms);
	rp_reader_release(&channel->reader);
	if (rp_likely(rp_reader_try(&channel->reader, message))) {
		channel->batch++;
		return 0;
	}
	return receive(channel, NULL, message, timeout_ms);
}

int rp_recv_into(struct rp_channel *channel, void *buffer, size_t capacity,
		 struct rp_message *message, int timeout_ms)
{
	struct rp_target target = { .data = buffer, .capacity = capacity };

	if (!buffer && capacity)
		return rp_fail(-EINVAL);
	if (rp_unlikely(!message || rp_channel_usable(channel)))
		return enter_and_receive(channel, &target, message, timeout_ms);
	return receive(channel, &target, message, timeout_ms);
}

void rp_release(struct rp_channel *channel)
{
	if (!rp_channel_usable(channel))
		rp_reader_release(&channel->reader);
}

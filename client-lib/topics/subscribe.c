/* A subscription: a channel that only receives, from the daemon. */
#include "arguments.h"
#include "error.h"
#include "open.h"
#include "poll/poller.h"
#include "topics/assembly.h"

#include <inttypes.h>
#include <stdlib.h>

/* With a time-out of 0, how long a topic that exists has to start its flow. */
#define GRACE_MS RP_SLICE_MS
/* A call that may not wait takes no more records than this, however fast they come. */
#define RECORDS_PER_LOOK 16384

struct rp_subscription {
	struct rp_channel *channel;
	const struct rp_handle_ops *channel_ops;
	struct rp_assembly assembly;

	/* The outcome of the last record, which waits while the loss before it is reported. */
	_Atomic bool pending;
	int result;
	struct rp_message message;
};

static struct rp_subscription *subscription_of(struct rp_handle *handle)
{
	return ((struct rp_channel *)handle)->layer;
}

static int look_for_start(struct rp_channel *channel)
{
	int err = rp_channel_status(channel);

	if (err)
		return err;
	/* The error comes first, since a topic that started and then ended may have left data. */
	err = rp_channel_receive_error(channel);
	if (atomic_load(&channel->handle.slot->progress) & RP_PROGRESS_READY)
		return rp_channel_check_formats(channel);
	if (err == -ESHUTDOWN)
		return -ECONNREFUSED;
	return err ? err : -EAGAIN;
}

static uint32_t subscription_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_subscription *subscription = subscription_of(handle);
	int err = events & RP_OPENED ? look_for_start((struct rp_channel *)handle) : -EAGAIN;
	/* rp_poll() itself reports that the daemon is gone. */
	uint32_t ready = err == -EAGAIN || err == -ENOTCONN ? 0 : RP_OPENED;

	if (events & RP_IN && atomic_load(&subscription->pending))
		return ready | RP_IN;
	return ready | subscription->channel_ops->ready(handle, events & (RP_IN | RP_END));
}

static bool subscription_arm(struct rp_handle *handle, uint32_t events)
{
	/* The start is rung as data is. */
	return subscription_of(handle)->channel_ops->arm(
		handle, events & (RP_IN | RP_END | RP_OPENED) ? RP_IN : 0);
}

static void subscription_drop(struct rp_handle *handle)
{
	rp_unsubscribe(subscription_of(handle));
}

static const struct rp_handle_ops subscription_ops = {
	.ready = subscription_ready,
	.arm = subscription_arm,
	.drop = subscription_drop,
};

static int await_start(struct rp_channel *channel, const char *address, struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = channel->handle.client };
	char text[RP_SLOT_TEXT_BYTES];
	int err;

	while ((err = look_for_start(channel)) == -EAGAIN &&
	       !(err = rp_waiter_wait_within(&waiter, &channel->handle.slot->in.head_bell, limit)))
		;
	if (!err)
		return 0;
	rp_fail_with(err, "cannot subscribe to %s: %s", address,
		     err == -ECONNREFUSED ? "the topic has just ended; try again"
					  : rp_channel_text(channel, err, text));
	rp_close(channel);
	return err;
}

static int subscription_open(struct rp_subscription *subscription, struct rp_client *client,
			     const char *address, const struct rp_channel_options *given,
			     int timeout_ms)
{
	struct rp_progress progress = { 0 };
	struct rp_time_limit limit = rp_time_limit_with(&progress, timeout_ms, GRACE_MS);
	struct rp_channel_options options = { 0 };
	int err = rp_options_read(given, &options, sizeof(options));

	if (err)
		return err;
	subscription->assembly.max_message_bytes =
		rp_min(options.max_message_bytes ? options.max_message_bytes
						 : RP_MESSAGE_DEFAULT_MAX_BYTES,
		       SIZE_MAX);
	options.size = sizeof(options);
	options.max_message_bytes = RP_TOPIC_RECORD_MAX_BYTES;
	err = rp_open_as(client, RP_ROLE_SUBSCRIPTION, address, &options, timeout_ms, &progress,
			 &subscription->channel);
	if (err || options.flags & (RP_OPEN_ASYNC | RP_OPEN_NONBLOCK))
		return err;
	rp_progress_note(&progress, RP_OPEN_ADMITTED);
	return await_start(subscription->channel, address, limit);
}

int rp_subscribe(struct rp_client *client, const char *address,
		 const struct rp_channel_options *options, int timeout_ms,
		 struct rp_subscription **subscription)
{
	struct rp_subscription *fresh;
	int err;

	if (!client || !address || !subscription)
		return rp_fail(-EINVAL);
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return rp_fail(-ENOMEM);
	err = subscription_open(fresh, client, address, options, timeout_ms);
	if (err) {
		free(fresh);
		return err;
	}
	fresh->channel_ops = rp_channel_wrap(fresh->channel, &subscription_ops, fresh);
	*subscription = fresh;
	return 0;
}

void rp_unsubscribe(struct rp_subscription *subscription)
{
	if (!subscription)
		return;
	rp_close(subscription->channel);
	rp_assembly_fini(&subscription->assembly);
	free(subscription);
}

static int hand_over(struct rp_subscription *subscription, struct rp_message *message)
{
	int err = subscription->result;

	*message = subscription->message;
	if (rp_likely(!err))
		return 0;
	return rp_fail_with(err, "a message of %zu bytes was passed over: %s", message->length,
			    rp_usual_text(-err));
}

static int report_loss(struct rp_subscription *subscription, uint64_t lost, uint64_t *missed)
{
	if (subscription->result != -EAGAIN) {
		atomic_store(&subscription->pending, true);
		rp_poller_notify(&subscription->channel->handle, RP_IN);
	}
	if (missed)
		*missed = lost;
	return rp_fail_with(-EOVERFLOW,
			    "this subscriber lagged, and has missed %" PRIu64
			    " messages; receive again to go on",
			    lost);
}

static int report_end(int err, int timeout_ms)
{
	if (err == -ESHUTDOWN)
		return rp_fail_with(err, "the publisher has closed the topic; unsubscribe");
	if (err == -ECONNRESET)
		return rp_fail_with(
			err, "the publisher died, or a node lost the topic; subscribe again");
	return err == -EAGAIN && timeout_ms ? rp_fail(-ETIMEDOUT) : err;
}

static int receive(struct rp_subscription *subscription, struct rp_message *message,
		   uint64_t *missed, int timeout_ms)
{
	uint64_t deadline_ns = timeout_ms > 0 ? rp_deadline_ns(timeout_ms) : RP_NEVER, lost;
	int left_ms = timeout_ms;

	for (uint32_t looks = RECORDS_PER_LOOK; looks; looks -= !left_ms) {
		struct rp_message record;
		int err = rp_recv(subscription->channel, &record, left_ms);

		if (err)
			return report_end(err, timeout_ms);
		subscription->result = rp_assembly_take(&subscription->assembly, &record,
							&subscription->message, &lost);
		if (subscription->result == -EPROTO)
			return rp_channel_report(subscription->channel, -EPROTO, 0);
		if (lost)
			return report_loss(subscription, lost, missed);
		if (subscription->result != -EAGAIN)
			return hand_over(subscription, message);
		if (left_ms > 0)
			left_ms = rp_remaining_ms(deadline_ns);
	}
	return rp_fail(timeout_ms ? -ETIMEDOUT : -EAGAIN);
}

int rp_subscription_recv(struct rp_subscription *subscription, struct rp_message *message,
			 uint64_t *missed, int timeout_ms)
{
	int err;

	if (missed)
		*missed = 0;
	if (rp_unlikely(!subscription || !message))
		return rp_fail(-EINVAL);
	if (rp_unlikely(rp_channel_usable(subscription->channel)) &&
	    (err = rp_channel_enter(subscription->channel, &timeout_ms)))
		return err;
	if (atomic_load_explicit(&subscription->pending, memory_order_relaxed)) {
		atomic_store(&subscription->pending, false);
		return hand_over(subscription, message);
	}
	rp_assembly_release(&subscription->assembly);
	return receive(subscription, message, missed, timeout_ms);
}

int rp_subscription_watch(struct rp_subscription *subscription, uint32_t events, void *context)
{
	return rp_watch(subscription ? subscription->channel : NULL, events, context);
}

/* A topic: a channel that only sends, to the daemon, and a port at which subscribers are counted.
 */
#include "arguments.h"
#include "error.h"
#include "listener.h"
#include "poll/poller.h"
#include "slots.h"
#include "topics/format.h"

#include <stdlib.h>

/* A message that never has to wait looks for signals after so many bytes. */
#define SIGNAL_CHECK_BYTES (256 * RP_TOPIC_PIECE_BYTES)

struct rp_topic {
	struct rp_channel *channel; /* its handle stands for the port's slot too */
	const struct rp_handle_ops *channel_ops;
	uint32_t port_index;
	struct rp_operation listening;
	bool nonblocking;
	_Atomic uint32_t awaited; /* subscribers */
	uint64_t number, runs;
};

static struct rp_topic *topic_of(struct rp_handle *handle)
{
	return ((struct rp_channel *)handle)->layer;
}

static struct rp_slot *port_slot(const struct rp_topic *topic)
{
	return rp_client_slot(topic->channel->handle.client, topic->port_index);
}

static int look_for_subscribers(struct rp_topic *topic, uint32_t count)
{
	int err = rp_channel_send_error(topic->channel);

	if (err)
		return err;
	return atomic_load(&port_slot(topic)->backlog) >= count ? 0 : -EAGAIN;
}

static uint32_t topic_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_topic *topic = topic_of(handle);
	uint32_t ready;
	int err;

	if (rp_operation_result(handle->client, &topic->listening) == -EINPROGRESS)
		return 0;
	ready = (events & RP_OPENED) | topic->channel_ops->ready(handle, events & RP_OUT);
	err = events & RP_IN ? look_for_subscribers(topic, atomic_load(&topic->awaited)) : -EAGAIN;
	/* rp_poll() itself reports that the daemon is gone. */
	return err == -EAGAIN || err == -ENOTCONN ? ready : ready | RP_IN;
}

static bool topic_arm(struct rp_handle *handle, uint32_t events)
{
	struct rp_topic *topic = topic_of(handle);

	if (events & RP_IN)
		atomic_fetch_or(&port_slot(topic)->in.head_bell, RP_BELL_MARK);
	/* RP_IN also holds after a failure, which is rung on the channel. */
	return topic->channel_ops->arm(handle, events & (RP_IN | RP_OUT));
}

/* @tell is false if the daemon has no such port, or is about to see the client go. */
static void topic_free(struct rp_topic *topic, bool tell)
{
	struct rp_client *client = topic->channel->handle.client;
	struct rp_handle port = { .client = client, .index = topic->port_index };

	rp_poller_forget(&topic->channel->handle);
	rp_poller_forget(&port);
	rp_operation_fini(client, &topic->listening);
	if (tell && !rp_client_inherited(client))
		rp_port_give_up(client, topic->port_index,
				topic->nonblocking ? 0 : RP_UNLISTEN_WAIT_MS);
	rp_handle_fini(&port);
	rp_close(topic->channel);
	free(topic);
}

static void topic_drop(struct rp_handle *handle)
{
	topic_free(topic_of(handle), false);
}

static const struct rp_handle_ops topic_ops = {
	.ready = topic_ready,
	.arm = topic_arm,
	.drop = topic_drop,
};

static int submissions_fill(struct rp_submission *open, struct rp_submission *listen,
			    const char *port, const struct rp_topic_options *options)
{
	int err;

	if (options->flags & ~(uint32_t)(RP_TOPIC_SKIP | RP_TOPIC_NONBLOCK))
		return rp_fail_with(
			-EINVAL,
			"the flags %#x are not all known; use RP_TOPIC_SKIP and RP_TOPIC_NONBLOCK",
			options->flags);
	err = rp_limits_read(options->window_bytes, 0, open);
	if (!err)
		err = rp_port_read(port, open);
	open->flags = options->flags & RP_TOPIC_SKIP ? RP_REQUEST_SKIP : 0;
	memcpy(listen->port, open->port, sizeof(listen->port));
	return err ? err : rp_allow_read(options->allow, &listen->allow);
}

static void on_port_answer(struct rp_operation *operation, int result)
{
	struct rp_channel *channel = operation->context;

	if (result)
		rp_channel_fail(channel, result);
	rp_poller_notify(&channel->handle, RP_ALL_EVENTS);
}

/* Waits for the daemon's two answers. Returns 0, or an error with its text. */
static int topic_await(struct rp_topic *topic, struct rp_time_limit limit)
{
	struct rp_channel *channel = topic->channel;
	int err = rp_operation_await(channel->handle.client, &topic->listening, limit);

	if (!err)
		err = rp_operation_report(&channel->opening);
	return err ? err : rp_operation_report(&topic->listening);
}

/* Submits the channel and the port together. Frees @topic if that fails. */
static int topic_start(struct rp_topic *topic, struct rp_client *client, struct rp_submission *open,
		       struct rp_submission *listen)
{
	struct rp_time_limit limit = topic->nonblocking ? RP_NO_WAIT : rp_daemon_limit(client);
	int err = rp_backlog_await(client, limit);

	if (!err)
		err = rp_channel_open(client, open, &topic->channel);
	if (!err)
		err = rp_slots_take(client, &topic->port_index);
	if (err) {
		rp_close(topic->channel);
		free(topic);
		return err;
	}
	atomic_store(&topic->awaited, 1);
	topic->channel_ops = rp_channel_wrap(topic->channel, &topic_ops, topic);
	atomic_store(&client->slots->uses[topic->port_index].handle, &topic->channel->handle);

	listen->slot = topic->port_index;
	listen->port_slot = open->slot;
	topic->listening =
		(struct rp_operation){ .on_answer = on_port_answer, .context = topic->channel };
	err = rp_operation_submit(client, &topic->listening, listen);
	if (!err && !topic->nonblocking)
		err = topic_await(topic, limit);
	if (err == -ETIMEDOUT)
		rp_port_give_up(client, topic->port_index, 0);
	if (err)
		topic_free(topic, false);
	return err;
}

int rp_topic_create(struct rp_client *client, const char *port,
		    const struct rp_topic_options *options, struct rp_topic **topic)
{
	struct rp_submission open = { .type = RP_REQUEST_OPEN,
				      .role = RP_ROLE_PUBLISHER,
				      .owner_uid = RP_OWN_UID,
				      .node = "." };
	struct rp_submission listen = { .type = RP_REQUEST_LISTEN, .role = RP_ROLE_SUBSCRIPTION };
	struct rp_topic_options known = { 0 };
	struct rp_topic *fresh;
	int err;

	if (!client || !port || !topic)
		return rp_fail(-EINVAL);
	err = rp_options_read(options, &known, sizeof(known));
	if (!err)
		err = submissions_fill(&open, &listen, port, &known);
	if (err)
		return err;
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return rp_fail(-ENOMEM);
	fresh->nonblocking = known.flags & RP_TOPIC_NONBLOCK;
	err = topic_start(fresh, client, &open, &listen);
	if (!err)
		*topic = fresh;
	return err;
}

void rp_topic_close(struct rp_topic *topic)
{
	if (topic)
		topic_free(topic, true);
}

static inline bool topic_is_usable(struct rp_topic *topic)
{
	return topic && !rp_channel_usable(topic->channel) &&
	       !atomic_load_explicit(&topic->listening.result, memory_order_acquire);
}

/* As rp_channel_enter(). */
static int topic_enter(struct rp_topic *topic, int *timeout_ms)
{
	struct rp_time_limit limit = rp_time_limit(*timeout_ms, 0);
	int err;

	if (!topic || rp_client_inherited(topic->channel->handle.client))
		return rp_fail(topic ? -ECHILD : -EINVAL);
	err = topic_await(topic, limit);
	rp_time_limit_shorten(limit, timeout_ms);
	return err ? err : rp_channel_enter(topic->channel, timeout_ms);
}

int rp_topic_wait(struct rp_topic *topic, uint32_t subscribers, int timeout_ms)
{
	struct rp_waiter waiter;
	int err;

	if (!topic || rp_client_inherited(topic->channel->handle.client))
		return rp_fail(topic ? -ECHILD : -EINVAL);
	if (atomic_exchange(&topic->awaited, subscribers) > subscribers)
		rp_poller_notify(&topic->channel->handle, RP_IN);
	if (!topic_is_usable(topic) && (err = topic_enter(topic, &timeout_ms)))
		return err;
	waiter = (struct rp_waiter){ .client = topic->channel->handle.client,
				     .timeout_ms = timeout_ms };
	while ((err = look_for_subscribers(topic, subscribers)) == -EAGAIN &&
	       !(err = rp_waiter_wait(&waiter, &port_slot(topic)->in.head_bell, false)))
		;
	if (err != -EAGAIN && err != -ETIMEDOUT)
		return rp_fail(err);
	return rp_fail_with(err, "the topic has %u of %u subscribers; start more, or wait longer",
			    atomic_load(&port_slot(topic)->backlog), subscribers);
}

/* @progress is NULL for a message's first record. */
static inline int put(struct rp_topic *topic, uint32_t tag, const void *header, size_t header_bytes,
		      const void *data, size_t length, int timeout_ms, struct rp_progress *progress)
{
	struct rp_channel *channel = topic->channel;
	size_t bytes = header_bytes + length;
	void *room;
	int err = progress ? rp_channel_reserve_more(channel, bytes, &room, timeout_ms, progress)
			   : rp_reserve(channel, bytes, &room, timeout_ms);

	if (err)
		return err;
	memcpy(room, header, header_bytes);
	if (length)
		memcpy((unsigned char *)room + header_bytes, data, length);
	return rp_commit(channel, tag, bytes);
}

/*
 * Asks for the room of a whole run, so that one that may not wait is not begun in vain. A topic
 * that skips keeps only half of its ring free.
 */
static int find_room(struct rp_topic *topic, size_t length)
{
	struct rp_channel *channel = topic->channel;
	uint64_t most = atomic_load(&channel->handle.slot->ceiling) / 2;
	uint64_t records = length / RP_TOPIC_PIECE_BYTES + 2;
	uint64_t bytes = length + records * rp_record_size(sizeof(struct rp_topic_header));
	int err = rp_channel_send_error(channel);
	void *room;

	if (!err)
		err = length > most || bytes > most
			      ? -EMSGSIZE
			      : rp_writer_reserve(&channel->writer, bytes, &room);
	rp_writer_cancel(&channel->writer);
	rp_poller_notify(&channel->handle, RP_OUT);
	if (err != -EMSGSIZE)
		return rp_channel_report(channel, err, 0);
	return rp_fail_with(
		err, "a message of %zu bytes is more than half a window can hold; allow it to wait",
		length);
}

static int put_run(struct rp_topic *topic, uint32_t tag, const unsigned char *data, size_t length,
		   int timeout_ms)
{
	struct rp_topic_header header = { .run = htole64(++topic->runs), .total = htole64(length) };
	struct rp_progress progress = {
		.setbacks = &topic->channel->send_setbacks,
		.holds_signals = timeout_ms && !topic->channel->handle.client->busy_poll
	};
	uint64_t deadline_ns = rp_deadline_ns(timeout_ms);
	size_t offset = 0, piece = RP_TOPIC_PIECE_BYTES;
	int err = timeout_ms ? 0 : find_room(topic, length);

	for (; !err && piece; offset += piece) {
		piece = rp_min(length - offset, RP_TOPIC_PIECE_BYTES);
		header.label =
			rp_topic_label(piece ? RP_TOPIC_PIECE : RP_TOPIC_SEAL, topic->number);
		header.offset = htole64(offset);
		if (offset && offset % SIGNAL_CHECK_BYTES == 0)
			rp_progress_check_signals(&progress, rp_clock_ns(CLOCK_MONOTONIC));
		err = put(topic, tag, &header, sizeof(header), data + offset, piece,
			  rp_remaining_ms(deadline_ns), offset ? &progress : NULL);
	}
	if (progress.mark || progress.holding)
		rp_progress_end(&progress, err);
	return err == -EAGAIN && timeout_ms ? rp_fail(-ETIMEDOUT) : err;
}

int rp_publish(struct rp_topic *topic, uint32_t tag, const void *data, size_t length,
	       int timeout_ms)
{
	uint64_t label;
	int err;

	if (rp_unlikely(!data && length))
		return rp_fail(-EINVAL);
	if (rp_unlikely(!topic_is_usable(topic)) && (err = topic_enter(topic, &timeout_ms)))
		return err;
	label = rp_topic_label(RP_TOPIC_WHOLE, topic->number);
	if (length <= RP_TOPIC_PIECE_BYTES)
		err = put(topic, tag, &label, sizeof(label), data, length, timeout_ms, NULL);
	else
		err = put_run(topic, tag, data, length, timeout_ms);
	topic->number += !err;
	return err;
}

int rp_topic_watch(struct rp_topic *topic, uint32_t events, void *context)
{
	return rp_watch(topic ? topic->channel : NULL, events, context);
}

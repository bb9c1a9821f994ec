/* A topic: a channel that only sends, to the daemon, and a port at which subscribers are counted.
 */
#include "arguments.h"
#include "channel.h"
#include "error.h"
#include "topics/format.h"
#include "wait.h"

#include <stdlib.h>

struct rp_topic {
	struct rp_channel *channel; /* its handle stands for the port's slot too */
	const struct rp_handle_ops *channel_ops;
	uint32_t port_index;
	_Atomic uint32_t awaited; /* subscribers */
	uint64_t number, runs;
};

static struct rp_topic *topic_of(struct rp_handle *handle)
{
	return ((struct rp_channel *)handle)->layer;
}

static struct rp_slot *port_slot(const struct rp_topic *topic)
{
	return &topic->channel->handle.client->control->slots[topic->port_index];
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
	uint32_t ready = topic->channel_ops->ready(handle, events & RP_OUT);
	int err = events & RP_IN ? look_for_subscribers(topic, atomic_load(&topic->awaited))
				 : -EAGAIN;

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

/* @tell is false if the daemon is about to see the client go. */
static void topic_free(struct rp_topic *topic, bool tell)
{
	struct rp_client *client = topic->channel->handle.client;
	struct rp_handle port = { .client = client, .index = topic->port_index };

	if (!rp_client_inherited(client)) {
		rp_poller_forget(&topic->channel->handle);
		rp_poller_forget(&port);
		if (tell)
			rp_port_give_up(&port);
	}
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

static int requests_fill(struct rp_request *open, struct rp_request *listen, const char *port,
			 const struct rp_topic_options *given)
{
	struct rp_topic_options options = { 0 };
	int err = rp_options_read(given, &options, sizeof(options));

	if (!err && options.flags & ~(uint32_t)RP_TOPIC_SKIP)
		err = rp_fail_with(-EINVAL, "the flags %#x are not all known; use RP_TOPIC_SKIP",
				   options.flags);
	if (!err)
		err = rp_limits_read(options.window_bytes, 0, open);
	if (!err)
		err = rp_port_read(port, open);
	open->flags = options.flags & RP_TOPIC_SKIP ? RP_REQUEST_SKIP : 0;
	memcpy(listen->port, open->port, sizeof(listen->port));
	return err ? err : rp_allow_read(options.allow, &listen->allow);
}

static int ask(struct rp_client *client, struct rp_query *query)
{
	int err = rp_query_run(client, query, rp_patience(0, -1));

	rp_query_abandon(client, query);
	return err;
}

static int topic_open(struct rp_topic *topic, struct rp_client *client, const char *port,
		      const struct rp_topic_options *options)
{
	struct rp_query open = { .request = { .header.type = RP_REQUEST_OPEN,
					      .role = RP_ROLE_PUBLISHER,
					      .owner_uid = RP_OWN_UID,
					      .node = "." },
				 .binds = true };
	struct rp_query listen = { .request = { .header.type = RP_REQUEST_LISTEN,
						.role = RP_ROLE_SUBSCRIPTION },
				   .binds = true };
	int err = requests_fill(&open.request, &listen.request, port, options);

	if (!err)
		err = ask(client, &open);
	if (!err)
		err = rp_channel_new(client, &open, RP_LOCAL_OPENER, &topic->channel);
	if (err)
		return err;
	listen.request.port_slot = open.request.slot;
	err = ask(client, &listen);
	if (err)
		rp_close(topic->channel);
	topic->port_index = listen.request.slot;
	return err;
}

int rp_topic_create(struct rp_client *client, const char *port,
		    const struct rp_topic_options *options, struct rp_topic **topic)
{
	struct rp_topic *fresh;
	int err;

	if (!client || !port || !topic)
		return rp_fail(-EINVAL);
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return rp_fail(-ENOMEM);
	err = topic_open(fresh, client, port, options);
	if (err) {
		free(fresh);
		return err;
	}
	atomic_store(&fresh->awaited, 1);
	fresh->channel_ops = rp_channel_wrap(fresh->channel, &topic_ops, fresh);
	atomic_store(&client->slots.uses[fresh->port_index].handle, &fresh->channel->handle);
	*topic = fresh;
	return 0;
}

void rp_topic_close(struct rp_topic *topic)
{
	if (topic)
		topic_free(topic, true);
}

static int topic_usable(struct rp_topic *topic)
{
	return rp_channel_usable(topic ? topic->channel : NULL);
}

int rp_topic_wait(struct rp_topic *topic, uint32_t subscribers, int timeout_ms)
{
	struct rp_waiter waiter = { .timeout_ms = timeout_ms };
	int err = topic_usable(topic);

	if (err)
		return rp_fail(err);
	if (atomic_exchange(&topic->awaited, subscribers) > subscribers)
		rp_poller_touch(&topic->channel->handle, RP_IN);
	waiter.client = topic->channel->handle.client;
	while ((err = look_for_subscribers(topic, subscribers)) == -EAGAIN &&
	       !(err = rp_waiter_wait(&waiter, &port_slot(topic)->in.head_bell, false)))
		;
	if (err != -EAGAIN && err != -ETIMEDOUT)
		return rp_fail(err);
	return rp_fail_with(err, "the topic has %u of %u subscribers; start more, or wait longer",
			    atomic_load(&port_slot(topic)->backlog), subscribers);
}

static inline int put(struct rp_topic *topic, uint32_t tag, const void *header, size_t header_bytes,
		      const void *data, size_t length, int timeout_ms)
{
	void *room;
	int err = rp_reserve(topic->channel, header_bytes + length, &room, timeout_ms);

	if (err)
		return err;
	memcpy(room, header, header_bytes);
	if (length)
		memcpy((unsigned char *)room + header_bytes, data, length);
	return rp_commit(topic->channel, tag, header_bytes + length);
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
	rp_poller_touch(&channel->handle, RP_OUT);
	if (err != -EMSGSIZE)
		return rp_channel_report(channel, err);
	return rp_fail_with(
		err, "a message of %zu bytes is more than half a window can hold; allow it to wait",
		length);
}

static int put_run(struct rp_topic *topic, uint32_t tag, const unsigned char *data, size_t length,
		   int timeout_ms)
{
	struct rp_topic_header header = { .run = htole64(++topic->runs), .total = htole64(length) };
	uint64_t deadline_ns = rp_deadline_ns(timeout_ms);
	size_t offset = 0, piece = RP_TOPIC_PIECE_BYTES;
	int err = timeout_ms ? 0 : find_room(topic, length);

	for (; !err && piece; offset += piece) {
		piece = rp_min(length - offset, RP_TOPIC_PIECE_BYTES);
		header.label =
			rp_topic_label(piece ? RP_TOPIC_PIECE : RP_TOPIC_SEAL, topic->number);
		header.offset = htole64(offset);
		err = put(topic, tag, &header, sizeof(header), data + offset, piece,
			  rp_remaining_ms(deadline_ns));
	}
	return err == -EAGAIN && timeout_ms ? rp_fail(-ETIMEDOUT) : err;
}

int rp_publish(struct rp_topic *topic, uint32_t tag, const void *data, size_t length,
	       int timeout_ms)
{
	int err = data || !length ? topic_usable(topic) : -EINVAL;
	uint64_t label;

	if (rp_unlikely(err))
		return rp_fail(err);
	label = rp_topic_label(RP_TOPIC_WHOLE, topic->number);
	if (length <= RP_TOPIC_PIECE_BYTES)
		err = put(topic, tag, &label, sizeof(label), data, length, timeout_ms);
	else
		err = put_run(topic, tag, data, length, timeout_ms);
	topic->number += !err;
	return err;
}

int rp_topic_watch(struct rp_topic *topic, uint32_t events, void *context)
{
	return rp_watch(topic ? topic->channel : NULL, events, context);
}

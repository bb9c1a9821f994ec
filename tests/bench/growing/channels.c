/* Connections, ports, channels and rp_poll(). */
#include <string.h>
#include <unistd.h>

#include "bench/growing/stage.h"

#define LARGE_BYTES (256 * 1024)
#define FIRST_UID 61000 /* from here on, uids that need no account */

static const char payload[LARGE_BYTES];

static struct rp_channel *open_to(struct stage *stage, const char *address, uint32_t flags)
{
	struct rp_channel *channel;

	MUST(rp_open(stage->near, address, OPTIONS(rp_channel_options, .flags = flags), PATIENCE_MS,
		     &channel));
	return channel;
}

static struct rp_channel *accept_from(struct rp_listener *listener)
{
	struct rp_channel *channel;

	MUST(rp_accept(listener, PATIENCE_MS, &channel));
	return channel;
}

static struct rp_listener *listen_on(struct stage *stage, const char *port)
{
	struct rp_listener *listener;

	MUST(rp_listen(stage->far, port, NULL, &listener));
	return listener;
}

static void receive(struct rp_channel *channel)
{
	struct rp_message message;

	MUST(rp_recv(channel, &message, PATIENCE_MS));
	rp_release(channel);
}

static void set_up(struct stage *stage)
{
	stage->listener = listen_on(stage, "port");
	stage->out = open_to(stage, far_address(stage, "port").bytes, 0);
	stage->in = accept_from(stage->listener);
}

static void run_connect(struct stage *stage)
{
	struct rp_client *client;

	MUST(rp_connect(stage->far_socket, &client));
	MUST_GIVE(strcmp(rp_node_name(client), stage->far_node), 0);
	MUST(rp_fd(client));
	MUST(rp_client_watch(client, RP_OUT, NULL));
	rp_disconnect(client);
}

static void run_listen(struct stage *stage)
{
	struct rp_listener *listener = listen_on(stage, numbered("brief", stage->serial++).bytes);

	MUST(rp_listener_watch(listener, RP_IN, NULL));
	rp_unlisten(listener);
}

static void run_open(struct stage *stage)
{
	struct rp_channel *out = open_to(stage, far_address(stage, "port").bytes, 0);
	struct rp_channel *in = accept_from(stage->listener);
	struct rp_message message;

	MUST(rp_channel_info(in, OPTIONS(rp_info, .uid = 0)));
	MUST(rp_shutdown(out));
	MUST_GIVE(rp_recv(in, &message, PATIENCE_MS), -ESHUTDOWN);
	rp_close(out);
	rp_close(in);
}

static void run_refused_open(struct stage *stage)
{
	struct rp_channel *channel;

	MUST_GIVE(rp_open(stage->near, far_address(stage, "nobody").bytes,
			  OPTIONS(rp_channel_options, .flags = RP_OPEN_NOWAIT), PATIENCE_MS,
			  &channel),
		  -ECONNREFUSED);
}

static void run_abort(struct stage *stage)
{
	struct rp_channel *channel =
		open_to(stage, far_address(stage, "nobody").bytes, RP_OPEN_ASYNC);

	rp_abort(channel);
	rp_close(channel);
}

static void run_send(struct stage *stage)
{
	MUST(rp_send(stage->out, 0, payload, 64, PATIENCE_MS));
	receive(stage->in);
}

static void run_send_otherwise(struct stage *stage)
{
	struct iovec part = { (void *)payload, 64 };
	struct rp_message message;
	char copy[64];
	size_t done = 0;
	void *room;

	MUST(rp_sendv(stage->out, 0, &part, 1, PATIENCE_MS));
	MUST(rp_send_part(stage->out, 0, payload, 64, &done, PATIENCE_MS));
	MUST(rp_reserve(stage->out, 64, &room, PATIENCE_MS));
	MUST(rp_commit(stage->out, 0, 64));
	for (int i = 0; i < 3; i++)
		MUST(rp_recv_into(stage->in, copy, sizeof(copy), &message, PATIENCE_MS));
	MUST(rp_flush(stage->out, RP_CONSUMED, PATIENCE_MS));
}

/* Both rings of a new channel grow, and are given back. */
static void run_grow(struct stage *stage)
{
	struct rp_channel *out = open_to(stage, far_address(stage, "port").bytes, 0);
	struct rp_channel *in = accept_from(stage->listener);

	MUST(rp_send(out, 0, payload, sizeof(payload), PATIENCE_MS));
	receive(in);
	rp_close(out);
	rp_close(in);
}

static void run_poll(struct stage *stage)
{
	struct rp_event event = { 0 };

	MUST(rp_watch(stage->in, RP_IN, stage->in));
	MUST(rp_send(stage->out, 0, payload, 64, PATIENCE_MS));
	while (event.context != stage->in)
		MUST(rp_poll(stage->far, &event, 1, PATIENCE_MS));
	receive(stage->in);
	MUST(rp_watch(stage->in, 0, NULL));
}

static void run_idle_poll(struct stage *stage)
{
	struct rp_event event;

	rp_poll(stage->near, &event, 1, 0);
	rp_poll(stage->far, &event, 1, 0);
}

static void make_channel(struct stage *stage, size_t index)
{
	stage->crowd[2 * index] = open_to(stage, far_address(stage, "port").bytes, 0);
	stage->crowd[2 * index + 1] = accept_from(stage->listener);
	MUST(rp_watch(stage->crowd[2 * index + 1], RP_IN, stage->crowd[2 * index + 1]));
}

/* All are ready at once, and are found one at a time. */
static void visit_channels(struct stage *stage)
{
	struct rp_event event;

	for (size_t i = 0; i < stage->count; i++)
		MUST(rp_send(stage->crowd[2 * i], 0, payload, 64, PATIENCE_MS));
	for (size_t left = stage->count; left;) {
		struct rp_message message;

		MUST(rp_poll(stage->far, &event, 1, PATIENCE_MS));
		if (!event.context)
			continue;
		left -= rp_recv(event.context, &message, 0) == 0;
		rp_release(event.context);
	}
}

static void end_channels(struct stage *stage)
{
	for (size_t i = 0; i < 2 * stage->count; i++)
		rp_close(stage->crowd[i]);
}

static void abort_openers(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++) {
		rp_abort(stage->crowd[i]);
		rp_close(stage->crowd[i]);
	}
}

static void make_backlog(struct stage *stage, size_t index)
{
	if (!index)
		stage->crowd[stage->count] = listen_on(stage, "backlog");
	stage->crowd[index] = open_to(stage, far_address(stage, "backlog").bytes, 0);
}

static void end_backlog(struct stage *stage)
{
	rp_unlisten(stage->crowd[stage->count]);
	abort_openers(stage);
}

static void make_scattered_open(struct stage *stage, size_t index)
{
	stage->crowd[index] = open_to(
		stage, far_address(stage, numbered("absent", index).bytes).bytes, RP_OPEN_ASYNC);
}

static void make_waiting_open(struct stage *stage, size_t index)
{
	stage->crowd[index] = open_to(stage, far_address(stage, "late").bytes, RP_OPEN_ASYNC);
}

static void admit_waiting_opens(struct stage *stage)
{
	struct rp_listener *listener = listen_on(stage, "late");

	for (size_t i = 0; i < stage->count; i++)
		stage->crowd[stage->count + i] = accept_from(listener);
	rp_unlisten(listener);
	end_channels(stage);
}

static void make_open_to_down_peer(struct stage *stage, size_t index)
{
	struct text address = numbered("down", index);

	memcpy(strchr(address.bytes, '\0'), "/port", sizeof("/port"));
	stage->crowd[index] = open_to(stage, address.bytes, RP_OPEN_ASYNC);
}

static void make_port(struct stage *stage, size_t index)
{
	stage->crowd[index] = listen_on(stage, numbered("port", index).bytes);
	MUST(rp_listener_watch(stage->crowd[index], RP_IN, NULL));
}

static void end_ports(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		rp_unlisten(stage->crowd[i]);
}

/* With a channel, so that it holds memory. */
static void make_client(struct stage *stage, size_t index)
{
	struct text address = far_address(stage, "absent");
	struct rp_channel *channel;
	struct rp_client *client;

	MUST(rp_connect(stage->near_socket, &client));
	MUST(rp_open(client, address.bytes, OPTIONS(rp_channel_options, .flags = RP_OPEN_ASYNC),
		     PATIENCE_MS, &channel));
	stage->crowd[index] = client;
	stage->crowd[stage->count + index] = channel;
}

static void make_user(struct stage *stage, size_t index)
{
	if (seteuid((uid_t)(FIRST_UID + index)))
		die("becoming another user", strerror(errno));
	make_client(stage, index);
	if (seteuid(getuid()))
		die("becoming root again", strerror(errno));
}

static void end_clients(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++) {
		rp_abort(stage->crowd[stage->count + i]);
		rp_disconnect(stage->crowd[i]);
	}
}

const struct subject channels_subject = {
	set_up,
	(const struct operation[]){
		{ "connect", run_connect },
		{ "listen", run_listen },
		{ "open", run_open },
		{ "refused-open", run_refused_open },
		{ "abort", run_abort },
		{ "send", run_send },
		{ "send-otherwise", run_send_otherwise },
		{ "grow", run_grow },
		{ "poll", run_poll },
		{ "idle-poll", run_idle_poll },
		{ 0 },
	},
	(const struct crowd[]){
		{ "channels", make_channel, .visit = visit_channels, .end = end_channels },
		{ "backlog", make_backlog, .end = end_backlog },
		{ "opens-to-one-port", make_waiting_open, .end = admit_waiting_opens },
		{ "opens-to-many-ports", make_scattered_open, .end = abort_openers },
		{ "down-peers", make_open_to_down_peer, .end = abort_openers },
		{ "ports", make_port, .end = end_ports },
		{ "clients", make_client, .end = end_clients },
		{ "users", make_user, .end = end_clients },
		{ .name = "nothing" }, /* for rows whose objects are in the configuration */
		{ 0 },
	},
};

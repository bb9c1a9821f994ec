#include "tcp/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/host_event.h"
#include "tcp/inbox.h"
#include "tcp/outbox.h"

#define READS_PER_TURN 8
#define INLINE_BYTES 1024

struct tcp_path {
	struct path path;
	struct host *host;
	int fd;
	struct host_event readable, writable;
	struct poller poller;

	/* A quiet path holds neither. */
	struct inbox *inbox;
	struct outbox *outbox;

	bool blocked;	     /* the socket is full, and @writable is waiting */
	bool wants_writable; /* room() has said no, so the owner waits for writable() */
	bool failed;	     /* the owner has been told */
	int send_error;
};

static struct tcp_path *tcp_of(struct path *path)
{
	return container_of(path, struct tcp_path, path);
}

static void free_empty_buffers(struct tcp_path *tcp)
{
	if (tcp->inbox && inbox_empty(tcp->inbox)) {
		free(tcp->inbox);
		tcp->inbox = NULL;
	}
	if (tcp->outbox && !tcp->outbox->count) {
		free(tcp->outbox);
		tcp->outbox = NULL;
	}
}

static void fail(struct tcp_path *tcp, int err)
{
	struct cause cause;

	if (err == -ESHUTDOWN)
		cause_set(&cause, err, "the peer closed the TCP connection");
	else if (err == -EBADMSG)
		cause_set(&cause, err, "the peer sent a TCP segment of an impossible length");
	else
		cause_set(&cause, err, "the TCP connection failed: %s", strerror(-err));
	tcp->failed = true;
	event_del(&tcp->readable.event);
	event_del(&tcp->writable.event);
	tcp->path.events->failed(tcp->path.owner, cause.text);
}

/* The reading side reports it, after whatever the peer had said: that may be its farewell. */
static void stop_sending(struct tcp_path *tcp, int err)
{
	tcp->send_error = err;
	shutdown(tcp->fd, SHUT_RDWR);
}

static bool can_send(const struct tcp_path *tcp)
{
	return !tcp->failed && !tcp->send_error;
}

static bool ensure_outbox(struct tcp_path *tcp)
{
	if (!can_send(tcp))
		return false;
	if (tcp->outbox)
		return true;
	tcp->outbox = malloc(sizeof(*tcp->outbox));
	if (!tcp->outbox) {
		stop_sending(tcp, -ENOMEM);
		return false;
	}
	outbox_clear(tcp->outbox);
	return true;
}

static int tcp_room(struct path *path)
{
	struct tcp_path *tcp = tcp_of(path);
	bool open = ensure_outbox(tcp) && tcp->outbox->payload_bytes < path_turn_bytes(path);
	int room = open ? outbox_room(tcp->outbox) : -1;

	if (room < 0)
		tcp->wants_writable = true;
	return room;
}

static void tcp_write(struct path *path, const struct path_write *write)
{
	struct tcp_path *tcp = tcp_of(path);

	if (!ensure_outbox(tcp))
		return;
	outbox_add_write(tcp->outbox, write);
	path->counters.work_requests++;
}

static void tcp_send(struct path *path, const void *frame, size_t length)
{
	struct tcp_path *tcp = tcp_of(path);

	if (!ensure_outbox(tcp))
		return;
	outbox_add_frame(tcp->outbox, frame, length);
	path->counters.work_requests++;
}

/* Returns whether everything has gone. */
static bool transmit(struct tcp_path *tcp)
{
	int err;

	if (!can_send(tcp) || tcp->blocked)
		return false;
	if (!tcp->outbox || !tcp->outbox->count)
		return true;

	tcp->path.counters.doorbells++;
	err = outbox_send(tcp->outbox, tcp->fd);
	if (err == -EAGAIN && event_add(&tcp->writable.event, NULL) == 0)
		tcp->blocked = true;
	else if (err)
		stop_sending(tcp, err);
	return !err;
}

static void tcp_flush(struct path *path)
{
	struct tcp_path *tcp = tcp_of(path);

	if (!transmit(tcp))
		return;
	/* The next poll tells a waiting owner. */
	if (tcp->wants_writable)
		event_active(&tcp->readable.event, EV_READ, 0);
	else if (!list_linked(&tcp->poller.node))
		free_empty_buffers(tcp);
}

/* Tells a waiting owner once there is room, and returns whether it did. */
static bool report_writable(struct tcp_path *tcp)
{
	if (!tcp->wants_writable || !can_send(tcp) || (tcp->outbox && tcp->outbox->count))
		return false;
	tcp->wants_writable = false;
	tcp->path.events->writable(tcp->path.owner);
	return true;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct tcp_path *tcp = context;

	(void)fd;
	(void)what;
	if (!list_linked(&tcp->poller.node))
		list_append(&tcp->host->pollers, &tcp->poller.node);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
	struct tcp_path *tcp = context;

	tcp->blocked = false;
	if (transmit(tcp))
		on_readable(fd, what, tcp);
}

static int receive(struct tcp_path *tcp)
{
	if (!tcp->inbox) {
		tcp->inbox = malloc(sizeof(*tcp->inbox));
		if (!tcp->inbox)
			return -ENOMEM;
		inbox_clear(tcp->inbox);
	}
	return inbox_receive(tcp->inbox, tcp->fd, &tcp->path);
}

static bool tcp_poll(struct poller *poller)
{
	struct tcp_path *tcp = container_of(poller, struct tcp_path, poller);
	bool worked;

	if (tcp->failed)
		return false;
	worked = report_writable(tcp);
	if (tcp->inbox)
		tcp->inbox->read_bytes = 0;
	for (int reads = 0; reads < READS_PER_TURN && !tcp->path.paused; reads++) {
		int result = receive(tcp);

		if (result == -EAGAIN)
			return worked;
		worked = true;
		if (result < 0)
			fail(tcp,
			     result == -ESHUTDOWN && tcp->send_error ? tcp->send_error : result);
		if (result <= 0 || tcp->inbox->read_bytes >= path_turn_bytes(&tcp->path))
			break;
	}
	return true;
}

/* @readable is level-triggered and always waiting, so nothing can slip by. */
static bool tcp_arm(struct poller *poller)
{
	free_empty_buffers(container_of(poller, struct tcp_path, poller));
	return true;
}

static int tcp_pin(struct path *path, struct region *region, struct region_key *key)
{
	(void)path;
	(void)region;
	*key = (struct region_key){ 0 };
	return 0;
}

static void tcp_pin_budget(struct path *path, uint64_t *used_bytes, uint64_t *limit_bytes)
{
	(void)path;
	*used_bytes = 0;
	*limit_bytes = UINT64_MAX;
}

static void tcp_close(struct path *path)
{
	struct tcp_path *tcp = tcp_of(path);

	list_remove(&tcp->poller.node);
	event_del(&tcp->readable.event);
	event_del(&tcp->writable.event);
	close(tcp->fd);
	free(tcp->inbox);
	free(tcp->outbox);
	free(tcp);
}

static const struct path_ops tcp_ops = {
	.room = tcp_room,
	.write = tcp_write,
	.send = tcp_send,
	.flush = tcp_flush,
	.pin = tcp_pin,
	.pin_budget = tcp_pin_budget,
	.close = tcp_close,
};

int tcp_path_new(struct host *host, int fd, struct path **path)
{
	struct tcp_path *tcp;

	if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
		return -errno;
	tcp = calloc(1, sizeof(*tcp));
	if (!tcp)
		return -ENOMEM;
	tcp->path = (struct path){
		.ops = &tcp_ops,
		.kind = PATH_TCP,
		.frame_bytes = PATH_FRAME_MAX_BYTES,
		.inline_bytes = INLINE_BYTES,
		.write_max_bytes = SEGMENT_WRITE_MAX_BYTES,
	};
	tcp->host = host;
	tcp->fd = fd;
	tcp->poller = (struct poller){ .poll = tcp_poll, .arm = tcp_arm };
	list_init(&tcp->poller.node);
	host_event_init(&tcp->readable, host, fd, EV_READ | EV_PERSIST, on_readable, tcp);
	host_event_init(&tcp->writable, host, fd, EV_WRITE, on_writable, tcp);
	if (event_add(&tcp->readable.event, NULL) < 0) {
		free(tcp);
		return -ENOMEM;
	}
	*path = &tcp->path;
	return 0;
}

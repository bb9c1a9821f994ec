#include "request.h"

#include "client.h"
#include "error.h"
#include "fork.h"
#include "wait.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define REPLY_MAX_FDS 2

struct packet {
	struct rp_reply reply;
	int fds[REPLY_MAX_FDS]; /* -1 where there is none */
	bool fds_lost;
};

struct rp_patience rp_patience(int timeout_ms, int grace_ms)
{
	return (struct rp_patience){ .deadline_ns =
					     rp_deadline_ns(timeout_ms ? timeout_ms : grace_ms),
				     .interruptible = timeout_ms != 0,
				     .expiry = timeout_ms ? -ETIMEDOUT : -EAGAIN };
}

/* Returns 0, -EAGAIN or -ENOTCONN. */
static int packet_receive(int fd, struct packet *packet)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(packet->fds))];
	} control;
	struct iovec data = { .iov_base = &packet->reply, .iov_len = sizeof(packet->reply) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *header;
	ssize_t length;

	*packet = (struct packet){ .fds = { -1, -1 } };
	length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	/* A refusal can lie behind the reset that an unread request causes. */
	if (length < 0 && errno == ECONNRESET)
		length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (length <= 0)
		return length < 0 && errno == EAGAIN ? -EAGAIN : -ENOTCONN;

	header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		memcpy(packet->fds, CMSG_DATA(header),
		       rp_min(header->cmsg_len - CMSG_LEN(0), sizeof(packet->fds)));
	packet->fds_lost = message.msg_flags & MSG_CTRUNC;
	packet->reply.cause[RP_CAUSE_BYTES - 1] = '\0';
	packet->reply.node[RP_NODE_NAME_BYTES - 1] = '\0';
	return 0;
}

static int file_map(int fd, struct rp_local_file **file)
{
	struct stat status;

	if (fstat(fd, &status) || (uint64_t)status.st_size != RP_LOCAL_FILE_BYTES)
		return -EPROTO;
	*file = rp_map_shared(fd, 0, RP_LOCAL_FILE_BYTES, true);
	if (!*file)
		return -ENOMEM;
	madvise(*file, RP_LOCAL_FILE_BYTES, MADV_NOHUGEPAGE);
	return 0;
}

static void query_answer(struct rp_client *client, struct rp_query *query, struct packet *packet)
{
	query->answered = true;
	query->reply = packet->reply;
	if (query->reply.result)
		return;
	if (packet->fds_lost) {
		query->reply.result = -EMFILE;
	} else if (query->request.header.type == RP_REQUEST_HELLO) {
		client->arena_fd = packet->fds[0];
		client->wake_fd = packet->fds[1];
		packet->fds[0] = packet->fds[1] = -1;
	} else if (packet->fds[0] >= 0) {
		query->reply.result = file_map(packet->fds[0], &query->file);
	}
}

/* Hands out one reply. Hold the lock. */
static int dispatch(struct rp_client *client)
{
	struct packet packet;
	struct rp_query *query;
	int err;

	rp_fork_lock();
	err = packet_receive(client->control_fd, &packet);
	for (query = LIST_FIRST(&client->requests.queries); query && !err;
	     query = LIST_NEXT(query, node)) {
		/* A daemon that turns a client away may not have read its greeting. */
		bool refusal =
			query->request.header.type == RP_REQUEST_HELLO && packet.reply.result;

		if (!query->answered &&
		    (refusal || query->request.header.number == packet.reply.header.number))
			query_answer(client, query, &packet);
	}
	for (unsigned int i = 0; i < REPLY_MAX_FDS; i++)
		if (packet.fds[i] >= 0)
			close(packet.fds[i]);
	rp_fork_unlock();
	return err;
}

/* Sleeps until the socket has @events, and reads all replies; or lets another thread. */
static int take_turn(struct rp_client *client, short events, int timeout_ms)
{
	struct rp_requests *requests = &client->requests;
	struct pollfd control = { .fd = client->control_fd, .events = events };
	uint32_t turns = atomic_load(&requests->turns);
	bool follow = requests->reading;
	int err, slept;

	requests->reading = true;
	pthread_mutex_unlock(&requests->lock);
	if (follow)
		slept = rp_futex_wait(&requests->turns, turns, timeout_ms);
	else
		slept = poll(&control, 1, timeout_ms) < 0 ? -errno : 0;
	pthread_mutex_lock(&requests->lock);

	if (!follow) {
		while (!(err = dispatch(client)))
			;
		if (err == -ENOTCONN)
			rp_client_lose(client);
		requests->reading = false;
		atomic_fetch_add(&requests->turns, 1);
		rp_futex_wake(&requests->turns);
	}
	return slept == -EINTR ? slept : 0;
}

static void query_transmit(struct rp_client *client, struct rp_query *query)
{
	/* A hang-up is found by reading, after any reply that explains it. */
	if (!query->sent)
		query->sent = send(client->control_fd, &query->request, sizeof(query->request),
				   MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* Waits until *@done, which is one of the query's flags. */
static int query_await(struct rp_client *client, struct rp_query *query, const bool *done,
		       struct rp_patience patience)
{
	int err = 0;

	pthread_mutex_lock(&client->requests.lock);
	query_transmit(client, query);
	while (!*done && !err) {
		int slice_ms = rp_slice_ms(patience.deadline_ns);

		err = take_turn(client, query->sent ? POLLIN : POLLIN | POLLOUT, slice_ms);
		query_transmit(client, query);
		if (!patience.interruptible)
			err = 0;
		if (!err)
			err = rp_client_status(client);
		if (!err && !slice_ms)
			err = patience.expiry;
	}
	if (*done)
		err = 0;
	pthread_mutex_unlock(&client->requests.lock);
	if (err == patience.expiry)
		return rp_fail_with(
			err,
			"ringpostd has not answered in time; try again, and check that it is running");
	return rp_fail(err);
}

static int query_list(struct rp_client *client, struct rp_query *query)
{
	struct rp_requests *requests = &client->requests;
	int err = rp_fail(rp_client_status(client));

	if (!err && query->binds)
		err = rp_slots_take(client, &query->request.slot);
	if (err)
		return err;

	pthread_mutex_lock(&requests->lock);
	query->request.header.version = RP_CONTROL_VERSION;
	query->request.header.number = ++requests->number;
	query->listed = true;
	query->sent = query->answered = false;
	LIST_INSERT_HEAD(&requests->queries, query, node);
	pthread_mutex_unlock(&requests->lock);
	if (query->binds)
		rp_slot_claim(&client->control->slots[query->request.slot],
			      query->request.header.number);
	return 0;
}

static void query_unlist(struct rp_client *client, struct rp_query *query)
{
	pthread_mutex_lock(&client->requests.lock);
	LIST_REMOVE(query, node);
	query->listed = false;
	pthread_mutex_unlock(&client->requests.lock);
}

void rp_query_undo(struct rp_client *client, struct rp_query *query)
{
	struct rp_slot *slot;

	if (!query->binds)
		return;
	slot = &client->control->slots[query->request.slot];
	if (!query->sent) {
		atomic_store(&slot->state, RP_SLOT_FREE);
	} else if (atomic_load(&slot->state) != RP_SLOT_FREE) {
		atomic_fetch_or(&slot->app_flags, RP_APP_ABORTED | RP_APP_CLOSED);
		rp_client_doorbell(client, query->request.slot);
	}
	if (query->file)
		munmap(query->file, RP_LOCAL_FILE_BYTES);
	query->file = NULL;
	rp_slots_release(client, query->request.slot);
}

void rp_query_abandon(struct rp_client *client, struct rp_query *query)
{
	if (!query->listed)
		return;
	query_unlist(client, query);
	rp_query_undo(client, query);
}

int rp_query_send(struct rp_client *client, struct rp_query *query, struct rp_patience patience)
{
	int err = query_list(client, query);

	return err ? err : query_await(client, query, &query->sent, patience);
}

int rp_query_run(struct rp_client *client, struct rp_query *query, struct rp_patience patience)
{
	int err;

	do {
		err = query->listed ? 0 : query_list(client, query);
		if (!err)
			err = query_await(client, query, &query->answered, patience);
		if (err)
			return err;
		query_unlist(client, query);
		err = query->reply.result;
		if (err)
			rp_query_undo(client, query);
	} while (err == -ESTALE && query->binds);

	if (err && query->reply.cause[0])
		return rp_fail_with(err, "%s", query->reply.cause);
	return rp_fail(err);
}

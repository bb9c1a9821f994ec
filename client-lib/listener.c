#include "arguments.h"
#include "channel.h"
#include "error.h"
#include "wait.h"

#include <stdlib.h>

/* How long rp_unlisten() waits to hear that the port is free. */
#define UNLISTEN_TIMEOUT_MS 2000

struct acceptance {
	struct rp_query query;
	struct acceptance *next;
};

struct rp_listener {
	struct rp_handle handle;
	uint64_t window_bytes, max_message_bytes;
	char port[RP_PORT_NAME_BYTES];

	/* Requests whose callers ran out of time. The next caller takes one over. */
	pthread_mutex_t lock;
	struct acceptance *_Atomic orphans;
};

/* Returns 0 if an accept is worth a request, -EAGAIN, or why there will be no more. */
static int look(struct rp_listener *listener)
{
	int err = rp_client_status(listener->handle.client);

	if (err)
		return err;
	return atomic_load(&listener->handle.slot->backlog) || atomic_load(&listener->orphans)
		       ? 0
		       : -EAGAIN;
}

static uint32_t listener_ready(struct rp_handle *handle, uint32_t events)
{
	return look((struct rp_listener *)handle) ? 0 : events & RP_IN;
}

static bool listener_arm(struct rp_handle *handle, uint32_t events)
{
	if (events & RP_IN)
		atomic_fetch_or(&handle->slot->in.head_bell, RP_BELL_MARK);
	return false;
}

static struct acceptance *orphan_take(struct rp_listener *listener)
{
	struct acceptance *orphan = atomic_load(&listener->orphans);

	if (orphan)
		atomic_store(&listener->orphans, orphan->next);
	return orphan;
}

static void orphan_add(struct rp_listener *listener, struct acceptance *orphan)
{
	pthread_mutex_lock(&listener->lock);
	orphan->next = atomic_load(&listener->orphans);
	atomic_store(&listener->orphans, orphan);
	pthread_mutex_unlock(&listener->lock);
	rp_bell_wake(&listener->handle.slot->in.head_bell);
	rp_poller_touch(&listener->handle, RP_IN);
}

void rp_port_give_up(struct rp_handle *handle)
{
	struct rp_query query = { .request = { .header.type = RP_REQUEST_UNLISTEN,
					       .slot = handle->index } };

	if (!rp_query_send(handle->client, &query, rp_patience(0, -1)))
		rp_query_run(handle->client, &query, rp_patience(0, UNLISTEN_TIMEOUT_MS));
	rp_query_abandon(handle->client, &query);
}

/* @tell is false if the daemon is about to see the client go. */
static void listener_free(struct rp_listener *listener, bool tell)
{
	struct rp_client *client = listener->handle.client;
	bool inherited = rp_client_inherited(client);
	struct acceptance *orphan;

	if (!inherited)
		rp_poller_forget(&listener->handle);
	while ((orphan = orphan_take(listener))) {
		if (!inherited)
			rp_query_abandon(client, &orphan->query);
		free(orphan);
	}
	if (tell && !inherited)
		rp_port_give_up(&listener->handle);
	rp_handle_fini(&listener->handle);
	free(listener);
}

static void listener_drop(struct rp_handle *handle)
{
	listener_free((struct rp_listener *)handle, false);
}

static const struct rp_handle_ops listener_ops = {
	.ready = listener_ready,
	.arm = listener_arm,
	.drop = listener_drop,
};

static int request_fill(struct rp_request *request, const char *port,
			const struct rp_listen_options *given)
{
	struct rp_listen_options options = { 0 };
	int err = rp_options_read(given, &options, sizeof(options));

	if (!err && options.flags)
		err = rp_fail_with(-EINVAL, "rp_listen() knows no flags; leave them zero");
	if (!err)
		err = rp_limits_read(options.window_bytes, options.max_message_bytes, request);
	if (!err)
		err = rp_port_read(port, request);
	return err ? err : rp_allow_read(options.allow, &request->allow);
}

int rp_listen_as(struct rp_client *client, enum rp_role role, const char *port,
		 const struct rp_listen_options *options, struct rp_listener **listener)
{
	struct rp_query query = { .request = { .header.type = RP_REQUEST_LISTEN, .role = role },
				  .binds = true };
	struct rp_listener *fresh;
	int err;

	if (!client || !port || !listener)
		return rp_fail(-EINVAL);
	err = request_fill(&query.request, port, options);
	if (err)
		return err;
	fresh = malloc(sizeof(*fresh));
	if (!fresh)
		return rp_fail(-ENOMEM);

	err = rp_query_run(client, &query, rp_patience(0, -1));
	rp_query_abandon(client, &query);
	if (err) {
		free(fresh);
		return err;
	}
	*fresh = (struct rp_listener){ .window_bytes = query.request.window_bytes,
				       .max_message_bytes = query.request.max_message_bytes,
				       .lock = PTHREAD_MUTEX_INITIALIZER };
	memcpy(fresh->port, query.request.port, sizeof(fresh->port));
	rp_handle_init(&fresh->handle, &listener_ops, client, query.request.slot);
	*listener = fresh;
	return 0;
}

int rp_listen(struct rp_client *client, const char *port, const struct rp_listen_options *options,
	      struct rp_listener **listener)
{
	return rp_listen_as(client, RP_ROLE_CHANNEL, port, options, listener);
}

const char *rp_listener_port(const struct rp_listener *listener)
{
	return listener->port;
}

void rp_unlisten(struct rp_listener *listener)
{
	if (listener)
		listener_free(listener, true);
}

static struct acceptance *acceptance_get(struct rp_listener *listener)
{
	struct acceptance *acceptance;

	pthread_mutex_lock(&listener->lock);
	acceptance = orphan_take(listener);
	pthread_mutex_unlock(&listener->lock);
	if (acceptance)
		return acceptance;

	acceptance = calloc(1, sizeof(*acceptance));
	if (!acceptance)
		return NULL;
	acceptance->query.binds = true;
	acceptance->query.request =
		(struct rp_request){ .header.type = RP_REQUEST_ACCEPT,
				     .port_slot = listener->handle.index,
				     .window_bytes = listener->window_bytes,
				     .max_message_bytes = listener->max_message_bytes };
	return acceptance;
}

static int accept_one(struct rp_listener *listener, struct rp_patience patience,
		      struct rp_channel **channel)
{
	struct rp_client *client = listener->handle.client;
	struct acceptance *acceptance = acceptance_get(listener);
	int err;

	if (!acceptance)
		return rp_fail(-ENOMEM);
	err = rp_query_run(client, &acceptance->query, patience);
	if (acceptance->query.listed) {
		orphan_add(listener, acceptance);
		return err;
	}
	if (!err)
		err = rp_channel_new(client, &acceptance->query, RP_LOCAL_ACCEPTOR, channel);
	free(acceptance);
	return err;
}

int rp_accept(struct rp_listener *listener, int timeout_ms, struct rp_channel **channel)
{
	struct rp_patience patience = rp_patience(timeout_ms, RP_SLICE_MS);
	struct rp_waiter waiter = { .timeout_ms = timeout_ms, .deadline_ns = patience.deadline_ns };
	int err;

	if (!listener || !channel)
		return rp_fail(-EINVAL);
	waiter.client = listener->handle.client;
	do {
		err = look(listener);
		if (!err) {
			/* -EAGAIN means that another thread was faster, or the opener gave up. */
			err = accept_one(listener, patience, channel);
			if (err != -EAGAIN)
				return err;
			rp_waiter_progress(&waiter);
		}
	} while (err == -EAGAIN &&
		 !(err = rp_waiter_wait(&waiter, &listener->handle.slot->in.head_bell, false)));
	return rp_fail(err);
}

int rp_listener_watch(struct rp_listener *listener, uint32_t events, void *context)
{
	return listener ? rp_poller_watch(&listener->handle, events, context) : rp_fail(-EINVAL);
}

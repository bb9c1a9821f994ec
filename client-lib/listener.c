#include "listener.h"

#include "arguments.h"
#include "error.h"
#include "poll/poller.h"
#include "slots.h"

#include <stdlib.h>

/* Whether an accept has something to do: to ask for a channel, or to take the answer. */
static bool can_accept(struct rp_listener *listener)
{
	if (!atomic_load(&listener->accepting))
		return atomic_load(&listener->handle.slot->backlog);
	return rp_operation_result(listener->handle.client, &listener->acceptance) != -EINPROGRESS;
}

static uint32_t listener_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_listener *listener = (struct rp_listener *)handle;
	int result = rp_operation_result(handle->client, &listener->listening);

	if (result == -EINPROGRESS || rp_client_status(handle->client))
		return 0;
	return events & (result || can_accept(listener) ? RP_IN | RP_OPENED : RP_OPENED);
}

static bool listener_arm(struct rp_handle *handle, uint32_t events)
{
	if (events & RP_IN)
		atomic_fetch_or(&handle->slot->in.head_bell, RP_BELL_MARK);
	return false;
}

static void on_answer(struct rp_operation *operation, int result)
{
	(void)result;
	rp_poller_notify(operation->context, RP_IN | RP_OPENED);
}

void rp_port_give_up(struct rp_client *client, uint32_t index, int wait_ms)
{
	struct rp_submission submission = { .type = RP_REQUEST_UNLISTEN,
					    .slot = index,
					    .flags = wait_ms ? 0 : RP_REQUEST_QUIET };
	struct rp_operation operation = { 0 };

	if (!rp_operation_submit(client, &operation, &submission) && wait_ms)
		rp_operation_await(client, &operation, rp_time_limit(0, wait_ms));
	rp_operation_fini(client, &operation);
}

/* @tell is false if the daemon has no such port, or is about to see the client go. */
static void listener_free(struct rp_listener *listener, bool tell, int wait_ms)
{
	struct rp_client *client = listener->handle.client;
	bool inherited = rp_client_inherited(client);

	rp_poller_forget(&listener->handle);
	rp_operation_fini(client, &listener->listening);
	rp_operation_fini(client, &listener->acceptance);
	if (!inherited && atomic_load(&listener->accepting))
		rp_slots_abandon(client, listener->acceptance_slot);
	if (!inherited && tell)
		rp_port_give_up(client, listener->handle.index, wait_ms);
	rp_handle_fini(&listener->handle);
	free(listener);
}

static void listener_drop(struct rp_handle *handle)
{
	listener_free((struct rp_listener *)handle, false, 0);
}

static const struct rp_handle_ops listener_ops = {
	.ready = listener_ready,
	.arm = listener_arm,
	.drop = listener_drop,
};

static int submission_fill(struct rp_submission *submission, const char *port,
			   const struct rp_listen_options *options)
{
	int err;

	if (options->flags & ~(uint32_t)RP_LISTEN_NONBLOCK)
		return rp_fail_with(-EINVAL,
				    "the flags %#x are not all known; use RP_LISTEN_NONBLOCK",
				    options->flags);
	err = rp_limits_read(options->window_bytes, options->max_message_bytes, submission);
	if (!err)
		err = rp_port_read(port, submission);
	return err ? err : rp_allow_read(options->allow, &submission->allow);
}

int rp_listener_await(struct rp_listener *listener, struct rp_time_limit limit)
{
	int err = rp_operation_await(listener->handle.client, &listener->listening, limit);

	return err ? err : rp_operation_report(&listener->listening);
}

int rp_listen_as(struct rp_client *client, enum rp_role role, const char *port,
		 const struct rp_listen_options *options, struct rp_listener **listener)
{
	struct rp_submission submission = { .type = RP_REQUEST_LISTEN, .role = role };
	struct rp_listen_options known = { 0 };
	struct rp_time_limit limit = RP_NO_WAIT;
	struct rp_listener *fresh;
	int err;

	if (!client || !port || !listener)
		return rp_fail(-EINVAL);
	err = rp_options_read(options, &known, sizeof(known));
	if (!err)
		err = submission_fill(&submission, port, &known);
	if (!(known.flags & RP_LISTEN_NONBLOCK))
		limit = rp_daemon_limit(client);
	if (!err)
		err = rp_backlog_await(client, limit);
	if (err)
		return err;
	fresh = malloc(sizeof(*fresh));
	if (!fresh)
		return rp_fail(-ENOMEM);
	*fresh = (struct rp_listener){ .listening = { .on_answer = on_answer, .context = fresh },
				       .nonblocking = known.flags & RP_LISTEN_NONBLOCK,
				       .role = role,
				       .window_bytes = submission.window_bytes,
				       .max_message_bytes = submission.max_message_bytes,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .acceptance = { .on_answer = on_answer, .context = fresh } };
	memcpy(fresh->port, submission.port, sizeof(fresh->port));
	err = rp_handle_init(&fresh->handle, &listener_ops, client);
	if (err) {
		free(fresh);
		return err;
	}

	submission.slot = fresh->handle.index;
	err = rp_operation_submit(client, &fresh->listening, &submission);
	if (!err && !fresh->nonblocking)
		err = rp_listener_await(fresh, limit);
	if (err)
		listener_free(fresh, err == -ETIMEDOUT, 0);
	else
		*listener = fresh;
	return err;
}

int rp_listen(struct rp_client *client, const char *port, const struct rp_listen_options *options,
	      struct rp_listener **listener)
{
	return rp_listen_as(client, RP_ROLE_CHANNEL, port, options, listener);
}

void rp_listener_close(struct rp_listener *listener, int wait_ms)
{
	listener_free(listener, true, listener->nonblocking ? 0 : wait_ms);
}

void rp_unlisten(struct rp_listener *listener)
{
	if (listener)
		rp_listener_close(listener, RP_UNLISTEN_WAIT_MS);
}

static void acceptance_fill(const struct rp_listener *listener, struct rp_submission *submission)
{
	*submission = (struct rp_submission){ .type = RP_REQUEST_ACCEPT,
					      .slot = listener->acceptance_slot,
					      .role = listener->role,
					      .port_slot = listener->handle.index,
					      .window_bytes = listener->window_bytes,
					      .max_message_bytes = listener->max_message_bytes };
}

/* Returns -EAGAIN once it is under way, or an error with its text. */
static int acceptance_start(struct rp_listener *listener)
{
	struct rp_client *client = listener->handle.client;
	struct rp_submission submission;
	int err = rp_slots_take(client, &listener->acceptance_slot);

	if (err)
		return err;
	acceptance_fill(listener, &submission);
	/* First, since a poller may hear of the answer before this thread goes on. */
	atomic_store(&listener->accepting, true);
	err = rp_operation_submit(client, &listener->acceptance, &submission);
	if (err) {
		atomic_store(&listener->accepting, false);
		rp_slots_release(client, listener->acceptance_slot);
		return err;
	}
	return -EAGAIN;
}

/* Takes the answer, which is -EAGAIN if the opener has given up. */
static int acceptance_finish(struct rp_listener *listener, struct rp_channel **channel)
{
	struct rp_client *client = listener->handle.client;
	struct rp_submission submission;
	int err = rp_operation_report(&listener->acceptance);

	if (!err) {
		err = rp_operation_take_file(client, &listener->acceptance);
		/* The channel stays as it is, for an accept that finds room. */
		if (err == -ENOMEM || err == -EMFILE)
			return err;
	}
	acceptance_fill(listener, &submission);
	if (err)
		rp_slots_abandon(client, listener->acceptance_slot);
	else if (rp_channel_accepted(client, &submission, &listener->acceptance, channel))
		return -ENOMEM;
	else
		(*channel)->nonblocking = listener->nonblocking;
	rp_operation_fini(client, &listener->acceptance);
	atomic_store(&listener->accepting, false);
	return err;
}

/* Returns 0, -EAGAIN, or an error with its text. */
static int try_accept(struct rp_listener *listener, struct rp_channel **channel)
{
	int err = rp_fail(rp_client_status(listener->handle.client));

	if (err)
		return err;
	err = -EAGAIN;
	pthread_mutex_lock(&listener->lock);
	if (atomic_load(&listener->accepting) && can_accept(listener))
		err = acceptance_finish(listener, channel);
	if (err == -EAGAIN && !atomic_load(&listener->accepting) && can_accept(listener))
		err = acceptance_start(listener);
	pthread_mutex_unlock(&listener->lock);
	return err;
}

int rp_listener_accept(struct rp_listener *listener, int timeout_ms, int grace_ms,
		       struct rp_channel **channel)
{
	struct rp_client *client = listener->handle.client;
	struct rp_time_limit for_opener = rp_time_limit(timeout_ms, 0);
	struct rp_time_limit for_daemon = timeout_ms ? for_opener : rp_time_limit(0, grace_ms);
	struct rp_waiter waiter = { .client = client };
	int err = rp_listener_await(listener, for_daemon);
	bool was_accepting = false;

	if (!err && atomic_load(&listener->handle.slot->backlog))
		err = rp_backlog_await(client, for_daemon);
	if (err)
		return err;
	while ((err = try_accept(listener, channel)) == -EAGAIN) {
		bool accepting = atomic_load(&listener->accepting);

		if (accepting != was_accepting)
			rp_waiter_progress(&waiter);
		was_accepting = accepting;
		err = accepting
			      ? rp_waiter_wait_within(&waiter, &client->control->completions.bell,
						      for_daemon)
			      : rp_waiter_wait_within(&waiter, &listener->handle.slot->in.head_bell,
						      for_opener);
		if (err)
			return accepting ? rp_operation_report_wait(err, for_daemon) : rp_fail(err);
	}
	return err;
}

int rp_accept(struct rp_listener *listener, int timeout_ms, struct rp_channel **channel)
{
	if (!listener || !channel)
		return rp_fail(-EINVAL);
	if (rp_client_inherited(listener->handle.client))
		return rp_fail(-ECHILD);
	return rp_listener_accept(listener, timeout_ms, listener->nonblocking ? 0 : RP_SLICE_MS,
				  channel);
}

int rp_listener_watch(struct rp_listener *listener, uint32_t events, void *context)
{
	return listener ? rp_poller_watch(&listener->handle, events, context) : rp_fail(-EINVAL);
}

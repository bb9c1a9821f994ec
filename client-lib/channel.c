#include "channel.h"

#include "error.h"
#include "mapping.h"
#include "poll/poller.h"
#include "slots.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SENDING_EVENTS (RP_OUT | RP_OPENED | RP_FLUSHED)
#define APP_FLAGS (RP_APP_SHUTDOWN | RP_APP_CLOSED | RP_APP_ABORTED)
/* How long an explanation may take: after a time-out, and after a failure that is final. */
#define EXPLAIN_BRIEFLY_MS 50
#define EXPLAIN_PATIENTLY_MS 1000

/* Keeps the first error, since the other app could take back what it wrote. */
static int keep_first(_Atomic int *kept, int err)
{
	int first = 0;

	return !err || atomic_compare_exchange_strong(kept, &first, err) ? err : first;
}

/* @clean_flags are those with which the other app ends this direction in good order. */
static inline int direction_error(struct rp_channel *channel, _Atomic int *kept,
				  _Atomic uint32_t *told, uint32_t clean_flags, int clean_error)
{
	int err = atomic_load(&channel->status), gone;
	uint32_t error, flags;

	if (!err)
		err = atomic_load(kept);
	if (err)
		return err;

	/* In this order: an app's farewell comes before its death, and that before the daemon's. */
	gone = rp_client_status(channel->handle.client);
	error = atomic_load(told);
	flags = atomic_load(channel->peer_flags);
	if (rp_likely(!(flags | error) && !gone))
		return 0;
	if (flags & ~APP_FLAGS || error > RP_MAX_ERRNO)
		err = -EPROTO;
	else if (flags & RP_APP_ABORTED)
		err = -ECONNRESET;
	else if (flags & clean_flags)
		err = clean_error;
	else
		err = error ? -(int)error : gone;
	return keep_first(kept, err);
}

int rp_channel_receive_error(struct rp_channel *channel)
{
	return direction_error(channel, &channel->receive_error, &channel->handle.slot->recv_error,
			       RP_APP_SHUTDOWN | RP_APP_CLOSED, -ESHUTDOWN);
}

int rp_channel_send_error(struct rp_channel *channel)
{
	return direction_error(channel, &channel->send_error, &channel->handle.slot->send_error,
			       RP_APP_CLOSED, -EPIPE);
}

int rp_channel_status(struct rp_channel *channel)
{
	int status = atomic_load(&channel->status);

	if (status != -EINPROGRESS)
		return status;
	rp_operations_collect(channel->handle.client);
	status = atomic_load(&channel->status);
	return status == -EINPROGRESS ? -EAGAIN : status;
}

int rp_channel_check_formats(struct rp_channel *channel)
{
	struct rp_slot *slot = channel->handle.slot;
	uint32_t needed = atomic_load(&channel->unchecked_formats);

	if (!needed || !atomic_load(&slot->open))
		return 0;
	if (needed & ~atomic_load(&slot->formats))
		return rp_channel_fail(channel, -EOPNOTSUPP);
	atomic_store(&channel->unchecked_formats, 0);
	return 0;
}

int rp_channel_open_result(struct rp_channel *channel)
{
	int err = rp_channel_status(channel);

	if (err)
		return err;
	/* The error comes first, since a channel that opened and then ended may hold data. */
	err = rp_channel_send_error(channel);
	if (atomic_load(&channel->handle.slot->open))
		return rp_channel_check_formats(channel);
	return err ? err : -EAGAIN;
}

/* Whether the last refused flush can progress. */
static bool flush_ready(struct rp_channel *channel)
{
	struct rp_slot *slot = channel->handle.slot;
	int stage = atomic_load(&channel->flush_stage);
	uint64_t offset = atomic_load(&channel->flush_offset);

	if (!stage)
		return true;
	if (!offset)
		return atomic_load(&slot->open);
	if (stage == RP_CONSUMED && !channel->end.file)
		return atomic_load(&slot->consumed) >= offset;
	return atomic_load(&rp_end_out(&channel->end)->tail) >= offset;
}

static uint32_t sending_ready(struct rp_channel *channel, uint32_t events)
{
	int err = rp_channel_send_error(channel);
	uint32_t ready = 0;

	if (err == -ENOTCONN) {
		rp_client_mark_gone(channel->handle.client);
		return 0;
	}
	if (err)
		return events;
	if (events & RP_OUT &&
	    (atomic_load(&channel->shut_down) || rp_writer_ready(&channel->writer)))
		ready |= RP_OUT;
	if (events & RP_OPENED && atomic_load(&channel->handle.slot->open))
		ready |= RP_OPENED;
	if (events & RP_FLUSHED && flush_ready(channel))
		ready |= RP_FLUSHED;
	return ready;
}

static uint32_t channel_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_channel *channel = (struct rp_channel *)handle;
	uint32_t ready = 0;
	int err;

	if (rp_channel_status(channel) == -EAGAIN)
		return 0;
	if (events & (RP_IN | RP_END)) {
		err = rp_channel_receive_error(channel);
		/* The end comes after the data. rp_poll() itself reports the daemon's. */
		if (events & RP_IN && !atomic_load(&channel->status) &&
		    !atomic_load(&channel->drained) && rp_reader_ready(&channel->reader))
			ready = RP_IN;
		else if (err && err != -ENOTCONN)
			ready = RP_END | (events & RP_IN);
		else if (err)
			rp_client_mark_gone(handle->client);
	}
	if (events & SENDING_EVENTS)
		ready |= sending_ready(channel, events & SENDING_EVENTS);
	return ready;
}

static bool channel_arm(struct rp_handle *handle, uint32_t events)
{
	struct rp_channel *channel = (struct rp_channel *)handle;
	bool local = !atomic_load(&channel->status) && channel->end.file;

	/* On a local channel the daemon rings the slot, and the other app the file. */
	if (events & (RP_IN | RP_END)) {
		atomic_fetch_or(&handle->slot->in.head_bell, RP_BELL_MARK);
		if (local)
			atomic_fetch_or(&rp_end_in(&channel->end)->head_bell, RP_BELL_MARK);
	}
	if (events & SENDING_EVENTS) {
		atomic_fetch_or(&handle->slot->out.tail_bell, RP_BELL_MARK);
		if (local)
			atomic_fetch_or(&rp_end_out(&channel->end)->tail_bell, RP_BELL_MARK);
	}
	return local;
}

static void channel_drop(struct rp_handle *handle)
{
	rp_close((struct rp_channel *)handle);
}

static const struct rp_handle_ops channel_ops = {
	.ready = channel_ready,
	.arm = channel_arm,
	.drop = channel_drop,
};

static int end_map(void *context, uint64_t chunk_id, bool writable, unsigned char **base)
{
	struct rp_channel *channel = context;

	if (channel->end.file)
		return rp_local_map_ring(channel->end.file, chunk_id, base);
	return rp_arena_map_ring(channel->handle.client, chunk_id, writable, base);
}

static void end_unmap(void *context, uint64_t chunk_id, unsigned char *base)
{
	struct rp_channel *channel = context;

	if (!channel->end.file)
		rp_arena_unmap_ring(channel->handle.client, chunk_id);
	else if (!rp_client_inherited(channel->handle.client))
		munmap(base, rp_chunk_bytes(chunk_id));
}

static void end_wake(void *context, _Atomic uint32_t *bell)
{
	(void)context;
	rp_futex_wake(bell);
}

static void end_doorbell(void *context)
{
	struct rp_handle *handle = context;

	rp_client_doorbell(handle->client, handle->index);
}

static const struct rp_end_ops end_ops = {
	.map = end_map,
	.wake = end_wake,
	.doorbell = end_doorbell,
	.unmap = end_unmap,
};

static uint32_t formats_of(uint32_t role)
{
	if (role == RP_ROLE_CALLER)
		return RP_FORMAT_CALLS_1;
	return role == RP_ROLE_SUBSCRIPTION ? RP_FORMAT_TOPIC_1 : 0;
}

/* It awaits its answer, and passes for a remote one until then. NULL if there is no memory. */
static struct rp_channel *channel_new(struct rp_client *client,
				      const struct rp_submission *submission, unsigned int side)
{
	struct rp_channel *channel = aligned_alloc(_Alignof(struct rp_channel), sizeof(*channel));
	uint64_t max_message_bytes = submission->max_message_bytes;
	char *node = strdup(submission->node);

	if (!channel || !node) {
		free(channel);
		free(node);
		return NULL;
	}
	*channel = (struct rp_channel){ .uid = RP_OWN_UID,
					.node = node,
					.peer_flags = &channel->no_flags,
					.status = -EINPROGRESS,
					.unchecked_formats = formats_of(submission->role) };
	channel->end = (struct rp_end){
		.ops = &end_ops,
		.context = &channel->handle,
		.slot = rp_client_slot(client, submission->slot),
		.fenced = client->fenced,
		.max_message_bytes =
			max_message_bytes ? max_message_bytes : RP_MESSAGE_DEFAULT_MAX_BYTES,
		.side = side,
		.window_bytes = submission->window_bytes,
	};
	rp_writer_init(&channel->writer, &channel->end);
	rp_reader_init(&channel->reader, &channel->end);
	rp_handle_init_at(&channel->handle, &channel_ops, client, submission->slot);
	return channel;
}

static void make_local(struct rp_channel *channel, struct rp_local_file *file)
{
	struct rp_client *client = channel->handle.client;
	struct rp_end *end = &channel->end;

	end->file = file;
	end->maps_large_rings = !client->maps_whole_files;
	end->distrusted = channel->uid != client->uid;
	channel->peer_flags = &file->app_flags[!end->side];
	atomic_fetch_or(&channel->unchecked_formats, RP_FORMAT_LOCAL_1);
	rp_writer_init(&channel->writer, end);
	rp_reader_init(&channel->reader, end);
	if (client->unregistered) {
		atomic_fetch_or(&rp_end_in(end)->head_bell, RP_BELL_FENCE);
		atomic_fetch_or(&rp_end_out(end)->tail_bell, RP_BELL_FENCE);
	}
}

/* Takes the node and the file out of @answer, and makes the channel usable. */
static void take_answer(struct rp_channel *channel, struct rp_operation *answer)
{
	char *asked = channel->node;
	int unanswered = -EINPROGRESS;

	channel->uid = answer->uid;
	if (answer->node) {
		channel->node = answer->node;
		answer->node = asked;
	}
	if (answer->file)
		make_local(channel, answer->file);
	answer->file = NULL;

	if (!atomic_compare_exchange_strong(&channel->status, &unanswered, 0) ||
	    rp_channel_check_formats(channel))
		return;
	if (channel->end.file && atomic_load(&channel->end.file->version) != RP_LOCAL_VERSION)
		rp_channel_fail(channel, -EPROTO);
	/* rp_shutdown() stores that flag, and then loads the status. */
	else if (atomic_load(&channel->shut_down))
		rp_end_announce(&channel->end, RP_APP_SHUTDOWN);
}

static void on_answer(struct rp_operation *operation, int result)
{
	struct rp_channel *channel = operation->context;

	if (result) {
		rp_channel_fail(channel, result);
		return;
	}
	take_answer(channel, operation);
	rp_poller_notify(&channel->handle, RP_ALL_EVENTS);
}

static void channel_free(struct rp_channel *channel)
{
	rp_handle_fini(&channel->handle);
	rp_writer_fini(&channel->writer);
	rp_reader_fini(&channel->reader);
	rp_buffer_fini(&channel->oversize);
	free(channel->node);
	free(channel);
}

int rp_channel_open(struct rp_client *client, struct rp_submission *submission,
		    struct rp_channel **channel)
{
	struct rp_channel *fresh;
	int err = rp_slots_take(client, &submission->slot);

	if (err)
		return err;
	fresh = channel_new(client, submission, RP_LOCAL_OPENER);
	if (!fresh) {
		rp_slots_release(client, submission->slot);
		return rp_fail(-ENOMEM);
	}
	fresh->opening = (struct rp_operation){ .on_answer = on_answer, .context = fresh };
	err = rp_operation_submit(client, &fresh->opening, submission);
	if (err) {
		rp_poller_forget(&fresh->handle);
		channel_free(fresh);
		return err;
	}
	*channel = fresh;
	return 0;
}

int rp_channel_accepted(struct rp_client *client, const struct rp_submission *submission,
			struct rp_operation *answer, struct rp_channel **channel)
{
	struct rp_channel *fresh = channel_new(client, submission, RP_LOCAL_ACCEPTOR);

	if (!fresh)
		return rp_fail(-ENOMEM);
	take_answer(fresh, answer);
	*channel = fresh;
	return 0;
}

const struct rp_handle_ops *rp_channel_wrap(struct rp_channel *channel,
					    const struct rp_handle_ops *ops, void *layer)
{
	channel->layer = layer;
	channel->handle.ops = ops;
	return &channel_ops;
}

int rp_channel_fail(struct rp_channel *channel, int failure)
{
	struct rp_handle *handle = &channel->handle;
	int status = atomic_load(&channel->status);

	do {
		if (status && status != -EINPROGRESS)
			return status;
	} while (!atomic_compare_exchange_weak(&channel->status, &status, failure));

	if (status) {
		if (!rp_slot_withdraw(handle->slot))
			rp_handle_announce(handle, RP_APP_ABORTED);
		rp_bell_wake(&handle->client->control->completions.bell);
	} else {
		rp_end_announce(&channel->end, RP_APP_ABORTED);
		rp_bell_wake(&rp_end_in(&channel->end)->head_bell);
		rp_bell_wake(&rp_end_out(&channel->end)->tail_bell);
		if (channel->end.file)
			rp_bell_wake(&handle->slot->out.tail_bell);
	}
	rp_poller_notify(handle, RP_ALL_EVENTS);
	return failure;
}

bool rp_channel_explain(struct rp_channel *channel, int err, char cause[RP_CAUSE_BYTES])
{
	struct rp_submission submission = { .type = RP_REQUEST_EXPLAIN };
	struct rp_time_limit limit =
		rp_time_limit(0, err == -ETIMEDOUT ? EXPLAIN_BRIEFLY_MS : EXPLAIN_PATIENTLY_MS);
	struct rp_client *client = channel->handle.client;
	struct rp_operation question = { 0 };

	if ((err != -ETIMEDOUT && err != -EHOSTUNREACH && err != -EACCES) || channel->end.file)
		return false;
	/* While the link is up, a refusal is the port's own. */
	submission.flags = err == -EACCES ? RP_REQUEST_PRESENT : 0;
	memcpy(submission.node, channel->node, strlen(channel->node));
	*cause = '\0';
	if (!rp_operation_submit(client, &question, &submission) &&
	    !rp_operation_await(client, &question, limit) && question.cause)
		(void)snprintf(cause, RP_CAUSE_BYTES, "%s", question.cause);
	rp_operation_fini(client, &question);
	return *cause;
}

int rp_channel_report(struct rp_channel *channel, int err, int timeout_ms)
{
	char cause[RP_SLOT_TEXT_BYTES];

	if (err == -EPROTO)
		err = rp_channel_fail(channel, err);
	if (!err || err == -EAGAIN || err == -ETIMEDOUT || err == -ECANCELED)
		return rp_fail(err);
	if (err == rp_operation_result(channel->handle.client, &channel->opening))
		return rp_operation_report(&channel->opening);
	if (err == -EDQUOT)
		return rp_fail_with(err, "%s", rp_channel_text(channel, err, cause));
	if (err == -EOPNOTSUPP)
		return rp_fail_with(err, "cannot talk to the app on node %s: %s", channel->node,
				    rp_usual_text(-err));
	if ((timeout_ms || !channel->nonblocking) && rp_channel_explain(channel, err, cause))
		return rp_fail_with(err, "node %s is unreachable: %s", channel->node, cause);
	return rp_fail(err);
}

int rp_channel_await_answer(struct rp_channel *channel, struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = channel->handle.client };
	int err;

	while ((err = rp_channel_status(channel)) == -EAGAIN) {
		err = rp_waiter_wait_within(&waiter, &waiter.client->control->completions.bell,
					    limit);
		if (err)
			return rp_operation_report_wait(err, limit);
	}
	return rp_channel_report(channel, err, 0);
}

int rp_channel_enter(struct rp_channel *channel, int *timeout_ms)
{
	struct rp_time_limit limit = rp_time_limit(*timeout_ms, 0);
	int err = rp_channel_usable(channel);

	if (!channel || err == -ECHILD)
		return rp_fail(err);
	err = rp_channel_await_answer(channel, limit);
	rp_time_limit_shorten(limit, timeout_ms);
	return err;
}

int rp_channel_info(struct rp_channel *channel, struct rp_info *info)
{
	struct rp_info known = { 0 };
	int err;

	if (!channel || !info)
		return rp_fail(-EINVAL);
	if (rp_client_inherited(channel->handle.client))
		return rp_fail(-ECHILD);
	if (info->size && info->size < offsetof(struct rp_info, window_bytes))
		return rp_fail_with(-EINVAL, "rp_info gives its size as %u; set it with sizeof",
				    info->size);
	err = rp_operation_await(channel->handle.client, &channel->opening, RP_NO_WAIT);
	if (err)
		return err;

	known.size = info->size ? rp_min(info->size, sizeof(known)) : sizeof(known);
	known.uid = channel->uid;
	known.window_bytes = rp_end_window_bytes(&channel->end);
	memcpy(known.node, channel->node, strlen(channel->node));
	memcpy(info, &known, known.size);
	return 0;
}

int rp_shutdown(struct rp_channel *channel)
{
	int err = rp_channel_usable(channel);

	if (err == -EINPROGRESS) {
		/* The answer announces it, unless that has come meanwhile. */
		atomic_store(&channel->shut_down, true);
		if (!atomic_load(&channel->status))
			rp_end_announce(&channel->end, RP_APP_SHUTDOWN);
		return rp_fail(rp_client_status(channel->handle.client));
	}
	if (err)
		return rp_channel_enter(channel, &(int){ 0 });
	if (atomic_load(&channel->shut_down))
		return 0;
	/* Looked at first, since the other end may abort as soon as it has seen the end. */
	err = rp_channel_send_error(channel);
	atomic_store(&channel->shut_down, true);
	rp_writer_cancel(&channel->writer);
	rp_end_announce(&channel->end, RP_APP_SHUTDOWN);
	rp_poller_notify(&channel->handle, RP_OUT);
	return err == -EPIPE ? 0 : rp_channel_report(channel, err, 0);
}

void rp_abort(struct rp_channel *channel)
{
	if (channel && !rp_client_inherited(channel->handle.client))
		rp_channel_fail(channel, -ECANCELED);
}

void rp_close(struct rp_channel *channel)
{
	struct rp_client *client;
	bool inherited, failed;

	if (!channel)
		return;
	client = channel->handle.client;
	inherited = rp_client_inherited(client);
	/* From the announcement on, not even a poller may touch the slot. */
	rp_poller_forget(&channel->handle);
	if (!inherited && rp_channel_status(channel) == -EAGAIN)
		rp_channel_fail(channel, -ECANCELED);
	rp_operation_fini(client, &channel->opening);
	failed = atomic_load(&channel->status);
	if (!inherited) {
		rp_writer_cancel(&channel->writer);
		if (!failed)
			rp_reader_release(&channel->reader);
		rp_end_announce(&channel->end,
				RP_APP_CLOSED | (failed ? RP_APP_ABORTED : RP_APP_SHUTDOWN));
		if (channel->end.file)
			rp_local_unmap_file(client, channel->end.file);
	}
	channel_free(channel);
}

int rp_watch(struct rp_channel *channel, uint32_t events, void *context)
{
	return channel ? rp_poller_watch(&channel->handle, events, context) : rp_fail(-EINVAL);
}

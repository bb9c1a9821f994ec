#include "channel.h"

#include "error.h"
#include "wait.h"

#include <stdlib.h>
#include <sys/mman.h>

#define APP_FLAGS (RP_APP_SHUTDOWN | RP_APP_CLOSED | RP_APP_ABORTED)
#define MAX_ERRNO 4095
/* The explanation of a failure is not worth a long wait. */
/* How long an explanation may take: after a time-out, and after a failure that is final. */
#define EXPLAIN_BRIEFLY_MS 50
#define EXPLAIN_PATIENTLY_MS 1000

/* Keeps the first error, since the other app could take back what it wrote. */
static int stick(_Atomic int *kept, int err)
{
	int first = 0;

	return !err || atomic_compare_exchange_strong(kept, &first, err) ? err : first;
}

/* @clean_flags are those with which the other app ends this direction in good order. */
static int direction_error(struct rp_channel *channel, _Atomic int *kept, _Atomic uint32_t *told,
			   uint32_t clean_flags, int clean_error)
{
	int err = atomic_load(&channel->failure), gone;
	uint32_t error, flags;

	if (!err)
		err = atomic_load(kept);
	if (err)
		return err;

	/* In this order: an app's farewell comes before its death, and that before the daemon's. */
	gone = rp_client_status(channel->handle.client);
	error = atomic_load(told);
	flags = atomic_load(channel->peer_flags);
	if (flags & ~APP_FLAGS || error > MAX_ERRNO)
		err = -EPROTO;
	else if (flags & RP_APP_ABORTED)
		err = -ECONNRESET;
	else if (flags & clean_flags)
		err = clean_error;
	else
		err = error ? -(int)error : gone;
	return stick(kept, err);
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

static uint32_t channel_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_channel *channel = (struct rp_channel *)handle;
	uint32_t ready = 0;
	int err;

	if (events & (RP_IN | RP_END)) {
		err = rp_channel_receive_error(channel);
		/* The end comes after the data. rp_poll() itself reports the daemon's. */
		if (events & RP_IN && !atomic_load(&channel->failure) &&
		    !atomic_load(&channel->drained) && rp_reader_ready(&channel->reader))
			ready = RP_IN;
		else if (err && err != -ENOTCONN)
			ready = RP_END | (events & RP_IN);
		else if (err)
			rp_client_lose(handle->client);
	}
	if (events & RP_OUT) {
		err = rp_channel_send_error(channel);
		if (err == -ENOTCONN)
			rp_client_lose(handle->client);
		else if (err || atomic_load(&channel->shut_down) ||
			 rp_writer_ready(&channel->writer))
			ready |= RP_OUT;
	}
	return ready;
}

static bool channel_arm(struct rp_handle *handle, uint32_t events)
{
	struct rp_channel *channel = (struct rp_channel *)handle;

	/* On a local channel the daemon rings the slot, and the other app the file. */
	if (events & (RP_IN | RP_END)) {
		atomic_fetch_or(&handle->slot->in.head_bell, RP_BELL_MARK);
		if (channel->end.file)
			atomic_fetch_or(&rp_end_in(&channel->end)->head_bell, RP_BELL_MARK);
	}
	if (events & RP_OUT) {
		atomic_fetch_or(&handle->slot->out.tail_bell, RP_BELL_MARK);
		if (channel->end.file)
			atomic_fetch_or(&rp_end_out(&channel->end)->tail_bell, RP_BELL_MARK);
	}
	return channel->end.file;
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

static struct rp_channel *channel_alloc(struct rp_client *client, const struct rp_query *query,
					unsigned int side)
{
	struct rp_channel *channel = aligned_alloc(_Alignof(struct rp_channel), sizeof(*channel));
	uint64_t max_message_bytes = query->request.max_message_bytes;
	char *node = strdup(query->reply.node);

	if (!channel || !node) {
		free(channel);
		free(node);
		return NULL;
	}
	*channel = (struct rp_channel){ .uid = query->reply.uid, .node = node };
	channel->end = (struct rp_end){
		.ops = &rp_client_end_ops,
		.context = &channel->handle,
		.slot = &client->control->slots[query->request.slot],
		.fenced = client->fenced,
		.max_message_bytes =
			max_message_bytes ? max_message_bytes : RP_MESSAGE_DEFAULT_MAX_BYTES,
		.file = query->file,
		.side = side,
		.distrusted = query->file && query->reply.uid != client->uid,
		.window_bytes = query->request.window_bytes,
	};
	channel->peer_flags = query->file ? &query->file->app_flags[!side] : &channel->no_flags;
	rp_writer_init(&channel->writer, &channel->end);
	rp_reader_init(&channel->reader, &channel->end);
	rp_handle_init(&channel->handle, &channel_ops, client, query->request.slot);
	return channel;
}

int rp_channel_new(struct rp_client *client, struct rp_query *query, unsigned int side,
		   struct rp_channel **channel)
{
	struct rp_channel *fresh = channel_alloc(client, query, side);

	if (!fresh) {
		rp_query_undo(client, query);
		return rp_fail(-ENOMEM);
	}
	if (query->file && client->unregistered) {
		atomic_fetch_or(&rp_end_in(&fresh->end)->head_bell, RP_BELL_FENCE);
		atomic_fetch_or(&rp_end_out(&fresh->end)->tail_bell, RP_BELL_FENCE);
	}
	if (query->file && atomic_load(&query->file->version) != RP_LOCAL_VERSION)
		rp_channel_fail(fresh, -EPROTO);
	*channel = fresh;
	return 0;
}

int rp_channel_new_failed(struct rp_client *client, const char *node, int failure,
			  struct rp_channel **channel)
{
	struct rp_query query = { .reply.uid = RP_OWN_UID };
	struct rp_channel *fresh;
	/* The slot stays free. It only gives the channel a place among the handles. */
	int err = rp_slots_take(client, &query.request.slot);

	if (err)
		return err;
	memcpy(query.reply.node, node, sizeof(query.reply.node));
	fresh = channel_alloc(client, &query, RP_LOCAL_OPENER);
	if (!fresh) {
		rp_slots_release(client, query.request.slot);
		return rp_fail(-ENOMEM);
	}
	atomic_store(&fresh->failure, failure);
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
	struct rp_slot *slot = channel->handle.slot;
	int first = 0;

	if (!atomic_compare_exchange_strong(&channel->failure, &first, failure))
		return first;
	rp_end_announce(&channel->end, RP_APP_ABORTED);
	rp_bell_wake(&rp_end_in(&channel->end)->head_bell);
	rp_bell_wake(&rp_end_out(&channel->end)->tail_bell);
	if (channel->end.file)
		rp_bell_wake(&slot->out.tail_bell);
	rp_poller_touch(&channel->handle, RP_IN | RP_OUT | RP_END);
	return failure;
}

bool rp_channel_explain(struct rp_channel *channel, int err, char cause[RP_CAUSE_BYTES])
{
	struct rp_query query = { .request.header.type = RP_REQUEST_EXPLAIN };
	struct rp_client *client = channel->handle.client;

	if (channel->end.file || (err != -ETIMEDOUT && err != -EHOSTUNREACH && err != -EACCES))
		return false;
	/* While the link is up, a refusal is the port's own. */
	query.request.flags = err == -EACCES ? RP_REQUEST_PRESENT : 0;
	memcpy(query.request.node, channel->node, strlen(channel->node));
	rp_query_run(client, &query,
		     rp_patience(0, err == -ETIMEDOUT ? EXPLAIN_BRIEFLY_MS : EXPLAIN_PATIENTLY_MS));
	rp_query_abandon(client, &query);
	memcpy(cause, query.reply.cause, RP_CAUSE_BYTES);
	return *cause;
}

int rp_channel_report(struct rp_channel *channel, int err)
{
	char cause[RP_CAUSE_BYTES];

	if (err == -EPROTO)
		err = rp_channel_fail(channel, err);
	if (err != -ETIMEDOUT && rp_channel_explain(channel, err, cause))
		return rp_fail_with(err, "node %s is unreachable: %s", channel->node, cause);
	return rp_fail(err);
}

int rp_channel_info(struct rp_channel *channel, struct rp_info *info)
{
	struct rp_info known = { 0 };

	if (!channel || !info)
		return rp_fail(-EINVAL);
	if (rp_client_inherited(channel->handle.client))
		return rp_fail(-ECHILD);
	if (info->size && info->size < offsetof(struct rp_info, window_bytes))
		return rp_fail_with(-EINVAL, "rp_info gives its size as %u; set it with sizeof",
				    info->size);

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

	if (err)
		return rp_fail(err);
	if (atomic_load(&channel->shut_down))
		return 0;
	/* Looked at first, since the other end may abort as soon as it has seen the end. */
	err = rp_channel_send_error(channel);
	atomic_store(&channel->shut_down, true);
	rp_writer_cancel(&channel->writer);
	rp_end_announce(&channel->end, RP_APP_SHUTDOWN);
	rp_poller_touch(&channel->handle, RP_OUT);
	return err == -EPIPE ? 0 : rp_channel_report(channel, err);
}

void rp_abort(struct rp_channel *channel)
{
	if (!rp_channel_usable(channel))
		rp_channel_fail(channel, -ECANCELED);
}

void rp_close(struct rp_channel *channel)
{
	bool inherited, failed;

	if (!channel)
		return;
	inherited = rp_client_inherited(channel->handle.client);
	failed = atomic_load(&channel->failure);
	if (!inherited) {
		/* From the announcement on, not even a poller may touch the slot. */
		rp_poller_forget(&channel->handle);
		rp_writer_cancel(&channel->writer);
		if (!failed)
			rp_reader_release(&channel->reader);
		rp_end_announce(&channel->end, RP_APP_CLOSED | (failed ? 0 : RP_APP_SHUTDOWN));
		if (channel->end.file)
			munmap(channel->end.file, RP_LOCAL_FILE_BYTES);
	}
	rp_handle_fini(&channel->handle);
	rp_writer_fini(&channel->writer);
	rp_reader_fini(&channel->reader);
	rp_buffer_fini(&channel->oversize);
	free(channel->node);
	free(channel);
}

int rp_watch(struct rp_channel *channel, uint32_t events, void *context)
{
	return channel ? rp_poller_watch(&channel->handle, events, context) : rp_fail(-EINVAL);
}

/* The consumer's side. It decides the outcome: only a clean shutdown consumes the value. */
#include "arguments.h"
#include "error.h"
#include "poll/poller.h"
#include "ring/end.h"
#include "values/transfer.h"

#include <inttypes.h>

/* For a fetch that has its note, and of which the daemon says @outcome. */
static int value_outcome(struct rp_transfer *fetch, int outcome, const struct rp_value *value)
{
	uint64_t body = rp_body_bytes(value->length);
	uint64_t landed = atomic_load(&fetch->handle.slot->in.head) - RP_STREAM_ORIGIN;

	/* A value without a body has arrived with its note. */
	if (outcome ? !body : landed != body)
		return rp_transfer_fail(fetch, -EPROTO);
	if (!value->data)
		return value->length ? -ENOBUFS : 0;
	return value->length > fetch->capacity ? rp_transfer_fail(fetch, -EMSGSIZE) : outcome;
}

/* Only a fetch that names its producer can be refused, and then that producer has gone. */
static int fetch_error(int err)
{
	return err == -ECONNREFUSED ? -ECONNRESET : err;
}

static int fetch_outcome(struct rp_transfer *fetch, struct rp_value *value)
{
	struct rp_slot *slot = fetch->handle.slot;
	/* The daemon stores these in the opposite order. */
	uint32_t progress = atomic_load(&slot->progress);
	int lost = (int)atomic_load(&slot->send_error);
	int outcome = rp_slot_outcome(slot), decision = atomic_load(&fetch->decision);
	bool open = atomic_load(&slot->open);
	const void *tail;
	bool described =
		progress & RP_PROGRESS_READY && rp_note_read(rp_transfer_note(fetch), value, &tail);

	value->data = atomic_load(&fetch->data);
	value->producer_id = open ? atomic_load(&slot->answer) : 0;
	if (decision != RP_TRANSFER_PENDING)
		return decision == RP_TRANSFER_COLLECTED ? 0 : decision;
	if (open && !(atomic_load(&slot->formats) & RP_FORMAT_NOTE_1))
		return rp_transfer_fail(fetch, -EOPNOTSUPP);
	if (open && fetch->producer_id && fetch->producer_id != value->producer_id)
		return rp_transfer_fail(fetch, -EIDRM);
	if (outcome && outcome != -EAGAIN)
		return fetch_error(outcome);
	/* A value that has arrived is still the producer's, and may have been taken back. */
	if (lost)
		return rp_transfer_fail(fetch, lost == ESHUTDOWN ? -EPROTO : fetch_error(-lost));
	if (described)
		return value_outcome(fetch, outcome, value);
	return progress ? rp_transfer_fail(fetch, -EPROTO) : -EAGAIN;
}

static int fetch_collect(struct rp_transfer *fetch, struct rp_value *value)
{
	int earlier = RP_TRANSFER_PENDING;
	const void *tail = NULL;
	uint64_t body = rp_body_bytes(value->length);

	if (fetch->buffer && atomic_load(&fetch->decision) == RP_TRANSFER_PENDING &&
	    rp_detached_collect(
		    rp_value_buffer_detached(fetch->buffer),
		    (struct rp_range){ fetch->range.offset, rp_min(body, fetch->range.length) }))
		return rp_transfer_fail(fetch, -EIO);
	if (!atomic_compare_exchange_strong(&fetch->decision, &earlier, RP_TRANSFER_COLLECTED))
		return earlier == RP_TRANSFER_COLLECTED ? 0 : earlier;
	rp_note_read(rp_transfer_note(fetch), value, &tail);
	body = rp_body_bytes(value->length);
	if (tail && value->length > body && value->length <= fetch->capacity)
		memcpy((char *)atomic_load(&fetch->data) + body, tail, value->length - body);
	rp_handle_announce(&fetch->handle, RP_APP_SHUTDOWN);
	return 0;
}

static const struct rp_transfer_ops fetch_ops = {
	.size = sizeof(struct rp_transfer),
	.fills_buffer = true,
	.outcome = fetch_outcome,
	.collect = fetch_collect,
};

static int options_read(const struct rp_fetch_options *given, struct rp_fetch_options *options)
{
	int err = rp_options_read(given, options, sizeof(*options));

	if (!err && (options->flags & ~(uint32_t)RP_TRANSFER_ASYNC || options->reserved))
		return rp_fail_with(
			-EINVAL,
			"the fetch has a flag that is not known; use RP_TRANSFER_ASYNC, or zero");
	if (!err && options->capacity && !options->data)
		return rp_fail_with(-EINVAL, "the fetch has a capacity but no data; set both");
	return err;
}

/* @whole is the limit of rp_fetch(), which waits for the outcome and not for the answer; or NULL.
 */
static int start(struct rp_client *client, const char *address, uint64_t scope, const char *key,
		 const struct rp_fetch_options *given, const struct rp_time_limit *whole,
		 struct rp_transfer **transfer)
{
	struct rp_submission submission = { .role = RP_ROLE_FETCH };
	struct rp_fetch_options options = { 0 };
	struct rp_time_limit limit = RP_NO_WAIT;
	struct rp_transfer *fetch = NULL;
	int err;

	if (!client || !address || !key || !transfer)
		return rp_fail(-EINVAL);
	err = options_read(given, &options);
	if (!err)
		err = rp_address_read(address, &submission);
	if (!whole && !(options.flags & RP_TRANSFER_ASYNC))
		limit = rp_daemon_limit(client);
	if (whole)
		rp_progress_recall(whole->progress, client, address);
	if (!err)
		err = rp_backlog_await(
			client, rp_transfer_limit(whole ? *whole : limit, options.deadline_ms));
	if (!err)
		err = rp_transfer_new(client, &fetch_ops, &submission, &fetch);
	if (!fetch)
		return err;

	rp_transfer_set_deadline(fetch, options.deadline_ms, &submission);
	/* A producer that can be named has started, so if its port is not there, it has gone. */
	submission.flags = options.producer_id ? RP_REQUEST_NOWAIT : 0;
	fetch->producer_id = options.producer_id;
	fetch->capacity = options.capacity;
	fetch->async = options.flags & RP_TRANSFER_ASYNC;
	atomic_store(&fetch->data, options.data);
	err = rp_transfer_set_key(fetch, scope, key, &submission);
	if (!err && options.capacity > RP_VALUE_SMALL_BYTES)
		err = rp_transfer_use_buffer(fetch, options.data, options.capacity,
					     whole ? *whole : limit, &submission);
	return rp_transfer_start(fetch, &submission, limit, err, transfer);
}

int rp_fetch_start(struct rp_client *client, const char *address, uint64_t scope, const char *key,
		   const struct rp_fetch_options *options, struct rp_transfer **transfer)
{
	return start(client, address, scope, key, options, NULL, transfer);
}

/* As rp_transfer_await(). A signal costs it what has landed, since rp_fetch() then closes it. */
static int await_value(struct rp_transfer *fetch, struct rp_value *value,
		       struct rp_time_limit limit)
{
	int err;

	if (fetch->buffer)
		limit.progress->setbacks = rp_value_buffer_setbacks(fetch->buffer);
	err = rp_transfer_await(fetch, value, limit);
	if (fetch->buffer && atomic_load(&fetch->handle.slot->progress) & RP_PROGRESS_READY)
		rp_progress_end(limit.progress, err);
	return err;
}

int rp_fetch(struct rp_client *client, const char *address, uint64_t scope, const char *key,
	     const struct rp_fetch_options *options, struct rp_value *value, int timeout_ms)
{
	struct rp_progress progress = { 0 };
	struct rp_time_limit limit = rp_time_limit_with(&progress, timeout_ms, RP_SLICE_MS);
	struct rp_transfer *fetch = NULL;
	struct rp_value known = { 0 };
	int err = rp_value_check(value);

	if (!err)
		err = start(client, address, scope, key, options, &limit, &fetch);
	if (!fetch)
		return err;
	err = await_value(fetch, &known, limit);
	if (err == -ENOBUFS) {
		rp_transfer_fail(fetch, -EMSGSIZE);
		err = rp_transfer_await(fetch, &known, limit);
	}
	if (err == limit.expiry && rp_transfer_is_queued(fetch))
		rp_operation_report_wait(err, limit);
	else if (err == limit.expiry)
		rp_fail_with(
			err, "cannot fetch \"%s\" from %s in time: %s", key, address,
			known.producer_id
				? "the producer is there; check the scope and key, or allow longer"
				: "no producer was found; start it, or check the address and `ringpostctl peers`");
	rp_transfer_close_within(fetch, RP_TRANSFER_GRACE_MS);
	rp_value_give(value, &known);
	return err;
}

static int land(struct rp_transfer *fetch, void *data, uint64_t capacity)
{
	struct rp_submission submission = { .type = RP_REQUEST_LAND,
					    .slot = fetch->handle.index,
					    .flags = RP_REQUEST_QUIET };
	struct rp_client *client = fetch->handle.client;
	struct rp_time_limit limit = fetch->async ? RP_NO_WAIT : rp_daemon_limit(client);
	int err = rp_transfer_use_buffer(fetch, data, capacity, limit, &submission);

	if (err)
		return err;
	/* The OPEN has succeeded, since the note is here. */
	rp_operation_fini(client, &fetch->operation);
	err = rp_operation_submit(client, &fetch->operation, &submission);
	if (err)
		rp_transfer_fail(fetch, err);
	return err;
}

int rp_fetch_into(struct rp_transfer *transfer, void *data, size_t capacity)
{
	struct rp_value value = { 0 };
	int err;

	if (!transfer || !data)
		return rp_fail(-EINVAL);
	if (rp_client_inherited(transfer->handle.client))
		return rp_fail(-ECHILD);
	err = transfer->ops->outcome(transfer, &value);
	if (transfer->ops != &fetch_ops || value.data || err == -EAGAIN)
		return rp_fail_with(
			-EINVAL,
			"the transfer does not wait for room; call rp_fetch_into() once, after -ENOBUFS");
	/* It has ended meanwhile, and the next wait says how. */
	if (err != -ENOBUFS)
		return 0;
	if (value.length > capacity)
		return rp_fail_with(-EMSGSIZE,
				    "the value has %" PRIu64 " bytes; give it that much room",
				    value.length);
	err = rp_body_bytes(value.length) ? land(transfer, data, value.length) : 0;
	if (err)
		return err;
	transfer->capacity = value.length;
	atomic_store(&transfer->data, data);
	rp_poller_notify(&transfer->handle, RP_IN | RP_END);
	return 0;
}

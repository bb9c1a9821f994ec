#include "values/transfer.h"

#include "error.h"
#include "poll/poller.h"
#include "ring/end.h"
#include "slots.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *text_of(struct rp_transfer *transfer, int err, char text[RP_SLOT_TEXT_BYTES])
{
	switch (-err) {
	case ESTALE:
		return "the producer has closed that scope; use a new one";
	case ETIME:
		return "the deadline passed; start another transfer, with a longer deadline_ms";
	case ECANCELED:
		return "this end cancelled the transfer; close it";
	case ECONNRESET:
		return "the producer closed, died or took the value back, or its node lost it; start again";
	case EIDRM:
		return "another producer has that address now; start over with the new producer_id";
	case EPROTOTYPE:
		return "that port offers no values; check the address";
	case EACCES:
		return "the producer does not admit this user; it must name the user in `allow`";
	case EPROTO:
		return "the other end sent nonsense; check that it uses the same release of libringpost";
	default:
		return rp_slot_text(err, atomic_load(&transfer->handle.slot->status),
				    transfer->node, text);
	}
}

bool rp_transfer_refused(struct rp_transfer *transfer, int err)
{
	return err && err == rp_operation_result(transfer->handle.client, &transfer->operation) &&
	       err != -ECANCELED;
}

static int report(struct rp_transfer *transfer, int err, const struct rp_value *value)
{
	char text[RP_SLOT_TEXT_BYTES];

	if (rp_transfer_refused(transfer, err))
		return rp_operation_report(&transfer->operation);
	if (err == -EOPNOTSUPP)
		return rp_fail_with(err, "cannot talk to the producer on node %s: %s",
				    transfer->node, rp_usual_text(-err));
	if (err == -ECONNABORTED)
		return rp_fail_with(err, "the scope was aborted with status %d; use a new one",
				    value->status);
	if (err == -ENOBUFS)
		return rp_fail_with(err,
				    "a value of %" PRIu64
				    " bytes waits; give it room with rp_fetch_into()",
				    value->length);
	if (err == -EMSGSIZE)
		return rp_fail_with(
			err, "the value has %" PRIu64 " bytes; fetch it again with that capacity",
			value->length);
	return err ? rp_fail_with(err, "%s", text_of(transfer, err, text)) : 0;
}

static bool is_quiet(struct rp_transfer *transfer)
{
	return !atomic_load(&transfer->buffer) || atomic_load(&transfer->withdrawn) ||
	       atomic_load(&transfer->detached) ||
	       atomic_load(&transfer->handle.slot->progress) & RP_PROGRESS_QUIET;
}

static bool is_overdue(struct rp_transfer *transfer)
{
	return !rp_remaining_ms(atomic_load(&transfer->overdue_ns));
}

static int look(struct rp_transfer *transfer, struct rp_value *value)
{
	int err = transfer->ops->outcome(transfer, value);

	if (atomic_load(&transfer->overdue_outcome))
		err = atomic_load(&transfer->overdue_outcome);
	return err == -ENOBUFS || is_quiet(transfer) ? err : -EAGAIN;
}

static uint32_t transfer_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_value unused = { 0 };
	int err = look((struct rp_transfer *)handle, &unused);

	if ((err == -EAGAIN && !is_overdue((struct rp_transfer *)handle)) || err == -ENOTCONN)
		return 0;
	return events & (err == -ENOBUFS ? RP_IN : RP_IN | RP_END);
}

static bool transfer_arm(struct rp_handle *handle, uint32_t events)
{
	struct rp_transfer *transfer = (struct rp_transfer *)handle;

	(void)events;
	if (atomic_load(&transfer->overdue_ns) != RP_NEVER)
		rp_poller_set_alarm(&transfer->alarm, atomic_load(&transfer->overdue_ns));
	atomic_fetch_or(&handle->slot->in.head_bell, RP_BELL_MARK);
	return false;
}

static void clear_alarm(struct rp_transfer *transfer)
{
	struct rp_client *client = transfer->handle.client;

	if (!transfer->alarm.handle)
		return;
	rp_poller_lock(client);
	rp_poller_set_alarm(&transfer->alarm, RP_NEVER);
	rp_poller_unlock(client);
}

/* Only its slot tells when a transfer whose memory was detached has settled. */
static bool leave_slot_to_buffer(struct rp_transfer *transfer)
{
	return atomic_load(&transfer->detached) &&
	       rp_detached_keep_slot(rp_value_buffer_detached(transfer->buffer),
				     transfer->handle.index);
}

/* It does not wait for the buffer, which the daemon keeps for as long as a NIC can touch it. */
static void transfer_drop(struct rp_handle *handle)
{
	struct rp_transfer *transfer = (struct rp_transfer *)handle;
	bool collected = atomic_load(&transfer->decision) == RP_TRANSFER_COLLECTED;
	struct rp_client *client = handle->client;
	bool slot_stays = false;

	rp_poller_forget(handle);
	rp_operation_fini(client, &transfer->operation);
	if (!rp_client_inherited(client)) {
		clear_alarm(transfer);
		if (transfer->ops->fini)
			transfer->ops->fini(transfer);
		if (transfer->note_index != RP_NO_SLOT)
			rp_slots_attach(client, handle->index, transfer->note_index);
		slot_stays = leave_slot_to_buffer(transfer);
		if (transfer->bound && !slot_stays && !rp_slot_withdraw(handle->slot))
			rp_handle_announce(handle,
					   RP_APP_CLOSED | (collected ? 0 : RP_APP_ABORTED));
	}
	if (!slot_stays)
		rp_handle_fini(handle);
	rp_value_buffer_put(transfer->buffer);
	free(transfer);
}

static const struct rp_handle_ops handle_ops = {
	.ready = transfer_ready,
	.arm = transfer_arm,
	.drop = transfer_drop,
};

static void wake(struct rp_transfer *transfer)
{
	rp_bell_wake(transfer->bell);
	rp_poller_notify(&transfer->handle, RP_IN | RP_END);
}

static void on_answer(struct rp_operation *operation, int result)
{
	struct rp_transfer *transfer = operation->context;

	/* The refusal of an OPEN shows in its slot too, but that of a LAND does not. */
	if (result) {
		rp_transfer_fail(transfer, result);
		wake(transfer);
	} else if (!transfer->bound) {
		rp_poller_notify(&transfer->handle, RP_IN | RP_END);
	}
}

int rp_transfer_new(struct rp_client *client, const struct rp_transfer_ops *ops,
		    struct rp_submission *submission, struct rp_transfer **transfer)
{
	size_t node_bytes = strlen(submission->node) + 1;
	struct rp_transfer *fresh = calloc(1, ops->size + node_bytes);
	int err = fresh ? rp_handle_init(&fresh->handle, &handle_ops, client) : rp_fail(-ENOMEM);

	if (!fresh || err) {
		free(fresh);
		return err;
	}
	fresh->ops = ops;
	fresh->operation = (struct rp_operation){ .on_answer = on_answer, .context = fresh };
	fresh->bell = &fresh->handle.slot->in.head_bell;
	fresh->node = memcpy((char *)fresh + ops->size, submission->node, node_bytes);
	fresh->note_index = RP_NO_SLOT;
	fresh->overdue_ns = RP_NEVER;

	submission->type = RP_REQUEST_OPEN;
	submission->slot = fresh->handle.index;
	submission->buffer_slot = RP_NO_SLOT;
	*transfer = fresh;
	return 0;
}

int rp_transfer_set_key(struct rp_transfer *transfer, uint64_t scope, const char *key,
			struct rp_submission *submission)
{
	int err;

	if (strnlen(key, RP_KEY_BYTES) == RP_KEY_BYTES)
		return rp_fail_with(-EINVAL,
				    "the key \"%.40s...\" is too long; use %d bytes at most", key,
				    RP_KEY_BYTES - 1);
	err = rp_slots_take_note(transfer->handle.client, &transfer->note_index);
	if (err)
		return err;
	atomic_store(&rp_transfer_note(transfer)->length, 0);
	submission->note_slot = transfer->note_index;
	submission->scope = scope;
	memcpy(submission->key, key, strlen(key));
	return 0;
}

static uint64_t overdue_after(uint32_t deadline_ms)
{
	return rp_deadline_ns(RP_TRANSFER_GRACE_MS) + deadline_ms * RP_NS_PER_MS;
}

struct rp_time_limit rp_transfer_limit(struct rp_time_limit limit, uint32_t deadline_ms)
{
	if (deadline_ms && limit.deadline_ns)
		limit.deadline_ns = rp_min(limit.deadline_ns, overdue_after(deadline_ms));
	return limit;
}

void rp_transfer_set_deadline(struct rp_transfer *transfer, uint32_t deadline_ms,
			      struct rp_submission *submission)
{
	submission->deadline_ms = deadline_ms;
	if (!deadline_ms)
		return;
	transfer->alarm.handle = &transfer->handle;
	atomic_store(&transfer->overdue_ns, overdue_after(deadline_ms));
}

static struct rp_time_limit until_overdue(struct rp_transfer *transfer, struct rp_time_limit limit)
{
	limit.deadline_ns = rp_min(limit.deadline_ns, atomic_load(&transfer->overdue_ns));
	return limit;
}

int rp_transfer_use_buffer(struct rp_transfer *transfer, const void *data, uint64_t length,
			   struct rp_time_limit limit, struct rp_submission *submission)
{
	struct rp_value_buffer *buffer;
	int err = rp_value_buffer_get(transfer->handle.client, data, length, submission, &buffer);

	if (err)
		return err;
	submission->length = rp_body_bytes(length);
	transfer->range = (struct rp_range){ submission->offset, submission->length };
	err = rp_detached_lend(rp_value_buffer_detached(buffer), transfer->range,
			       until_overdue(transfer, limit));
	if (err)
		rp_value_buffer_put(buffer);
	else
		atomic_store(&transfer->buffer, buffer);
	if (err == -ETIMEDOUT && is_overdue(transfer))
		return rp_fail_with(
			-ETIME,
			"the deadline passed before ringpostd let go of this memory, which an earlier transfer had; check that it runs on both nodes, or use another buffer");
	return err;
}

/* Frees @transfer if it fails. One that is overdue first has started, and will end with -ETIME. */
static int await_answer(struct rp_transfer *transfer, struct rp_time_limit limit)
{
	int err = rp_operation_await(transfer->handle.client, &transfer->operation,
				     until_overdue(transfer, limit));

	if (err == -ETIMEDOUT && is_overdue(transfer))
		return 0;
	if (err == -ETIMEDOUT)
		rp_transfer_close_within(transfer, 0);
	else if (err || (err = rp_operation_report(&transfer->operation)))
		transfer_drop(&transfer->handle);
	return err;
}

int rp_transfer_start(struct rp_transfer *transfer, struct rp_submission *submission,
		      struct rp_time_limit limit, int err, struct rp_transfer **started)
{
	struct rp_client *client = transfer->handle.client;
	bool wait = limit.deadline_ns;

	if (!err) {
		transfer->bound = submission->slot == transfer->handle.index;
		/* Its slot tells all that a completion would. */
		if (transfer->bound && !wait)
			submission->flags |= RP_REQUEST_QUIET;
		err = rp_operation_submit(client, &transfer->operation, submission);
	}
	if (err)
		transfer_drop(&transfer->handle);
	else if (wait)
		err = await_answer(transfer, limit);
	if (!err)
		*started = transfer;
	return err;
}

int rp_transfer_fail(struct rp_transfer *transfer, int failure)
{
	int earlier = RP_TRANSFER_PENDING;

	if (!atomic_compare_exchange_strong(&transfer->decision, &earlier, failure))
		return earlier == RP_TRANSFER_COLLECTED ? 0 : earlier;
	if (rp_slot_withdraw(transfer->handle.slot))
		atomic_store(&transfer->withdrawn, true);
	else
		rp_handle_announce(&transfer->handle, RP_APP_ABORTED);
	return failure;
}

/* For one that has been aborted, or has its outcome. Returns whether its memory is free. */
static bool take_memory_back(struct rp_transfer *transfer)
{
	if (is_quiet(transfer))
		return true;
	if (rp_detached_add(rp_value_buffer_detached(transfer->buffer), transfer->handle.index,
			    transfer->range, !transfer->ops->fills_buffer))
		return false;
	atomic_store(&transfer->detached, true);
	return true;
}

/* Without the memory for that, the outcome waits for the daemon after all. */
static void end_overdue(struct rp_transfer *transfer)
{
	struct rp_value unused = { 0 };
	int err = transfer->ops->outcome(transfer, &unused);

	if (err == -EAGAIN || err == -ENOBUFS || (!err && transfer->ops->fills_buffer))
		atomic_store(&transfer->overdue_outcome, rp_transfer_fail(transfer, -ETIME));
	take_memory_back(transfer);
	atomic_store(&transfer->overdue_ns, RP_NEVER);
}

static uint64_t progress_mark(struct rp_slot *slot)
{
	return atomic_load(&slot->in.head) + atomic_load(&slot->state) + atomic_load(&slot->open) +
	       atomic_load(&slot->progress);
}

static int pass_time(struct rp_transfer *transfer, struct rp_waiter *waiter,
		     struct rp_time_limit limit)
{
	struct rp_time_limit shorter = until_overdue(transfer, limit);
	int err;

	if (is_overdue(transfer)) {
		end_overdue(transfer);
		return 0;
	}
	if (limit.progress)
		rp_progress_note(limit.progress, progress_mark(transfer->handle.slot));
	err = rp_waiter_wait_within(waiter, transfer->bell, shorter);
	return err == limit.expiry && shorter.deadline_ns < limit.deadline_ns ? 0 : err;
}

int rp_transfer_await(struct rp_transfer *transfer, struct rp_value *value,
		      struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = transfer->handle.client, .spins = &transfer->spins };
	int err;

	while ((err = look(transfer, value)) == -EAGAIN &&
	       !(err = pass_time(transfer, &waiter, limit)))
		;
	if (!err && transfer->ops->collect)
		err = transfer->ops->collect(transfer, value);
	if (err == -ECONNABORTED)
		value->status = atomic_load(&transfer->handle.slot->status);
	return err == -EAGAIN ? rp_fail(err) : report(transfer, err, value);
}

int rp_value_check(const struct rp_value *value)
{
	if (value && value->size && value->size < sizeof(*value))
		return rp_fail_with(-EINVAL, "rp_value gives its size as %u; set it with sizeof",
				    value->size);
	return 0;
}

void rp_value_give(struct rp_value *value, struct rp_value *known)
{
	known->size = sizeof(*known);
	if (value)
		*value = *known;
}

int rp_transfer_wait(struct rp_transfer *transfer, struct rp_value *value, int timeout_ms)
{
	struct rp_value known = { 0 };
	int err;

	if (!transfer)
		return rp_fail(-EINVAL);
	err = rp_value_check(value);
	if (err)
		return err;
	if (rp_client_inherited(transfer->handle.client))
		return rp_fail(-ECHILD);
	err = rp_transfer_await(transfer, &known, rp_time_limit(timeout_ms, 0));
	rp_value_give(value, &known);
	return err;
}

void rp_transfer_cancel(struct rp_transfer *transfer)
{
	struct rp_value unused = { 0 };
	int err;

	if (!transfer || rp_client_inherited(transfer->handle.client))
		return;
	/* A failure that the app may have seen stands. */
	err = transfer->ops->outcome(transfer, &unused);
	if (err && err != -EAGAIN && err != -ENOBUFS)
		return;
	rp_transfer_fail(transfer, -ECANCELED);
	wake(transfer);
}

/* Returns 0, -EAGAIN or -ENOTCONN. */
static int await_quiet(struct rp_transfer *transfer, struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = transfer->handle.client };
	int err = 0;

	while (!err && !is_quiet(transfer))
		err = pass_time(transfer, &waiter, limit);
	return err;
}

void rp_transfer_close_within(struct rp_transfer *transfer, int wait_ms)
{
	if (!rp_client_inherited(transfer->handle.client) && !is_quiet(transfer)) {
		rp_transfer_fail(transfer, -ECANCELED);
		if (await_quiet(transfer, rp_time_limit(0, wait_ms)) == -EAGAIN &&
		    !take_memory_back(transfer))
			await_quiet(transfer, RP_NO_LIMIT);
	}
	transfer_drop(&transfer->handle);
}

void rp_transfer_close(struct rp_transfer *transfer)
{
	if (transfer)
		rp_transfer_close_within(transfer, rp_settle_ms(transfer->handle.client));
}

int rp_transfer_watch(struct rp_transfer *transfer, uint32_t events, void *context)
{
	return transfer ? rp_poller_watch(&transfer->handle, events, context) : rp_fail(-EINVAL);
}

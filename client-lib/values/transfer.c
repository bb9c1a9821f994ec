#include "values/transfer.h"

#include "error.h"
#include "wait.h"

#include <inttypes.h>
#include <stdlib.h>

const char *rp_transfer_text(int err)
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
	case EDQUOT:
		return "this user's quota on the producer's node is used up; close transfers, or have the limit raised";
	case EPROTO:
		return "the other end sent nonsense; check that it uses the same release of libringpost";
	default:
		return rp_usual_text(-err);
	}
}

static int report(int err, const struct rp_value *value)
{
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
	return err ? rp_fail_with(err, "%s", rp_transfer_text(err)) : 0;
}

static bool is_quiet(struct rp_transfer *transfer)
{
	return !atomic_load(&transfer->memory) ||
	       atomic_load(&transfer->handle.slot->progress) & RP_PROGRESS_QUIET;
}

static int look(struct rp_transfer *transfer, struct rp_value *value)
{
	int err = transfer->ops->judge(transfer, value);

	return err == -ENOBUFS || is_quiet(transfer) ? err : -EAGAIN;
}

static uint32_t transfer_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_value unused = { 0 };
	int err = look((struct rp_transfer *)handle, &unused);

	if (err == -EAGAIN || err == -ENOTCONN)
		return 0;
	return events & (err == -ENOBUFS ? RP_IN : RP_IN | RP_END);
}

static bool transfer_arm(struct rp_handle *handle, uint32_t events)
{
	(void)events;
	atomic_fetch_or(&handle->slot->in.head_bell, RP_BELL_MARK);
	return false;
}

static void transfer_free(struct rp_transfer *transfer)
{
	rp_memory_put(transfer->memory);
	free(transfer);
}

/* It does not wait for the buffer, which the daemon keeps for as long as a NIC can touch it. */
static void transfer_drop(struct rp_handle *handle)
{
	struct rp_transfer *transfer = (struct rp_transfer *)handle;

	if (!rp_client_inherited(handle->client)) {
		bool collected = atomic_load(&transfer->decision) == RP_TRANSFER_COLLECTED;

		rp_poller_forget(handle);
		rp_slots_attach(handle->client, handle->index, transfer->note_index);
		rp_handle_announce(handle, RP_APP_CLOSED | (collected ? 0 : RP_APP_ABORTED));
	}
	rp_handle_fini(handle);
	transfer_free(transfer);
}

static const struct rp_handle_ops handle_ops = {
	.ready = transfer_ready,
	.arm = transfer_arm,
	.drop = transfer_drop,
};

int rp_transfer_new(struct rp_client *client, const struct rp_transfer_ops *ops, uint64_t scope,
		    const char *key, struct rp_query *query, struct rp_transfer **transfer)
{
	struct rp_transfer *fresh;
	int err = rp_fail(rp_client_status(client));

	if (err)
		return err;
	if (strnlen(key, RP_KEY_BYTES) == RP_KEY_BYTES)
		return rp_fail_with(-EINVAL,
				    "the key \"%.40s...\" is too long; use %d bytes at most", key,
				    RP_KEY_BYTES - 1);
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return rp_fail(-ENOMEM);
	err = rp_slots_take_note(client, &fresh->note_index);
	if (err) {
		free(fresh);
		return err;
	}
	fresh->handle.client = client;
	fresh->ops = ops;
	atomic_store(&rp_transfer_note(fresh)->length, 0);

	query->binds = true;
	query->request.header.type = RP_REQUEST_OPEN;
	query->request.note_slot = fresh->note_index;
	query->request.buffer_slot = RP_NO_SLOT;
	query->request.scope = scope;
	memcpy(query->request.key, key, strlen(key));
	*transfer = fresh;
	return 0;
}

int rp_transfer_lend(struct rp_transfer *transfer, const void *data, uint64_t length,
		     struct rp_request *request)
{
	struct rp_memory *memory;
	int err = rp_memory_get(transfer->handle.client, data, length, request, &memory);

	if (err)
		return err;
	request->length = rp_body_bytes(length);
	atomic_store(&transfer->memory, memory);
	return 0;
}

int rp_transfer_begin(struct rp_transfer *transfer, struct rp_query *query,
		      struct rp_patience patience, int err)
{
	struct rp_client *client = transfer->handle.client;

	/* Only the daemon's answer can say whether a buffer is in use. */
	if (!err)
		err = rp_query_run(client, query, transfer->memory ? rp_patience(0, -1) : patience);
	if (!err) {
		rp_handle_init(&transfer->handle, &handle_ops, client, query->request.slot);
		return 0;
	}
	if (query->listed)
		rp_slots_attach(client, query->request.slot, transfer->note_index);
	else
		rp_slots_release_note(client, transfer->note_index);
	rp_query_abandon(client, query);
	transfer_free(transfer);
	return err;
}

int rp_transfer_fail(struct rp_transfer *transfer, int failure)
{
	int earlier = RP_TRANSFER_PENDING;

	if (!atomic_compare_exchange_strong(&transfer->decision, &earlier, failure))
		return earlier == RP_TRANSFER_COLLECTED ? 0 : earlier;
	rp_handle_announce(&transfer->handle, RP_APP_ABORTED);
	return failure;
}

int rp_transfer_await(struct rp_transfer *transfer, struct rp_value *value,
		      struct rp_patience patience)
{
	struct rp_slot *slot = transfer->handle.slot;
	struct rp_waiter waiter = { .client = transfer->handle.client,
				    .spins = &transfer->spins,
				    .timeout_ms = patience.deadline_ns ? -1 : 0,
				    .deadline_ns = patience.deadline_ns };
	int err;

	while ((err = look(transfer, value)) == -EAGAIN) {
		err = rp_waiter_wait(&waiter, &slot->in.head_bell, false);
		if (err == -ETIMEDOUT)
			err = patience.expiry;
		if (err && (err != -EINTR || patience.interruptible))
			break;
	}
	if (!err && transfer->ops->collect)
		err = transfer->ops->collect(transfer);
	if (err == -ECONNABORTED)
		value->status = atomic_load(&slot->status);
	return err == -EAGAIN ? rp_fail(err) : report(err, value);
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
	struct rp_patience patience = { .expiry = -EAGAIN };
	struct rp_value known = { 0 };
	int err;

	if (!transfer)
		return rp_fail(-EINVAL);
	err = rp_value_check(value);
	if (err)
		return err;
	if (rp_client_inherited(transfer->handle.client))
		return rp_fail(-ECHILD);
	err = rp_transfer_await(transfer, &known,
				timeout_ms ? rp_patience(timeout_ms, 0) : patience);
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
	err = transfer->ops->judge(transfer, &unused);
	if (err && err != -EAGAIN && err != -ENOBUFS)
		return;
	rp_transfer_fail(transfer, -ECANCELED);
	rp_bell_wake(&transfer->handle.slot->in.head_bell);
	rp_poller_touch(&transfer->handle, RP_IN | RP_END);
}

static void await_quiet(struct rp_transfer *transfer)
{
	struct rp_waiter waiter = { .client = transfer->handle.client, .timeout_ms = -1 };

	rp_transfer_fail(transfer, -ECANCELED);
	while (!is_quiet(transfer) &&
	       rp_waiter_wait(&waiter, &transfer->handle.slot->in.head_bell, false) != -ENOTCONN)
		;
}

void rp_transfer_close(struct rp_transfer *transfer)
{
	if (!transfer)
		return;
	if (!rp_client_inherited(transfer->handle.client) && !is_quiet(transfer))
		await_quiet(transfer);
	transfer_drop(&transfer->handle);
}

int rp_transfer_watch(struct rp_transfer *transfer, uint32_t events, void *context)
{
	return transfer ? rp_poller_watch(&transfer->handle, events, context) : rp_fail(-EINVAL);
}

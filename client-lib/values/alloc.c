/* Getting a buffer. That is a transfer too, so that an event loop need not wait for it. */
#include "error.h"
#include "ring/end.h"
#include "slots.h"
#include "values/transfer.h"

/* The daemon backs every page first, so each so many bytes earn it another time-out. */
#define BYTES_PER_TIMEOUT (UINT64_C(4) << 30)
#define EXTRA_TIMEOUTS_MAX 1024U

/* The transfer's own slot stays free, since the buffer outlives it. */
struct allocation {
	struct rp_transfer transfer;
	uint32_t index; /* of the buffer's slot; RP_NO_SLOT unless the transfer holds one */
	uint64_t length;
};

static int allocation_outcome(struct rp_transfer *transfer, struct rp_value *value)
{
	int decision = atomic_load(&transfer->decision);
	int result = rp_operation_result(transfer->handle.client, &transfer->operation);

	value->data = atomic_load(&transfer->data);
	value->length = ((struct allocation *)transfer)->length;
	if (decision != RP_TRANSFER_PENDING)
		return decision == RP_TRANSFER_COLLECTED ? 0 : decision;
	return result == -EINPROGRESS ? -EAGAIN : result;
}

static int allocation_collect(struct rp_transfer *transfer, struct rp_value *value)
{
	struct allocation *allocation = (struct allocation *)transfer;
	int earlier = RP_TRANSFER_PENDING, err;
	void *data = NULL;

	if (!atomic_compare_exchange_strong(&transfer->decision, &earlier, RP_TRANSFER_COLLECTED))
		return earlier == RP_TRANSFER_COLLECTED ? 0 : earlier;
	err = rp_value_buffer_new(transfer->handle.client, allocation->index, allocation->length,
				  &data);
	if (err) {
		atomic_store(&transfer->decision, err);
		return err;
	}
	allocation->index = RP_NO_SLOT;
	atomic_store(&transfer->data, data);
	value->data = data;
	return 0;
}

static void allocation_fini(struct rp_transfer *transfer)
{
	struct allocation *allocation = (struct allocation *)transfer;

	if (allocation->index != RP_NO_SLOT)
		rp_slots_abandon(transfer->handle.client, allocation->index);
}

static const struct rp_transfer_ops allocation_ops = {
	.size = sizeof(struct allocation),
	.outcome = allocation_outcome,
	.collect = allocation_collect,
	.fini = allocation_fini,
};

int rp_alloc_start(struct rp_client *client, size_t length, struct rp_transfer **transfer)
{
	struct rp_submission submission = { .role = RP_ROLE_BUFFER,
					    .owner_uid = RP_OWN_UID,
					    .node = ".",
					    .port = "buffer",
					    .length = length };
	struct allocation *allocation;
	struct rp_transfer *fresh = NULL;
	int err;

	if (!client || !transfer)
		return rp_fail(-EINVAL);
	err = rp_transfer_new(client, &allocation_ops, &submission, &fresh);
	if (!fresh)
		return err;
	allocation = (struct allocation *)fresh;
	allocation->index = RP_NO_SLOT;
	allocation->length = length;
	fresh->bell = &client->control->completions.bell;
	err = rp_slots_take(client, &allocation->index);
	submission.slot = allocation->index;
	return rp_transfer_start(fresh, &submission, RP_NO_WAIT, err, transfer);
}

int rp_alloc(struct rp_client *client, size_t length, void **data)
{
	struct rp_transfer *transfer = NULL;
	struct rp_value value = { 0 };
	struct rp_time_limit limit;
	int err;

	if (!client || !data)
		return rp_fail(-EINVAL);
	limit = rp_daemon_limit(client);
	limit.deadline_ns += rp_min(length / BYTES_PER_TIMEOUT, EXTRA_TIMEOUTS_MAX) *
			     (uint64_t)client->daemon_timeout_ms * RP_NS_PER_MS;
	err = rp_backlog_await(client, limit);
	if (!err)
		err = rp_alloc_start(client, length, &transfer);
	if (!transfer)
		return err;
	err = rp_transfer_await(transfer, &value, limit);
	if (!err)
		*data = (void *)value.data;
	rp_transfer_close(transfer);
	return err;
}

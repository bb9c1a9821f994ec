/* Ending a scope: one transfer for each producer. */
#include "arguments.h"
#include "error.h"
#include "listener.h"
#include "values/transfer.h"

#include <stdio.h>
#include <stdlib.h>

#define OWN_ADDRESS_BYTES (sizeof("./") + RP_PORT_NAME_BYTES)

static int scope_end_outcome(struct rp_transfer *transfer, struct rp_value *value)
{
	(void)value;
	return rp_transfer_daemon_outcome(transfer);
}

static const struct rp_transfer_ops scope_end_ops = {
	.size = sizeof(struct rp_transfer),
	.outcome = scope_end_outcome,
};

/* A @status of 0 cleans the scope up, at a producer that must be there. */
static int scope_end_start(struct rp_client *client, const char *address, uint64_t scope,
			   int32_t status, struct rp_transfer **transfer)
{
	struct rp_submission submission = { .role = RP_ROLE_SCOPE_END,
					    .flags = status ? 0 : RP_REQUEST_NOWAIT,
					    .scope = scope,
					    .status = status };
	struct rp_transfer *fresh = NULL;
	int err = address && transfer ? rp_address_read(address, &submission) : rp_fail(-EINVAL);

	if (!err)
		err = rp_transfer_new(client, &scope_end_ops, &submission, &fresh);
	return fresh ? rp_transfer_start(fresh, &submission, RP_NO_WAIT, 0, transfer) : err;
}

static int scope_end_await(struct rp_transfer *transfer, const char *address,
			   struct rp_time_limit limit)
{
	struct rp_value unused = { 0 };
	int err = rp_transfer_await(transfer, &unused, limit);
	char cause[RP_SLOT_TEXT_BYTES];

	if (!err || rp_transfer_refused(transfer, err))
		return err;
	if (err == limit.expiry && rp_transfer_is_queued(transfer))
		return rp_operation_report_wait(err, limit);
	(void)snprintf(cause, sizeof(cause), "%s", rp_last_error());
	return rp_fail_with(
		err, "cannot end the scope at %s: %s", address,
		err == -ETIMEDOUT || err == -EAGAIN
			? "no producer answered in time; check that it runs, and repeat the call"
			: cause);
}

/* The first of several failures, whose text the later ones would replace. */
struct failure {
	int err;
	char cause[2 * RP_CAUSE_BYTES];
};

static void keep_first(struct failure *failure, int err)
{
	if (!err || failure->err)
		return;
	failure->err = err;
	(void)snprintf(failure->cause, sizeof(failure->cause), "%s", rp_last_error());
}

static int abort_all(struct rp_client *client, const char *const *addresses, size_t count,
		     uint64_t scope, int32_t status, struct rp_time_limit limit)
{
	struct rp_transfer **transfers = calloc(count, sizeof(struct rp_transfer *));
	/* What this node turns down comes before what the producers do. */
	struct failure here = { 0 }, there = { 0 }, *first;
	int err = 0;

	if (!transfers)
		return rp_fail(-ENOMEM);
	for (size_t i = 0; i < count; i++)
		keep_first(&here,
			   scope_end_start(client, addresses[i], scope, status, &transfers[i]));
	for (size_t i = 0; i < count; i++) {
		if (transfers[i] && err != -EINTR) {
			rp_progress_note(limit.progress, i);
			err = scope_end_await(transfers[i], addresses[i], limit);
			keep_first(rp_transfer_refused(transfers[i], err) ? &here : &there, err);
		}
		rp_transfer_close(transfers[i]);
	}
	free(transfers);
	first = here.err ? &here : &there;
	return first->err ? rp_fail_with(first->err, "%s", first->cause) : 0;
}

static int abort_check(struct rp_client *client, int32_t status)
{
	if (!client)
		return rp_fail(-EINVAL);
	if (!status)
		return rp_fail_with(
			-EINVAL, "an abort needs a status other than 0; or use rp_scope_close()");
	return 0;
}

int rp_scope_abort_start(struct rp_client *client, const char *address, uint64_t scope,
			 int32_t status, struct rp_transfer **transfer)
{
	int err = abort_check(client, status);

	return err ? err : scope_end_start(client, address, scope, status, transfer);
}

int rp_scope_abort(struct rp_client *client, const char *const *addresses, size_t count,
		   uint64_t scope, int32_t status, int timeout_ms)
{
	struct rp_progress progress = { 0 };
	struct rp_time_limit limit = rp_time_limit_with(&progress, timeout_ms, RP_SLICE_MS);
	int err = addresses && count ? abort_check(client, status) : rp_fail(-EINVAL);

	if (!err)
		err = rp_backlog_await(client, limit);
	return err ? err : abort_all(client, addresses, count, scope, status, limit);
}

static const char *own_address(struct rp_producer *producer, char address[OWN_ADDRESS_BYTES])
{
	(void)snprintf(address, OWN_ADDRESS_BYTES, "./%s", ((struct rp_listener *)producer)->port);
	return address;
}

int rp_scope_close_start(struct rp_producer *producer, uint64_t scope,
			 struct rp_transfer **transfer)
{
	struct rp_listener *listener = (struct rp_listener *)producer;
	char address[OWN_ADDRESS_BYTES];
	/* The request goes by the port's name, which might turn out to be another producer's. */
	int err = rp_producer_wait(producer, 0);

	if (err)
		return err;
	return scope_end_start(listener->handle.client, own_address(producer, address), scope, 0,
			       transfer);
}

int rp_scope_close(struct rp_producer *producer, uint64_t scope)
{
	struct rp_listener *listener = (struct rp_listener *)producer;
	struct rp_transfer *transfer = NULL;
	char address[OWN_ADDRESS_BYTES];
	struct rp_time_limit limit;
	int err;

	if (!producer || rp_client_inherited(listener->handle.client))
		return rp_fail(producer ? -ECHILD : -EINVAL);
	limit = rp_daemon_limit(listener->handle.client);
	err = rp_listener_await(listener, limit);
	if (!err)
		err = rp_backlog_await(listener->handle.client, limit);
	if (!err)
		err = rp_scope_close_start(producer, scope, &transfer);
	if (transfer)
		err = scope_end_await(transfer, own_address(producer, address), limit);
	rp_transfer_close(transfer);
	return err;
}

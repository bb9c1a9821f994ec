/* Ending a scope: one verdict for each producer. */
#include "arguments.h"
#include "channel.h"
#include "error.h"
#include "values/transfer.h"
#include "wait.h"

#include <stdio.h>
#include <stdlib.h>

struct verdict {
	struct rp_query query;
	int err;
};

static int verdict_send(struct rp_client *client, struct rp_query *query, const char *address,
			struct rp_patience patience)
{
	int err = address ? rp_address_read(address, &query->request) : rp_fail(-EINVAL);

	if (!err)
		err = rp_query_run(client, query, patience);
	rp_query_abandon(client, query);
	return err;
}

static int verdict_await(struct rp_client *client, struct rp_query *query,
			 struct rp_patience patience)
{
	struct rp_slot *slot = &client->control->slots[query->request.slot];
	struct rp_waiter waiter = { .client = client,
				    .timeout_ms = -1,
				    .deadline_ns = patience.deadline_ns };
	int err;

	while ((err = rp_slot_outcome(slot)) == -EAGAIN) {
		err = rp_waiter_wait(&waiter, &slot->in.head_bell, false);
		if (err && (err != -EINTR || patience.interruptible))
			break;
	}
	return err == -ETIMEDOUT ? patience.expiry : err;
}

static int describe(int err, const char *address)
{
	return rp_fail_with(
		err, "cannot end the scope at %s: %s", address,
		err == -ETIMEDOUT || err == -EAGAIN
			? "no producer answered in time; check that it runs, and repeat the call"
			: rp_transfer_text(err));
}

/* Waits for those that were sent. @err is the first failure so far, which has its text. */
static int verdicts_await(struct rp_client *client, struct verdict *verdicts,
			  const char *const *addresses, size_t count, struct rp_patience patience,
			  int err)
{
	bool interrupted = err == -EINTR;

	for (size_t i = 0; i < count; i++) {
		int result;

		if (verdicts[i].err)
			continue;
		result = interrupted ? -EINTR : verdict_await(client, &verdicts[i].query, patience);
		interrupted = result == -EINTR;
		rp_query_undo(client, &verdicts[i].query);
		if (result && !err)
			err = describe(result, addresses[i]);
	}
	return err;
}

static int scope_end(struct rp_client *client, const char *const *addresses, size_t count,
		     const struct rp_request *terms, struct rp_patience patience)
{
	struct verdict *verdicts = calloc(count, sizeof(*verdicts));
	char cause[2 * RP_CAUSE_BYTES];
	int err = 0;

	if (!verdicts)
		return rp_fail(-ENOMEM);
	for (size_t i = 0; i < count; i++) {
		struct verdict *verdict = &verdicts[i];

		verdict->query = (struct rp_query){ .request = *terms, .binds = true };
		verdict->query.request.header.type = RP_REQUEST_OPEN;
		verdict->query.request.role = RP_ROLE_VERDICT;
		verdict->err = err == -EINTR ? err
					     : verdict_send(client, &verdict->query, addresses[i],
							    patience);
		if (verdict->err && !err) {
			err = verdict->err;
			(void)snprintf(cause, sizeof(cause), "%s", rp_last_error());
		}
	}
	if (err)
		rp_fail_with(err, "%s", cause);
	err = verdicts_await(client, verdicts, addresses, count, patience, err);
	free(verdicts);
	return err;
}

int rp_scope_abort(struct rp_client *client, const char *const *addresses, size_t count,
		   uint64_t scope, int32_t status, int timeout_ms)
{
	if (!client || !addresses || !count)
		return rp_fail(-EINVAL);
	if (!status)
		return rp_fail_with(
			-EINVAL, "an abort needs a status other than 0; or use rp_scope_close()");
	return scope_end(client, addresses, count,
			 &(struct rp_request){ .scope = scope, .status = status },
			 rp_patience(timeout_ms, RP_SLICE_MS));
}

int rp_scope_close(struct rp_producer *producer, uint64_t scope)
{
	char address[sizeof("./") + RP_PORT_NAME_BYTES];
	const char *addresses[] = { address };

	if (!producer)
		return rp_fail(-EINVAL);
	(void)snprintf(address, sizeof(address), "./%s",
		       rp_listener_port((struct rp_listener *)producer));
	return scope_end(((struct rp_handle *)producer)->client, addresses, 1,
			 &(struct rp_request){ .scope = scope, .flags = RP_REQUEST_NOWAIT },
			 rp_patience(0, -1));
}

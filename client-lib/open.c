#include "arguments.h"
#include "channel.h"
#include "error.h"
#include "wait.h"

/* With a time-out of 0, how long the daemon has to answer. RP_OPEN_ASYNC outlasts its restart. */
#define GRACE_MS RP_SLICE_MS
#define ASYNC_GRACE_MS 5000

static int request_fill(struct rp_request *request, const char *address,
			const struct rp_channel_options *given, uint32_t *flags)
{
	struct rp_channel_options options = { 0 };
	int err = rp_options_read(given, &options, sizeof(options));

	if (err)
		return err;
	if (options.flags & ~(uint32_t)(RP_OPEN_ASYNC | RP_OPEN_NOWAIT))
		return rp_fail_with(
			-EINVAL,
			"the flags %#x are not all known; use RP_OPEN_ASYNC and RP_OPEN_NOWAIT",
			options.flags);
	*flags = options.flags;
	request->flags = options.flags & RP_OPEN_NOWAIT ? RP_REQUEST_NOWAIT : 0;
	err = rp_limits_read(options.window_bytes, options.max_message_bytes, request);
	return err ? err : rp_address_read(address, request);
}

static int look(struct rp_channel *channel)
{
	/* The error comes first, since a channel that opened and then ended may hold data. */
	int err = rp_channel_send_error(channel);

	if (atomic_load(&channel->handle.slot->open))
		return 0;
	return err ? err : -EAGAIN;
}

static int await_listener(struct rp_channel *channel, struct rp_patience patience)
{
	struct rp_waiter waiter = { .client = channel->handle.client,
				    .timeout_ms = -1,
				    .deadline_ns = patience.deadline_ns };
	int err;

	while ((err = look(channel)) == -EAGAIN) {
		err = rp_waiter_wait(&waiter, &channel->handle.slot->out.tail_bell, false);
		if (err && (err != -EINTR || patience.interruptible))
			break;
	}
	return err == -ETIMEDOUT ? patience.expiry : err;
}

static void describe_failure(struct rp_channel *channel, const char *address, int err)
{
	char cause[RP_CAUSE_BYTES];
	bool explained = rp_channel_explain(channel, err, cause);
	const char *text =
		err == -ETIMEDOUT || err == -EAGAIN
			? "no listener was found in time; start it, or check the port and its owner"
			: rp_usual_text(-err);

	if (!explained)
		rp_fail_with(err, "cannot open %s: %s", address, text);
	else if (err == -ETIMEDOUT)
		rp_fail_with(err, "cannot open %s in time, and the link's last failure was: %s",
			     address, cause);
	else
		rp_fail_with(err, "cannot open %s: %s", address, cause);
}

/* Whether @err is news of the other end, which the daemon happened to have at once. */
static bool is_refusal(int err)
{
	return err == -ENXIO || err == -ECONNREFUSED || err == -EACCES || err == -EHOSTUNREACH ||
	       err == -EPROTOTYPE;
}

static int open_async(struct rp_client *client, struct rp_query *query, int timeout_ms,
		      struct rp_channel **channel)
{
	int err = rp_query_run(client, query, rp_patience(timeout_ms, ASYNC_GRACE_MS));

	rp_query_abandon(client, query);
	if (is_refusal(err))
		return rp_channel_new_failed(client, query->request.node, err, channel);
	return err ? err : rp_channel_new(client, query, RP_LOCAL_OPENER, channel);
}

static int open_and_wait(struct rp_client *client, struct rp_query *query, const char *address,
			 int timeout_ms, struct rp_channel **channel)
{
	struct rp_patience patience = rp_patience(timeout_ms, GRACE_MS);
	/* With no time to wait for a listener, it only asks whether there is one. */
	bool asking = !timeout_ms && !(query->request.flags & RP_REQUEST_NOWAIT);
	struct rp_channel *fresh = NULL;
	int err;

	query->request.flags |= asking ? RP_REQUEST_NOWAIT : 0;
	err = rp_query_run(client, query, patience);
	rp_query_abandon(client, query);
	if (!err)
		err = rp_channel_new(client, query, RP_LOCAL_OPENER, &fresh);
	if (err)
		return err;

	err = await_listener(fresh, patience);
	if (!err) {
		*channel = fresh;
		return 0;
	}
	if (asking && err == -ECONNREFUSED)
		err = -EAGAIN;
	describe_failure(fresh, address, err);
	rp_abort(fresh);
	rp_close(fresh);
	return err;
}

int rp_open_as(struct rp_client *client, enum rp_role role, const char *address,
	       const struct rp_channel_options *options, int timeout_ms,
	       struct rp_channel **channel)
{
	struct rp_query query = { .request = { .header.type = RP_REQUEST_OPEN, .role = role },
				  .binds = true };
	uint32_t flags = 0;
	int err;

	if (!client || !address || !channel)
		return rp_fail(-EINVAL);
	err = request_fill(&query.request, address, options, &flags);
	if (err)
		return err;
	if (flags & RP_OPEN_ASYNC)
		return open_async(client, &query, timeout_ms, channel);
	return open_and_wait(client, &query, address, timeout_ms, channel);
}

int rp_open(struct rp_client *client, const char *address, const struct rp_channel_options *options,
	    int timeout_ms, struct rp_channel **channel)
{
	return rp_open_as(client, RP_ROLE_CHANNEL, address, options, timeout_ms, channel);
}

#include "open.h"

#include "arguments.h"
#include "error.h"

/* With a time-out of 0, how long the daemon has to answer. */
#define GRACE_MS RP_SLICE_MS

static int submission_fill(struct rp_submission *submission, const char *address,
			   const struct rp_channel_options *given, uint32_t *flags)
{
	struct rp_channel_options options = { 0 };
	int err = rp_options_read(given, &options, sizeof(options));

	if (err)
		return err;
	if (options.flags & ~(uint32_t)(RP_OPEN_ASYNC | RP_OPEN_NOWAIT | RP_OPEN_NONBLOCK))
		return rp_fail_with(
			-EINVAL,
			"the flags %#x are not all known; use RP_OPEN_ASYNC, RP_OPEN_NOWAIT and RP_OPEN_NONBLOCK",
			options.flags);
	*flags = options.flags;
	submission->flags = options.flags & RP_OPEN_NOWAIT ? RP_REQUEST_NOWAIT : 0;
	err = rp_limits_read(options.window_bytes, options.max_message_bytes, submission);
	return err ? err : rp_address_read(address, submission);
}

static int await_listener(struct rp_channel *channel, struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = channel->handle.client };
	int err;

	while ((err = rp_channel_open_result(channel)) == -EAGAIN &&
	       !(err = rp_waiter_wait_within(&waiter, &channel->handle.slot->out.tail_bell, limit)))
		;
	return err;
}

static void describe_failure(struct rp_channel *channel, const char *address, int err)
{
	char cause[RP_CAUSE_BYTES], refusal[RP_SLOT_TEXT_BYTES];
	bool explained = rp_channel_explain(channel, err, cause);
	const char *text =
		err == -ETIMEDOUT || err == -EAGAIN
			? "no listener was found in time; start it, or check the port and its owner"
			: rp_channel_text(channel, err, refusal);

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
	       err == -EPROTOTYPE || err == -EOPNOTSUPP;
}

int rp_open_await_daemon(struct rp_channel *channel, struct rp_time_limit limit)
{
	int err = rp_channel_await_answer(channel, limit);

	return is_refusal(err) ? 0 : err;
}

static int await_open(struct rp_channel *channel, const char *address, struct rp_time_limit limit,
		      bool asking)
{
	int err = rp_channel_await_answer(channel, limit);

	if (err)
		return err;
	rp_progress_note(limit.progress, RP_OPEN_ANSWERED);
	err = await_listener(channel, limit);
	if (asking && err == -ECONNREFUSED)
		err = -EAGAIN;
	if (err)
		describe_failure(channel, address, err);
	return err;
}

int rp_open_as(struct rp_client *client, enum rp_role role, const char *address,
	       const struct rp_channel_options *options, int timeout_ms,
	       struct rp_progress *progress, struct rp_channel **channel)
{
	struct rp_submission submission = { .type = RP_REQUEST_OPEN, .role = role };
	struct rp_time_limit limit = RP_NO_WAIT;
	struct rp_channel *fresh = NULL;
	uint32_t flags = 0;
	bool asking;
	int err;

	if (!client || !address || !channel)
		return rp_fail(-EINVAL);
	err = submission_fill(&submission, address, options, &flags);
	if (err)
		return err;
	/* With no time to wait for a listener, it only asks whether there is one. */
	asking = !timeout_ms && !(flags & (RP_OPEN_ASYNC | RP_OPEN_NOWAIT | RP_OPEN_NONBLOCK));
	submission.flags |= asking ? RP_REQUEST_NOWAIT : 0;
	if (!(flags & RP_OPEN_NONBLOCK)) {
		limit = rp_time_limit_with(progress, timeout_ms,
					   flags & RP_OPEN_ASYNC ? RP_OPEN_ASYNC_GRACE_MS
								 : GRACE_MS);
		rp_progress_recall(progress, client, address);
	}
	err = rp_backlog_await(client, limit);
	if (!err)
		err = rp_channel_open(client, &submission, &fresh);
	if (!err && flags & RP_OPEN_NONBLOCK)
		fresh->nonblocking = true;
	else if (!err && flags & RP_OPEN_ASYNC)
		err = rp_open_await_daemon(fresh, limit);
	else if (!err)
		err = await_open(fresh, address, limit, asking);
	if (err) {
		rp_abort(fresh);
		rp_close(fresh);
		return err;
	}
	*channel = fresh;
	return 0;
}

int rp_open(struct rp_client *client, const char *address, const struct rp_channel_options *options,
	    int timeout_ms, struct rp_channel **channel)
{
	struct rp_progress progress = { 0 };

	return rp_open_as(client, RP_ROLE_CHANNEL, address, options, timeout_ms, &progress,
			  channel);
}

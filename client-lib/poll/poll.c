/* The app's side of the poller: it runs the root set. */
#include "error.h"
#include "poll/poller.h"
#include "ring/end.h"

/* Ready handles take turns, so a small @max starves nobody. Hold the lock. */
static int scan(struct rp_client *client, struct rp_event *events, int max)
{
	struct rp_set *root = &client->poller->root;
	struct rp_handle *handle;
	uint32_t looks, ready;
	int count = 0;

	rp_poller_collect(client);
	if (rp_set_due(root))
		rp_poller_ring_alarms(client);
	rp_set_refresh(root);
	looks = root->hot_count;
	while (count < max && (handle = rp_set_next(root, &looks, &ready)))
		events[count++] = (struct rp_event){ .context = handle->context, .events = ready };
	return count;
}

/* Spins, yields or sleeps once, without the lock. Returns 0 to scan again. */
static int pass_time(struct rp_client *client, struct rp_waiter *waiter)
{
	int err;

	rp_poller_unlock(client);
	err = rp_poller_wait(&client->poller->root, waiter);
	rp_poller_lock(client);

	/* An app with no descriptor cannot be about to sleep on it. */
	if (err == -EAGAIN && client->poller->epoll_fd >= 0 && !rp_poller_arm_descriptor(client) &&
	    waiter->looks++ < RP_RING_ATTEMPTS)
		return 0;
	return err;
}

int rp_poll(struct rp_client *client, struct rp_event *events, int max, int timeout_ms)
{
	struct rp_waiter waiter = { .client = client, .timeout_ms = timeout_ms };
	int result;

	if (!client || !events || max <= 0)
		return rp_fail(-EINVAL);
	result = rp_poller_enter(client);
	if (result)
		return result;
	waiter.spins = &client->poller->root.spins;

	while (!(result = scan(client, events, max)) && !(result = pass_time(client, &waiter)))
		;
	rp_poller_pass_on(client);
	rp_poller_unlock(client);
	return result > 0 ? result : rp_fail(result);
}

static uint32_t backlog_ready(struct rp_handle *handle, uint32_t events)
{
	return rp_submissions_waiting(handle->client) ? 0 : events;
}

static bool backlog_arm(struct rp_handle *handle, uint32_t events)
{
	(void)events;
	rp_poller_set_alarm(&handle->client->poller->backlog_alarm,
			    rp_deadline_ns(RP_BRIEF_SLICE_MS));
	return false;
}

static const struct rp_handle_ops backlog_ops = { .ready = backlog_ready, .arm = backlog_arm };

int rp_client_watch(struct rp_client *client, uint32_t events, void *context)
{
	struct rp_handle *backlog;
	int err;

	if (events & ~(uint32_t)RP_OUT)
		return rp_fail_with(-EINVAL, "a connection has no events %#x; use RP_OUT or 0",
				    events);
	err = client ? rp_poller_enter(client) : rp_fail(-EINVAL);
	if (err)
		return err;
	backlog = &client->poller->backlog;
	if (backlog->set)
		rp_set_remove(backlog);
	*backlog = (struct rp_handle){
		.ops = &backlog_ops, .client = client, .events = events, .context = context
	};
	client->poller->backlog_alarm.handle = backlog;
	if (events) {
		rp_set_add(&client->poller->root, backlog);
		rp_poller_mark(backlog);
	}
	rp_poller_unlock(client);
	return 0;
}

int rp_fd(struct rp_client *client)
{
	int err = client ? rp_poller_enter(client) : rp_fail(-EINVAL);

	if (err)
		return err;
	/* The last -EAGAIN made no arrangements, so make them now. */
	if (client->poller->epoll_fd < 0 && !(err = rp_poller_export(client))) {
		rp_poller_collect(client);
		rp_poller_arm_descriptor(client);
		rp_poller_pass_on(client);
	}
	rp_poller_unlock(client);
	return err ? err : client->poller->epoll_fd;
}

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

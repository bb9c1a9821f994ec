#include "poller.h"

#include "client.h"
#include "error.h"
#include "fork.h"
#include "wait.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define ALL_EVENTS (RP_IN | RP_OUT | RP_END)

/* Cooling may cost a barrier on every core, so it is done for many handles at a time. */
#define MISSES_PER_COOLING 1024
/* A handle cools after this many looks in vain; sooner if it is one of a crowd. */
#define IDLE_LOOKS 4096
#define CROWD_IDLE_LOOKS 32
#define CROWD 16

void rp_poller_init(struct rp_poller *poller)
{
	*poller = (struct rp_poller){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .kick_fd = -1,
				      .epoll_fd = -1 };
	TAILQ_INIT(&poller->hot);
}

static int epoll_add(int epoll_fd, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int poller_start(struct rp_client *client)
{
	struct rp_poller *poller = &client->poller;
	int err = 0, fd = -1;

	if (poller->epoll_fd >= 0)
		return 0;
	rp_fork_lock();
	if (poller->kick_fd < 0)
		poller->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (poller->kick_fd >= 0)
		fd = epoll_create1(EPOLL_CLOEXEC);
	if (fd < 0 || epoll_add(fd, poller->kick_fd, EPOLLIN) ||
	    epoll_add(fd, client->wake_fd, EPOLLIN) ||
	    epoll_add(fd, client->control_fd, EPOLLRDHUP)) {
		err = rp_fail_errno("set up polling");
		if (fd >= 0)
			close(fd);
	} else {
		poller->epoll_fd = fd;
	}
	rp_fork_unlock();
	return err;
}

/* On success the poller is started, and locked. */
static int poller_enter(struct rp_client *client)
{
	int err;

	if (rp_client_inherited(client))
		return rp_fail(-ECHILD);
	pthread_mutex_lock(&client->poller.lock);
	err = poller_start(client);
	if (err)
		pthread_mutex_unlock(&client->poller.lock);
	return err;
}

static void heat(struct rp_poller *poller, struct rp_handle *handle)
{
	handle->idle_looks = 0;
	if (handle->hot)
		return;
	handle->hot = true;
	poller->hot_count++;
	TAILQ_INSERT_TAIL(&poller->hot, handle, hot_node);
}

static void chill(struct rp_poller *poller, struct rp_handle *handle)
{
	if (!handle->hot)
		return;
	handle->hot = false;
	poller->hot_count--;
	TAILQ_REMOVE(&poller->hot, handle, hot_node);
}

static uint32_t watched(struct rp_handle *handle)
{
	return atomic_load_explicit(&handle->events, memory_order_relaxed);
}

void rp_poller_touch(struct rp_handle *handle, uint32_t events)
{
	struct rp_client *client = handle->client;

	if (atomic_load(&handle->events) & events &&
	    rp_bitmap_mark(&client->control->events, handle->index))
		eventfd_write(client->poller.kick_fd, 1);
}

int rp_poller_watch(struct rp_handle *handle, uint32_t events, void *context)
{
	struct rp_poller *poller = &handle->client->poller;
	int err;

	if (events & ~(uint32_t)ALL_EVENTS)
		return rp_fail_with(
			-EINVAL, "the events %#x are not all known; use RP_IN, RP_OUT and RP_END",
			events);
	err = poller_enter(handle->client);
	if (err)
		return err;
	handle->context = context;
	atomic_store(&handle->events, events);
	if (!events)
		chill(poller, handle);
	pthread_mutex_unlock(&poller->lock);
	rp_poller_touch(handle, events);
	return 0;
}

void rp_poller_forget(struct rp_handle *handle)
{
	struct rp_client *client = handle->client;

	pthread_mutex_lock(&client->poller.lock);
	atomic_store(&client->slots.uses[handle->index].handle, NULL);
	atomic_store(&handle->events, 0);
	chill(&client->poller, handle);
	pthread_mutex_unlock(&client->poller.lock);
}

static void heat_slot(struct rp_client *client, uint32_t index)
{
	struct rp_handle *handle = atomic_load(&client->slots.uses[index].handle);

	if (handle && watched(handle))
		heat(&client->poller, handle);
}

static void heat_marked(struct rp_client *client)
{
	struct rp_poller *poller = &client->poller;
	uint32_t index;

	for (uint32_t taken = 0; taken < RP_SLOT_COUNT &&
				 rp_bitmap_take(&client->control->events, &poller->cursor, &index);
	     taken++)
		heat_slot(client, index);
}

/* A daemon that has gone marks nothing, yet what has been delivered is to be reported first. */
static void heat_all(struct rp_client *client)
{
	pthread_mutex_lock(&client->slots.lock);
	for (uint32_t index = 0; index < client->slots.used; index++)
		heat_slot(client, index);
	pthread_mutex_unlock(&client->slots.lock);
}

/* Cools the handles that have been looked at in vain @idle_looks times, and are still not ready. */
static void cool(struct rp_client *client, uint32_t idle_looks)
{
	struct rp_poller *poller = &client->poller;
	struct rp_handle *handle, *next;
	bool any = false, local = false;

	for (handle = TAILQ_FIRST(&poller->hot); handle; handle = TAILQ_NEXT(handle, hot_node)) {
		if (handle->idle_looks >= idle_looks) {
			local |= handle->ops->arm(handle, watched(handle));
			any = true;
		}
	}
	if (!any)
		return;
	rp_client_barrier(client, local);
	for (handle = TAILQ_FIRST(&poller->hot); handle; handle = next) {
		next = TAILQ_NEXT(handle, hot_node);
		if (handle->idle_looks >= idle_looks &&
		    !handle->ops->ready(handle, watched(handle)))
			chill(poller, handle);
	}
}

/* Whoever has been looked at goes to the back, so a small @max starves nobody. */
static int scan(struct rp_client *client, struct rp_event *events, int max)
{
	struct rp_poller *poller = &client->poller;
	int count = 0;

	heat_marked(client);
	for (uint32_t left = poller->hot_count; left && count < max; left--) {
		struct rp_handle *handle = TAILQ_FIRST(&poller->hot);
		uint32_t ready = handle->ops->ready(handle, watched(handle));

		TAILQ_REMOVE(&poller->hot, handle, hot_node);
		TAILQ_INSERT_TAIL(&poller->hot, handle, hot_node);
		handle->idle_looks = ready ? 0 : handle->idle_looks + 1;
		if (ready)
			events[count++] =
				(struct rp_event){ .context = handle->context, .events = ready };
		else
			poller->misses++;
	}
	/* Counted so that a walk of the list costs no more than the misses that it ends. */
	if (poller->misses >= rp_max(MISSES_PER_COOLING, poller->hot_count)) {
		poller->misses = 0;
		cool(client, poller->hot_count > CROWD ? CROWD_IDLE_LOOKS : IDLE_LOOKS);
	}
	return count;
}

static void drain(struct rp_client *client)
{
	struct epoll_event pending[3];
	int count = epoll_wait(client->poller.epoll_fd, pending, 3, 0);
	char bytes[256];
	eventfd_t kicks;

	if (count <= 0)
		return;
	for (int i = 0; i < count; i++)
		if (pending[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
			rp_client_lose(client);
	eventfd_read(client->poller.kick_fd, &kicks);
	while (recv(client->wake_fd, bytes, sizeof(bytes), MSG_DONTWAIT) == sizeof(bytes))
		;
}

/* Arranges for any news to make the descriptor readable. Returns false if there is some already. */
static bool settle(struct rp_client *client)
{
	struct rp_poller *poller = &client->poller;

	drain(client);
	cool(client, 0);
	return !poller->hot_count && rp_bitmap_sleep(&client->control->events, &poller->cursor);
}

/* Spins, yields or sleeps once, without the lock. Returns 0 to scan again. */
static int pass_time(struct rp_client *client, struct rp_waiter *waiter)
{
	struct rp_poller *poller = &client->poller;
	struct pollfd news = { .fd = poller->epoll_fd, .events = POLLIN };
	bool sleep;
	int err;

	pthread_mutex_unlock(&poller->lock);
	err = rp_waiter_linger(waiter, &sleep);
	pthread_mutex_lock(&poller->lock);
	if (!err && waiter->told_gone)
		heat_all(client);

	/* An app with no descriptor cannot be about to sleep on it. */
	if (err == -EAGAIN && poller->exported && !settle(client)) {
		if (waiter->looks++ < RP_RING_ATTEMPTS)
			return 0;
		eventfd_write(poller->kick_fd, 1);
	}
	if (!sleep || !settle(client) || rp_client_status(client))
		return err;

	poller->sleepers++;
	pthread_mutex_unlock(&poller->lock);
	if (poll(&news, 1, rp_remaining_ms(waiter->deadline_ns)) < 0 && errno == EINTR)
		err = -EINTR;
	pthread_mutex_lock(&poller->lock);
	poller->sleepers--;
	return err;
}

int rp_poll(struct rp_client *client, struct rp_event *events, int max, int timeout_ms)
{
	struct rp_waiter waiter = { .client = client, .timeout_ms = timeout_ms };
	struct rp_poller *poller;
	int result;

	if (!client || !events || max <= 0)
		return rp_fail(-EINVAL);
	result = poller_enter(client);
	if (result)
		return result;
	poller = &client->poller;
	waiter.spins = &poller->spins;

	while (!(result = scan(client, events, max)) && !(result = pass_time(client, &waiter)))
		;
	/* Nobody rings for hot handles, or for marks while this thread was the one awake. */
	if (poller->sleepers &&
	    (poller->hot_count || !atomic_load(&client->control->events.asleep)))
		eventfd_write(poller->kick_fd, 1);
	pthread_mutex_unlock(&poller->lock);
	return result > 0 ? result : rp_fail(result);
}

int rp_fd(struct rp_client *client)
{
	int err;

	if (!client)
		return rp_fail(-EINVAL);
	err = poller_enter(client);
	if (err)
		return err;
	/* The last -EAGAIN made no arrangements, so make them now. */
	if (!client->poller.exported) {
		client->poller.exported = true;
		heat_marked(client);
		if (!settle(client))
			eventfd_write(client->poller.kick_fd, 1);
	}
	pthread_mutex_unlock(&client->poller.lock);
	return client->poller.epoll_fd;
}

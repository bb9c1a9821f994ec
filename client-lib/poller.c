#include "poller.h"

#include "client.h"
#include "error.h"
#include "fork.h"
#include "wait.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define ALL_EVENTS (RP_IN | RP_OUT | RP_END)

void rp_poller_init(struct rp_poller *poller)
{
	*poller = (struct rp_poller){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .kick_fd = -1,
				      .epoll_fd = -1,
				      .alarm_fd = -1,
				      .doze_fd = -1 };
	TAILQ_INIT(&poller->dozers);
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

int rp_poller_extend(struct rp_client *client)
{
	struct rp_poller *poller = &client->poller;
	int err = poller_enter(client);

	if (err)
		return err;
	rp_fork_lock();
	if (poller->alarm_fd < 0)
		poller->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (poller->alarm_fd >= 0 && poller->doze_fd < 0 &&
	    (!epoll_add(poller->epoll_fd, poller->alarm_fd, EPOLLIN) || errno == EEXIST))
		poller->doze_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (poller->doze_fd < 0)
		err = rp_fail_errno("set up polling");
	rp_fork_unlock();
	pthread_mutex_unlock(&poller->lock);
	return err;
}

/* With 0 it stops the timer. Either way, the timer is no longer readable. */
static void timer_set(struct rp_poller *poller, uint64_t alarm_ns)
{
	struct itimerspec when = { .it_value = { .tv_sec = (time_t)(alarm_ns / RP_NS_PER_S),
						 .tv_nsec = (long)(alarm_ns % RP_NS_PER_S) } };

	poller->alarm_ns = alarm_ns;
	timerfd_settime(poller->alarm_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void alarm_clear(struct rp_handle *handle)
{
	if (handle->alarm_ns)
		LIST_REMOVE(handle, alarm_node);
	handle->alarm_ns = 0;
}

void rp_poller_alarm(struct rp_handle *handle, uint64_t deadline_ns)
{
	struct rp_poller *poller = &handle->client->poller;

	alarm_clear(handle);
	if (deadline_ns == RP_NEVER)
		return;
	handle->alarm_ns = deadline_ns;
	LIST_INSERT_HEAD(&poller->alarms, handle, alarm_node);
	if (!poller->alarm_ns || deadline_ns < poller->alarm_ns)
		timer_set(poller, deadline_ns);
}

/* The first dozer relies on the wake socket, and on the bitmap's promise to use it. */
static void alert_dozers(struct rp_poller *poller)
{
	if (atomic_load(&poller->dozing))
		eventfd_write(poller->doze_fd, 1);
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
	    rp_bitmap_mark(&client->control->events, handle->index)) {
		eventfd_write(client->poller.kick_fd, 1);
		alert_dozers(&client->poller);
	}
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
	alarm_clear(handle);
	pthread_mutex_unlock(&client->poller.lock);
}

static void heat_slot(struct rp_client *client, uint32_t index)
{
	struct rp_handle *handle = atomic_load(&client->slots.uses[index].handle);

	if (handle && handle->owner) {
		handle->owner->ops->stir(handle->owner, handle);
		handle = handle->owner;
	}
	if (handle && watched(handle))
		heat(&client->poller, handle);
}

void rp_poller_collect(struct rp_client *client)
{
	struct rp_poller *poller = &client->poller;
	uint32_t index;

	for (uint32_t taken = 0; taken < RP_SLOT_COUNT &&
				 rp_bitmap_take(&client->control->events, &poller->cursor, &index);
	     taken++)
		heat_slot(client, index);
}

static void heat_alarmed(struct rp_poller *poller)
{
	uint64_t now_ns = rp_clock_ns(CLOCK_MONOTONIC), earliest_ns = RP_NEVER;
	struct rp_handle *handle, *next;

	if (now_ns < poller->alarm_ns)
		return;
	for (handle = LIST_FIRST(&poller->alarms); handle; handle = next) {
		next = LIST_NEXT(handle, alarm_node);
		if (handle->alarm_ns > now_ns) {
			earliest_ns = rp_min(earliest_ns, handle->alarm_ns);
			continue;
		}
		alarm_clear(handle);
		if (watched(handle))
			heat(poller, handle);
	}
	timer_set(poller, earliest_ns == RP_NEVER ? 0 : earliest_ns);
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

	rp_poller_collect(client);
	if (poller->alarm_ns)
		heat_alarmed(poller);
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
	if (poller->misses >= rp_max(RP_MISSES_PER_COOLING, poller->hot_count)) {
		poller->misses = 0;
		cool(client, rp_idle_looks(poller->hot_count));
	}
	return count;
}

static void drain_wake_socket(struct rp_client *client)
{
	char bytes[256];

	while (recv(client->wake_fd, bytes, sizeof(bytes), MSG_DONTWAIT) == sizeof(bytes))
		;
}

static void drain(struct rp_client *client)
{
	struct epoll_event pending[4];
	int count = epoll_wait(client->poller.epoll_fd, pending, 4, 0);
	eventfd_t kicks;

	if (count <= 0)
		return;
	for (int i = 0; i < count; i++)
		if (pending[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
			rp_client_lose(client);
	eventfd_read(client->poller.kick_fd, &kicks);
	drain_wake_socket(client);
}

/* Arranges for any news to make the descriptor readable. Returns false if there is some already. */
static bool settle(struct rp_client *client)
{
	struct rp_poller *poller = &client->poller;

	drain(client);
	cool(client, 0);
	poller->unsettled =
		poller->hot_count || !rp_bitmap_sleep(&client->control->events, &poller->cursor);
	if (!poller->unsettled)
		return true;
	if (!atomic_load(&client->control->events.asleep))
		alert_dozers(poller);
	return false;
}

/* Before leaving: wakes those who sleep on the descriptor, unless any news would. */
static void pass_on(struct rp_client *client)
{
	struct rp_poller *poller = &client->poller;

	/* Nobody rings for hot handles, or for marks while this thread was the one awake. */
	if ((poller->exported && poller->unsettled) ||
	    (poller->sleepers &&
	     (poller->hot_count || !atomic_load(&client->control->events.asleep))))
		eventfd_write(poller->kick_fd, 1);
	poller->unsettled = false;
}

static void nudge(struct rp_dozer *dozer)
{
	atomic_fetch_add(&dozer->nudges, 1);
	rp_futex_wake(&dozer->nudges);
}

void rp_poller_rouse(struct rp_poller *poller, struct rp_dozer *dozer)
{
	if (dozer->roused)
		return;
	dozer->roused = true;
	if (dozer != TAILQ_FIRST(&poller->dozers))
		nudge(dozer);
	else if (dozer->polling)
		alert_dozers(poller);
}

/* It takes wake-ups that rp_poll() may be waiting for, and so passes on what they meant. */
static int doze_first(struct rp_client *client, struct rp_dozer *dozer, uint64_t deadline_ns)
{
	struct rp_poller *poller = &client->poller;
	struct pollfd news[] = { { .fd = client->control_fd, .events = POLLRDHUP },
				 { .fd = client->wake_fd, .events = POLLIN },
				 { .fd = poller->doze_fd, .events = POLLIN } };
	eventfd_t kicks;
	bool quiet;
	int err;

	eventfd_read(poller->doze_fd, &kicks);
	drain_wake_socket(client);
	rp_poller_collect(client);
	quiet = rp_bitmap_sleep(&client->control->events, &poller->cursor);
	if ((poller->sleepers || poller->exported) && (poller->hot_count || !quiet))
		eventfd_write(poller->kick_fd, 1);
	if (!quiet || dozer->roused)
		return 0;

	dozer->polling = true;
	pthread_mutex_unlock(&poller->lock);
	err = poll(news, 3, rp_remaining_ms(deadline_ns)) < 0 && errno == EINTR ? -EINTR : 0;
	if (news[0].revents || news[1].revents & POLLHUP)
		rp_client_lose(client);
	pthread_mutex_lock(&poller->lock);
	dozer->polling = false;
	return err;
}

int rp_poller_doze(struct rp_client *client, struct rp_dozer *dozer, uint64_t deadline_ns)
{
	struct rp_poller *poller = &client->poller;
	bool first;
	int err = 0;

	TAILQ_INSERT_TAIL(&poller->dozers, dozer, node);
	atomic_store(&poller->dozing, true);
	while (!err && !dozer->roused && rp_remaining_ms(deadline_ns) &&
	       !rp_client_status(client)) {
		uint32_t nudges = atomic_load(&dozer->nudges);

		if (dozer == TAILQ_FIRST(&poller->dozers)) {
			err = doze_first(client, dozer, deadline_ns);
			continue;
		}
		pthread_mutex_unlock(&poller->lock);
		if (rp_futex_wait(&dozer->nudges, nudges, rp_slice_ms(deadline_ns)) == -EINTR)
			err = -EINTR;
		pthread_mutex_lock(&poller->lock);
	}
	first = dozer == TAILQ_FIRST(&poller->dozers);
	TAILQ_REMOVE(&poller->dozers, dozer, node);
	if (TAILQ_EMPTY(&poller->dozers))
		atomic_store(&poller->dozing, false);
	else if (first)
		nudge(TAILQ_FIRST(&poller->dozers));
	return err;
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
	if (err == -EAGAIN && poller->exported && !settle(client) &&
	    waiter->looks++ < RP_RING_ATTEMPTS)
		return 0;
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
	pass_on(client);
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
		rp_poller_collect(client);
		settle(client);
		pass_on(client);
	}
	pthread_mutex_unlock(&client->poller.lock);
	return client->poller.epoll_fd;
}

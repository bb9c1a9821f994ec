#include "poll/poller.h"

#include "descriptor.h"
#include "error.h"
#include "operation.h"
#include "ring/end.h"
#include "slots.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define EPOLL_MEMBERS 4

/* A thread that sleeps until a member of its set is marked. */
struct rp_sleeper {
	struct rp_set *set;
	_Atomic uint32_t wake_ups; /* a futex, while it is not the first */
	bool woken;
	TAILQ_ENTRY(rp_sleeper) node;
	LIST_ENTRY(rp_sleeper) set_node; /* until it is woken */
};

struct rp_poller *rp_poller_new(struct rp_client *client)
{
	struct rp_poller *poller = malloc(sizeof(*poller));

	if (!poller)
		return NULL;
	*poller = (struct rp_poller){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .root.handle.client = client,
				      .sleeper_fd = -1,
				      .epoll_fd = -1,
				      .kick_fd = -1,
				      .timer_fd = -1 };
	rp_set_init(&poller->root);
	TAILQ_INIT(&poller->sleepers);
	return poller;
}

void rp_poller_close_descriptors(struct rp_poller *poller)
{
	int kick_fd = atomic_exchange(&poller->kick_fd, -1);

	rp_descriptor_close(&kick_fd);
	rp_descriptor_close(&poller->sleeper_fd);
	rp_descriptor_close(&poller->epoll_fd);
	rp_descriptor_close(&poller->timer_fd);
}

void rp_poller_free(struct rp_poller *poller)
{
	free(poller);
}

void rp_poller_lock(struct rp_client *client)
{
	pthread_mutex_lock(&client->poller->lock);
}

void rp_poller_unlock(struct rp_client *client)
{
	pthread_mutex_unlock(&client->poller->lock);
}

int rp_poller_enter(struct rp_client *client)
{
	struct rp_poller *poller = client->poller;
	int err = 0;

	if (rp_client_inherited(client))
		return rp_fail(-ECHILD);
	rp_poller_lock(client);
	if (poller->sleeper_fd >= 0)
		return 0;
	rp_descriptors_lock();
	poller->sleeper_fd = rp_descriptor_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (poller->sleeper_fd < 0)
		err = rp_fail_errno("set up polling");
	rp_descriptors_unlock();
	if (err)
		rp_poller_unlock(client);
	return err;
}

/* The C library's calls are cancellation points, and these are made with locks held. */
static void eventfd_set(int fd)
{
	syscall(SYS_write, fd, &(eventfd_t){ 1 }, sizeof(eventfd_t));
}

static void eventfd_clear(int fd)
{
	syscall(SYS_read, fd, &(eventfd_t){ 0 }, sizeof(eventfd_t));
}

static void wake_first_sleeper(struct rp_poller *poller)
{
	if (atomic_load(&poller->listening))
		eventfd_set(poller->sleeper_fd);
}

static void kick_descriptor(struct rp_poller *poller)
{
	int fd = atomic_load(&poller->kick_fd);

	if (fd >= 0)
		eventfd_set(fd);
}

static void wake_later_sleeper(struct rp_sleeper *sleeper)
{
	atomic_fetch_add(&sleeper->wake_ups, 1);
	rp_futex_wake(&sleeper->wake_ups);
}

static void wake_sleepers_of(struct rp_poller *poller, struct rp_set *set)
{
	struct rp_sleeper *sleeper;

	while ((sleeper = LIST_FIRST(&set->sleepers))) {
		LIST_REMOVE(sleeper, set_node);
		sleeper->woken = true;
		if (sleeper == TAILQ_FIRST(&poller->sleepers))
			wake_first_sleeper(poller);
		else
			wake_later_sleeper(sleeper);
	}
}

/* News of a member is news of its set too. */
static void mark(struct rp_poller *poller, struct rp_handle *handle)
{
	for (; handle && handle->set; handle = &handle->set->handle) {
		rp_set_mark(handle);
		wake_sleepers_of(poller, handle->set);
	}
}

void rp_poller_mark(struct rp_handle *handle)
{
	mark(handle->client->poller, handle);
	kick_descriptor(handle->client->poller);
}

static void mark_slot(struct rp_client *client, uint32_t index)
{
	mark(client->poller, atomic_load(&client->slots->uses[index].handle));
}

void rp_poller_collect(struct rp_client *client)
{
	uint32_t index;

	rp_operations_collect(client);
	for (uint32_t taken = 0;
	     taken < RP_SLOT_COUNT &&
	     rp_bitmap_take(&client->control->events, &client->poller->cursor, &index);
	     taken++)
		mark_slot(client, index);
}

/* A daemon that has gone marks nothing, yet what has been delivered is to be reported first. */
static void mark_all(struct rp_client *client)
{
	pthread_mutex_lock(&client->slots->lock);
	for (uint32_t index = 0; index < client->slots->used; index++)
		mark_slot(client, index);
	pthread_mutex_unlock(&client->slots->lock);
}

void rp_poller_notify(struct rp_handle *handle, uint32_t events)
{
	struct rp_client *client = handle->client;

	if (atomic_load(&handle->events) & events &&
	    rp_bitmap_mark(&client->control->events, handle->index)) {
		kick_descriptor(client->poller);
		wake_first_sleeper(client->poller);
	}
}

int rp_poller_watch(struct rp_handle *handle, uint32_t events, void *context)
{
	struct rp_client *client = handle->client;
	int err;

	if (events & ~(uint32_t)RP_ALL_EVENTS)
		return rp_fail_with(
			-EINVAL,
			"the events %#x are not all known; use RP_IN, RP_OUT, RP_END, RP_OPENED and RP_FLUSHED",
			events);
	err = rp_poller_enter(client);
	if (err)
		return err;
	handle->context = context;
	atomic_store(&handle->events, events);
	if (events && !handle->set)
		rp_set_add(&client->poller->root, handle);
	else if (!events && handle->set)
		rp_set_remove(handle);
	rp_poller_unlock(client);
	rp_poller_notify(handle, events);
	return 0;
}

void rp_poller_set_events(struct rp_handle *member, uint32_t events)
{
	uint32_t before = atomic_load_explicit(&member->events, memory_order_acquire);

	if (rp_likely(events == before))
		return;
	atomic_store(&member->events, events);
	rp_poller_notify(member, events & ~before);
}

void rp_poller_forget(struct rp_handle *handle)
{
	struct rp_client *client = handle->client;

	atomic_store(&client->slots->uses[handle->index].handle, NULL);
	if (rp_client_inherited(client))
		return;
	rp_poller_lock(client);
	atomic_store(&handle->events, 0);
	if (handle->set)
		rp_set_remove(handle);
	rp_poller_unlock(client);
}

/* The timer is then no longer readable, until it is due. */
static void set_root_due(struct rp_poller *poller, uint64_t due_ns)
{
	struct itimerspec when = { 0 };

	atomic_store(&poller->root.due_ns, due_ns);
	if (poller->epoll_fd < 0)
		return;
	if (due_ns != RP_NEVER)
		when.it_value = (struct timespec){ .tv_sec = (time_t)(due_ns / RP_NS_PER_S),
						   .tv_nsec = (long)(due_ns % RP_NS_PER_S) };
	timerfd_settime(poller->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

void rp_poller_set_alarm(struct rp_alarm *alarm, uint64_t due_ns)
{
	struct rp_poller *poller = alarm->handle->client->poller;

	if (alarm->deadline.due_ns == due_ns)
		return;
	if (alarm->deadline.due_ns)
		rp_deadlines_clear(&poller->alarms, &alarm->deadline);
	if (due_ns == RP_NEVER)
		return;
	rp_deadlines_set(&poller->alarms, &alarm->deadline, due_ns);
	if (due_ns < atomic_load(&poller->root.due_ns))
		set_root_due(poller, due_ns);
}

void rp_poller_ring_alarms(struct rp_client *client)
{
	struct rp_poller *poller = client->poller;
	uint64_t now_ns = rp_clock_ns(CLOCK_MONOTONIC);
	struct rp_deadline *first;

	while ((first = poller->alarms.first) && first->due_ns <= now_ns) {
		rp_deadlines_clear(&poller->alarms, first);
		mark(poller, ((struct rp_alarm *)first)->handle);
	}
	set_root_due(poller, first ? first->due_ns : RP_NEVER);
	poller->drained = true;
}

static void drain_wake_socket(struct rp_client *client)
{
	char bytes[256];

	while (syscall(SYS_recvfrom, client->wake_fd, bytes, sizeof(bytes), MSG_DONTWAIT, NULL,
		       NULL) == sizeof(bytes))
		;
}

/* Asks for a byte on the wake socket at the next mark or completion. False if one has come. */
static bool arm_wake_socket(struct rp_client *client)
{
	return rp_bitmap_sleep(&client->control->events, &client->poller->cursor) &&
	       !rp_completions_waiting(client);
}

static int epoll_add(int epoll_fd, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

int rp_poller_export(struct rp_client *client)
{
	struct rp_poller *poller = client->poller;
	int err = 0, fd = -1;

	rp_descriptors_lock();
	if (poller->kick_fd < 0)
		poller->kick_fd = rp_descriptor_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (poller->kick_fd >= 0 && poller->timer_fd < 0)
		poller->timer_fd = rp_descriptor_adopt(
			timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	if (poller->timer_fd >= 0)
		fd = rp_descriptor_adopt(epoll_create1(EPOLL_CLOEXEC));
	if (fd < 0 || epoll_add(fd, poller->kick_fd, EPOLLIN) ||
	    epoll_add(fd, poller->timer_fd, EPOLLIN) || epoll_add(fd, client->wake_fd, EPOLLIN) ||
	    epoll_add(fd, client->control_fd, EPOLLRDHUP)) {
		err = rp_fail_errno("set up polling");
		rp_descriptor_close(&fd);
	}
	poller->epoll_fd = fd;
	rp_descriptors_unlock();
	set_root_due(poller, atomic_load(&poller->root.due_ns));
	return err;
}

static void drain_descriptor(struct rp_client *client)
{
	struct epoll_event pending[EPOLL_MEMBERS];
	long count = syscall(SYS_epoll_pwait, client->poller->epoll_fd, pending, EPOLL_MEMBERS, 0,
			     NULL, (size_t)0);

	if (count <= 0)
		return;
	for (int i = 0; i < count; i++)
		if (pending[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
			rp_client_mark_gone(client);
	eventfd_clear(client->poller->kick_fd);
	drain_wake_socket(client);
}

bool rp_poller_arm_descriptor(struct rp_client *client)
{
	struct rp_poller *poller = client->poller;

	drain_descriptor(client);
	poller->drained = !rp_set_cool(&poller->root) || !arm_wake_socket(client);
	/* The first sleeper's wake-up may have gone with the rest. */
	if (poller->drained)
		wake_first_sleeper(poller);
	return !poller->drained;
}

void rp_poller_pass_on(struct rp_client *client)
{
	struct rp_poller *poller = client->poller;

	if (poller->drained && (!poller->root.quiet || rp_completions_waiting(client) ||
				!atomic_load(&client->control->events.asleep)))
		kick_descriptor(poller);
	poller->drained = false;
}

static void sleeper_leave(struct rp_sleeper *sleeper)
{
	struct rp_client *client = sleeper->set->handle.client;
	struct rp_poller *poller = client->poller;
	bool first = sleeper == TAILQ_FIRST(&poller->sleepers);

	TAILQ_REMOVE(&poller->sleepers, sleeper, node);
	if (!sleeper->woken)
		LIST_REMOVE(sleeper, set_node);
	if (first && !TAILQ_EMPTY(&poller->sleepers))
		wake_later_sleeper(TAILQ_FIRST(&poller->sleepers));
	rp_poller_pass_on(client);
}

static void sleeper_cancelled(void *context)
{
	struct rp_sleeper *sleeper = context;
	struct rp_client *client = sleeper->set->handle.client;

	rp_poller_lock(client);
	atomic_store(&client->poller->listening, false);
	sleeper_leave(sleeper);
	rp_poller_unlock(client);
}

/* The one place where a thread can be cancelled. Returns 0 or -EINTR. */
static int poll_as(struct rp_sleeper *sleeper, struct pollfd *news, nfds_t count, int timeout_ms)
{
	int err;

	pthread_cleanup_push(sleeper_cancelled, sleeper);
	err = poll(news, count, timeout_ms) < 0 && errno == EINTR ? -EINTR : 0;
	pthread_cleanup_pop(0);
	return err;
}

/* One sleep of the first sleeper, without the lock. Returns 0 or -EINTR. */
static int listen_to_daemon(struct rp_client *client, struct rp_sleeper *sleeper,
			    uint64_t deadline_ns)
{
	struct rp_poller *poller = client->poller;
	struct pollfd news[] = { { .fd = client->control_fd, .events = POLLRDHUP },
				 { .fd = client->wake_fd, .events = POLLIN },
				 { .fd = poller->sleeper_fd, .events = POLLIN } };
	bool quiet;
	int err = 0;

	/* Before the bitmap's flag, so that a thread which clears that finds this one. */
	atomic_store(&poller->listening, true);
	quiet = arm_wake_socket(client);
	rp_poller_pass_on(client);
	if (quiet && !sleeper->woken) {
		rp_poller_unlock(client);
		err = poll_as(sleeper, news, 3, rp_remaining_ms(deadline_ns));
		rp_poller_lock(client);
	}
	atomic_store(&poller->listening, false);

	if (news[0].revents || news[1].revents & POLLHUP)
		rp_client_mark_gone(client);
	if (news[1].revents) {
		drain_wake_socket(client);
		poller->drained = true;
	}
	if (news[2].revents)
		eventfd_clear(poller->sleeper_fd);
	rp_poller_collect(client);
	return err;
}

/* Sleeps until a member of @set is marked, or the deadline passes. Returns 0 or -EINTR. */
static int sleep_on(struct rp_set *set, uint64_t deadline_ns)
{
	struct rp_client *client = set->handle.client;
	struct rp_poller *poller = client->poller;
	struct rp_sleeper sleeper = { .set = set };
	int err = 0;

	TAILQ_INSERT_TAIL(&poller->sleepers, &sleeper, node);
	LIST_INSERT_HEAD(&set->sleepers, &sleeper, set_node);
	while (!err && !sleeper.woken && rp_remaining_ms(deadline_ns) &&
	       !rp_client_status(client)) {
		uint32_t wake_ups = atomic_load(&sleeper.wake_ups);

		if (&sleeper == TAILQ_FIRST(&poller->sleepers)) {
			err = listen_to_daemon(client, &sleeper, deadline_ns);
			continue;
		}
		rp_poller_unlock(client);
		if (rp_futex_wait(&sleeper.wake_ups, wake_ups, rp_slice_ms(deadline_ns)) == -EINTR)
			err = -EINTR;
		rp_poller_lock(client);
	}
	sleeper_leave(&sleeper);
	return err;
}

int rp_poller_wait(struct rp_set *set, struct rp_waiter *waiter)
{
	struct rp_client *client = set->handle.client;
	bool sleep;
	int err = rp_waiter_stay_awake(waiter, &sleep);

	if (err || (!sleep && !waiter->saw_daemon_gone))
		return err;
	rp_poller_lock(client);
	rp_poller_collect(client);
	if (!sleep)
		mark_all(client);
	else if (rp_set_cool(set))
		err = sleep_on(set, rp_min(rp_waiter_wake_ns(waiter), atomic_load(&set->due_ns)));
	rp_poller_unlock(client);
	return err ? rp_waiter_signalled(waiter) : 0;
}

#include "engine/waiter.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/util.h"

static void on_brake(evutil_socket_t fd, short what, void *context)
{
	struct waiter *waiter = context;

	(void)fd;
	(void)what;
	waiter->braked = true;
	event_base_loopbreak(waiter->events);
}

/* With precise timers, libevent keeps its next time-out in a timerfd within its epoll set. */
static struct event_base *base_new(void)
{
	struct event_config *config = event_config_new();
	struct event_base *events;

	if (!config)
		return NULL;
	event_config_require_features(config, EV_FEATURE_ET);
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
					      EVENT_BASE_FLAG_PRECISE_TIMER);
	events = event_base_new_with_config(config);
	event_config_free(config);
	return events;
}

static int waiter_start(struct waiter *waiter)
{
	waiter->brake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (waiter->brake_fd < 0)
		return -errno;

	/* libevent does not tell its descriptor, but it is the first that it opens. */
	waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (waiter->epoll_fd < 0)
		return -errno;
	close(waiter->epoll_fd);
	waiter->events = base_new();
	if (!waiter->events || event_base_priority_init(waiter->events, 2))
		return -ENOMEM;
	if (!epoll_ctl(waiter->epoll_fd, EPOLL_CTL_DEL, waiter->brake_fd, NULL) || errno != ENOENT)
		return -ENOTSUP;

	/* Every other event has the lower priority, by default. */
	waiter->brake = event_new(waiter->events, waiter->brake_fd, EV_READ | EV_ET | EV_PERSIST,
				  on_brake, waiter);
	if (!waiter->brake || event_priority_set(waiter->brake, 0) ||
	    event_add(waiter->brake, NULL))
		return -ENOMEM;
	return 0;
}

int waiter_init(struct waiter *waiter)
{
	int err;

	*waiter = (struct waiter){ 0 };
	err = waiter_start(waiter);
	if (err)
		waiter_fini(waiter);
	return err;
}

void waiter_fini(struct waiter *waiter)
{
	if (waiter->brake)
		event_free(waiter->brake);
	if (waiter->events)
		event_base_free(waiter->events);
	if (waiter->brake_fd >= 0)
		close(waiter->brake_fd);
}

void waiter_dispatch(struct waiter *waiter)
{
	event_base_loop(waiter->events, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

void waiter_sleep(struct waiter *waiter, uint64_t timeout_ns)
{
	const struct timespec timeout = { (time_t)(timeout_ns / NS_PER_S),
					  (long)(timeout_ns % NS_PER_S) };
	struct pollfd all = { .fd = waiter->epoll_fd, .events = POLLIN };

	/* Lets libevent prepare for a sleep, which sets its timerfd, and stops it there. */
	waiter->braked = false;
	eventfd_write(waiter->brake_fd, 1);
	event_base_loop(waiter->events, EVLOOP_ONCE);
	if (!waiter->braked || event_base_get_num_events(waiter->events, EVENT_BASE_COUNT_ACTIVE))
		return;
	ppoll(&all, 1, timeout_ns == UINT64_MAX ? NULL : &timeout, NULL);
}

/*
 * An event base, and a sleep that ends before any of its callbacks runs.
 *
 * libevent calls back straight from its own sleep, and every callback would then see the time at
 * which that sleep began. So the sleep here is a ppoll() on libevent's epoll descriptor, and the
 * owner reads the clock before it dispatches.
 */
#ifndef ENGINE_WAITER_H
#define ENGINE_WAITER_H

#include <stdbool.h>
#include <stdint.h>

struct waiter {
	struct event_base *events;
	int epoll_fd; /* libevent's */
	int brake_fd;
	struct event *brake;
	bool braked;
};

int waiter_init(struct waiter *waiter);
void waiter_fini(struct waiter *waiter);

/* Runs the callbacks that are due, once each. Never sleeps. */
void waiter_dispatch(struct waiter *waiter);

/* Sleeps until a callback is due, or for @timeout_ns; UINT64_MAX is for ever. */
void waiter_sleep(struct waiter *waiter, uint64_t timeout_ns);

#endif

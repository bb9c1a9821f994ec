/*
 * A libevent event that tells the host before its callback runs.
 *
 * libevent calls back straight from its sleep, and version 2.1 has no hook in between. Making every
 * event here lets the loop read the clock first, so that no callback sees the time at which that
 * sleep began. Add, activate and delete these events with libevent's own calls.
 */
#ifndef BASE_HOST_EVENT_H
#define BASE_HOST_EVENT_H

#include <event2/event.h>
#include <event2/event_struct.h>

#include "base/host.h"

struct host_event {
	struct event event;
	struct host *host;
	event_callback_fn callback;
	void *context;
};

/* As event_assign() and evtimer_assign(). */
void host_event_init(struct host_event *event, struct host *host, int fd, short what,
		     event_callback_fn callback, void *context);
void host_timer_init(struct host_event *timer, struct host *host, event_callback_fn callback,
		     void *context);

/* As event_new() and evtimer_new(). Free the result with host_event_free(). */
struct event *host_event_new(struct host *host, int fd, short what, event_callback_fn callback,
			     void *context);
struct event *host_timer_new(struct host *host, event_callback_fn callback, void *context);
void host_event_free(struct event *event);

#endif

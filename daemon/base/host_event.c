#include "base/host_event.h"

#include <stdlib.h>

static void on_event(evutil_socket_t fd, short what, void *context)
{
	struct host_event *event = context;

	if (event->host->before_callback)
		event->host->before_callback(event->host, what & (EV_READ | EV_WRITE));
	event->callback(fd, what, event->context);
}

void host_event_init(struct host_event *event, struct host *host, int fd, short what,
		     event_callback_fn callback, void *context)
{
	event->host = host;
	event->callback = callback;
	event->context = context;
	event_assign(&event->event, host->events, fd, what, on_event, event);
}

void host_timer_init(struct host_event *timer, struct host *host, event_callback_fn callback,
		     void *context)
{
	host_event_init(timer, host, -1, 0, callback, context);
}

struct event *host_event_new(struct host *host, int fd, short what, event_callback_fn callback,
			     void *context)
{
	struct host_event *event = malloc(sizeof(*event));

	if (!event)
		return NULL;
	host_event_init(event, host, fd, what, callback, context);
	return &event->event;
}

struct event *host_timer_new(struct host *host, event_callback_fn callback, void *context)
{
	return host_event_new(host, -1, 0, callback, context);
}

void host_event_free(struct event *event)
{
	event_del(event);
	free(container_of(event, struct host_event, event));
}

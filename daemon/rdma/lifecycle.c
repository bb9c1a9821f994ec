/* Starts and ends the node's RDMA, dispatches its rdma_cm events, and reports on it. */
#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host_event.h"
#include "rdma/connection.h"
#include "rdma/device_events.h"
#include "rdma/domain.h"
#include "rdma/listener.h"

/* A flood of requests must leave time for the rest of the loop. */
#define EVENTS_PER_TURN 32

static bool dispatch_event(struct rdma *rdma)
{
	struct rdma_cm_event *event;
	struct cm_handler *handler;
	struct cm_event copy;

	if (rdma_get_cm_event(rdma->channel, &event))
		return false;
	handler = (event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->listen_id : event->id)
			  ->context;
	node_take_event(event, &copy);

	if (copy.type == RDMA_CM_EVENT_DEVICE_REMOVAL && copy.id->verbs)
		devices_note_removal(rdma, copy.id->verbs->device);
	handler->handle(handler, &copy);
	return true;
}

static void channel_ready(int fd, short what, void *context)
{
	(void)fd;
	(void)what;
	for (int i = 0; i < EVENTS_PER_TURN; i++)
		if (!dispatch_event(context))
			break;
}

static void reap(int fd, short what, void *context)
{
	(void)fd;
	(void)what;
	listeners_reap(context);
	devices_reap(context);
}

static void destroy(struct rdma *rdma)
{
	connections_destroy(rdma);
	devices_destroy(rdma);
	pins_free_detached(rdma);
	if (rdma->channel)
		rdma_destroy_event_channel(rdma->channel);
	free(rdma);
}

static const struct node_events events = {
	.async_event_ready = device_on_async_event,
	.completion_event_ready = device_on_completion_event,
	.last_job_done = destroy,
};

static int open_channel(struct rdma *rdma, struct cause *cause)
{
	rdma->channel = rdma_create_event_channel();
	if (!rdma->channel)
		return cause_set(cause, -ENODEV,
				 "cannot open /dev/infiniband/rdma_cm (%s); load the rdma_ucm "
				 "module and let this user open that file",
				 strerror(errno));
	rdma->channel_event = node_watch(rdma, rdma->channel->fd, channel_ready, rdma);
	rdma->reaper = host_timer_new(rdma->host, reap, rdma);
	if (!rdma->channel_event || !rdma->reaper)
		return cause_set(cause, -ENOMEM, "out of memory while starting RDMA");
	return 0;
}

static int start(struct rdma *rdma, struct cause *cause)
{
	int err;

	if (sodium_init() < 0)
		return cause_set(cause, -EIO, "libsodium cannot start; check its installation");
	memlock_init(&rdma->memlock);
	err = devices_scan(rdma, cause);
	if (err < 0)
		return err;
	if (devices_ignore_memlock(rdma))
		rdma->memlock.limit_bytes = UINT64_MAX;
	err = memlock_check(&rdma->memlock, cause);
	return err ? err : open_channel(rdma, cause);
}

int rdma_new(struct host *host, const struct rdma_settings *settings, struct rdma **rdma,
	     struct cause *cause)
{
	struct rdma *fresh = calloc(1, sizeof(*fresh));
	int err;

	if (!fresh)
		return cause_set(cause, -ENOMEM, "out of memory while starting RDMA");
	fresh->events = &events;
	fresh->host = host;
	snprintf(fresh->device_name, sizeof(fresh->device_name), "%s", settings->device);
	fresh->tos = settings->tos;
	fresh->domain_per_peer = settings->domain_per_peer;
	list_init(&fresh->devices);
	list_init(&fresh->listeners);
	list_init(&fresh->expected);
	list_init(&fresh->connections);
	list_init(&fresh->detached_pins);

	err = start(fresh, cause);
	if (err) {
		rdma_free(fresh);
		return err;
	}
	*rdma = fresh;
	return 0;
}

void rdma_free(struct rdma *rdma)
{
	if (!rdma)
		return;
	node_unwatch(&rdma->channel_event);
	node_unwatch(&rdma->reaper);
	listeners_destroy(rdma);
	devices_unwatch(rdma);
	/* An iWARP connect can hang as a look-up can. The last job then frees the rest. */
	if (!rdma->jobs)
		destroy(rdma);
}

void rdma_report(const struct rdma *rdma, struct rdma_report *report)
{
	*report = (struct rdma_report){
		.pinned_bytes = rdma->memlock.region_bytes,
		.pin_limit_bytes = memlock_region_limit(&rdma->memlock),
		.link_bytes = rdma->memlock.link_bytes,
		.regions = rdma->registrations,
		.queue_pairs = rdma->queue_pairs,
	};
	list_for_each(node, &rdma->devices) {
		const struct device *device = container_of(node, struct device, node);
		size_t used = strlen(report->devices);

		report->domains += device->domains_by_peer.count;
		if (!device->lost)
			snprintf(report->devices + used, sizeof(report->devices) - used, "%s%s",
				 used ? "," : "", device->name);
	}
}

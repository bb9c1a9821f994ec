#include "rdma/device_events.h"

#include <errno.h>

#include "rdma/connection.h"
#include "rdma/cq.h"
#include "rdma/domain.h"
#include "rdma/listener.h"

#define EVENTS_PER_TURN 32
#define ANY_PORT 0

static void fail_connections(struct device *device, int port, const char *what)
{
	list_for_each(node, &device->rdma->connections) {
		struct connection *connection = container_of(node, struct connection, node);

		if (connection->device == device &&
		    (port == ANY_PORT || connection->id->port_num == port))
			connection_fail(connection, "RDMA device %s %s", device->name, what);
	}
}

static void mark_lost(struct device *device, const char *what)
{
	log_warning(device->rdma->host->log, "rdma-device-lost",
		    "RDMA device %s %s; links will use it again when it is back", device->name,
		    what);
	device->lost = true;
	device_unwatch(device);
	fail_connections(device, ANY_PORT, what);
	node_reap_soon(device->rdma);
}

static void handle_async(struct device *device, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_COMM_EST:
		/* Data overtook the last message of the set-up. EISCONN means that it has come. */
		rdma_notify(((struct connection *)event->element.qp->qp_context)->id,
			    IBV_EVENT_COMM_EST);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		connection_fail(event->element.qp->qp_context, "RDMA device %s reported: %s",
				device->name, ibv_event_type_str(event->event_type));
		break;
	case IBV_EVENT_CQ_ERR:
		cq_break(event->element.cq->cq_context);
		break;
	case IBV_EVENT_PORT_ERR:
		fail_connections(device, event->element.port_num,
				 "lost its port; check the cable and the switch");
		break;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_GID_CHANGE:
		listeners_forget_refusals(device->rdma);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		mark_lost(device, "failed");
		break;
	default:
		break;
	}
}

void device_on_async_event(int fd, short what, void *context)
{
	struct device *device = context;

	(void)fd;
	(void)what;
	for (int i = 0; i < EVENTS_PER_TURN && !device->lost; i++) {
		struct ibv_async_event event, copy;

		if (ibv_get_async_event(device->context, &event)) {
			if (errno != EAGAIN && errno != EINTR)
				mark_lost(device, "was removed");
			return;
		}
		copy = event;
		ibv_ack_async_event(&event);
		handle_async(device, &copy);
	}
}

void device_on_completion_event(int fd, short what, void *context)
{
	struct device *device = context;
	struct ibv_cq *queue;
	void *cq;

	(void)fd;
	(void)what;
	/* One event for each call saves the read that would find nothing. */
	if (ibv_get_cq_event(device->channel, &queue, &cq) == 0) {
		ibv_ack_cq_events(queue, 1);
		cq_wake(cq);
	} else if (errno != EAGAIN && errno != EINTR) {
		mark_lost(device, "was removed");
	}
}

void devices_note_removal(struct rdma *rdma, const struct ibv_device *removed)
{
	struct device *device = device_find(rdma, removed);

	if (device)
		mark_lost(device, "was removed");
}

static bool has_connections(const struct device *device)
{
	list_for_each(node, &device->rdma->connections)
		if (container_of(node, struct connection, node)->device == device)
			return true;
	return false;
}

void devices_reap(struct rdma *rdma)
{
	list_for_each(node, &rdma->devices) {
		struct device *device = container_of(node, struct device, node);

		cqs_reap(device);
		domains_reap(device);
		if (device->lost && list_empty(&device->domains) && !has_connections(device))
			device_free(device);
	}
}

void devices_unwatch(struct rdma *rdma)
{
	list_for_each(node, &rdma->devices) {
		struct device *device = container_of(node, struct device, node);

		device_unwatch(device);
		cqs_stop_polling(device);
	}
}

void devices_destroy(struct rdma *rdma)
{
	list_for_each(node, &rdma->devices) {
		struct device *device = container_of(node, struct device, node);

		cqs_reap(device);
		domains_destroy(device);
		device_free(device);
	}
}

/* What the events, the loss and the end of a device mean for the objects on it. */
#ifndef RDMA_DEVICE_EVENTS_H
#define RDMA_DEVICE_EVENTS_H

#include "rdma/device.h"

/* These two serve struct node_events. */
void device_on_async_event(int fd, short what, void *context);
void device_on_completion_event(int fd, short what, void *context);

/* Fails the device's connections. Destroys nothing before it returns. */
void devices_note_removal(struct rdma *rdma, const struct ibv_device *removed);
void devices_reap(struct rdma *rdma);

/* The two steps of shutting down: leaving the loop, then freeing everything at once. */
void devices_unwatch(struct rdma *rdma);
void devices_destroy(struct rdma *rdma);

#endif

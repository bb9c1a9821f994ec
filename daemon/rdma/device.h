/*
 * The devices in use, and their asynchronous events. Each is opened here and not borrowed from
 * librdmacm, so that it stays open for its registrations after the last id has gone.
 */
#ifndef RDMA_DEVICE_H
#define RDMA_DEVICE_H

#include "rdma/node.h"

struct device {
	struct list node;
	struct rdma *rdma;
	char name[IBV_SYSFS_NAME_MAX];
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct event *async_event, *channel_event;
	bool iwarp;
	bool lost; /* kept only until its queues and domains are gone */
	int numa_node;
	uint32_t send_depth, slots, cq_entries; /* ours, within the device's limits */
	struct list cqs, domains;
};

/* Opens the usable devices that are not open yet, and returns how many. Fails if none is open. */
int devices_scan(struct rdma *rdma, struct cause *cause);
/* The device that @id is bound to, or NULL with the cause. */
struct device *device_of_id(struct rdma *rdma, const struct rdma_cm_id *id, struct cause *cause);

bool devices_ignore_memlock(const struct rdma *rdma);
/* Fails the device's connections. Destroys nothing before it returns. */
void devices_note_removal(struct rdma *rdma, const struct ibv_device *removed);
void devices_reap(struct rdma *rdma);

/* The two steps of shutting down: leaving the loop, then freeing everything at once. */
void devices_unwatch(struct rdma *rdma);
void devices_destroy(struct rdma *rdma);

#endif

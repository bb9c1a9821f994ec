/*
 * The devices in use. Each is opened here and not borrowed from
 * librdmacm, so that it stays open for its registrations after the last id has gone.
 */
#ifndef RDMA_DEVICE_H
#define RDMA_DEVICE_H

#include "base/table.h"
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
	struct list cqs, domains;		/* those that have no connection come first */
	struct table domains_by_peer;		/* (scope, name) */
};

/* Opens the usable devices that are not open yet, and returns how many. Fails if none is open. */
int devices_scan(struct rdma *rdma, struct cause *cause);
/* The device that @id is bound to, or NULL with the cause. */
struct device *device_of_id(struct rdma *rdma, const struct rdma_cm_id *id, struct cause *cause);

bool devices_ignore_memlock(const struct rdma *rdma);

/* The device in use for @wanted, or for NULL the first; NULL if there is none. */
struct device *device_find(const struct rdma *rdma, const struct ibv_device *wanted);
void device_unwatch(struct device *device);
/* Its queues and domains must be gone. */
void device_free(struct device *device);

#endif

#include "rdma/device.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rdma/sizes.h"

void device_unwatch(struct device *device)
{
	node_unwatch(&device->async_event);
	node_unwatch(&device->channel_event);
}

void device_free(struct device *device)
{
	device_unwatch(device);
	list_remove(&device->node);
	if (device->channel)
		ibv_destroy_comp_channel(device->channel);
	if (device->context)
		ibv_close_device(device->context);
	free(device);
}

static int read_numa_node(const struct ibv_device *found)
{
	char name[IBV_SYSFS_PATH_MAX + sizeof("/device/numa_node")], text[16];
	FILE *file;
	int node = -1;

	snprintf(name, sizeof(name), "%s/device/numa_node", found->ibdev_path);
	file = fopen(name, "re");
	if (!file)
		return -1;
	if (fgets(text, sizeof(text), file))
		node = (int)strtol(text, NULL, 10);
	fclose(file);
	return node;
}

static int fit_limits(struct device *device)
{
	struct ibv_device_attr limits;
	int err = ibv_query_device(device->context, &limits);
	uint64_t depth;

	if (err)
		return -err;
	depth = min_u64((uint64_t)limits.max_qp_wr, (uint64_t)limits.max_cqe / 2);
	device->send_depth = (uint32_t)min_u64(SEND_DEPTH_MAX, depth);
	device->slots = (uint32_t)min_u64(SLOTS_MAX, round_down_pow2(depth));
	device->cq_entries = (uint32_t)min_u64(CQ_ENTRIES_MAX, (uint64_t)limits.max_cqe);
	return device->slots < SLOTS_MIN ? -EOPNOTSUPP : 0;
}

static int prepare(struct device *device, struct ibv_device *found)
{
	struct rdma *rdma = device->rdma;

	device->context = ibv_open_device(found);
	device->channel = device->context ? ibv_create_comp_channel(device->context) : NULL;
	if (!device->channel)
		return errno ? -errno : -ENODEV;
	device->async_event = node_watch(rdma, device->context->async_fd,
					 rdma->events->async_event_ready, device);
	device->channel_event =
		node_watch(rdma, device->channel->fd, rdma->events->completion_event_ready, device);
	return device->async_event && device->channel_event ? fit_limits(device) : -ENOMEM;
}

static struct device *device_open(struct rdma *rdma, struct ibv_device *found, struct cause *cause)
{
	struct device *device;
	int err = -ENOMEM;

	/* EFA and usNIC call their transports neither InfiniBand nor iWARP. */
	if (found->transport_type != IBV_TRANSPORT_IB &&
	    found->transport_type != IBV_TRANSPORT_IWARP) {
		cause_set(cause, 0,
			  "RDMA device %s has no reliable connections; use transport: tcp",
			  found->name);
		return NULL;
	}
	device = calloc(1, sizeof(*device));
	if (device) {
		device->rdma = rdma;
		snprintf(device->name, sizeof(device->name), "%s", found->name);
		device->iwarp = found->transport_type == IBV_TRANSPORT_IWARP;
		device->numa_node = read_numa_node(found);
		list_init(&device->node);
		list_init(&device->cqs);
		list_init(&device->domains);
		err = prepare(device, found);
		if (!err) {
			list_append(&rdma->devices, &device->node);
			return device;
		}
		device_free(device);
	}
	cause_set(cause, 0,
		  "cannot use RDMA device %s (%s); check that this user may open "
		  "/dev/infiniband/%s",
		  found->name, strerror(-err), found->dev_name);
	return NULL;
}

/* libibverbs keeps one ibv_device for as long as a device exists and is open. */
struct device *device_find(const struct rdma *rdma, const struct ibv_device *wanted)
{
	list_for_each(node, &rdma->devices) {
		struct device *device = container_of(node, struct device, node);

		if (!device->lost && (!wanted || device->context->device == wanted))
			return device;
	}
	return NULL;
}

static bool is_allowed(const struct rdma *rdma, const struct ibv_device *found)
{
	return !rdma->device_name[0] || strcmp(rdma->device_name, found->name) == 0;
}

int devices_scan(struct rdma *rdma, struct cause *cause)
{
	struct ibv_device **found = ibv_get_device_list(NULL);
	struct cause why;
	int opened = 0;

	if (rdma->device_name[0])
		cause_set(&why, 0, "there is no RDMA device %s; ibv_devices lists the names",
			  rdma->device_name);
	else
		cause_set(&why, 0,
			  "there is no RDMA device; load its driver and install ibverbs-providers, "
			  "or use transport: tcp");
	for (size_t i = 0; found && found[i]; i++)
		if (is_allowed(rdma, found[i]) && !device_find(rdma, found[i]))
			opened += device_open(rdma, found[i], &why) != NULL;
	if (found)
		ibv_free_device_list(found);
	return device_find(rdma, NULL) ? opened : cause_set(cause, -ENODEV, "%s", why.text);
}

struct device *device_of_id(struct rdma *rdma, const struct rdma_cm_id *id, struct cause *cause)
{
	struct device *device;

	if (!id->verbs) {
		cause_set(cause, 0, "no RDMA device has that address");
		return NULL;
	}
	device = device_find(rdma, id->verbs->device);
	if (device)
		return device;
	if (is_allowed(rdma, id->verbs->device))
		return device_open(rdma, id->verbs->device, cause);
	cause_set(cause, 0,
		  "the route leads through RDMA device %s, but the configuration names %s",
		  id->verbs->device->name, rdma->device_name);
	return NULL;
}

bool devices_ignore_memlock(const struct rdma *rdma)
{
	if (rdma->memlock.limit_bytes == UINT64_MAX)
		return true;
	list_for_each(node, &rdma->devices)
		if (!memlock_is_exempt(container_of(node, struct device, node)->context))
			return false;
	return true;
}

int rdma_numa_node(const struct rdma *rdma)
{
	const struct device *device = device_find(rdma, NULL);

	return device ? device->numa_node : -1;
}

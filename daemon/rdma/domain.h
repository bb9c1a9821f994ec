/* Protection domains, and the registrations that regions have in them. */
#ifndef RDMA_DOMAIN_H
#define RDMA_DOMAIN_H

#include "rdma/device.h"

struct domain {
	struct list node;
	struct table_entry by_peer;
	struct device *device;
	struct ibv_pd *pd;
	unsigned int connections;
	unsigned int pin_count; /* with those that a job is still taking apart */
	struct list pins;
	struct table pins_by_region; /* the same: a buffer may serve any number of peers */
	enum domain_scope {
		DOMAIN_DEVICE,
		DOMAIN_PEER,
		DOMAIN_EMPTY /* for a QP whose other end has proved nothing */
	} scope;
	char peer[RP_NODE_NAME_BYTES];
};

/* Joins the domain that serves @peer, or for NULL one that never holds memory. NULL sets errno. */
struct domain *domain_join(struct device *device, const char *peer);
void domain_leave(struct domain *domain);

/* path_ops.pin */
int domain_pin(struct domain *domain, struct region *region, struct region_key *key);
/* The finished registration of @region, or NULL. */
const struct ibv_mr *domain_find(const struct domain *domain, struct region *region);

/* A peer's domain goes with its last connection, and a device's with the device. */
void domains_reap(struct device *device);
/* No job may be running. */
void domains_destroy(struct device *device);
void pins_free_detached(struct rdma *rdma);

#endif

/* Starts RDMA: with the daemon, or under "transport: auto" whenever a device turns up. */
#ifndef MAIN_RDMA_START_H
#define MAIN_RDMA_START_H

#include "base/cause.h"

struct daemon;

struct rdma_start {
	struct event *retry; /* NULL unless the first try found no device */
	unsigned int pause_s;
};

/* Sets daemon->rdma, or daemon->no_rdma. Without RDMA, it fails only if the settings insist. */
int rdma_start_init(struct daemon *daemon, struct cause *cause);
void rdma_start_fini(struct rdma_start *start);

#endif

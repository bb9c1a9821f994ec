/* Starts RDMA: with the daemon, or under "transport: auto" whenever a device turns up. */
#ifndef MAIN_RDMA_START_H
#define MAIN_RDMA_START_H

#include "main/daemon.h"

/* Sets daemon->rdma, or daemon->no_rdma. Without RDMA, it fails only if the settings insist. */
int rdma_start_init(struct daemon *daemon, struct cause *cause);
void rdma_start_fini(struct rdma_start *start);

#endif

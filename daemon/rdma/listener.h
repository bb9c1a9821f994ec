/* One listener, on a port that the kernel picks, for each local address that a device has. */
#ifndef RDMA_LISTENER_H
#define RDMA_LISTENER_H

#include "rdma/node.h"

/* Makes the next rdma_endpoints() try again the addresses that no device had. */
void listeners_forget_refusals(struct rdma *rdma);
/* Destroys those of lost devices. */
void listeners_reap(struct rdma *rdma);
void listeners_destroy(struct rdma *rdma);

#endif

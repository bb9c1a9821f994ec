/* Connects two endpoints, which show their tickets and then say where their memory is. */
#ifndef RDMA_PROBE_CONNECT_H
#define RDMA_PROBE_CONNECT_H

#include "rdma/probe/endpoint.h"

int endpoint_listen(struct probe_endpoint *endpoint);
/* Admits the first request that shows the ticket, and then listens no more. */
int endpoint_accept(struct probe_endpoint *endpoint);
int endpoint_connect(struct probe_endpoint *endpoint);
/* After endpoint_fini(). */
void endpoint_destroy_ids(struct probe_endpoint *endpoint);

#endif

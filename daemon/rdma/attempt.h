/* Turns two tickets into a path: the connector's side and the acceptor's. */
#ifndef RDMA_ATTEMPT_H
#define RDMA_ATTEMPT_H

#include "rdma/node.h"

/* Gives @request, which came to @endpoint, to the attempt whose ticket it shows, or refuses it. */
void attempts_admit(struct rdma *rdma, const struct address *endpoint,
		    const struct cm_event *request);

#endif

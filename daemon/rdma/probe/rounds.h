/* The primitives themselves: a leader times rounds of one, and a follower answers in kind. */
#ifndef RDMA_PROBE_ROUNDS_H
#define RDMA_PROBE_ROUNDS_H

#include "rdma/probe/endpoint.h"

/* Takes endpoint->step, and fills in the results. */
int rounds_lead(struct probe_endpoint *endpoint);
/* Follows one step after another. It ends only by failing, as when the leader leaves. */
int rounds_follow(struct probe_endpoint *endpoint);

#endif

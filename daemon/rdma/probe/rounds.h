/* The primitives themselves: a leader times rounds of one, and a follower answers in kind. */
#ifndef RDMA_PROBE_ROUNDS_H
#define RDMA_PROBE_ROUNDS_H

#include "rdma/probe/station.h"

/* Takes station->step, and fills in the findings. */
int rounds_lead(struct station *station);
/* Follows one step after another. It ends only by failing, as when the leader leaves. */
int rounds_follow(struct station *station);

#endif

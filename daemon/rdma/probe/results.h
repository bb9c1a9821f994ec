/* What the loop and the thread of a probe both know of. */
#ifndef RDMA_PROBE_RESULTS_H
#define RDMA_PROBE_RESULTS_H

#include "base/cause.h"
#include "internal/fabric.h"

/* A follower leaves after this long without a step. */
#define PROBE_IDLE_S 40U

/* What the tasks have found so far. */
struct probe_results {
	uint16_t port; /* probe_listen() */

	/* probe_connect() */
	char device[64];
	const char *transport;
	uint32_t mtu_bytes, inline_bytes;

	/* probe_measure() */
	struct cause unsupported; /* why the step cannot be taken; if empty, the rest holds */
	struct rp_round_trips trips;
	uint64_t late;	/* payloads that were not whole when their last byte or flag was seen */
	uint64_t wrong; /* payloads that differed after a completion */
};

#endif

/*
 * The director, which tells the workers what to run (protocol.h). Functions that return int give 0,
 * or print the cause and give EXIT_FAILURE.
 */
#ifndef BENCH_DIRECTOR_H
#define BENCH_DIRECTOR_H

#include <signal.h>

#include "ctl/bench/options.h"
#include "ctl/bench/protocol.h"
#include "ctl/bench/ticker.h"
#include "ctl/bench/worker.h"

/* What the director knows of one worker, which may be on any node. */
struct worker_handle {
	const char *given_node; /* its node, as on the command line */
	struct rp_info info;	/* with the name that the other nodes know */
	char port[PORT_BYTES];
	struct rp_channel *hello_channel, *control;
	json_t *answer; /* to the last request; NULL until it comes */
	int64_t heard_ms;
	uint64_t operations; /* so far in this round */
};

struct director {
	const struct options *options;
	struct ticker *ticker;
	const volatile sig_atomic_t *interrupted;

	struct rp_client *client;
	struct workers own_workers;
	struct worker_handle *workers; /* by rank */
	int count;
};

/* Finds the workers and tells them the plan. The first three fields are set, and the rest zero. */
int director_connect(struct director *director);
/* Afterwards each worker's answer is its RESULT. */
int director_run_round(struct director *director, const struct round *round);
/* Also after a failure. */
void director_fini(struct director *director);

#endif

/*
 * The director's hold on its workers (talk.h). Functions that return int give 0, or print the cause
 * and give EXIT_FAILURE.
 */
#ifndef BENCH_CREW_H
#define BENCH_CREW_H

#include <signal.h>

#include "ctl/bench/options.h"
#include "ctl/bench/talk.h"
#include "ctl/bench/ticker.h"
#include "ctl/bench/worker.h"

struct member {
	const char *given;   /* its node, as on the command line */
	struct rp_info info; /* with the name that the other nodes know */
	char port[PORT_BYTES];
	struct rp_channel *lobby, *control;
	json_t *answer; /* to the last order; NULL until it comes */
	int64_t heard_ms;
	uint64_t operations; /* so far in this round */
};

struct crew {
	const struct options *options;
	struct ticker *ticker;
	const volatile sig_atomic_t *interrupted;

	struct rp_client *client;
	struct workers own_workers;
	struct member *members; /* by rank */
	int count;
};

/* Finds the workers and tells them the plan. The first three fields are set, and the rest zero. */
int crew_gather(struct crew *crew);
/* Afterwards each member's answer is its RESULT. */
int crew_play(struct crew *crew, const struct round *round);
/* Also after a failure. */
void crew_dismiss(struct crew *crew);

#endif

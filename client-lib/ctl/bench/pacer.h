/* Starts a rank's operations in one round, in a closed or an open loop. */
#ifndef BENCH_PACER_H
#define BENCH_PACER_H

#include "ctl/bench/rank.h"
#include "ctl/bench/schedule.h"

#define PACER_NEVER INT64_MAX

struct pacer {
	struct rank *rank;
	int64_t start_ns;
	struct schedule schedule;
	uint64_t random;
	int turn;   /* the next target */
	int stride; /* one operation in so many asks for an answer, and is timed */
	int batch;  /* how many to start before looking at what has come */

	uint64_t started, count; /* the count is 0 if time ends the round */
	uint64_t unsent;	 /* were due, but the loop fell too far behind */
	bool ended;		 /* no more will start */
	int targets_flushed;	 /* targets that have been asked for their last answer */
	struct operation *current;
};

void pacer_init(struct pacer *pacer, struct rank *rank, int64_t now_ns);
/* Starts a batch of what is due. Returns 0 or as rank_fail(). */
int pacer_step(struct pacer *pacer, int64_t now_ns);
/* When the next step has something to do; PACER_NEVER if that takes an event. */
int64_t pacer_next_ns(const struct pacer *pacer);
/* Whether all its operations have finished. */
bool pacer_is_done(const struct pacer *pacer);

#endif

/* A rank's event loop, for one round. */
#ifndef BENCH_LOOP_H
#define BENCH_LOOP_H

#include "ctl/bench/cpu.h"
#include "ctl/bench/rank.h"

/*
 * Runs the round that is prepared, and sends PROGRESS and DONE on @control, until the director says
 * something there or goes. Returns the body of RESULT, or NULL after rank_fail().
 */
json_t *loop_run(struct rank *rank, struct rp_channel *control, struct cpu_meter *meter);

#endif

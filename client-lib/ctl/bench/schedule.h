/*
 * When the operations of an open loop are due, counted from its start. It reads no clock, so
 * nothing that is late can move it.
 */
#ifndef BENCH_SCHEDULE_H
#define BENCH_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

struct schedule {
	int64_t due_ns; /* of the next operation */

	double gap_ns, gaps; /* the mean gap, and how many of those lie before due_ns */
	bool poisson;
	uint64_t random;
};

void schedule_init(struct schedule *schedule, double rate_per_s, bool poisson, uint64_t seed);
void schedule_advance(struct schedule *schedule);
/* How many are still due before @end_ns; with Poisson arrivals, how many are expected. */
uint64_t schedule_left(const struct schedule *schedule, int64_t end_ns);

#endif

#include "ctl/bench/schedule.h"

#include <math.h>

#include "ctl/bench/random.h"

void schedule_init(struct schedule *schedule, double rate_per_s, bool poisson, uint64_t seed)
{
	*schedule =
		(struct schedule){ .gap_ns = 1e9 / rate_per_s, .poisson = poisson, .random = seed };
}

/* With a mean of 1. */
static double exponential(uint64_t *random)
{
	return -log((double)((random_next(random) >> 11) + 1) * 0x1p-53);
}

void schedule_advance(struct schedule *schedule)
{
	schedule->gaps += schedule->poisson ? exponential(&schedule->random) : 1;
	schedule->due_ns = llround(schedule->gaps * schedule->gap_ns);
}

uint64_t schedule_left(const struct schedule *schedule, int64_t end_ns)
{
	if (schedule->due_ns >= end_ns)
		return 0;
	/* Times are rounded, so what falls in the last half nanosecond is not before the end. */
	return (uint64_t)ceil(((double)end_ns - 0.5) / schedule->gap_ns - schedule->gaps);
}

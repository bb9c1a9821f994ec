/* Taking times, and summing them up. */
#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline int sample_compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* By nearest rank. Sorts @samples, of which there is at least one. */
static inline uint64_t percentile(uint64_t *samples, size_t count, unsigned int percent)
{
	qsort(samples, count, sizeof(*samples), sample_compare);
	return samples[(count * percent + 99) / 100 - 1];
}

#endif

/* SplitMix64: quick, and the same on every node for the same seed. */
#ifndef BENCH_RANDOM_H
#define BENCH_RANDOM_H

#include <stdint.h>

#define RANDOM_STEP 0x9e3779b97f4a7c15ULL

static inline uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += RANDOM_STEP;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
	return value ^ value >> 31;
}

/* A seed of its own for each @branch. */
static inline uint64_t random_branch(uint64_t seed, uint64_t branch)
{
	uint64_t state = random_next(&seed) ^ branch;

	return random_next(&state);
}

#endif

/* What both daemons and ringpostctl agree on for "ringpostctl bench fabric": see docs/fabric.md. */
#ifndef RP_INTERNAL_FABRIC_H
#define RP_INTERNAL_FABRIC_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define RP_FABRIC_SIZE_MAX 65536U
#define RP_FABRIC_STEP_MAX_MS 2000U
#define RP_FABRIC_RUN_MAX_S 600U
#define RP_FABRIC_ROUNDS_MAX 100000U
/* A step warms up for this part of its time, and for one round at least. */
#define RP_FABRIC_WARM_UP_DIVISOR 10U

/* The numbers travel between daemons. */
enum rp_primitive {
	RP_SEND_RC,
	RP_SEND_UD,
	RP_WRITE_POLL,
	RP_TWO_WRITES,
	RP_WRITE_IMMEDIATE,
	RP_WRITE_SEND,
	RP_READ_COMPLETION,
	RP_READ_POLL,
	RP_PRIMITIVES
};

/* One primitive at one size. It travels in the @id of an admin request. */
struct rp_fabric_step {
	uint16_t primitive, time_ms;
	uint32_t bytes;
};

static inline uint64_t rp_fabric_step_pack(struct rp_fabric_step step)
{
	return (uint64_t)step.bytes << 32 | (uint64_t)step.time_ms << 16 | step.primitive;
}

/* Returns false for a step that is out of bounds. */
static inline bool rp_fabric_step_unpack(uint64_t packed, struct rp_fabric_step *step)
{
	*step = (struct rp_fabric_step){ .primitive = (uint16_t)packed,
					 .time_ms = (uint16_t)(packed >> 16),
					 .bytes = (uint32_t)(packed >> 32) };
	return step->primitive < RP_PRIMITIVES && step->time_ms &&
	       step->time_ms <= RP_FABRIC_STEP_MAX_MS && step->bytes &&
	       step->bytes <= RP_FABRIC_SIZE_MAX;
}

/*
 * Payloads are windows on one constant pattern, so making one costs nothing and no source changes
 * under a device. Two windows differ in every byte, unless their rounds are equal modulo 64.
 */
#define RP_PATTERN_WINDOWS 64U
#define RP_PATTERN_STRIDE 64U
#define RP_PATTERN_BYTES (RP_FABRIC_SIZE_MAX + RP_PATTERN_WINDOWS * RP_PATTERN_STRIDE)

static inline void rp_pattern_fill(unsigned char pattern[RP_PATTERN_BYTES])
{
	for (uint32_t i = 0; i < RP_PATTERN_BYTES; i++)
		pattern[i] = (unsigned char)((i * 2654435761U >> 30) * RP_PATTERN_WINDOWS +
					     (i / RP_PATTERN_STRIDE + i * 37) % RP_PATTERN_WINDOWS);
}

static inline size_t rp_pattern_offset(uint32_t round)
{
	return (size_t)(round % RP_PATTERN_WINDOWS) * RP_PATTERN_STRIDE;
}

struct rp_round_trips {
	uint64_t rounds, min_ns, p50_ns, p99_ns, mean_ns;
};

static inline int rp_compare_samples(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Sorts the samples, of which there is one at least. */
static inline struct rp_round_trips rp_summarise(uint64_t *samples_ns, size_t count)
{
	uint64_t sum_ns = 0;

	qsort(samples_ns, count, sizeof(*samples_ns), rp_compare_samples);
	for (size_t i = 0; i < count; i++)
		sum_ns += samples_ns[i];
	return (struct rp_round_trips){ .rounds = count,
					.min_ns = samples_ns[0],
					.p50_ns = samples_ns[count / 2],
					.p99_ns = samples_ns[count * 99 / 100],
					.mean_ns = sum_ns / count };
}

#endif

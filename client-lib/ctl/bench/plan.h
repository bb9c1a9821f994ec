/*
 * What the director tells its workers. Each worker has a rank: its place in the list of nodes.
 * A plan holds for the whole run, and a round is one warm-up or one measurement.
 */
#ifndef BENCH_PLAN_H
#define BENCH_PLAN_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define RANKS_MAX 1024
#define DEPTH_MAX 65536
#define SIZE_MAX_BYTES (1LL << 30)
#define DURATION_MAX_S 86400
#define RATE_MIN_PER_S 0.01
#define RATE_MAX_PER_S 1e9

enum traffic {
	TRAFFIC_PINGPONG,
	TRAFFIC_STREAM,
	TRAFFIC_DUPLEX,
	TRAFFIC_INCAST,
	TRAFFIC_ALLTOALL,
	TRAFFIC_RANDOM,
	TRAFFIC_COUNT
};

enum over {
	OVER_CHANNELS,
	OVER_CALLS,
	OVER_FETCHES,
	OVER_COUNT
};

extern const char *const traffic_names[TRAFFIC_COUNT], *const over_names[OVER_COUNT];

struct plan {
	enum traffic traffic;
	enum over over;
	int ranks;
	bool verify, poisson;
	uint64_t seed;
};

/* The limits are for each rank that starts operations. */
struct round {
	int64_t size_bytes;
	int depth;	     /* operations in flight */
	int64_t duration_ns; /* 0 if @count ends the round */
	int64_t count;
	double rate_per_s; /* 0 for a closed loop */
	int64_t corrupt;   /* which payload of each flow to spoil, from 1; or 0 */
	bool greeting;	   /* one operation for each target, so that all are connected */
};

/* Whether it takes its ranks two by two. */
bool plan_is_paired(const struct plan *plan);
/* Whether each payload is sent back. */
bool plan_echoes(const struct plan *plan);
/* Whether @rank starts operations on @target. A fetch is started by the one that gets the data. */
bool plan_has_target(const struct plan *plan, int rank, int target);
int plan_target_count(const struct plan *plan, int rank);
/* How many ranks have targets. */
int plan_initiator_count(const struct plan *plan);

/* Unpacking returns false for what is malformed or out of range. */
json_t *plan_pack(const struct plan *plan);
bool plan_unpack(struct plan *plan, json_t *packed);
json_t *round_pack(const struct round *round);
bool round_unpack(struct round *round, json_t *packed);

#endif

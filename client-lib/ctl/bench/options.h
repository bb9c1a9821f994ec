/* The command line of "ringpostctl bench PATTERN NODES". */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "ctl/bench/plan.h"
#include "ctl/command.h"

#define SIZES_MAX 64
#define WORKER_PORT "bench"
/* The node whose worker is a thread of the director. */
#define OWN_NODE "."

#define BENCH_OPTIONS                                                                              \
	.options = {                                                                               \
		{ "over", 'o', "KIND", "channels, calls or fetches (channels)" },                  \
		{ "sizes", 'b', "LIST", "of payloads; a range doubles, as in 0,64-1M (64)" },      \
		{ "time", 't', "SECONDS", "how long to measure each size (2)" },                   \
		{ "count", 'c', "COUNT", "measure so many operations instead" },                   \
		{ "warmup", 'w', "SECONDS", "how long to run each size before that (0.5)" },       \
		{ "rate", 'r', "RATE", "an open loop, of so many operations a second" },           \
		{ "poisson", 0, NULL, "space those at random, not evenly" },                       \
		{ "depth", 'd', "COUNT", "the most operations in flight (by the size)" },          \
		{ "verify", 0, NULL, "check every byte" },                                         \
		{ "corrupt", 0, "NUMBER", "spoil that payload, to see --verify fail" },            \
		{ "seed", 0, "NUMBER", "for payloads and all that is random (1)" },                \
		{ "port", 0, "PORT", "where the workers listen (" WORKER_PORT ")" },               \
		{ "wait", 'W', "SECONDS", "how long to wait for them to start (3)" },              \
		{ "progress", 0, NULL, "show progress even off a terminal" },                      \
		{ "csv", 0, NULL, "print CSV" },                                                   \
		OPTION_JSON,                                                                       \
	}

enum format {
	FORMAT_TABLE,
	FORMAT_CSV,
	FORMAT_JSON
};

struct options {
	struct plan plan;
	json_t *nodes; /* their names, by rank */
	int64_t sizes[SIZES_MAX];
	int size_count;
	uint64_t depth, count, corrupt; /* 0 if not given */
	double rate_per_s;		/* likewise */
	int time_ms, warmup_ms, wait_ms;
	const char *socket, *port;
	enum format format;
	bool progress;
};

/* Returns 0, or prints what is wrong and returns EXIT_USAGE. Either way, call options_fini(). */
int options_parse(struct options *options, const struct invocation *invocation);
void options_fini(struct options *options);

struct round options_measurement(const struct options *options, int64_t size_bytes);
struct round options_warmup(const struct options *options, int64_t size_bytes);

#endif

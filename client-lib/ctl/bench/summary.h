/* Merges what the workers measured in one round into a row of the report. */
#ifndef BENCH_SUMMARY_H
#define BENCH_SUMMARY_H

#include "ctl/bench/histogram.h"
#include "ctl/bench/plan.h"

/* All zeros is an empty one. */
struct summary {
	json_int_t operations, unsent, arrived, verified, elapsed_ns;
	json_t *workers;
	struct histogram latency;
};

/* Takes the body of a RESULT. Returns false if that is malformed. */
bool summary_add(struct summary *summary, const char *node, json_t *result);
/* How many payloads must have arrived, for the operations that finished. */
json_int_t summary_expected(const struct summary *summary, const struct plan *plan);
/* NULL if memory runs out. */
json_t *summary_row(const struct summary *summary, const struct plan *plan,
		    const struct round *round);
void summary_fini(struct summary *summary);

#endif

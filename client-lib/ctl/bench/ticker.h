/* Progress on standard error: one line that is redrawn on a terminal, or else a line a second. */
#ifndef BENCH_TICKER_H
#define BENCH_TICKER_H

#include "ctl/bench/plan.h"

struct ticker {
	bool enabled, terminal, drawn;
	char title[320];
	int64_t start_ms, shown_ms;
	double duration_ms, count; /* what ends this step; 0 if it does not */
};

/* Unless it is @forced, it shows nothing off a terminal. */
void ticker_init(struct ticker *ticker, bool forced);
/* Names the next step. @round is NULL for one that has no known end. */
__attribute__((format(printf, 4, 5))) void ticker_begin(struct ticker *ticker,
							const struct round *round, int initiators,
							const char *format, ...);
/* Counts the step's time from now. */
void ticker_restart(struct ticker *ticker);
/* Shows the step, if that is due. */
void ticker_show(struct ticker *ticker, uint64_t operations);
void ticker_clear(struct ticker *ticker);

#endif

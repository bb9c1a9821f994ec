/* Turns two readings of the daemon's counters into rates per peer, user, process and channel. */
#ifndef CTL_RATES_H
#define CTL_RATES_H

#include <jansson.h>

#include "ctl/command.h"

struct reading {
	int64_t time_ms;
	json_t *status, *peers, *users, *channels;
	/* Read before and after @channels. Empty if the daemon is too old to count it. */
	json_t *traffic, *later_traffic;
};

/* Prints the cause of a failure, and then returns false and leaves nothing to free. */
bool reading_take(struct reading *reading, const struct invocation *invocation);
void reading_fini(struct reading *reading);

/* A new object, as docs/ringpostctl.md gives it for "top"; NULL without memory. */
json_t *rates_between(const struct reading *before, const struct reading *after);

#endif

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

/* A new object; NULL without memory. The rows for ended channels rank among its "channels". */
json_t *rates_between(const struct reading *before, const struct reading *after);
/* Moves those to "ended_channels", which gives the form that docs/ringpostctl.md describes. */
void rates_set_ended_apart(json_t *rates);

#endif

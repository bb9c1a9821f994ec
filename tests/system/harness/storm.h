/* Verified traffic of every kind at once, to run through faults. */
#ifndef SYSTEM_STORM_H
#define SYSTEM_STORM_H

#include "system/harness/flow.h"

/* Small messages one way; fragmented ones the other; and channels that open and close. */
struct storm {
	struct flow flows[3];
};

/* All three have begun when this returns. */
void storm_start(struct rig *rig, struct storm *storm);
void storm_await_progress(struct storm *storm);
/* Returns at an arbitrary moment of the traffic, or of the recovery from the last fault. */
void storm_pause(struct rig *rig, struct storm *storm, uint64_t round);
/* Waits until all has arrived, and prints how many messages were checked. */
void storm_end(struct rig *rig, struct storm *storm);
/* The same, after some more progress. */
void storm_finish(struct rig *rig, struct storm *storm);

#endif

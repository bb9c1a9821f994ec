/* Pings quiet peers, gives up on silent ones, and closes paths that nobody uses. */
#ifndef CORE_LINK_HEARTBEAT_H
#define CORE_LINK_HEARTBEAT_H

#include "core/context.h"

void heartbeat_init(struct core *core);

/* This daemon did not run for @stalled_ns. Returns whether it needs further ticks. */
bool links_tick(struct core *core, uint64_t stalled_ns);

/* After a restore: the wait for each absent peer goes on from where the last daemon left it. */
void links_restore_time_away(struct core *core);

#endif

/*
 * Takes grown rings back: from idle streams in time, and from busy ones when memory is short. The
 * calls here only queue that work, for the turns of the tenants that pay for the rings.
 */
#ifndef CORE_STREAM_RECLAIM_H
#define CORE_STREAM_RECLAIM_H

#include "core/context.h"

/* A ring that has not gone round once in this time is too large. */
#define RECLAIM_PERIOD_NS (3 * NS_PER_S)

/* Returns whether it needs further ticks. */
bool reclaim_tick(struct core *core);

/* For when core->relieve_ns has come. */
void reclaim_under_pressure(struct core *core);

#endif

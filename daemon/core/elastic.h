/* Makes memory follow the traffic: rings grow on demand, and shrink when idle or under pressure. */
#ifndef CORE_ELASTIC_H
#define CORE_ELASTIC_H

#include "core/channel.h"

/* Has @channel looked at from time to time, until it holds no more than its floor. */
void elastic_watch(struct channel *channel);

/*
 * Starts a ring of @wanted bytes in @window, or as near to that as the budgets allow. One that is
 * smaller than @needed counts as a refusal. Returns whether the window has grown.
 */
bool elastic_grow(struct channel *channel, struct saved_window *window, uint64_t wanted,
		  uint64_t needed);

/* Whether the stream has been refused what it needs for so long that waiting is no use. */
bool elastic_is_denied(const struct channel *channel, const struct ring_usage *usage);

/* Asks for elastic_relieve() soon, because @payer has been refused @bytes for use on @path. */
void elastic_press(struct tenant *payer, struct path *path, uint64_t bytes, enum pressure pressure);
void elastic_relieve(struct core *core);

/* Returns whether it needs further ticks. */
bool elastic_tick(struct core *core);

#endif

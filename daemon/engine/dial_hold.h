/*
 * Keeps a new RDMA path until both sides have agreed to use it. The peer may agree first and start
 * talking, so what the path reports meanwhile is kept for its real owner.
 */
#ifndef ENGINE_DIAL_HOLD_H
#define ENGINE_DIAL_HOLD_H

#include "base/cause.h"
#include "base/list.h"
#include "path.h"

/* Starts zeroed, and must not move while it has a path. */
struct dial_hold {
	struct path *path; /* NULL if there is none */
	struct list frames;
	size_t frame_bytes;
	struct cause failure; /* empty if there was none */
};

void dial_hold_init(struct dial_hold *hold, struct path *path);

/* The path has a new owner now: repeats to it all that was kept, and lets go. */
void dial_hold_replay(struct dial_hold *hold);

/* Closes the path, if there is one. */
void dial_hold_fini(struct dial_hold *hold);

#endif

/*
 * Keeps a new RDMA path until both sides have agreed to use it. The peer may agree first and start
 * talking, so what the path reports meanwhile is kept for its real owner.
 */
#ifndef ENGINE_PENDING_PATH_H
#define ENGINE_PENDING_PATH_H

#include "base/cause.h"
#include "base/list.h"
#include "path.h"

/* Starts zeroed, and must not move while it has a path. */
struct pending_path {
	struct path *path; /* NULL if there is none */
	struct list frames;
	size_t frame_bytes;
	struct cause failure; /* empty if there was none */
};

void pending_path_init(struct pending_path *pending, struct path *path);

/* The path has a new owner now: repeats to it all that was kept, and lets go. */
void pending_path_replay(struct pending_path *pending);

/* Closes the path, if there is one. */
void pending_path_fini(struct pending_path *pending);

#endif

/* The path of a node's link to itself. It holds one frame at a time, and never fails. */
#ifndef CORE_LINK_LOOPBACK_H
#define CORE_LINK_LOOPBACK_H

#include "path.h"

/* NULL without memory. */
struct path *loopback_new(void);

/* Does what the loop does for other paths: delivers what has been sent. False if nothing had. */
bool loopback_deliver(struct path *path);

#endif

/* The path of a node's link to itself. It does at once whatever it is given, and never fails. */
#ifndef CORE_LOOPBACK_H
#define CORE_LOOPBACK_H

#include "path.h"

/* Unlike any other path, it calls its events from within its operations. */
void loopback_init(struct path *path);

#endif

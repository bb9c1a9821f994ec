/* How the core and the loop reach the other parts. The context of both is the struct daemon. */
#ifndef MAIN_OPS_H
#define MAIN_OPS_H

#include "core/core.h"
#include "engine/loop.h"

extern const struct core_ops daemon_core_ops;
extern const struct loop_ops daemon_loop_ops;

#endif

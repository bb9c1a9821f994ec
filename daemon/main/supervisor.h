/* `ringpostd --supervise`: keeps the stored descriptors, and one child, which is the daemon. */
#ifndef MAIN_SUPERVISOR_H
#define MAIN_SUPERVISOR_H

#include "main/invocation.h"

/* Returns the exit status. invocation_signals() must be blocked. */
int supervisor_run(const struct invocation *invocation, struct log *log);

#endif

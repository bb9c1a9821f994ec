/*
 * Counts system calls of an app, for good. One that is counted does not run, so no test needs a
 * clock to tell whether the library would have waited.
 */
#ifndef SYSTEM_SYSCALLS_H
#define SYSTEM_SYSCALLS_H

#include "system/harness/rig.h"

/* Into @app->count: the yields and the sleeps on shared memory, with which every wait starts. */
void count_waits(struct app *app);
/* Likewise all but those of the allocator, and those of WAIT_UNTIL(). */
void count_syscalls(struct app *app);

#endif

/* Starts the parts of a daemon in order, runs its loop, and frees them. */
#ifndef MAIN_RUN_H
#define MAIN_RUN_H

#include "main/invocation.h"
#include "store/store.h"

/* Returns the exit status. invocation_signals() must be blocked. */
int daemon_run(const struct invocation *invocation, struct store *store, struct log *log);

#endif

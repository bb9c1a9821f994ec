/* The threads behind host->submit(). */
#ifndef ENGINE_WORKERS_H
#define ENGINE_WORKERS_H

#include <pthread.h>
#include <sched.h>

#include "base/host.h"

struct workers;

int workers_new(struct host *host, struct workers **result);
void workers_submit(struct workers *workers, enum job_lane which, struct job *job);
bool workers_withdraw(struct workers *workers, enum job_lane which, struct job *job);

/* Waits briefly for look-ups, and for every other job until it ends, and calls their done(). */
void workers_drain(struct workers *workers);

/* Look-ups that still hang are abandoned: their done() is never called. */
void workers_free(struct workers *workers);

/* Starts a thread that takes no signal but for its own faults. @cpus may be NULL. */
int thread_start(pthread_t *thread, const cpu_set_t *cpus, void *(*run)(void *), void *argument);

/* The end of a timed wait. */
struct timespec thread_deadline(clockid_t clock, uint64_t after_ns);

#endif

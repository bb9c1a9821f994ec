/* A thread that runs one rank, as a director tells it to (protocol.h). */
#ifndef BENCH_WORKER_H
#define BENCH_WORKER_H

#include <stdbool.h>
#include <sys/queue.h>

#include <ringpost.h>

struct worker;
LIST_HEAD(workers, worker);

/*
 * Starts one for the director at the other end of @hello_channel, which it takes over, even if it
 * fails. It connects to @socket by itself. Returns 0 or a negative errno.
 */
int workers_add(struct workers *workers, const char *socket, struct rp_channel *hello_channel);

/* Frees those that have ended; with @wait, all. Each ends once its director has closed or gone. */
void workers_reap(struct workers *workers, bool wait);

#endif

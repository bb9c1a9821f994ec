/*
 * Times the verbs primitives against a peer's probe, on queue pairs and a protection domain of its
 * own. One side leads and the other follows. These calls are for the loop and never wait: each task
 * runs as a job, and ends within a bounded time in events->done(). One task at a time.
 */
#ifndef RDMA_PROBE_PROBE_H
#define RDMA_PROBE_PROBE_H

#include "rdma/probe/results.h"
#include "rdma/rdma.h"

struct probe;

struct probe_events {
	/* @cause is NULL after a success. After a failure, only probe_close() is left. */
	void (*done)(void *context, const char *cause);
	/* The probe is gone, with all that it held. */
	void (*closed)(void *context);
};

/* It will use the same two addresses as @path, an RDMA path, which it does not need afterwards. */
int probe_new(struct path *path, const struct rdma_tickets *tickets,
	      const struct probe_events *events, void *context, struct probe **probe,
	      struct cause *cause);
/* Cuts short any task, whose done() is then not called. */
void probe_close(struct probe *probe);

/* The follower's tasks. The second admits one leader, and fails once that has left. */
void probe_listen(struct probe *probe);
void probe_follow(struct probe *probe);

/* The leader's. */
void probe_connect(struct probe *probe, uint16_t port);
void probe_measure(struct probe *probe, struct rp_fabric_step step);

/* Not while a task runs. */
const struct probe_results *probe_results(const struct probe *probe);

#endif

/*
 * Completion queues. Each serves a few dozen connections and has room for all their slots. Only a
 * queue with recent work is polled, so an idle link costs nothing.
 */
#ifndef RDMA_CQ_H
#define RDMA_CQ_H

#include "rdma/device.h"

struct cq;
struct seat;

/* These run inside a poller: none may give up a seat. */
struct seat_ops {
	/* The low 32 bits of wr_id are the poster's own. */
	void (*completed)(void *owner, const struct ibv_wc *completion);
	/* Follows the last completion of a batch. */
	void (*settle)(void *owner);
};

/* One connection's share of a queue. */
struct seat {
	struct cq *cq;
	struct ibv_cq *queue;
	uint64_t wr_id; /* the high 32 bits for each request: an index and a generation */
	void (*broken)(struct seat *seat);
	const struct seat_ops *ops; /* NULL discards completions */
	void *owner;
};

int seat_take(struct seat *seat, struct device *device, struct cause *cause);
/* The QP must be destroyed by now. Harmless if no seat was taken. */
void seat_leave(struct seat *seat);

/* Has the loop poll @cq. */
void cq_wake(struct cq *cq);
/* Delivers what @cq holds now. Not from inside a poller. */
void cq_drain(struct cq *cq);
/* Tells every seat that @cq no longer works. */
void cq_break(struct cq *cq);

void cqs_reap(struct device *device);
void cqs_stop_polling(struct device *device);

#endif

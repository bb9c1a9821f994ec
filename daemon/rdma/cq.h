/*
 * Completion queues. Each serves a few dozen connections and has room for all their slots. Only a
 * queue with recent work is polled, so an idle link costs nothing.
 */
#ifndef RDMA_CQ_H
#define RDMA_CQ_H

#include "rdma/device.h"

struct cq;
struct cq_member;

/* These run inside a poller: none may call cq_leave(). */
struct cq_member_ops {
	/* The low 32 bits of wr_id are the poster's own. */
	void (*completed)(void *owner, const struct ibv_wc *completion);
	/* Follows the last completion of a batch. */
	void (*batch_done)(void *owner);
};

/* One connection's share of a queue. */
struct cq_member {
	struct cq *cq;
	struct ibv_cq *queue;
	uint64_t wr_id; /* the high 32 bits for each request: an index and a generation */
	void (*broken)(struct cq_member *member);
	const struct cq_member_ops *ops; /* NULL discards completions */
	void *owner;
};

int cq_join(struct cq_member *member, struct device *device, struct cause *cause);
/* The QP must be destroyed by now. Harmless if @member never joined. */
void cq_leave(struct cq_member *member);

/* Has the loop poll @cq. */
void cq_wake(struct cq *cq);
/* Delivers what @cq holds now. Not from inside a poller. */
void cq_drain(struct cq *cq);
/* Tells every member that @cq no longer works. */
void cq_break(struct cq *cq);

void cqs_reap(struct device *device);
void cqs_stop_polling(struct device *device);

#endif

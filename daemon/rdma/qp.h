/* The verbs objects of a connection: its QP, its frame buffers and its share of a CQ. */
#ifndef RDMA_QP_H
#define RDMA_QP_H

#include "rdma/cq.h"
#include "rdma/domain.h"

struct slots {
	unsigned char *memory;
	struct ibv_mr *mr;
};

/* The owner zeroes it, sets the first two fields, and joins a domain before qp_create(). */
struct qp {
	struct rdma_cm_id *id; /* borrowed */
	void *context;	       /* for asynchronous events */
	struct domain *domain;
	struct cq_member cq_member;
	struct ibv_qp *verbs;
	struct slots sends, receives;
	uint32_t slot_count, send_depth, inline_bytes, write_max_bytes;
	uint64_t charged_bytes;
};

/* Leaves the QP in INIT, where it takes receives but no packets. qp_destroy() undoes any part. */
int qp_create(struct qp *qp, bool with_slots, struct cause *cause);
/* Lets packets in and out. On iWARP the kernel does that by itself. */
int qp_open(struct qp *qp);
/* Both are harmless without a QP. */
void qp_stop(struct qp *qp);
void qp_destroy(struct qp *qp);

#endif

/* The verbs objects of a connection: its QP, its frame buffers and its seat. */
#ifndef RDMA_QP_H
#define RDMA_QP_H

#include "rdma/connection.h"

/* Leaves the QP in INIT, where it takes receives but no packets. qp_destroy() undoes any part. */
int qp_create(struct connection *connection, bool with_slots, struct cause *cause);
/* Lets packets in and out. On iWARP the kernel does that by itself. */
int qp_open(struct connection *connection);
/* Both are harmless without a QP. */
void qp_stop(struct connection *connection);
void qp_destroy(struct connection *connection);

#endif

/*
 * One id, with its QP and frame buffers, from the first address look-up to the end.
 *
 * The QP is not attached to the id. librdmacm would open an attached one to the other end on
 * reading an answer, before anyone could check the ticket in that answer.
 */
#ifndef RDMA_CONNECTION_H
#define RDMA_CONNECTION_H

#include <stdatomic.h>

#include "rdma/qp.h"

/* These are called straight from the loop, and may close the connection. */
struct connection_ops {
	/* A step of the set-up has ended well; may be NULL. */
	void (*advanced)(void *owner, const struct cm_event *event);
	/* Follows connection_note_greeting() or connection_wake_after(). */
	void (*woken)(void *owner);
	/* The last call. */
	void (*failed)(void *owner, const char *cause);
};

struct connection {
	struct list node;
	struct cm_handler handler;
	struct rdma *rdma;
	struct rdma_cm_id *id;
	const struct connection_ops *ops; /* NULL once closed */
	void *owner;

	struct device *device;
	struct qp qp;

	struct event *timer;
	bool failed;
	struct cause cause;

	/* On iWARP, destroying an id or its QP in the middle of the set-up waits for the peer. */
	bool setup_in_progress;
	/* There, rdma_connect() itself can wait too, so it is a job. */
	struct job job;
	bool job_running, has_deferred_event;
	atomic_bool abandoned;
	int job_err;
	struct cm_event deferred_event;
	unsigned char private_data[PRIVATE_DATA_BYTES];
};

/* Takes over @id, even when it fails; for NULL it makes one. */
struct connection *connection_new(struct rdma *rdma, struct rdma_cm_id *id,
				  const struct connection_ops *ops, void *owner,
				  struct cause *cause);
/* No call to the owner follows. Unless @setup_in_progress, its QP is gone on return. */
void connection_close(struct connection *connection);
/* Destroys those that were closed during their set-up, even if that has to wait. */
void connections_destroy(struct rdma *rdma);

/* Creates the QP in the domain of @peer; for NULL, in an empty one and without buffers. */
int connection_create_qp(struct connection *connection, const char *peer, struct cause *cause);

/* A failure in one of these three is reported through failed(). */
void connection_request(struct connection *connection,
			const unsigned char private_data[PRIVATE_DATA_BYTES]);
void connection_accept(struct connection *connection, const struct cm_event *request,
		       const unsigned char private_data[PRIVATE_DATA_BYTES]);
/* Opens the connector's QP, once the answer has been checked. */
void connection_confirm(struct connection *connection);

void connection_wake_after(struct connection *connection, unsigned int delay_ms);
void connection_cancel_wake(struct connection *connection);

/* The owner hears of both later. Only the first failure counts. */
void connection_note_greeting(struct connection *connection);
__attribute__((format(printf, 2, 3))) void connection_fail(struct connection *connection,
							   const char *format, ...);

#endif

#include "rdma/connection.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host_event.h"

/* 7 would mean for ever on some providers. */
#define RETRY_COUNT 6
/* Credits mean that a receive is never missing, so this is only a margin. */
#define RNR_RETRY_COUNT 3
/* Nothing here reads, but the set-up of iWARP may. */
#define READS_IN_FLIGHT 1

void connection_fail(struct connection *connection, const char *format, ...)
{
	va_list arguments;

	if (connection->failed || !connection->ops)
		return;
	connection->failed = true;
	va_start(arguments, format);
	vsnprintf(connection->cause.text, sizeof(connection->cause.text), format, arguments);
	va_end(arguments);
	event_active(connection->timer, 0, 0);
}

void connection_note_greeting(struct connection *connection)
{
	connection->setup_in_progress = false;
	event_active(connection->timer, 0, 0);
}

void connection_wake_after(struct connection *connection, unsigned int delay_ms)
{
	struct timeval delay = { .tv_sec = delay_ms / 1000, .tv_usec = delay_ms % 1000 * 1000L };

	if (!connection->failed)
		event_add(connection->timer, &delay);
}

void connection_cancel_wake(struct connection *connection)
{
	if (!connection->failed)
		event_del(connection->timer);
}

static void on_timer(int fd, short what, void *context)
{
	struct connection *connection = context;
	struct cause cause = connection->cause;

	(void)fd;
	(void)what;
	if (connection->failed)
		connection->ops->failed(connection->owner, cause.text);
	else
		connection->ops->woken(connection->owner);
}

static void destroy(struct connection *connection)
{
	list_remove(&connection->node);
	if (connection->qp.verbs)
		rdma_disconnect(connection->id);
	qp_destroy(&connection->qp);
	rdma_destroy_id(connection->id);
	node_reap_soon(connection->rdma);
	free(connection);
}

static const char *describe_failure(const struct cm_event *event)
{
	switch (event->type) {
	case RDMA_CM_EVENT_ADDR_ERROR:
		return "no RDMA device here reaches that address";
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return "the RDMA fabric has no route there; check the subnet manager";
	case RDMA_CM_EVENT_UNREACHABLE:
		return "the RDMA endpoint does not answer";
	case RDMA_CM_EVENT_REJECTED:
		return "the RDMA connection was refused";
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return "the RDMA connection could not be set up";
	case RDMA_CM_EVENT_DISCONNECTED:
		return "the peer closed the RDMA connection";
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return "the local address moved to another RDMA port";
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return "the RDMA device was removed";
	default:
		return NULL;
	}
}

static void handle_event(struct cm_handler *handler, const struct cm_event *event)
{
	struct connection *connection = container_of(handler, struct connection, handler);
	const char *failure = describe_failure(event);

	if (event->type != RDMA_CM_EVENT_ADDR_CHANGE)
		connection->setup_in_progress = false;
	if (!connection->ops) {
		if (!connection->setup_in_progress && !connection->job_running)
			destroy(connection);
	} else if (failure) {
		/* The peer's last frames may say why it left. */
		if (event->type == RDMA_CM_EVENT_DISCONNECTED && connection->qp.cq_member.cq)
			cq_drain(connection->qp.cq_member.cq);
		if (event->status < 0)
			connection_fail(connection, "%s (%s)", failure, strerror(-event->status));
		else
			connection_fail(connection, "%s", failure);
	} else if (connection->job_running) {
		connection->deferred_event = *event;
		connection->has_deferred_event = true;
	} else if (!connection->failed && connection->ops->advanced) {
		connection->ops->advanced(connection->owner, event);
	}
}

static void on_cq_broken(struct cq_member *member)
{
	struct connection *connection = container_of(member, struct connection, qp.cq_member);

	connection_fail(connection, "a completion queue of RDMA device %s failed",
			connection->device->name);
}

struct connection *connection_new(struct rdma *rdma, struct rdma_cm_id *id,
				  const struct connection_ops *ops, void *owner,
				  struct cause *cause)
{
	struct connection *connection;

	if (!id && rdma_create_id(rdma->channel, &id, NULL, RDMA_PS_TCP)) {
		cause_set(cause, 0, "cannot create an RDMA connection: %s", strerror(errno));
		return NULL;
	}
	connection = calloc(1, sizeof(*connection));
	if (connection)
		connection->timer = host_timer_new(rdma->host, on_timer, connection);
	if (!connection || !connection->timer) {
		cause_set(cause, 0, "out of memory for an RDMA link");
		rdma_destroy_id(id);
		free(connection);
		return NULL;
	}
	connection->handler.handle = handle_event;
	connection->qp.cq_member.broken = on_cq_broken;
	connection->rdma = rdma;
	connection->id = id;
	connection->qp.id = id;
	connection->qp.context = connection;
	connection->ops = ops;
	connection->owner = owner;
	id->context = &connection->handler;
	list_init(&connection->node);
	list_append(&rdma->connections, &connection->node);
	return connection;
}

void connection_close(struct connection *connection)
{
	connection->ops = NULL;
	connection->qp.cq_member.ops = NULL;
	atomic_store(&connection->abandoned, true);
	node_unwatch(&connection->timer);
	qp_stop(&connection->qp);
	if (!connection->setup_in_progress && !connection->job_running)
		destroy(connection);
}

void connections_destroy(struct rdma *rdma)
{
	list_for_each(node, &rdma->connections)
		destroy(container_of(node, struct connection, node));
}

int connection_create_qp(struct connection *connection, const char *peer, struct cause *cause)
{
	connection->qp.domain = domain_join(connection->device, peer);
	if (!connection->qp.domain)
		return cause_set(cause, -ENOMEM, "cannot create a protection domain on %s: %s",
				 connection->device->name, strerror(errno));
	return qp_create(&connection->qp, peer != NULL, cause);
}

static struct rdma_conn_param parameters(const struct connection *connection,
					 const unsigned char private_data[PRIVATE_DATA_BYTES])
{
	return (struct rdma_conn_param){
		.private_data = private_data,
		.private_data_len = PRIVATE_DATA_BYTES,
		.responder_resources = READS_IN_FLIGHT,
		.initiator_depth = READS_IN_FLIGHT,
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RNR_RETRY_COUNT,
		.qp_num = connection->qp.verbs->qp_num,
	};
}

static void request_run(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, job);
	struct rdma_conn_param request = parameters(connection, connection->private_data);

	if (atomic_load(&connection->abandoned))
		connection->job_err = ECANCELED;
	else
		connection->job_err = rdma_connect(connection->id, &request) ? errno : 0;
}

static void note_request(struct connection *connection)
{
	if (!connection->job_err)
		return;
	connection->setup_in_progress = false;
	connection_fail(connection, "cannot connect over RDMA: %s", strerror(connection->job_err));
}

static void request_done(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, job);
	struct cm_event deferred_event = connection->deferred_event;
	struct rdma *rdma = connection->rdma;

	connection->job_running = false;
	note_request(connection);
	if (connection->has_deferred_event)
		handle_event(&connection->handler, &deferred_event);
	else if (!connection->ops && !connection->setup_in_progress)
		destroy(connection);
	node_job_done(rdma);
}

void connection_request(struct connection *connection,
			const unsigned char private_data[PRIVATE_DATA_BYTES])
{
	memcpy(connection->private_data, private_data, PRIVATE_DATA_BYTES);
	connection->job.run = request_run;
	connection->job.done = request_done;
	if (connection->device->iwarp) {
		connection->setup_in_progress = true;
		connection->job_running = true;
		node_submit(connection->rdma, JOB_LOOKUP, &connection->job);
	} else {
		request_run(&connection->job);
		note_request(connection);
	}
}

void connection_accept(struct connection *connection, const struct cm_event *request,
		       const unsigned char private_data[PRIVATE_DATA_BYTES])
{
	struct rdma_conn_param answer = parameters(connection, private_data);
	int err = qp_open(&connection->qp);

	if (!connection->device->iwarp) {
		answer.responder_resources = request->responder_resources ? READS_IN_FLIGHT : 0;
		answer.initiator_depth = request->initiator_depth ? READS_IN_FLIGHT : 0;
	}
	if (!err && rdma_accept(connection->id, &answer))
		err = -errno;
	if (err)
		connection_fail(connection, "cannot accept an RDMA connection: %s", strerror(-err));
	else
		connection->setup_in_progress = connection->device->iwarp;
}

void connection_confirm(struct connection *connection)
{
	int err = qp_open(&connection->qp);

	if (!err && !connection->device->iwarp && rdma_establish(connection->id))
		err = -errno;
	if (err)
		connection_fail(connection, "cannot complete the RDMA connection: %s",
				strerror(-err));
}

/*
 * No QP may share a domain with user memory while its other end is unproven. The acceptor creates
 * none until the request shows a ticket. On InfiniBand and RoCE the connector keeps its QP shut
 * until the answer does. On iWARP the kernel opens the QP as the answer arrives, so the connector
 * first sends a verify-only request, from a QP in an empty domain, and connects for real only to an
 * endpoint that proved itself.
 */
#include "rdma/attempt.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host_event.h"
#include "rdma/data_path.h"

/* Long enough for the CM of InfiniBand to repeat a lost message once. */
#define STEP_TIMEOUT_S 5
#define RESOLVE_TIMEOUT_MS 4000
/* The connector may try every other endpoint first. */
#define EXPECT_TIMEOUT_S ((RDMA_ENDPOINTS_MAX + 1) * STEP_TIMEOUT_S)

struct rdma_attempt {
	struct list node; /* in rdma->expected, for an acceptor */
	struct rdma *rdma;
	char peer[RP_NODE_NAME_BYTES];
	struct rdma_tickets tickets;
	rdma_attempt_done *done;
	void *context;
	struct event *timer;
	struct cause cause;

	struct connection *connection;
	struct data_path *data_path; /* NULL for a verify-only request */

	/* The connector's. */
	struct address endpoints[RDMA_ENDPOINTS_MAX];
	size_t count, current;
	bool verified; /* the current endpoint has answered a verify-only request */
};

static void set_timer(struct rdma_attempt *attempt, int seconds)
{
	struct timeval timeout = { .tv_sec = seconds };

	event_add(attempt->timer, &timeout);
}

static void drop_connection(struct rdma_attempt *attempt)
{
	if (attempt->connection)
		connection_close(attempt->connection);
	data_path_free(attempt->data_path);
	attempt->connection = NULL;
	attempt->data_path = NULL;
}

void rdma_attempt_cancel(struct rdma_attempt *attempt)
{
	drop_connection(attempt);
	list_remove(&attempt->node);
	node_unwatch(&attempt->timer);
	sodium_memzero(&attempt->tickets, sizeof(attempt->tickets));
	free(attempt);
}

static void finish(struct rdma_attempt *attempt, struct path *path)
{
	rdma_attempt_done *done = attempt->done;
	struct cause cause = attempt->cause;
	void *context = attempt->context;

	rdma_attempt_cancel(attempt);
	done(context, path, path ? NULL : cause.text);
}

static void succeed(struct rdma_attempt *attempt, const struct address *peer)
{
	struct path *path = data_path_start(attempt->data_path, peer);

	attempt->connection = NULL;
	attempt->data_path = NULL;
	finish(attempt, path);
}

static struct rdma_attempt *attempt_new(struct rdma *rdma, const char *peer,
					const struct rdma_tickets *tickets, rdma_attempt_done *done,
					void *context, event_callback_fn timed_out)
{
	struct rdma_attempt *attempt = calloc(1, sizeof(*attempt));

	if (!attempt)
		return NULL;
	attempt->timer = host_timer_new(rdma->host, timed_out, attempt);
	if (!attempt->timer) {
		free(attempt);
		return NULL;
	}
	list_init(&attempt->node);
	attempt->rdma = rdma;
	snprintf(attempt->peer, sizeof(attempt->peer), "%s", peer);
	attempt->tickets = *tickets;
	attempt->done = done;
	attempt->context = context;
	return attempt;
}

/* Gives the connection its QP, and says in @private_data what that can take. */
static bool create_qp(struct rdma_attempt *attempt, bool verify_only,
		      struct private_data *private_data, struct cause *cause)
{
	struct connection *connection = attempt->connection;

	*private_data = (struct private_data){ .verify_only = true };
	if (connection_create_qp(connection, verify_only ? NULL : attempt->peer, cause))
		return false;
	if (!verify_only)
		attempt->data_path =
			data_path_new(connection, attempt->count > 0, private_data, cause);
	return verify_only || attempt->data_path;
}

static void dial_failed(void *owner, const char *cause);
static void dial_advanced(void *owner, const struct cm_event *event);

/* A failure is reported later, through dial_failed(). */
static void dial_current(struct rdma_attempt *attempt)
{
	static const struct connection_ops ops = { .advanced = dial_advanced,
						   .failed = dial_failed };
	struct rdma *rdma = attempt->rdma;
	struct sockaddr_storage remote;
	struct rdma_cm_id *id;

	drop_connection(attempt);
	attempt->connection = connection_new(rdma, NULL, &ops, attempt, &attempt->cause);
	set_timer(attempt, attempt->connection ? STEP_TIMEOUT_S : 0);
	if (!attempt->connection)
		return;
	id = attempt->connection->id;
	address_to_socket(&attempt->endpoints[attempt->current], &remote);
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &rdma->tos,
			    sizeof(rdma->tos)) ||
	    rdma_resolve_addr(id, NULL, (struct sockaddr *)&remote, RESOLVE_TIMEOUT_MS))
		connection_fail(attempt->connection,
				"no RDMA device here reaches that address (%s)", strerror(errno));
}

static void dial_failed(void *owner, const char *cause)
{
	struct rdma_attempt *attempt = owner;
	struct address_text endpoint = address_format(&attempt->endpoints[attempt->current]);

	log_debug(attempt->rdma->host->log, "rdma-dial", "%s at %s: %s", attempt->peer,
		  endpoint.text, cause);
	/* The first endpoint is the likeliest, so its failure says the most. */
	if (attempt->current == 0)
		cause_set(&attempt->cause, 0, "%s: %s", endpoint.text, cause);
	attempt->verified = false;
	if (++attempt->current < attempt->count)
		dial_current(attempt);
	else
		finish(attempt, NULL);
}

static void dial_timed_out(int fd, short what, void *context)
{
	struct rdma_attempt *attempt = context;

	(void)fd;
	(void)what;
	if (attempt->connection)
		dial_failed(attempt, "no answer over RDMA; check the fabric and any firewall");
	else
		finish(attempt, NULL);
}

static void resolve_route(struct rdma_attempt *attempt)
{
	struct connection *connection = attempt->connection;
	struct cause cause;

	connection->device = device_of_id(attempt->rdma, connection->id, &cause);
	if (!connection->device)
		connection_fail(connection, "%s", cause.text);
	else if (rdma_resolve_route(connection->id, RESOLVE_TIMEOUT_MS))
		connection_fail(connection, "cannot find a route over RDMA: %s", strerror(errno));
}

static void send_request(struct rdma_attempt *attempt)
{
	struct connection *connection = attempt->connection;
	unsigned char bytes[PRIVATE_DATA_BYTES];
	struct private_data private_data;
	struct cause cause;

	if (!create_qp(attempt, connection->device->iwarp && !attempt->verified, &private_data,
		       &cause)) {
		connection_fail(connection, "%s", cause.text);
		return;
	}
	private_data_encode(bytes, &private_data, attempt->tickets.connector,
			    &attempt->endpoints[attempt->current]);
	connection_request(connection, bytes);
}

static void take_answer(struct rdma_attempt *attempt, const struct cm_event *event)
{
	const struct address *endpoint = &attempt->endpoints[attempt->current];
	struct connection *connection = attempt->connection;
	struct private_data private_data;

	if (private_data_decode(event->private_data, &private_data, attempt->tickets.acceptor,
				endpoint) ||
	    private_data.verify_only != !attempt->data_path) {
		dial_failed(attempt, "whoever answered there did not show the peer's ticket");
	} else if (private_data.verify_only) {
		attempt->verified = true;
		dial_current(attempt);
	} else {
		data_path_set_peer_limits(attempt->data_path, &private_data);
		connection_confirm(connection);
		if (!connection->failed)
			succeed(attempt, endpoint);
	}
}

static void dial_advanced(void *owner, const struct cm_event *event)
{
	struct rdma_attempt *attempt = owner;

	set_timer(attempt, STEP_TIMEOUT_S);
	if (event->type == RDMA_CM_EVENT_ADDR_RESOLVED)
		resolve_route(attempt);
	else if (event->type == RDMA_CM_EVENT_ROUTE_RESOLVED)
		send_request(attempt);
	else if (event->type == RDMA_CM_EVENT_CONNECT_RESPONSE ||
		 event->type == RDMA_CM_EVENT_ESTABLISHED)
		take_answer(attempt, event);
}

int rdma_dial(struct rdma *rdma, const char *peer, const struct sockaddr_storage *endpoints,
	      size_t count, const struct rdma_tickets *tickets, rdma_attempt_done *done,
	      void *context, struct rdma_attempt **attempt, struct cause *cause)
{
	struct rdma_attempt *fresh =
		attempt_new(rdma, peer, tickets, done, context, dial_timed_out);

	if (!fresh)
		return cause_set(cause, -ENOMEM, "out of memory for an RDMA link");
	for (size_t i = 0; i < count && fresh->count < RDMA_ENDPOINTS_MAX; i++)
		fresh->count += address_from_socket(&fresh->endpoints[fresh->count], &endpoints[i]);
	if (!fresh->count) {
		rdma_attempt_cancel(fresh);
		return cause_set(cause, -EINVAL, "%s offers no RDMA address; see its log", peer);
	}
	dial_current(fresh);
	*attempt = fresh;
	return 0;
}

/* The connector may try another endpoint, so the attempt goes on waiting. */
static void accept_failed(void *owner, const char *cause)
{
	struct rdma_attempt *attempt = owner;

	if (attempt->data_path)
		cause_set(&attempt->cause, 0, "%s", cause);
	drop_connection(attempt);
}

static void accept_greeted(void *owner)
{
	struct rdma_attempt *attempt = owner;
	struct address peer = { 0 };

	address_from_socket(&peer, rdma_get_peer_addr(attempt->connection->id));
	succeed(attempt, &peer);
}

static void accept_request(struct rdma_attempt *attempt, const struct address *endpoint,
			   const struct cm_event *request, const struct private_data *theirs)
{
	static const struct connection_ops ops = { .woken = accept_greeted,
						   .failed = accept_failed };
	struct connection *connection;
	unsigned char bytes[PRIVATE_DATA_BYTES];
	struct private_data ours;

	/* The connector has one connection at a time, so it has left any earlier one. */
	drop_connection(attempt);
	connection = connection_new(attempt->rdma, request->id, &ops, attempt, &attempt->cause);
	attempt->connection = connection;
	if (connection)
		connection->device = device_of_id(attempt->rdma, request->id, &attempt->cause);
	if (!connection || !connection->device ||
	    !create_qp(attempt, theirs->verify_only, &ours, &attempt->cause)) {
		if (connection)
			rdma_reject(request->id, NULL, 0);
		finish(attempt, NULL);
		return;
	}
	if (attempt->data_path)
		data_path_set_peer_limits(attempt->data_path, theirs);
	private_data_encode(bytes, &ours, attempt->tickets.acceptor, endpoint);
	connection_accept(connection, request, bytes);
}

void attempts_admit(struct rdma *rdma, const struct address *endpoint,
		    const struct cm_event *request)
{
	struct address stranger = { 0 };
	struct private_data private_data;

	list_for_each(node, &rdma->expected) {
		struct rdma_attempt *attempt = container_of(node, struct rdma_attempt, node);

		if (!private_data_decode(request->private_data, &private_data,
					 attempt->tickets.connector, endpoint)) {
			accept_request(attempt, endpoint, request, &private_data);
			return;
		}
	}
	address_from_socket(&stranger, rdma_get_peer_addr(request->id));
	log_info(rdma->host->log, "rdma-refused",
		 "refused an RDMA connection from %s, which showed no current ticket",
		 address_format(&stranger).text);
	rdma_reject(request->id, NULL, 0);
	rdma_destroy_id(request->id);
}

static void expect_timed_out(int fd, short what, void *context)
{
	(void)fd;
	(void)what;
	finish(context, NULL);
}

int rdma_expect(struct rdma *rdma, const char *peer, const struct rdma_tickets *tickets,
		rdma_attempt_done *done, void *context, struct rdma_attempt **attempt,
		struct cause *cause)
{
	struct rdma_attempt *fresh =
		attempt_new(rdma, peer, tickets, done, context, expect_timed_out);

	if (!fresh)
		return cause_set(cause, -ENOMEM, "out of memory for an RDMA link");
	cause_set(&fresh->cause, 0,
		  "no RDMA connection came from %s; check the fabric and any firewall", peer);
	list_append(&rdma->expected, &fresh->node);
	set_timer(fresh, EXPECT_TIMEOUT_S);
	*attempt = fresh;
	return 0;
}

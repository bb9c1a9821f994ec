#include "engine/dial_negotiate.h"

#include <stdio.h>
#include <string.h>

#include "tcp/tcp.h"

/* How long RDMA may take to connect: while TCP waits its turn, and while nothing does. */
#define RDMA_TIMEOUT_NS (8 * NS_PER_S)
#define RDMA_ONLY_TIMEOUT_NS (30 * NS_PER_S)

_Static_assert(RDMA_TICKET_BYTES == HANDSHAKE_TICKET_BYTES, "the handshake makes the tickets");
_Static_assert(RDMA_ENDPOINTS_MAX <= HANDSHAKE_ENDPOINTS_MAX, "a note holds every endpoint");

static const struct handshake_hello *hello_of(const struct attempt *attempt,
					      enum handshake_role role)
{
	return role == attempt->role ? &attempt->handshake.self : &attempt->handshake.peer;
}

static bool requires_rdma(const struct attempt *attempt)
{
	return attempt->handshake.self.transport == HANDSHAKE_TRANSPORT_RDMA ||
	       attempt->handshake.peer.transport == HANDSHAKE_TRANSPORT_RDMA;
}

static bool tcp_is_allowed(const struct attempt *attempt)
{
	return !attempt->upgrade && !requires_rdma(attempt);
}

/* Whether the greetings rule RDMA out, and if so why. */
static bool lacks_rdma(const struct attempt *attempt, struct cause *why)
{
	for (int role = HANDSHAKE_CONNECTOR; role <= HANDSHAKE_ACCEPTOR; role++) {
		const struct handshake_hello *hello = hello_of(attempt, role);

		if (hello->flags & HANDSHAKE_HAS_RDMA)
			continue;
		if (hello->transport == HANDSHAKE_TRANSPORT_TCP)
			cause_set(why, 0, "node %s has transport: tcp", hello->node);
		else
			cause_set(why, 0, "node %s has no RDMA (%s)", hello->node, hello->no_rdma);
		return true;
	}
	return false;
}

bool dial_negotiate_check(struct attempt *attempt)
{
	const struct handshake_hello *connector = hello_of(attempt, HANDSHAKE_CONNECTOR);
	const struct handshake_hello *acceptor = hello_of(attempt, HANDSHAKE_ACCEPTOR);
	struct cause why;

	if (!settings_same_node(connector->dialled, acceptor->node))
		attempt_fail(
			attempt, FAILURE_WRONG_NODE,
			"node %s dialled the name %s at %s, but node %s answered; correct peers on the first, or the node setting of the second",
			connector->node, connector->dialled,
			dial_address_text(&connector->remote).text, acceptor->node);
	else if (settings_same_node(connector->node, acceptor->node))
		attempt_fail(
			attempt, FAILURE_REFUSED,
			"the daemon at %s has this node's own name, %s; give each daemon its own node setting",
			attempt->remote.text, attempt->handshake.self.node);
	else if (!handshake_version(&attempt->handshake))
		attempt_fail(
			attempt, FAILURE_REFUSED,
			"node %s speaks wire versions %u to %u, and node %s versions %u to %u; upgrade the older daemon",
			connector->node, connector->version_min, connector->version_max,
			acceptor->node, acceptor->version_min, acceptor->version_max);
	else if (requires_rdma(attempt) && lacks_rdma(attempt, &why))
		attempt_fail(
			attempt, FAILURE_REFUSED,
			"node %s has transport: rdma, but %s; set transport: auto on the first, or enable RDMA on both",
			(connector->transport == HANDSHAKE_TRANSPORT_RDMA ? connector : acceptor)
				->node,
			why.text);
	else
		return true;
	return false;
}

static bool send_text(struct attempt *attempt, enum handshake_note_type type, const char *text)
{
	struct handshake_note note = { .type = type };

	snprintf(note.text, sizeof(note.text), "%.255s", text);
	return attempt_send(attempt, &note);
}

static void describe(struct path *path, const struct cause *text)
{
	snprintf(path->description, sizeof(path->description), "%.255s", text->text);
}

static void finish_with_tcp(struct attempt *attempt)
{
	struct cause description;
	struct path *path;
	int err;

	event_del(&attempt->ready.event);
	err = tcp_path_new(attempt->dialler->host, attempt->fd, &path);
	if (err) {
		attempt_fail(attempt, FAILURE_TRANSIENT, "cannot set up the TCP path: %s",
			     strerror(-err));
		return;
	}
	attempt->fd = -1;
	cause_set(&description, 0, "TCP with %s, because %s", attempt->remote.text,
		  attempt->why_tcp.text);
	describe(path, &description);
	attempt->dialler->events->succeeded(attempt, path);
}

static void finish_with_rdma(struct attempt *attempt)
{
	struct path *path = attempt->pending.path;
	struct cause description;

	cause_set(&description, 0, "%s, because %s", path->description,
		  requires_rdma(attempt) ? "transport: rdma asks for it"
		  : attempt->upgrade	 ? "RDMA works again"
					 : "both nodes have RDMA");
	describe(path, &description);
	attempt->dialler->events->succeeded(attempt, path);
}

/* Each side has sent one result and heard one, so both come to the same end. */
static void finish_with_agreed_path(struct attempt *attempt)
{
	if (attempt->pending.path && attempt->peer_rdma_up) {
		finish_with_rdma(attempt);
		return;
	}
	pending_path_fini(&attempt->pending);
	if (tcp_is_allowed(attempt))
		finish_with_tcp(attempt);
	else
		attempt_fail(attempt, FAILURE_TRANSIENT, "%s", attempt->why_tcp.text);
}

static void send_result(struct attempt *attempt, enum handshake_note_type result, const char *cause)
{
	attempt_enter(attempt, ATTEMPT_RDMA_RESULT_SENT, DIAL_STAGE_NS);
	if (send_text(attempt, result, cause) && attempt->has_peer_result)
		finish_with_agreed_path(attempt);
}

static void note_rdma_failure(struct attempt *attempt, const char *node, const char *cause)
{
	if (!attempt->why_tcp.text[0])
		cause_set(&attempt->why_tcp, 0, "RDMA failed on node %s: %s", node, cause);
}

void dial_negotiate_give_up_rdma(struct attempt *attempt, const char *cause)
{
	if (attempt->rdma)
		rdma_attempt_cancel(attempt->rdma);
	attempt->rdma = NULL;
	note_rdma_failure(attempt, attempt->handshake.self.node, cause);
	send_result(attempt, HANDSHAKE_RDMA_DOWN, cause);
}

static void on_rdma_done(void *context, struct path *path, const char *cause)
{
	struct attempt *attempt = context;

	attempt->rdma = NULL;
	if (!path) {
		dial_negotiate_give_up_rdma(attempt, cause);
		return;
	}
	pending_path_init(&attempt->pending, path);
	send_result(attempt, HANDSHAKE_RDMA_UP, "");
}

/* Dials the endpoints of @offer, or as the acceptor expects a connection on them. */
static int start_rdma(struct attempt *attempt, const struct handshake_note *offer,
		      struct cause *cause)
{
	struct sockaddr_storage endpoints[HANDSHAKE_ENDPOINTS_MAX];
	const char *node = attempt->peer->link->saved.node;
	struct rdma *rdma = attempt->dialler->rdma;
	struct rdma_tickets tickets;

	handshake_ticket(&attempt->handshake, HANDSHAKE_CONNECTOR, tickets.connector);
	handshake_ticket(&attempt->handshake, HANDSHAKE_ACCEPTOR, tickets.acceptor);
	attempt_enter(attempt, ATTEMPT_RDMA_TRYING,
		      tcp_is_allowed(attempt) ? RDMA_TIMEOUT_NS : RDMA_ONLY_TIMEOUT_NS);
	if (attempt->role == HANDSHAKE_ACCEPTOR)
		return rdma_expect(rdma, node, &tickets, on_rdma_done, attempt, &attempt->rdma,
				   cause);

	for (size_t i = 0; i < offer->endpoint_count; i++)
		endpoints[i] = dial_address_unpack(&offer->endpoints[i], &attempt->local);
	return rdma_dial(rdma, node, endpoints, offer->endpoint_count, &tickets, on_rdma_done,
			 attempt, &attempt->rdma, cause);
}

/* Fills @offer and expects the connection, or says in attempt->why_tcp why not. */
static bool prepare_rdma(struct attempt *attempt, struct handshake_note *offer)
{
	struct sockaddr_storage endpoints[RDMA_ENDPOINTS_MAX];
	struct cause cause = { 0 };

	if (lacks_rdma(attempt, &attempt->why_tcp))
		return false;
	/* If this daemon is new, it was the restart that broke the path, and not RDMA. */
	if (tcp_is_allowed(attempt) && (attempt->handshake.peer.flags & HANDSHAKE_RDMA_FAILED) &&
	    attempt->peer->had_rdma) {
		cause_set(&attempt->why_tcp, 0,
			  "the RDMA path failed; it is retried in the background");
		return false;
	}

	offer->endpoint_count =
		(uint8_t)rdma_endpoints(attempt->dialler->rdma, &attempt->local, endpoints, &cause);
	for (size_t i = 0; i < offer->endpoint_count; i++)
		offer->endpoints[i] = dial_address_pack(&endpoints[i]);
	if (offer->endpoint_count && start_rdma(attempt, offer, &cause) == 0)
		return true;
	note_rdma_failure(attempt, attempt->handshake.self.node, cause.text);
	return false;
}

void dial_negotiate_decline(struct attempt *attempt, const char *reason)
{
	if (send_text(attempt, HANDSHAKE_DECLINE, reason))
		attempt_fail(attempt, FAILURE_TRANSIENT, "%s", reason);
}

void dial_negotiate_offer(struct attempt *attempt)
{
	struct handshake_note offer = { .type = HANDSHAKE_TRY_RDMA };

	if (prepare_rdma(attempt, &offer)) {
		attempt_send(attempt, &offer);
	} else if (tcp_is_allowed(attempt)) {
		attempt_enter(attempt, ATTEMPT_AWAIT_ECHO, DIAL_STAGE_NS);
		send_text(attempt, HANDSHAKE_USE_TCP, attempt->why_tcp.text);
	} else {
		dial_negotiate_decline(attempt, attempt->why_tcp.text);
	}
}

static void out_of_turn(struct attempt *attempt)
{
	attempt_fail(attempt, FAILURE_TRANSIENT,
		     "node %s broke the rules of the handshake; run the same release on both nodes",
		     attempt->handshake.peer.node);
}

static void receive_choice(struct attempt *attempt, const struct handshake_note *note)
{
	struct cause cause = { 0 };

	if (note->type == HANDSHAKE_DECLINE) {
		attempt_fail(attempt, FAILURE_TRANSIENT, "%s", note->text);
	} else if (note->type == HANDSHAKE_USE_TCP && tcp_is_allowed(attempt)) {
		cause_set(&attempt->why_tcp, 0, "%s", note->text);
		if (send_text(attempt, HANDSHAKE_USE_TCP, ""))
			finish_with_tcp(attempt);
	} else if (note->type == HANDSHAKE_TRY_RDMA && note->endpoint_count &&
		   !lacks_rdma(attempt, NULL)) {
		if (start_rdma(attempt, note, &cause))
			dial_negotiate_give_up_rdma(attempt, cause.text);
	} else {
		out_of_turn(attempt);
	}
}

static void receive_result(struct attempt *attempt, const struct handshake_note *note)
{
	attempt->has_peer_result = true;
	attempt->peer_rdma_up = note->type == HANDSHAKE_RDMA_UP;
	if (!attempt->peer_rdma_up)
		note_rdma_failure(attempt, attempt->handshake.peer.node, note->text);

	if (attempt->stage == ATTEMPT_RDMA_RESULT_SENT)
		finish_with_agreed_path(attempt);
	else if (!attempt->peer_rdma_up)
		dial_negotiate_give_up_rdma(attempt, "the other side gave up");
	else /* The peer waits for our result, but not for ever. */
		attempt_enter(attempt, ATTEMPT_RDMA_TRYING, DIAL_STAGE_NS / 2);
}

void dial_negotiate_receive(struct attempt *attempt, const struct handshake_note *note)
{
	bool is_result = note->type == HANDSHAKE_RDMA_UP || note->type == HANDSHAKE_RDMA_DOWN;

	if (attempt->stage == ATTEMPT_AWAIT_CHOICE)
		receive_choice(attempt, note);
	else if (attempt->stage == ATTEMPT_AWAIT_ECHO && note->type == HANDSHAKE_USE_TCP)
		finish_with_tcp(attempt);
	else if (attempt->stage >= ATTEMPT_RDMA_TRYING && is_result && !attempt->has_peer_result)
		receive_result(attempt, note);
	else
		out_of_turn(attempt);
}

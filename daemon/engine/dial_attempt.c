#include "engine/dial_attempt.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "wire/frame.h"

_Static_assert(sizeof(struct cluster_key) == HANDSHAKE_KEY_BYTES, "keys lie end to end");
_Static_assert(RP_NODE_NAME_BYTES == HANDSHAKE_TEXT_BYTES, "a greeting holds any name");

void attempt_fail(struct attempt *attempt, enum attempt_failure failure, const char *format, ...)
{
	struct cause cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.text, sizeof(cause.text), format, arguments);
	va_end(arguments);
	attempt->dialler->events->failed(attempt, failure, cause.text);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
	struct attempt *attempt = context;

	(void)fd;
	(void)what;
	if (attempt->stage == ATTEMPT_RDMA_TRYING)
		attempt->dialler->events->rdma_timed_out(
			attempt,
			"the RDMA connection was not made in time; check the RDMA network between the nodes");
	else if (attempt->stage == ATTEMPT_RESOLVING)
		attempt_fail(
			attempt, FAILURE_TRANSIENT,
			"looking up its address took too long; check DNS, or give the address under peers");
	else
		attempt_fail(
			attempt, FAILURE_TRANSIENT,
			"%s did not answer in time; check that its node is up and that no firewall is in the way",
			attempt->remote.text);
}

struct attempt *attempt_new(struct dialler *dialler, enum handshake_role role)
{
	struct attempt *attempt = calloc(1, sizeof(*attempt));

	if (!attempt)
		return NULL;
	attempt->dialler = dialler;
	attempt->role = role;
	attempt->fd = -1;
	list_init(&attempt->stranger_node);
	host_timer_init(&attempt->ready, dialler->host, NULL, NULL);
	host_timer_init(&attempt->deadline, dialler->host, on_deadline, attempt);
	return attempt;
}

bool attempt_add_stranger(struct attempt *attempt, const struct handshake_endpoint *remote)
{
	struct dialler *dialler = attempt->dialler;
	struct table_entry *entry;
	uint64_t key[2];

	memcpy(key, remote->address, sizeof(key));
	entry = table_find(&dialler->sources, key[0], key[1]);
	if (entry) {
		attempt->source = container_of(entry, struct dial_source, entry);
	} else {
		attempt->source = calloc(1, sizeof(*attempt->source));
		if (!attempt->source)
			return false;
		table_insert(&dialler->sources, &attempt->source->entry, key[0], key[1]);
	}
	attempt->source->strangers++;
	dialler->stranger_count++;
	list_append(&dialler->strangers, &attempt->stranger_node);
	return true;
}

/* Harmless if @attempt is no stranger. */
static void remove_stranger(struct attempt *attempt)
{
	struct dialler *dialler = attempt->dialler;
	struct dial_source *source = attempt->source;

	if (!source)
		return;
	attempt->source = NULL;
	list_remove(&attempt->stranger_node);
	dialler->stranger_count--;
	if (--source->strangers)
		return;
	table_remove(&dialler->sources, &source->entry);
	free(source);
}

void attempt_disconnect(struct attempt *attempt)
{
	event_del(&attempt->ready.event);
	if (attempt->fd >= 0)
		close(attempt->fd);
	attempt->fd = -1;
	handshake_fini(&attempt->handshake);
}

void attempt_set_peer(struct attempt *attempt, struct dial_peer *peer)
{
	attempt->peer = peer;
	link_hold(peer->link);
}

void attempt_free(struct attempt *attempt)
{
	struct dial_peer *peer = attempt->peer;

	if (peer && peer->current == attempt)
		peer->current = NULL;
	if (peer && peer->parked == attempt)
		peer->parked = NULL;
	if (peer)
		link_put(peer->link);
	remove_stranger(attempt);
	if (attempt->rdma)
		rdma_attempt_cancel(attempt->rdma);
	pending_path_fini(&attempt->pending);
	attempt_disconnect(attempt);
	event_del(&attempt->deadline.event);
	free(attempt);
}

void attempt_enter(struct attempt *attempt, enum attempt_stage stage, uint64_t limit_ns)
{
	attempt->stage = stage;
	dial_timer_set(&attempt->deadline.event, limit_ns);
}

/* A whole handshake is smaller than the least socket buffer, so a send is never short. */
static int transmit(struct attempt *attempt)
{
	size_t length = attempt->handshake.output_length;
	ssize_t sent;

	if (!length)
		return 0;
	attempt->handshake.output_length = 0;
	sent = send(attempt->fd, attempt->handshake.output, length, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return -errno;
	return (size_t)sent == length ? 0 : -ENOBUFS;
}

/* Ends the attempt if @err is an error of its socket. */
static bool check_io(struct attempt *attempt, int err)
{
	if (err)
		attempt_fail(
			attempt, FAILURE_TRANSIENT,
			"the connection with %s ended during the handshake (%s); see the log of the daemon there",
			attempt->remote.text, strerror(-err));
	return !err;
}

bool attempt_send(struct attempt *attempt, const struct handshake_note *note)
{
	handshake_send(&attempt->handshake, note);
	return check_io(attempt, transmit(attempt));
}

static void reject(struct attempt *attempt, int err)
{
	const struct handshake *handshake = &attempt->handshake;

	if (err == -EKEYREJECTED)
		attempt_fail(
			attempt, FAILURE_REFUSED,
			"node %s (%s) and node %s do not hold the same cluster key; give every node the same key_file",
			handshake->peer.node, attempt->remote.text, handshake->self.node);
	else if (err == -EADDRNOTAVAIL)
		attempt_fail(
			attempt, FAILURE_REFUSED,
			"node %s sees a connection between %s and %s, but node %s one between %s and %s; link them without address translation or a proxy",
			handshake->peer.node, dial_address_text(&handshake->peer.local).text,
			dial_address_text(&handshake->peer.remote).text, handshake->self.node,
			attempt->remote.text, dial_address_text(&handshake->self.local).text);
	else
		attempt_fail(
			attempt, FAILURE_TRANSIENT,
			"%s does not speak Ringpost's handshake; check the addresses and ports under peers",
			attempt->remote.text);
}

static void authenticated(struct attempt *attempt)
{
	remove_stranger(attempt);
	attempt->dialler->events->authenticated(attempt);
}

/* Reads no further than the message in hand: what follows the last one belongs to the path. */
static bool receive(struct attempt *attempt)
{
	unsigned char bytes[HANDSHAKE_MESSAGE_BYTES];
	struct handshake_note note;
	int event, err;
	ssize_t got;

	got = recv(attempt->fd, bytes, handshake_wanted(&attempt->handshake), MSG_DONTWAIT);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return false;
	if (got <= 0)
		return check_io(attempt, got ? -errno : -ECONNRESET);

	event = handshake_feed(&attempt->handshake, bytes, (size_t)got, &note);
	err = transmit(attempt);
	if (event < 0)
		reject(attempt, event);
	else if (!check_io(attempt, err))
		return false;
	else if (event == HANDSHAKE_AUTHENTICATED)
		authenticated(attempt);
	else if (event == HANDSHAKE_NOTE)
		attempt->dialler->events->note_received(attempt, &note);
	return event == HANDSHAKE_MORE;
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
	struct attempt *attempt = context;

	(void)fd;
	(void)what;
	if (attempt->stage == ATTEMPT_CONNECTING) {
		attempt->dialler->events->connect_ended(attempt);
		return;
	}
	/* Two messages at most pass without an event. */
	while (receive(attempt))
		;
}

bool attempt_watch(struct attempt *attempt, short what)
{
	event_del(&attempt->ready.event);
	host_event_init(&attempt->ready, attempt->dialler->host, attempt->fd,
			(short)(what | EV_PERSIST), on_ready, attempt);
	return check_io(attempt, event_add(&attempt->ready.event, NULL) < 0 ? -ENOMEM : 0);
}

static void describe_transport(const struct dialler *dialler, struct handshake_hello *hello)
{
	static const uint8_t transports[] = {
		[TRANSPORT_AUTO] = HANDSHAKE_TRANSPORT_AUTO,
		[TRANSPORT_RDMA] = HANDSHAKE_TRANSPORT_RDMA,
		[TRANSPORT_TCP] = HANDSHAKE_TRANSPORT_TCP,
	};

	hello->transport = transports[dialler->settings->transport];
	if (!dialler->rdma)
		snprintf(hello->no_rdma, sizeof(hello->no_rdma), "%.255s", dialler->no_rdma);
	else if (hello->transport != HANDSHAKE_TRANSPORT_TCP)
		hello->flags |= HANDSHAKE_HAS_RDMA;
}

static void describe_purpose(const struct attempt *attempt, struct handshake_hello *hello)
{
	const struct link *link = attempt->peer->link;

	memcpy(hello->dialled, link->saved.node, sizeof(hello->dialled));
	if (attempt->upgrade)
		hello->flags |= HANDSHAKE_UPGRADE;
	else if (attempt->peer->had_rdma && link->error.text[0])
		hello->flags |= HANDSHAKE_RDMA_FAILED;
}

static int describe_connection(struct attempt *attempt, struct handshake_hello *hello)
{
	struct sockaddr_storage local = { 0 }, remote = { 0 };
	socklen_t local_bytes = sizeof(local), remote_bytes = sizeof(remote);

	if (getsockname(attempt->fd, (struct sockaddr *)&local, &local_bytes) < 0 ||
	    getpeername(attempt->fd, (struct sockaddr *)&remote, &remote_bytes) < 0 ||
	    setsockopt(attempt->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
		return -errno;
	hello->local = dial_address_pack(&local);
	hello->remote = dial_address_pack(&remote);
	attempt->local = dial_address_unpack(&hello->local, &local);
	return 0;
}

void attempt_start_handshake(struct attempt *attempt)
{
	const struct dialler *dialler = attempt->dialler;
	const struct settings *settings = dialler->settings;
	struct handshake_hello hello = {
		.version_min = WIRE_VERSION,
		.version_max = WIRE_VERSION,
		.features = WIRE_FEATURES,
		.incarnation = state_incarnation(dialler->core->state),
	};

	attempt_enter(attempt, ATTEMPT_HANDSHAKING, DIAL_STAGE_NS);
	if (!check_io(attempt,
		      settings->key_count ? describe_connection(attempt, &hello) : -ENOKEY))
		return;
	randombytes_buf(hello.nonce, sizeof(hello.nonce));
	memcpy(hello.node, dialler->core->settings.node, sizeof(hello.node));
	describe_transport(dialler, &hello);
	if (attempt->role == HANDSHAKE_CONNECTOR)
		describe_purpose(attempt, &hello);

	handshake_init(&attempt->handshake, attempt->role, &hello, settings->keys,
		       settings->key_count);
	if (attempt_watch(attempt, EV_READ))
		check_io(attempt, transmit(attempt));
}

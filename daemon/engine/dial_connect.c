#include "engine/dial_connect.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "engine/dial_listen.h"

#define LOOKUP_NS (20 * NS_PER_S)
#define CONNECT_NS (4 * NS_PER_S) /* while there is another address to try */

/* A peer has one at most, so a name server that hangs cannot make them pile up. */
struct dial_lookup {
	struct job job;
	struct dial_peer *peer; /* NULL once nobody wants the answer */
	struct endpoint endpoint;
	struct dial_addresses addresses;
	int result;
};

static int open_socket(struct dialler *dialler, int family)
{
	for (;;) {
		int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		int err = errno;

		if (fd >= 0)
			return fd;
		if ((err != EMFILE && err != ENFILE) || !dial_listen_evict(dialler))
			return -err;
	}
}

static void connect_failed(struct attempt *attempt, int err)
{
	const char *remedy = "check the network, and the address under peers";

	if (err == ECONNREFUSED)
		remedy =
			"start ringpostd there, with a key_file, or correct the address under peers";
	else if (err == EMFILE)
		remedy = "raise this daemon's limit on open files";
	attempt_fail(attempt, FAILURE_TRANSIENT, "cannot connect to %s: %s; %s",
		     attempt->remote.text, strerror(err), remedy);
}

void dial_connect_next(struct attempt *attempt)
{
	const struct sockaddr_storage *address =
		&attempt->addresses.list[attempt->addresses_tried++];
	struct handshake_endpoint endpoint = dial_address_pack(address);
	bool last = attempt->addresses_tried == attempt->addresses.count;
	int fd;

	attempt_disconnect(attempt);
	attempt->remote = dial_address_text(&endpoint);
	attempt_enter(attempt, ATTEMPT_CONNECTING, last ? DIAL_STAGE_NS : CONNECT_NS);
	fd = open_socket(attempt->dialler, address->ss_family);
	if (fd < 0) {
		connect_failed(attempt, -fd);
		return;
	}
	attempt->fd = fd;
	/* Lest this connection keep a daemon on the same machine from listening on its port. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (connect(fd, (const struct sockaddr *)address, dial_address_bytes(address)) < 0 &&
	    errno != EINPROGRESS)
		connect_failed(attempt, errno);
	else
		attempt_watch(attempt, EV_WRITE);
}

void dial_connect_finish(struct attempt *attempt)
{
	socklen_t length = sizeof(int);
	int err = 0;

	if (getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &err, &length) < 0)
		err = errno;
	if (err)
		connect_failed(attempt, err);
	else
		attempt_start_handshake(attempt);
}

static void lookup_run(struct job *job)
{
	struct dial_lookup *lookup = container_of(job, struct dial_lookup, job);

	lookup->result = dial_address_resolve(&lookup->endpoint, false, &lookup->addresses);
}

static void lookup_done(struct job *job)
{
	struct dial_lookup *lookup = container_of(job, struct dial_lookup, job);
	struct attempt *attempt = lookup->peer ? lookup->peer->current : NULL;

	if (lookup->peer)
		lookup->peer->lookup = NULL;
	if (attempt && attempt->stage == ATTEMPT_RESOLVING) {
		attempt->addresses = lookup->addresses;
		if (lookup->result)
			attempt_fail(
				attempt, FAILURE_TRANSIENT,
				"cannot resolve %s: %s; correct the name, or give the address under peers",
				lookup->endpoint.host, gai_strerror(lookup->result));
		else
			dial_connect_next(attempt);
	}
	free(lookup);
}

void dial_connect_abandon_lookup(struct dial_peer *peer)
{
	if (peer->lookup)
		peer->lookup->peer = NULL;
	peer->lookup = NULL;
}

static void look_up(struct attempt *attempt, const struct endpoint *endpoint)
{
	struct host *host = attempt->dialler->host;
	struct dial_peer *peer = attempt->peer;
	struct dial_lookup *lookup = peer->lookup;

	attempt_enter(attempt, ATTEMPT_RESOLVING, LOOKUP_NS);
	if (lookup && lookup->endpoint.port == endpoint->port &&
	    strcmp(lookup->endpoint.host, endpoint->host) == 0)
		return;
	dial_connect_abandon_lookup(peer);

	lookup = malloc(sizeof(*lookup));
	if (!lookup) {
		attempt_fail(attempt, FAILURE_TRANSIENT,
			     "there is no memory to look up its address");
		return;
	}
	*lookup = (struct dial_lookup){
		.job = { .run = lookup_run, .done = lookup_done },
		.peer = peer,
		.endpoint = *endpoint,
	};
	list_init(&lookup->job.node);
	peer->lookup = lookup;
	host->submit(host, JOB_LOOKUP, &lookup->job);
}

void dial_connect_start(struct attempt *attempt)
{
	const struct settings *settings = attempt->dialler->settings;
	const char *node = attempt->peer->link->saved.node;
	const struct peer_setting *setting = settings_find_peer(settings, node);
	struct endpoint endpoint;

	if (!settings->key_count) {
		attempt_fail(
			attempt, FAILURE_REFUSED,
			"this daemon has no cluster key, so it serves its own node only; set key_file");
		return;
	}
	if (!setting) {
		attempt_fail(
			attempt, FAILURE_TRANSIENT,
			"node %s is not under peers, so it can dial this node but cannot be dialled; add it there",
			node);
		return;
	}
	endpoint = setting->endpoint;
	if (!endpoint.host[0])
		memcpy(endpoint.host, setting->node, sizeof(endpoint.host));
	if (dial_address_resolve(&endpoint, true, &attempt->addresses) == 0)
		dial_connect_next(attempt);
	else
		look_up(attempt, &endpoint);
}

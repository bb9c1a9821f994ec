#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "engine/dial_internal.h"

#define STRANGERS_MAX 1024
#define STRANGERS_SHARE 4 /* they may hold this fraction of the descriptors */
#define ACCEPTS_PER_TURN 8
#define PAUSE_NS (100 * NS_PER_MS)

/* An address that strangers have come from. */
struct dial_source {
	struct table_entry entry;
	size_t strangers;
};

static int listen_on(const struct sockaddr_storage *address)
{
	int fd = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int err;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    (address->ss_family != AF_INET6 ||
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) == 0) &&
	    bind(fd, (const struct sockaddr *)address, dial_address_bytes(address)) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static int listen_at(const struct endpoint *endpoint, const char *key, struct cause *cause)
{
	struct dial_addresses addresses;
	struct handshake_endpoint tried = { 0 };
	int result = dial_address_resolve(endpoint, false, &addresses);

	if (result)
		return cause_set(cause, -EADDRNOTAVAIL,
				 "cannot resolve %s: %s; set %s to an address of this node",
				 endpoint->host, gai_strerror(result), key);
	for (size_t i = 0; i < addresses.count; i++) {
		tried = dial_address_pack(&addresses.list[i]);
		result = listen_on(&addresses.list[i]);
		if (result >= 0)
			return result;
		if (result == -EADDRINUSE)
			break;
	}
	return cause_set(cause, result, "cannot listen on %s: %s; %sset %s to %s",
			 dial_address_text(&tried).text, strerror(-result),
			 result == -EADDRINUSE ? "stop what uses that port, or " : "", key,
			 result == -EADDRINUSE ? "another"
					       : "an address of this node and a port above 1023");
}

int dialler_listen_at(const struct endpoint *endpoint, const char *key, struct cause *cause)
{
	const struct endpoint any_six = { "::", endpoint->port };
	const struct endpoint any_four = { "0.0.0.0", endpoint->port };
	int result;

	if (endpoint->host[0])
		return listen_at(endpoint, key, cause);
	result = listen_at(&any_six, key, cause);
	return result >= 0 || result == -EADDRINUSE ? result : listen_at(&any_four, key, cause);
}

int dialler_listen(const struct settings *settings, struct cause *cause)
{
	return dialler_listen_at(&settings->listen, "listen", cause);
}

void dial_listen_forget(struct attempt *attempt)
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

/* The oldest from the busiest source: a flood pushes out its own connections, not a real peer's. */
bool dial_listen_evict(struct dialler *dialler)
{
	struct attempt *victim = NULL;

	list_for_each(node, &dialler->strangers) {
		struct attempt *attempt = container_of(node, struct attempt, stranger_node);

		if (!victim || attempt->source->strangers > victim->source->strangers)
			victim = attempt;
	}
	if (!victim)
		return false;
	log_warning(
		dialler->host->log, "handshake-evicted",
		"dropped the connection from %s, one of %zu from there that have not authenticated; find what opens them",
		victim->remote.text, victim->source->strangers);
	attempt_free(victim);
	return true;
}

static bool remember(struct attempt *attempt, const struct handshake_endpoint *remote)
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

static size_t stranger_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0)
		return STRANGERS_MAX;
	return min_u64(files.rlim_cur / STRANGERS_SHARE, STRANGERS_MAX);
}

static void welcome(struct dialler *dialler, int fd, const struct sockaddr_storage *address)
{
	struct handshake_endpoint remote = dial_address_pack(address);
	struct attempt *attempt;

	if (dialler->stranger_count >= stranger_limit())
		dial_listen_evict(dialler);
	attempt = attempt_new(dialler, HANDSHAKE_ACCEPTOR);
	if (!attempt) {
		close(fd);
		return;
	}
	attempt->fd = fd;
	attempt->remote = dial_address_text(&remote);
	if (remember(attempt, &remote))
		attempt_greet(attempt);
	else
		attempt_free(attempt);
}

/* The listener stays readable, so it has to be ignored for a while. */
static void pause_listening(struct dialler *dialler, int err)
{
	log_error(dialler->host->log, "accept-failed", "cannot accept a peer's connection: %s%s",
		  strerror(err), err == EMFILE ? "; raise this daemon's limit on open files" : "");
	event_del(&dialler->incoming.event);
	dial_timer_set(&dialler->resume.event, PAUSE_NS);
}

static void on_incoming(evutil_socket_t listener, short what, void *context)
{
	struct dialler *dialler = context;

	(void)what;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		struct sockaddr_storage address = { 0 };
		socklen_t length = sizeof(address);
		int fd = accept4(listener, (struct sockaddr *)&address, &length,
				 SOCK_NONBLOCK | SOCK_CLOEXEC);
		int err = errno;

		if (fd >= 0) {
			welcome(dialler, fd, &address);
			continue;
		}
		/* EMFILE comes also when nobody waits; only at the first try is somebody known to.
		 */
		if (i > 0 || err == EAGAIN || err == EINTR || err == ECONNABORTED)
			return;
		if ((err != EMFILE && err != ENFILE) || !dial_listen_evict(dialler))
			pause_listening(dialler, err);
		return;
	}
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
	struct dialler *dialler = context;

	(void)fd;
	(void)what;
	if (event_add(&dialler->incoming.event, NULL) < 0)
		dial_timer_set(&dialler->resume.event, PAUSE_NS);
}

int dial_listen_start(struct dialler *dialler)
{
	struct host *host = dialler->host;

	list_init(&dialler->strangers);
	randombytes_buf(&dialler->sources.seed, sizeof(dialler->sources.seed));
	host_timer_init(&dialler->resume, host, on_resume, dialler);
	host_event_init(&dialler->incoming, host, dialler->listener, EV_READ | EV_PERSIST,
			on_incoming, dialler);
	return dialler->listener >= 0 && event_add(&dialler->incoming.event, NULL) < 0 ? -ENOMEM
										       : 0;
}

void dial_listen_stop(struct dialler *dialler)
{
	event_del(&dialler->incoming.event);
	event_del(&dialler->resume.event);
	list_for_each(node, &dialler->strangers)
		attempt_free(container_of(node, struct attempt, stranger_node));
}

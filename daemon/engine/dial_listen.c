#include "engine/dial_listen.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define STRANGERS_MAX 1024
#define STRANGERS_SHARE 4 /* they may hold this fraction of the descriptors */
#define ACCEPTS_PER_TURN 8
#define PAUSE_NS (100 * NS_PER_MS)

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

static size_t stranger_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0)
		return STRANGERS_MAX;
	return min_u64(files.rlim_cur / STRANGERS_SHARE, STRANGERS_MAX);
}

static void accept_stranger(struct dialler *dialler, int fd, const struct sockaddr_storage *address)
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
	if (attempt_add_stranger(attempt, &remote))
		attempt_start_handshake(attempt);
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
			accept_stranger(dialler, fd, &address);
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

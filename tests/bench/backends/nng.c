/* A pair of NNG sockets, with queues as deep as ZeroMQ's are by default. */
#include <limits.h>
#include <nng/nng.h>
#include <nng/protocol/pair0/pair.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/harness.h"

#define QUEUE_MESSAGES 1000

struct backend {
	const struct job *job;
	nng_socket socket;
	nng_msg *received;
};

static void check(int err, const char *what)
{
	if (err)
		die(what, nng_strerror(err));
}

static void publish(struct backend *backend)
{
	char url[PATH_MAX] = "tcp://127.0.0.1:0";
	nng_listener listener;
	int port;

	if (backend->job->route == ROUTE_SHM)
		snprintf(url, sizeof(url), "ipc://%s/socket", backend->job->directory);
	check(nng_listen(backend->socket, url, &listener, 0), url);
	if (backend->job->route == ROUTE_TCP) {
		check(nng_listener_get_int(listener, NNG_OPT_TCP_BOUND_PORT, &port), url);
		snprintf(url, sizeof(url), "tcp://127.0.0.1:%d", port);
	}
	rendezvous_put(backend->job, url, strlen(url) + 1);
}

struct backend *backend_open(const struct job *job)
{
	struct backend *backend = allocate(sizeof(*backend));
	char url[PATH_MAX];

	backend->job = job;
	check(nng_pair0_open(&backend->socket), "opening");
	check(nng_socket_set_size(backend->socket, NNG_OPT_RECVMAXSZ, 0), "lifting the size limit");
	check(nng_socket_set_int(backend->socket, NNG_OPT_SENDBUF, QUEUE_MESSAGES), "sizing");
	check(nng_socket_set_int(backend->socket, NNG_OPT_RECVBUF, QUEUE_MESSAGES), "sizing");
	if (job->serves) {
		publish(backend);
	} else {
		rendezvous_get(job, url, sizeof(url));
		check(nng_dial(backend->socket, url, NULL, 0), url);
	}
	return backend;
}

void backend_send(struct backend *backend, const void *message)
{
	check(nng_send(backend->socket, (void *)message, backend->job->message_bytes, 0),
	      "sending");
}

const void *backend_receive(struct backend *backend)
{
	if (backend->received)
		nng_msg_free(backend->received);
	check(nng_recvmsg(backend->socket, &backend->received, 0), "receiving");
	expect_length(backend->job, nng_msg_len(backend->received));
	return nng_msg_body(backend->received);
}

void backend_finish(struct backend *backend)
{
	while (!rendezvous_leave(backend->job))
		usleep(1000);
	nng_close(backend->socket);
}

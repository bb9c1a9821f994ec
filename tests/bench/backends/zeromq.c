/* A pair of ZeroMQ sockets with default options. Messages are received without a copy. */
#include <limits.h>
#include <stdio.h>
#include <zmq.h>

#include "bench/harness.h"

struct backend {
	const struct job *job;
	void *context, *socket;
	zmq_msg_t received;
};

static void check(int result, const char *what)
{
	if (result < 0)
		die(what, zmq_strerror(zmq_errno()));
}

struct backend *backend_open(const struct job *job)
{
	struct backend *backend = allocate(sizeof(*backend));
	char url[PATH_MAX] = "tcp://127.0.0.1:*";
	size_t length = sizeof(url);

	backend->job = job;
	backend->context = zmq_ctx_new();
	backend->socket = zmq_socket(backend->context, ZMQ_PAIR);
	zmq_msg_init(&backend->received);
	if (!job->serves) {
		rendezvous_get(job, url, sizeof(url));
		check(zmq_connect(backend->socket, url), url);
		return backend;
	}
	if (job->route == ROUTE_SHM)
		snprintf(url, sizeof(url), "ipc://%s/socket", job->directory);
	check(zmq_bind(backend->socket, url), url);
	check(zmq_getsockopt(backend->socket, ZMQ_LAST_ENDPOINT, url, &length), url);
	rendezvous_put(job, url, length);
	return backend;
}

void backend_send(struct backend *backend, const void *message)
{
	check(zmq_send(backend->socket, message, backend->job->message_bytes, 0), "sending");
}

const void *backend_receive(struct backend *backend)
{
	check(zmq_msg_recv(&backend->received, backend->socket, 0), "receiving");
	expect_length(backend->job, zmq_msg_size(&backend->received));
	return zmq_msg_data(&backend->received);
}

void backend_finish(struct backend *backend)
{
	zmq_msg_close(&backend->received);
	zmq_close(backend->socket);
	zmq_ctx_term(backend->context);
}

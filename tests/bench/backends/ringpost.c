/* One channel with default options. The daemon is the one that $RINGPOST_SOCKET names. */
#include <ringpost.h>
#include <stdio.h>
#include <string.h>

#include "bench/harness.h"

struct backend {
	const struct job *job;
	struct rp_client *client;
	struct rp_channel *channel;
};

static void check(int err, const char *what)
{
	if (err)
		die(what, rp_last_error());
}

struct backend *backend_open(const struct job *job)
{
	struct backend *backend = allocate(sizeof(*backend));
	const char *port = basename(job->directory);
	struct rp_listener *listener;
	char address[512];

	backend->job = job;
	check(rp_connect(NULL, &backend->client), "connecting");
	if (job->serves) {
		check(rp_listen(backend->client, port, NULL, &listener), "listening");
		check(rp_accept(listener, -1, &backend->channel), "accepting");
	} else {
		snprintf(address, sizeof(address), "%s/%s", job->node, port);
		check(rp_open(backend->client, address, NULL, -1, &backend->channel), "opening");
	}
	return backend;
}

void backend_send(struct backend *backend, const void *message)
{
	check(rp_send(backend->channel, 0, message, backend->job->message_bytes, -1), "sending");
}

const void *backend_receive(struct backend *backend)
{
	struct rp_message message;

	check(rp_recv(backend->channel, &message, -1), "receiving");
	expect_length(backend->job, message.length);
	return message.data;
}

void backend_finish(struct backend *backend)
{
	rp_disconnect(backend->client);
}

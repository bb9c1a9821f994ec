/* ringpostctl bench serve: starts a worker for each channel that a director opens. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/bench/options.h"
#include "ctl/bench/worker.h"

#define REAP_MS 100

static int serve(const struct invocation *invocation, struct rp_listener *listener)
{
	struct workers workers = LIST_HEAD_INITIALIZER(workers);
	bool once = command_option(invocation, "once");
	int status = EXIT_SUCCESS;

	do {
		struct rp_channel *hello_channel;
		int err = rp_accept(listener, LIST_EMPTY(&workers) ? -1 : REAP_MS, &hello_channel);

		if (err && err != -ETIMEDOUT && err != -EINTR)
			status = fail("%s", rp_last_error());
		if (!err) {
			err = workers_add(&workers, invocation->socket, hello_channel);
			if (err)
				fail("cannot start a worker: %s", strerror(-err));
		}
		workers_reap(&workers, false);
	} while (!status && !(once && LIST_EMPTY(&workers)));
	rp_unlisten(listener);
	workers_reap(&workers, true);
	return status;
}

static int run_serve(const struct invocation *invocation)
{
	const char *given = command_option(invocation, "port"), *port = given ? given : WORKER_PORT;
	struct rp_listener *listener;
	struct rp_client *client;
	int err, status;

	if (rp_connect(invocation->socket, &client))
		return fail("%s", rp_last_error());
	err = rp_listen(client, port, NULL, &listener);
	if (err == -EADDRINUSE)
		status = fail(
			"this user has port \"%s\" on this node already; one \"bench serve\" is enough for any number of runs, or choose another with --port",
			port);
	else
		status = err ? fail("%s", rp_last_error()) : serve(invocation, listener);
	rp_disconnect(client);
	return status;
}

const struct command command_bench_serve = {
	.name = "bench serve",
	.summary = "Work for this user's runs of \"ringpostctl bench\"",
	.details = "Start one on each node, by hand or with srun. It runs until it is stopped.",
	.options = { { "once", 0, NULL, "exit after the first run" },
		     { "port", 0, "PORT", "where to listen (" WORKER_PORT ")" } },
	.run = run_serve,
};

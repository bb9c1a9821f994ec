#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/io.h"
#include "ringpost.h"

/* Each receive releases the message before it, so output is not buffered: it could be lost. */
static int print_messages(struct rp_channel *channel, const char *ending)
{
	for (;;) {
		struct rp_message message;
		int err = rp_recv(channel, &message, -1);

		if (err == -ESHUTDOWN)
			return EXIT_SUCCESS;
		if (err == -EINTR)
			continue;
		if (err == -ECONNRESET)
			return fail(
				"the sender failed, or the channel was reset, so the output is incomplete; receive and send again");
		if (err)
			return fail("%s", rp_last_error());
		err = write_all(STDOUT_FILENO, message.data, message.length, ending);
		if (err) {
			rp_abort(channel);
			return fail("cannot write to standard output: %s", strerror(-err));
		}
	}
}

static int accept_one(const struct invocation *invocation, struct rp_client *client,
		      struct rp_channel **channel)
{
	struct rp_listen_options options = { .size = sizeof(options),
					     .allow = command_option(invocation, "allow") };
	struct rp_listener *listener;
	int err = rp_listen(client, invocation->operand, &options, &listener);

	if (err)
		return err;
	do
		err = rp_accept(listener, -1, channel);
	while (err == -EINTR);
	if (!err)
		rp_unlisten(listener);
	return err;
}

static int run_recv(const struct invocation *invocation)
{
	struct rp_channel *channel;
	struct rp_client *client;
	int err, status;

	signal(SIGPIPE, SIG_IGN);
	if (rp_connect(invocation->socket, &client))
		return fail("%s", rp_last_error());
	err = accept_one(invocation, client, &channel);
	if (err)
		status = fail("%s", rp_last_error());
	else
		status = print_messages(channel, command_option(invocation, "raw") ? "" : "\n");
	rp_disconnect(client);
	return err == -EINVAL ? EXIT_USAGE : status;
}

const struct command command_recv = {
	.name = "recv",
	.operand = "PORT",
	.summary = "Accept one channel, and print its messages, a line each",
	.details = "The exit status is 0 only at a clean end of the stream.",
	.options = { { "raw", 0, NULL, "print the bytes unchanged, with no newlines added" },
		     { "allow", 0, "LIST", "also admit these users: \"alice,@group\" or \"*\"" } },
	.run = run_recv,
};

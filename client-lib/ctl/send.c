#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/progress.h"
#include "internal/layout.h"
#include "ringpost.h"

#define READ_BYTES ((size_t)64 << 10)
#define LINE_MAX_BYTES RP_MESSAGE_DEFAULT_MAX_BYTES

struct sender {
	struct rp_channel *channel;
	bool raw;
	char *buffer; /* starts with the @held bytes of a line that has not ended yet */
	size_t held, capacity;
	struct progress progress;
};

static bool is_wait(int err)
{
	return err == -ETIMEDOUT || err == -EINTR || err == -EAGAIN;
}

/* These all return an exit status, and have printed the cause of a failure. */

static int sender_fail(struct sender *sender, const char *what, const char *cause)
{
	progress_clear(&sender->progress);
	return fail("%s%s", what, cause);
}

static int channel_status(struct sender *sender, int err)
{
	if (err == -ECONNRESET || err == -EPIPE)
		return sender_fail(sender, "the receiver ended, or the channel was reset, ",
				   "before everything was consumed; start it and send again");
	return err ? sender_fail(sender, "", rp_last_error()) : EXIT_SUCCESS;
}

static int send_message(struct sender *sender, const char *data, size_t length)
{
	size_t done = 0;
	int err;

	while (is_wait(
		err = rp_send_part(sender->channel, 0, data, length, &done, PROGRESS_PERIOD_MS)))
		progress_show(&sender->progress, "waiting for the receiver");
	sender->progress.bytes += length + !sender->raw;
	return channel_status(sender, err);
}

/* Sends the lines that end within @fresh more bytes, and holds the rest. */
static int send_lines(struct sender *sender, size_t fresh)
{
	char *line = sender->buffer, *search = line + sender->held, *end = search + fresh;
	char *newline;

	while ((newline = memchr(search, '\n', (size_t)(end - search)))) {
		if (send_message(sender, line, (size_t)(newline - line)))
			return EXIT_FAILURE;
		line = search = newline + 1;
	}
	sender->held = (size_t)(end - line);
	if (line != sender->buffer)
		memmove(sender->buffer, line, sender->held);
	return EXIT_SUCCESS;
}

static int make_room(struct sender *sender)
{
	size_t capacity = sender->held + sender->held / 2 + 2 * READ_BYTES;
	char *buffer;

	if (sender->held > LINE_MAX_BYTES)
		return sender_fail(sender, "a line is longer than 1 GiB; ", "send it with --raw");
	if (sender->capacity - sender->held >= READ_BYTES)
		return EXIT_SUCCESS;
	buffer = realloc(sender->buffer, capacity);
	if (!buffer)
		return sender_fail(sender, "a line does not fit in memory; ", "send it with --raw");
	sender->buffer = buffer;
	sender->capacity = capacity;
	return EXIT_SUCCESS;
}

/* Notices the receiver's death also while there is nothing to send. */
static int await_input(struct sender *sender)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	struct rp_message ignored;

	progress_show(&sender->progress, "");
	if (poll(&input, 1, 0) > 0 || (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY)
		return EXIT_SUCCESS;
	while (poll(&input, 1, PROGRESS_PERIOD_MS) == 0) {
		int err = rp_recv(sender->channel, &ignored, 0);

		if (err && !is_wait(err) && err != -ESHUTDOWN)
			return channel_status(sender, err);
		progress_show(&sender->progress, "waiting for input");
	}
	return EXIT_SUCCESS;
}

static int send_input(struct sender *sender)
{
	int status = EXIT_SUCCESS;

	while (!status && !make_room(sender) && !await_input(sender)) {
		ssize_t fresh = read(STDIN_FILENO, sender->buffer + sender->held, READ_BYTES);

		if (fresh == 0)
			return sender->held ? send_message(sender, sender->buffer, sender->held)
					    : EXIT_SUCCESS;
		if (fresh > 0)
			status = sender->raw ? send_message(sender, sender->buffer, (size_t)fresh)
					     : send_lines(sender, (size_t)fresh);
		else if (!is_wait(-errno))
			status = sender_fail(sender,
					     "cannot read standard input: ", strerror(errno));
	}
	return EXIT_FAILURE;
}

static int finish(struct sender *sender)
{
	int err = rp_shutdown(sender->channel);

	if (err)
		return channel_status(sender, err);
	while (is_wait(err = rp_flush(sender->channel, RP_CONSUMED, PROGRESS_PERIOD_MS)))
		progress_show(&sender->progress, "waiting for the receiver to finish");
	progress_clear(&sender->progress);
	return channel_status(sender, err);
}

static int open_channel(const struct invocation *invocation, struct rp_client *client,
			struct rp_channel **channel)
{
	struct rp_channel_options options = { .size = sizeof(options) };
	bool may_wait = !command_option(invocation, "no-wait");
	int err;

	options.flags = may_wait && !isatty(STDERR_FILENO) ? 0 : RP_OPEN_NOWAIT;
	err = rp_open(client, invocation->operand, &options, -1, channel);
	if (err == -ECONNREFUSED && may_wait) {
		fail("waiting for a listener at %s", invocation->operand);
		err = rp_open(client, invocation->operand, NULL, -1, channel);
	}
	if (err == -ECONNREFUSED)
		fail("nobody listens at %s; start the receiver first, or leave out --no-wait",
		     invocation->operand);
	else if (err)
		fail("%s", rp_last_error());
	return err == -EINVAL ? EXIT_USAGE : err != 0;
}

static int run_send(const struct invocation *invocation)
{
	struct sender sender = { .raw = command_option(invocation, "raw") };
	struct rp_client *client;
	int status;

	if (rp_connect(invocation->socket, &client))
		return fail("%s", rp_last_error());
	status = open_channel(invocation, client, &sender.channel);
	if (!status) {
		progress_init(&sender.progress, STDIN_FILENO);
		status = send_input(&sender) ? EXIT_FAILURE : finish(&sender);
		/* A plain close would tell the receiver that it has everything. */
		if (status)
			rp_abort(sender.channel);
	}
	rp_disconnect(client);
	free(sender.buffer);
	return status;
}

const struct command command_send = {
	.name = "send",
	.operand = "ADDRESS",
	.summary = "Send each line of standard input as a message",
	.details =
		"ADDRESS is [user@]node/port, and node \".\" is this node. The exit status is 0 only\n"
		"once the receiver has consumed everything.",
	.options = { { "raw", 0, NULL, "send the bytes unchanged, for \"recv --raw\"" },
		     { "no-wait", 0, NULL, "fail if nobody listens yet" } },
	.run = run_send,
};

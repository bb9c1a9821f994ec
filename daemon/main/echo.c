#include "main/echo.h"

#include <errno.h>
#include <ringpost.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "internal/fabric.h"

/* How soon it sees that it has been stopped. */
#define TURN_MS 50

static bool may_continue(const struct echo_request *request, int result)
{
	return result == -ETIMEDOUT && !atomic_load(&request->stopped);
}

static void echo_messages(struct rp_channel *channel, const struct echo_request *request)
{
	struct rp_message message;
	int err = 0;

	while (!err && !atomic_load(&request->stopped)) {
		do
			err = rp_recv(channel, &message, TURN_MS);
		while (may_continue(request, err));
		if (err)
			break;
		do
			err = rp_send(channel, message.tag, message.data, message.length, TURN_MS);
		while (may_continue(request, err));
	}
}

static int serve(struct rp_client *client, const struct echo_request *request)
{
	char allow[sizeof("4294967295")];
	const struct rp_listen_options options = { .size = sizeof(options),
						   .max_message_bytes = RP_FABRIC_SIZE_MAX,
						   .allow = allow };
	struct rp_listener *listener;
	struct rp_channel *channel;
	int err;

	snprintf(allow, sizeof(allow), "%u", request->uid);
	err = rp_listen(client, request->port, &options, &listener);
	if (err)
		return err;
	do
		err = rp_accept(listener, TURN_MS, &channel);
	while (may_continue(request, err));
	if (!err)
		echo_messages(channel, request);
	return err == -ETIMEDOUT ? 0 : err;
}

int echo_serve(int listener, const struct echo_request *request, struct cause *cause)
{
	/* Under systemd, the configuration need not name the socket. */
	struct sockaddr_un address = { 0 };
	socklen_t length = sizeof(address) - 1;
	struct rp_client *client = NULL;
	int err;

	if (getsockname(listener, (struct sockaddr *)&address, &length))
		return cause_set(cause, -errno, "the daemon cannot name its own socket");
	err = rp_connect(address.sun_path, &client);
	if (!err)
		err = serve(client, request);
	if (err)
		cause_set(cause, err, "the daemon cannot echo messages: %s", rp_last_error());
	rp_disconnect(client);
	return err;
}

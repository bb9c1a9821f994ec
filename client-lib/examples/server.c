/* Sends every message back, to one client after another: server echo */
#include <errno.h>
#include <ringpost.h>
#include <stdio.h>

static void echo(struct rp_channel *channel)
{
	struct rp_message message;
	int err;

	do {
		err = rp_recv(channel, &message, -1);
		if (!err)
			err = rp_send(channel, message.tag, message.data, message.length, -1);
	} while (!err);
	if (err != -ESHUTDOWN)
		fprintf(stderr, "%s\n", rp_last_error());
	rp_close(channel);
}

int main(int argc, char **argv)
{
	struct rp_client *client = NULL;
	struct rp_listener *listener;
	struct rp_channel *channel;

	if (argc != 2) {
		fprintf(stderr, "usage: %s PORT\n", argv[0]);
		return 2;
	}
	if (!rp_connect(NULL, &client) && !rp_listen(client, argv[1], NULL, &listener))
		while (!rp_accept(listener, -1, &channel))
			echo(channel);
	fprintf(stderr, "%s\n", rp_last_error());
	rp_disconnect(client);
	return 1;
}

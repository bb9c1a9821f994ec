/* Sends each argument to the example server and prints the answers: client ./echo hello world */
#include <ringpost.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	struct rp_client *client = NULL;
	struct rp_channel *channel = NULL;
	struct rp_message reply;
	int err;

	if (argc < 3) {
		fprintf(stderr, "usage: %s NODE/PORT MESSAGE...\n", argv[0]);
		return 2;
	}
	err = rp_connect(NULL, &client);
	if (!err)
		err = rp_open(client, argv[1], NULL, 10000, &channel);
	for (int i = 2; i < argc && !err; i++) {
		err = rp_send(channel, 0, argv[i], strlen(argv[i]), -1);
		if (!err)
			err = rp_recv(channel, &reply, -1);
		if (!err)
			printf("%.*s\n", (int)reply.length, (const char *)reply.data);
	}
	if (err)
		fprintf(stderr, "%s\n", rp_last_error());
	rp_disconnect(client); /* closes the channel too */
	return err ? 1 : 0;
}

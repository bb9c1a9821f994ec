#include "ctl/bench/protocol.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int protocol_send(struct rp_channel *channel, enum message_kind kind, json_t *body)
{
	char *text = json_dumps(body, JSON_COMPACT);
	int err;

	json_decref(body);
	if (!text)
		return -ENOMEM;
	err = rp_send(channel, kind, text, strlen(text), SILENCE_TIMEOUT_MS);
	free(text);
	return err;
}

int protocol_recv(struct rp_channel *channel, enum message_kind *kind, json_t **body,
		  int timeout_ms)
{
	struct rp_message message;
	int err = rp_recv(channel, &message, timeout_ms);

	if (err)
		return err;
	*kind = message.tag;
	*body = json_loadb(message.data, message.length, 0, NULL);
	rp_release(channel);
	return *body ? 0 : -EBADMSG;
}

const char *protocol_cause(int err)
{
	if (err == -EBADMSG)
		return "what came is not from this version of \"ringpostctl bench\"";
	return err == -ENOMEM ? "out of memory" : rp_last_error();
}

void protocol_new_port(char port[PORT_BYTES])
{
	static atomic_uint made;
	struct timespec now;

	/* Containers can share a daemon and a process id, hence the time. */
	clock_gettime(CLOCK_REALTIME, &now);
	snprintf(port, PORT_BYTES, "bench-%d-%u-%lx", getpid(), atomic_fetch_add(&made, 1),
		 now.tv_nsec);
}

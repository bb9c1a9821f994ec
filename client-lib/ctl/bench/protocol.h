/*
 * What the director and a worker say to each other: JSON objects, with their kind in the tag.
 *
 * The worker answers a channel to its well-known port with HELLO, which names a port of its own.
 * The rest is said on a channel to that port, which the worker can poll together with its traffic:
 *
 *   PLAN     -> READY       once
 *   PREPARE  -> READY       for each round, and each step only when all have answered the last
 *   START    -> DONE        when the worker's own operations have finished; it goes on serving
 *   STOP     -> RESULT
 *
 * Between START and STOP the worker also sends PROGRESS. It may answer anything with ERROR.
 */
#ifndef BENCH_PROTOCOL_H
#define BENCH_PROTOCOL_H

#include <jansson.h>

#include <ringpost.h>

#define PROTOCOL_VERSION 1
#define PROGRESS_INTERVAL_MS 250
/* How long either side waits for a silent peer. It outlasts the default peer_timeout_s. */
#define SILENCE_TIMEOUT_MS 120000
#define PORT_BYTES 64
#define ADDRESS_BYTES 384

enum message_kind {
	MESSAGE_HELLO = 0x62656e00,
	MESSAGE_ERROR,
	MESSAGE_PLAN,
	MESSAGE_PREPARE,
	MESSAGE_READY,
	MESSAGE_START,
	MESSAGE_PROGRESS,
	MESSAGE_DONE,
	MESSAGE_STOP,
	MESSAGE_RESULT
};

/* Frees @body. Returns as rp_send(), or -ENOMEM if @body is NULL. */
int protocol_send(struct rp_channel *channel, enum message_kind kind, json_t *body);
/* Returns as rp_recv(), or -EBADMSG. After a success, @body is the caller's. */
int protocol_recv(struct rp_channel *channel, enum message_kind *kind, json_t **body,
		  int timeout_ms);
/* The cause of an error from either. */
const char *protocol_cause(int err);

/* Makes up a port that nobody else has. */
void protocol_new_port(char port[PORT_BYTES]);

#endif

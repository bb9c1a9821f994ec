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
#ifndef BENCH_TALK_H
#define BENCH_TALK_H

#include <jansson.h>

#include <ringpost.h>

#define TALK_VERSION 1
#define TALK_PROGRESS_MS 250
/* How long either side bears with the other's silence. It outlasts the default peer_timeout_s. */
#define TALK_PATIENCE_MS 120000
#define PORT_BYTES 64
#define ADDRESS_BYTES 384

enum talk {
	TALK_HELLO = 0x62656e00,
	TALK_ERROR,
	TALK_PLAN,
	TALK_PREPARE,
	TALK_READY,
	TALK_START,
	TALK_PROGRESS,
	TALK_DONE,
	TALK_STOP,
	TALK_RESULT
};

/* Frees @body. Returns as rp_send(), or -ENOMEM if @body is NULL. */
int talk_send(struct rp_channel *channel, enum talk kind, json_t *body);
/* Returns as rp_recv(), or -EBADMSG. After a success, @body is the caller's. */
int talk_recv(struct rp_channel *channel, enum talk *kind, json_t **body, int timeout_ms);
/* The cause of an error from either. */
const char *talk_cause(int err);

/* Makes up a port that nobody else has. */
void talk_new_port(char port[PORT_BYTES]);

#endif

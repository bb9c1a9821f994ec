/*
 * Requests on the control socket. Any number of threads may each have one outstanding: one of them
 * at a time reads the socket, and hands out the replies.
 */
#ifndef RP_REQUEST_H
#define RP_REQUEST_H

#include "internal/control.h"
#include "internal/local.h"

#include <pthread.h>
#include <sys/queue.h>

struct rp_client;

/* Starts zeroed. Fill in @request, but for its version, its number and the slot that it binds. */
struct rp_query {
	struct rp_request request;
	bool binds; /* request.slot is taken for it, and is the caller's once it has succeeded */

	struct rp_reply reply;
	struct rp_local_file *file; /* came with the reply; the caller's once it has succeeded */

	bool listed, sent, answered;
	LIST_ENTRY(rp_query) node;
};

struct rp_requests {
	pthread_mutex_t lock;
	LIST_HEAD(, rp_query) queries;
	uint32_t number;
	bool reading;		/* a thread sleeps on the socket */
	_Atomic uint32_t turns; /* a futex for the others; moves on when that thread has read */
};

/* How long a query may wait for the daemon. */
struct rp_patience {
	uint64_t deadline_ns;
	bool interruptible;
	int expiry; /* the result when the deadline passes: -ETIMEDOUT or -EAGAIN */
};

/* For the public @timeout_ms. With 0, a daemon that works gets @grace_ms to answer. */
struct rp_patience rp_patience(int timeout_ms, int grace_ms);

/*
 * Sends the request if that has not been done, and waits for the reply. Returns the daemon's result
 * or another error, with its text. If query->listed is still set, patience ran out: then either run
 * it again, or abandon it.
 */
int rp_query_run(struct rp_client *client, struct rp_query *query, struct rp_patience patience);

/* Only sends. */
int rp_query_send(struct rp_client *client, struct rp_query *query, struct rp_patience patience);

/* Gives up a listed query, and aborts the channel that it makes. Harmless on any other. */
void rp_query_abandon(struct rp_client *client, struct rp_query *query);

/* Aborts and closes what a query that succeeded has made. */
void rp_query_undo(struct rp_client *client, struct rp_query *query);

#endif

/*
 * A server's answers to one caller: now or later, straight into the ring or through a queue.
 *
 * Other threads reach a peer only through its deferred requests. So while it has none, the
 * dispatching thread takes no lock.
 */
#ifndef RP_CALLS_REPLY_H
#define RP_CALLS_REPLY_H

#include "calls/index.h"
#include "calls/wire.h"

#include <pthread.h>

/* What a server lays down for all its peers. */
struct rp_reply_policy {
	struct rp_client *client;
	uint64_t max_queued_bytes, max_deferred;
	_Atomic bool closing; /* no more requests are read */
};

/* What one user's callers have the server keep, on all their channels, past and present. */
struct rp_account {
	struct rp_index_entry by_uid;
	uint32_t uid, peers;
	_Atomic uint64_t deferred;
};

/* A request that a handler is running for, or that it has deferred. */
struct rp_server_request {
	struct rp_incoming incoming;
	struct rp_peer *peer;
	uint32_t ticket;
	bool deferred;
	bool open;    /* it is still to be answered */
	bool refused; /* rp_defer() found no room for it */
	_Atomic bool unwanted;
	LIST_ENTRY(rp_server_request) node;
};

/* The server's end of one caller's channel. */
struct rp_peer {
	struct rp_reply_policy *policy;
	struct rp_account *account;
	char *node;
	LIST_ENTRY(rp_peer) list_node;
	LIST_ENTRY(rp_peer) paused_node;
	bool paused;		   /* it waits until the server may have memory again */
	_Atomic uint32_t deferred; /* raised by the dispatching thread alone */

	pthread_mutex_t lock;	    /* for the rest, and for sending */
	struct rp_channel *channel; /* NULL once it has ended */
	bool replies_stopped;	    /* it takes no more replies, but may have requests left */
	STAILQ_HEAD(, rp_queued_reply) queue;
	struct rp_queued_reply *spare_reply;
	uint64_t queued_bytes;
	LIST_HEAD(, rp_server_request) requests, spare_requests;
	struct rp_server_request **by_ticket;
	uint32_t tickets; /* how many that has room for */
};

/* These are for the dispatching thread. */

/* Answers a request that its handler, if it had one, has left open. */
void rp_server_request_finish(struct rp_server_request *request, int32_t status);
void rp_server_request_refuse(struct rp_server_request *request, enum rp_call_failure failure);

/* Sends what waits for room. Returns 0 if that was all, -EAGAIN or -ENOMEM. */
int rp_peer_flush(struct rp_peer *peer);

/* Stops watching its channel, or starts again. */
void rp_peer_watch(struct rp_peer *peer, bool watched);

/* Gives back the address space of its large rings, until they are next used. */
void rp_peer_rest(struct rp_peer *peer);

void rp_peer_cancel(struct rp_peer *peer, uint32_t ticket);

/* Closes its channel. Its deferred requests stay, unwanted. */
void rp_peer_close_channel(struct rp_peer *peer);

/* Frees its deferred requests, once its channel is closed. */
void rp_peer_clear(struct rp_peer *peer);

/* Whether replies wait for room. Its requests then wait too, which bounds what it costs. */
static inline bool rp_peer_congested(struct rp_peer *peer)
{
	return atomic_load_explicit(&peer->channel->handle.events, memory_order_relaxed) & RP_OUT;
}

#endif

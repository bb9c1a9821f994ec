/*
 * A server, as its two halves see it: server.c takes in callers and requests, and reply.c answers.
 *
 * Other threads reach a peer only through its deferred requests. So while it has none, the
 * dispatching thread takes no lock.
 */
#ifndef RP_CALLS_SERVER_H
#define RP_CALLS_SERVER_H

#include "calls/set.h"
#include "calls/wire.h"

/* What one user's callers have the server keep, on all their channels, past and present. */
struct rp_account {
	uint32_t uid, peers;
	_Atomic uint64_t deferred;
	LIST_ENTRY(rp_account) node;
};

/* A request that a handler is running for, or that it has deferred. */
struct rp_duty {
	struct rp_incoming incoming;
	struct rp_peer *peer;
	uint32_t ticket;
	bool deferred;
	bool open;    /* it is still to be answered */
	bool refused; /* rp_defer() found no room for it */
	_Atomic bool unwanted;
	LIST_ENTRY(rp_duty) node;
};

/* The server's end of one caller's channel. */
struct rp_peer {
	struct rp_member member;
	struct rp_server *server;
	struct rp_account *account;
	char *node;
	LIST_ENTRY(rp_peer) list_node;
	_Atomic uint32_t deferred; /* raised by the dispatching thread alone */

	pthread_mutex_t lock;	    /* for the rest, and for sending */
	struct rp_channel *channel; /* NULL once it has ended */
	bool deaf;		    /* it takes no more replies, but may have requests left */
	STAILQ_HEAD(, rp_parcel) queue;
	struct rp_parcel *spare_parcel;
	uint64_t queued_bytes;
	LIST_HEAD(, rp_duty) duties, spare_duties;
	struct rp_duty **by_ticket;
	uint32_t tickets; /* how many that has room for */
};

struct rp_binding {
	rp_handler *handler;
	void *context;
};

struct rp_server {
	struct rp_set set;
	struct rp_member port;
	struct rp_listener *listener;
	uint64_t max_queued_bytes, max_deferred;
	bool dispatching;
	bool on_heels; /* it has just caught up with a stream of requests from within the node */
	_Atomic bool closing;

	struct rp_binding *bindings;
	uint32_t binding_count;
	LIST_HEAD(, rp_peer) peers, departed; /* the latter stay for their deferred requests */
	LIST_HEAD(, rp_account) accounts;
};

/* These are for the dispatching thread. */

/* Answers a request that its handler, if it had one, has left open. */
void rp_duty_finish(struct rp_duty *duty, int32_t status);
void rp_duty_refuse(struct rp_duty *duty, enum rp_call_failure failure);

/* Sends what waits for room. Returns whether that was all. */
bool rp_peer_flush(struct rp_peer *peer);

void rp_peer_cancel(struct rp_peer *peer, uint32_t ticket);

/* Closes its channel. Its deferred requests stay, unwanted. */
void rp_peer_hang_up(struct rp_peer *peer);

/* Frees its deferred requests, after the hang-up. */
void rp_peer_clear(struct rp_peer *peer);

/* Whether replies wait for room. Its requests then wait too, which bounds what it costs. */
static inline bool rp_peer_congested(struct rp_peer *peer)
{
	return atomic_load_explicit(&peer->member.handle->events, memory_order_relaxed) & RP_OUT;
}

#endif

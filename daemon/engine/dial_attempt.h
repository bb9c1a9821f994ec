/*
 * One try at a path, which runs the handshake on a connection, and the state that the dialler's
 * files share. docs/handshake.md explains the protocol and the tie-break. From the top down:
 *
 *   dialler.c         for each peer: which attempt goes on, what the core hears, when to retry RDMA
 *   dial_negotiate.c  agrees on RDMA or TCP, and makes the path
 *   dial_connect.c    finds a peer's addresses, and connects to them in turn
 *   dial_listen.c     accepts connections, and bounds those of strangers
 *   dial_attempt.c    this file, which reports upward through struct attempt_events
 *
 * A function that takes an attempt and returns nothing may have freed it. One that returns a bool
 * says whether the attempt is still there.
 */
#ifndef ENGINE_DIAL_ATTEMPT_H
#define ENGINE_DIAL_ATTEMPT_H

#include "base/host_event.h"
#include "core/link/dial.h"
#include "engine/dial_address.h"
#include "engine/pending_path.h"
#include "rdma/rdma.h"

/* How long the other side may take over its part of any one stage. */
#define DIAL_STAGE_NS (10 * NS_PER_S)

struct attempt;

enum attempt_failure {
	FAILURE_TRANSIENT,  /* trying again may help */
	FAILURE_REFUSED,    /* it will not */
	FAILURE_WRONG_NODE, /* the connector wanted another node */
};

/* What happens to an attempt. dialler.c supplies these, and each may free the attempt. */
struct attempt_events {
	/* connect() has ended, well or not. */
	void (*connect_ended)(struct attempt *attempt);
	void (*authenticated)(struct attempt *attempt);
	void (*note_received)(struct attempt *attempt, const struct handshake_note *note);
	void (*rdma_timed_out)(struct attempt *attempt, const char *cause);
	void (*succeeded)(struct attempt *attempt, struct path *path);
	void (*failed)(struct attempt *attempt, enum attempt_failure failure, const char *cause);
};

struct dialler {
	const struct attempt_events *events;
	struct host *host;
	struct core *core;
	const struct settings *settings;
	struct rdma *rdma;
	const char *no_rdma;

	struct list peers;
	struct table peers_by_link;
	struct host_event no_memory; /* ends the dials for which there was no memory */

	int listener;
	struct host_event incoming, resume;
	struct list strangers; /* accepted and not authenticated, the oldest first */
	size_t stranger_count;
	struct table sources;
};

/* Made on first use, and lives as long as its link. */
struct dial_peer {
	struct dialler *dialler;
	struct link *link;
	struct list node;
	struct table_entry by_link;

	struct attempt *current;
	struct attempt *parked; /* the peer's own, which lost the tie-break to @current */
	struct dial_lookup *lookup;
	bool dial_requested; /* the core waits for the end of a dial */
	struct host_event advance;

	bool had_rdma; /* the latest path was RDMA */
	uint64_t attached_ns;
	struct host_event upgrade;
	uint64_t upgrade_delay_ns;
};

/* An address that strangers have come from. */
struct dial_source {
	struct table_entry entry;
	size_t strangers;
};

enum attempt_stage {
	ATTEMPT_RESOLVING,
	ATTEMPT_CONNECTING,
	ATTEMPT_HANDSHAKING,
	ATTEMPT_PARKED,
	ATTEMPT_AWAIT_CHOICE, /* connector */
	ATTEMPT_AWAIT_ECHO,   /* acceptor, of USE_TCP */
	ATTEMPT_RDMA_TRYING,
	ATTEMPT_RDMA_RESULT_SENT, /* this side has sent its result */
};

/* One try at a path: one TCP connection, or for the connector one after another. */
struct attempt {
	struct dialler *dialler;
	struct dial_peer *peer; /* NULL for a stranger */
	enum handshake_role role;
	enum attempt_stage stage;
	bool upgrade;

	int fd;
	struct host_event ready, deadline;
	struct sockaddr_storage local;
	struct dial_address_text remote;
	struct handshake handshake;

	struct list stranger_node;
	struct dial_source *source;

	struct dial_addresses addresses;
	size_t addresses_tried;
	struct cause refusal; /* by an earlier address */

	struct rdma_attempt *rdma;
	struct pending_path pending;
	bool has_peer_result, peer_rdma_up;
	struct cause why_tcp;
};

static inline void dial_timer_set(struct event *timer, uint64_t delay_ns)
{
	const struct timeval delay = { .tv_sec = (time_t)(delay_ns / NS_PER_S),
				       .tv_usec = (suseconds_t)(delay_ns % NS_PER_S / NS_PER_US) };

	event_add(timer, &delay);
}

struct attempt *attempt_new(struct dialler *dialler, enum handshake_role role);
/* The attempt holds the peer's link from now on. */
void attempt_set_peer(struct attempt *attempt, struct dial_peer *peer);
void attempt_free(struct attempt *attempt);
void attempt_disconnect(struct attempt *attempt);
void attempt_enter(struct attempt *attempt, enum attempt_stage stage, uint64_t limit_ns);
bool attempt_watch(struct attempt *attempt, short what);
/* Begins the handshake on the connected socket. */
void attempt_start_handshake(struct attempt *attempt);
bool attempt_send(struct attempt *attempt, const struct handshake_note *note);
/* Reports failed(). */
__attribute__((format(printf, 3, 4))) void
attempt_fail(struct attempt *attempt, enum attempt_failure failure, const char *format, ...);

/* Counts @attempt among the strangers from @remote, until it authenticates; false without memory.
 */
bool attempt_add_stranger(struct attempt *attempt, const struct handshake_endpoint *remote);

#endif

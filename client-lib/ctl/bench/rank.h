/*
 * One worker's part in a run: its peers, its operations in flight, and its counts. One thread owns
 * it, with a client of its own. A carrier moves the payloads, and the pacer decides when.
 *
 * Functions that return int give 0, or a negative number after rank_fail().
 */
#ifndef BENCH_RANK_H
#define BENCH_RANK_H

#include <ringpost.h>

#include "ctl/bench/histogram.h"
#include "ctl/bench/plan.h"
#include "ctl/bench/protocol.h"

#define CAUSE_BYTES 768
#define UNTIMED (-1)

struct rank;

/* Stands first in whatever is given to rp_poll() as a context. */
struct watcher {
	int (*ready)(struct rank *rank, struct watcher *watcher, uint32_t events);
};

struct peer {
	int number;
	const char *node;
	char address[ADDRESS_BYTES];
	int target; /* its place among the targets, or -1 */

	/* In this round. */
	uint64_t started; /* operations on it */
	uint64_t served;  /* operations of its own */
	int unanswered;	  /* operations on it that no answer has been asked for yet */
};

struct operation {
	struct peer *peer;
	uint64_t sequence; /* among those on that peer */
	int64_t since_ns;  /* when it was due or began, or UNTIMED */
	int covers;	   /* how many operations its answer finishes; 0 if it asks for none */
	bool no_payload;   /* it only asks for an answer */
	struct operation *next_free;
};

/* What moves the payloads: channels, calls or fetches. Each is in a file over_NAME.c. */
struct carrier {
	/* Whether one answer can stand for all earlier operations on a peer. */
	bool cumulative;
	/* Takes the rank's port, and sets rank->carrier_state. Waits for no peer. */
	int (*open)(struct rank *rank);
	/* Before and after each round. May be NULL. */
	int (*prepare)(struct rank *rank);
	void (*end_round)(struct rank *rank);
	/* May set rank->blocked, and is then called again once it has cleared that. */
	int (*start)(struct rank *rank, struct operation *operation);
	/* Also after a failure to open, or in the middle of a round. */
	void (*close)(struct rank *rank);
};

extern const struct carrier carrier_channels, carrier_calls, carrier_fetches;

struct rank {
	struct rp_client *client;
	char cause[CAUSE_BYTES];

	struct plan plan;
	int number;
	char port[PORT_BYTES];
	struct peer *peers, **targets; /* all ranks by number; those that it starts operations on */
	int target_count;
	const struct carrier *carrier;
	void *carrier_state;

	struct round round;
	uint64_t round_number;
	void *payload; /* to send from, for carriers that copy */
	struct operation *operations, *free_operations;
	int operation_count, in_flight;
	bool blocked;
	uint64_t finished, arrived, verified;
	struct histogram latency;
};

/* @peers is an array of [node, port], and outlives the rank. */
int rank_open(struct rank *rank, int number, json_t *peers, const struct carrier *carrier);
/* Gets ready for rank->round. */
int rank_prepare(struct rank *rank);
void rank_end_round(struct rank *rank);
void rank_close(struct rank *rank);

/* Keeps the first cause, and returns -1. */
__attribute__((format(printf, 2, 3))) int rank_fail(struct rank *rank, const char *format, ...);
/* These two explain the library's last error. */
int rank_fail_to(struct rank *rank, const char *action);
int rank_fail_with(struct rank *rank, const struct peer *peer);

/* Writes the payload that goes to @peer as number @sequence, if payloads are verified. */
void rank_fill(const struct rank *rank, void *data, const struct peer *peer, uint64_t sequence);
/* Takes in a payload from @peer; with @echo, one of this rank's own that has come back. */
int rank_take(struct rank *rank, const struct peer *peer, uint64_t sequence, bool echo,
	      const void *data, size_t length);

/* For the answer to @operation, which is then free. */
void rank_finish(struct rank *rank, struct operation *operation);

#endif

/*
 * A caller's channel to one address: the requests that wait for room, and the tickets of those that
 * were sent. Nothing here waits. A request stays in the queue until the channel has opened, so that
 * a refusal reaches it, and a call that is given up by then never runs.
 */
#ifndef RP_CALLS_CALLEE_H
#define RP_CALLS_CALLEE_H

#include "calls/ledger.h"
#include "calls/set.h"
#include "calls/wire.h"

struct rp_ticket;

struct rp_callee {
	struct rp_member member;
	struct rp_channel *channel;
	struct rp_ledger *ledger;
	char *address;
	int send_error, error; /* why it takes no more requests; why no more answers come */
	char *cause;	       /* of the last of them, or NULL */

	struct rp_errands queue;
	struct rp_ticket *tickets;
	uint32_t ticket_count, ticket_room;
	uint32_t free_ticket; /* the first of a list */
	uint32_t owed_ticket; /* likewise, of those whose cancellations are yet to be sent */
	uint32_t high_bits;
};

/* Opens @address, and joins @set. Errors come with text. */
int rp_callee_new(struct rp_set *set, struct rp_ledger *ledger, const char *address,
		  const struct rp_channel_options *options, int timeout_ms,
		  struct rp_callee **callee);
void rp_callee_free(struct rp_set *set, struct rp_callee *callee);

/* Sends a new call, or queues it, or finishes it. */
void rp_callee_submit(struct rp_callee *callee, struct rp_errand *errand);

/* Finishes an unfinished call with @error. The server is told at the next flush. */
void rp_callee_abandon(struct rp_callee *callee, struct rp_errand *errand, int error);

/* Sends what there is room for, unless it has expired. */
void rp_callee_flush(struct rp_callee *callee);

/*
 * Reads one message. Returns the call that it answers, if any, with its result filled in; the data
 * lies in the channel until the next read or rp_release(). Pass it to rp_callee_settle(), or take
 * it out of the ledger.
 */
struct rp_errand *rp_callee_read(struct rp_callee *callee);

/* Copies the reply that was just read, and finishes its call. */
void rp_callee_settle(struct rp_callee *callee, struct rp_errand *errand);

/* Finishes all its calls, now and later, with @error, which rp_last_error() explains. */
void rp_callee_fail(struct rp_callee *callee, int error);

/* Sets the text of rp_last_error() for a call that failed. Returns its error. */
int rp_callee_explain(const struct rp_callee *callee, const struct rp_errand *errand);

/* Whether a flush has anything to try. */
static inline bool rp_callee_behind(const struct rp_callee *callee)
{
	return !TAILQ_EMPTY(&callee->queue) || callee->owed_ticket != RP_NO_TICKET ||
	       atomic_load_explicit(&callee->member.opening, memory_order_relaxed);
}

#endif

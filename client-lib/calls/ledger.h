/*
 * A caller's calls, from their start until their results are collected: by group, by deadline, and
 * in the order in which they finished. It does no I/O. Records are kept for reuse, with a small
 * buffer each, so a steady flow of small calls allocates nothing.
 */
#ifndef RP_CALLS_LEDGER_H
#define RP_CALLS_LEDGER_H

#include "ring/end.h"
#include "ringpost.h"

#include <sys/queue.h>

#define RP_GROUP_BITS 8
#define RP_NO_TICKET UINT32_MAX

/* One call to one target. */
struct rp_errand {
	struct rp_result result; /* its data and length are the request's until it has finished */
	uint32_t handler, flags, ticket;
	size_t done;		 /* how much of the request has been sent */
	struct rp_buffer buffer; /* for a request or a reply that has to be kept */
	bool blocking;		 /* rp_call() waits for it, and it is in none of the lists */
	bool finished;
	uint32_t rank; /* its place among the deadlines, from 1; or 0 */
	uint64_t deadline_ns;
	TAILQ_ENTRY(rp_errand) node, group_node, queue_node;
};

TAILQ_HEAD(rp_errands, rp_errand);

struct rp_errand_lists {
	struct rp_errands unfinished, finished;
};

struct rp_ledger {
	struct rp_errand_lists all;
	struct rp_errands spare;
	size_t spare_count;
	struct rp_errand **deadlines; /* a heap, from index 1 */
	size_t deadline_count, deadline_room;
	struct rp_errand_lists groups[1 << RP_GROUP_BITS]; /* by a hash */
};

void rp_ledger_init(struct rp_ledger *ledger);
void rp_ledger_fini(struct rp_ledger *ledger);

/* Makes sure that @count calls can be entered, with deadlines if @timed. Returns 0 or -ENOMEM. */
int rp_ledger_reserve(struct rp_ledger *ledger, size_t count, bool timed);

/* Enters a call with a zeroed result, but for its @group. @deadline_ns may be RP_NEVER. */
struct rp_errand *rp_ledger_enter(struct rp_ledger *ledger, uint64_t group, uint64_t deadline_ns);
void rp_ledger_finish(struct rp_ledger *ledger, struct rp_errand *errand);

/* Takes a call out of the lists. Give it back once nobody reads its buffer. */
void rp_ledger_strike(struct rp_ledger *ledger, struct rp_errand *errand);
void rp_ledger_recycle(struct rp_ledger *ledger, struct rp_errand *errand);

/* The oldest call of @group, or of any, that has @finished or not; NULL if there is none. */
struct rp_errand *rp_ledger_find(struct rp_ledger *ledger, uint64_t group, bool finished);

/* The unfinished call with the earliest deadline, or NULL. */
static inline struct rp_errand *rp_ledger_urgent(const struct rp_ledger *ledger)
{
	return ledger->deadline_count ? ledger->deadlines[1] : NULL;
}

/* Copies what the result points to into the buffer. Returns 0 or -ENOMEM. */
int rp_errand_keep(struct rp_errand *errand);

#endif

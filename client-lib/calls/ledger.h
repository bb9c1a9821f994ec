/*
 * A caller's calls, from their start until their results are collected: by group, by deadline, and
 * in the order in which they finished. It does no I/O. Records are kept for reuse, with a small
 * buffer each, so a steady flow of small calls allocates nothing.
 */
#ifndef RP_CALLS_LEDGER_H
#define RP_CALLS_LEDGER_H

#include "calls/wire.h"
#include "wait.h"

#include <sys/queue.h>

#define RP_GROUP_BITS 8
#define RP_GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)
#define RP_NO_TICKET UINT32_MAX

/* One call to one target. */
struct rp_errand {
	struct rp_result result; /* its data and length are the request's until it has finished */
	uint32_t handler, flags, ticket;
	size_t done;		 /* how much of the request has been sent */
	struct rp_buffer buffer; /* for a request or a reply that has to be kept */
	bool blocking;		 /* rp_call() waits for it, and it is in none of the lists */
	bool finished;
	uint32_t rank;	      /* its place among the deadlines, from 1; or 0 */
	uint64_t deadline_ns; /* if it has a rank */
	TAILQ_ENTRY(rp_errand) node, group_node, queue_node;
};

TAILQ_HEAD(rp_errands, rp_errand);

struct rp_errand_lists {
	struct rp_errands unfinished, finished;
};

struct rp_ledger {
	struct rp_errand_lists all;
	struct rp_errand *spare; /* a stack, through each one's @node */
	size_t spare_count;
	struct rp_errand **deadlines; /* a heap, from index 1 */
	size_t deadline_count, deadline_room;
	struct rp_errand_lists groups[1 << RP_GROUP_BITS]; /* by a hash */
};

void rp_ledger_init(struct rp_ledger *ledger);
void rp_ledger_fini(struct rp_ledger *ledger);

void rp_ledger_finish(struct rp_ledger *ledger, struct rp_errand *errand);

/* The rarer halves of what follows. */
int rp_ledger_grow(struct rp_ledger *ledger, size_t count, bool timed);
void rp_ledger_time(struct rp_ledger *ledger, struct rp_errand *errand, uint64_t deadline_ns);
void rp_ledger_untime(struct rp_ledger *ledger, struct rp_errand *errand);

/* Makes sure that @count calls can be entered, with deadlines if @timed. Returns 0 or -ENOMEM. */
static inline int rp_ledger_reserve(struct rp_ledger *ledger, size_t count, bool timed)
{
	return timed || ledger->spare_count < count ? rp_ledger_grow(ledger, count, timed) : 0;
}

static inline struct rp_errands *rp_ledger_list(struct rp_ledger *ledger, uint64_t group,
						bool finished)
{
	struct rp_errand_lists *lists =
		group ? &ledger->groups[group * RP_GOLDEN_RATIO >> (64 - RP_GROUP_BITS)]
		      : &ledger->all;

	return finished ? &lists->finished : &lists->unfinished;
}

static inline void rp_ledger_enlist(struct rp_ledger *ledger, struct rp_errand *errand)
{
	uint64_t group = errand->result.group;
	bool finished = errand->finished;

	TAILQ_INSERT_TAIL(rp_ledger_list(ledger, RP_ANY_GROUP, finished), errand, node);
	if (group)
		TAILQ_INSERT_TAIL(rp_ledger_list(ledger, group, finished), errand, group_node);
}

/* Enters a call with a zeroed result, but for its @group. @deadline_ns may be RP_NEVER. */
static inline struct rp_errand *rp_ledger_enter(struct rp_ledger *ledger, uint64_t group,
						uint64_t deadline_ns)
{
	struct rp_errand *errand = ledger->spare;

	ledger->spare = TAILQ_NEXT(errand, node);
	ledger->spare_count--;
	errand->result = (struct rp_result){ .group = group };
	errand->finished = false;
	rp_ledger_enlist(ledger, errand);
	if (deadline_ns != RP_NEVER)
		rp_ledger_time(ledger, errand, deadline_ns);
	return errand;
}

/* Takes a call out of the lists. Recycle it once nobody reads its buffer. */
static inline void rp_ledger_strike(struct rp_ledger *ledger, struct rp_errand *errand)
{
	uint64_t group = errand->result.group;

	TAILQ_REMOVE(rp_ledger_list(ledger, RP_ANY_GROUP, errand->finished), errand, node);
	if (group)
		TAILQ_REMOVE(rp_ledger_list(ledger, group, errand->finished), errand, group_node);
	if (errand->rank)
		rp_ledger_untime(ledger, errand);
}

static inline void rp_ledger_recycle(struct rp_ledger *ledger, struct rp_errand *errand)
{
	if (rp_unlikely(errand->buffer.capacity > RP_CALL_SMALL_BYTES))
		rp_buffer_fini(&errand->buffer);
	TAILQ_NEXT(errand, node) = ledger->spare;
	ledger->spare = errand;
	ledger->spare_count++;
}

/* The oldest call of @group, or of any, that has @finished or not; NULL if there is none. */
static inline struct rp_errand *rp_ledger_find(struct rp_ledger *ledger, uint64_t group,
					       bool finished)
{
	struct rp_errand *errand = TAILQ_FIRST(rp_ledger_list(ledger, group, finished));

	while (group && errand && errand->result.group != group)
		errand = TAILQ_NEXT(errand, group_node);
	return errand;
}

/* The oldest call is the likeliest to finish next, and has had the longest to leave the cache. */
static inline void rp_ledger_prefetch(const struct rp_ledger *ledger)
{
	const char *oldest = (const char *)TAILQ_FIRST(&ledger->all.unfinished);

	for (size_t at = 0; oldest && at < sizeof(struct rp_errand); at += RP_CACHE_LINE_BYTES)
		__builtin_prefetch(oldest + at);
}

/* The unfinished call with the earliest deadline, or NULL. */
static inline struct rp_errand *rp_ledger_urgent(const struct rp_ledger *ledger)
{
	return ledger->deadline_count ? ledger->deadlines[1] : NULL;
}

/* Copies what the result points to into the buffer. Returns 0 or -ENOMEM. */
int rp_errand_keep(struct rp_errand *errand);

#endif

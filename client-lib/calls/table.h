/*
 * A caller's calls, from their start until their results are collected: by group, by deadline, and
 * in the order in which they finished. It does no I/O. Records are kept for reuse, with a small
 * buffer each, so a steady flow of small calls allocates nothing.
 */
#ifndef RP_CALLS_TABLE_H
#define RP_CALLS_TABLE_H

#include "calls/index.h"
#include "calls/wire.h"
#include "deadlines.h"
#include "wait.h"

#include <sys/queue.h>

#define RP_NO_TICKET UINT32_MAX

/* One call to one target. */
struct rp_call {
	struct rp_result result; /* its data and length are the request's until it has finished */
	uint32_t handler, flags, ticket;
	size_t done;		 /* how much of the request has been sent */
	struct rp_buffer buffer; /* for a request or a reply that has to be kept */
	bool blocking;		 /* rp_call() waits for it, and it is in none of the lists */
	bool finished;
	struct rp_deadline deadline;
	struct rp_call_group *group; /* if its result names one, and it is in the lists */
	TAILQ_ENTRY(rp_call) node, group_node, queue_node;
};

TAILQ_HEAD(rp_call_list, rp_call);

struct rp_call_lists {
	struct rp_call_list unfinished, finished;
};

/* Exists while it has calls. */
struct rp_call_group {
	struct rp_index_entry entry;
	struct rp_call_lists calls; /* through each one's @group_node */
};

struct rp_call_table {
	struct rp_call_lists all;
	struct rp_call *spare; /* a stack, through each one's @node */
	size_t spare_count;
	struct rp_deadlines deadlines;
	struct rp_index groups;
	struct rp_index_entry *spare_groups; /* a stack */
};

void rp_table_init(struct rp_call_table *table);
void rp_table_fini(struct rp_call_table *table);

void rp_table_finish(struct rp_call_table *table, struct rp_call *call);

/* The rarer halves of what follows. */
int rp_table_grow(struct rp_call_table *table, size_t count);
void rp_table_join_group(struct rp_call_table *table, struct rp_call *call);
void rp_table_leave_group(struct rp_call_table *table, struct rp_call *call);

/* Makes sure that @count calls of one group can be entered. Returns 0 or -ENOMEM. */
static inline int rp_table_reserve(struct rp_call_table *table, size_t count)
{
	return table->spare_count < count || !table->spare_groups ? rp_table_grow(table, count) : 0;
}

static inline struct rp_call_list *rp_call_list(struct rp_call_lists *lists, bool finished)
{
	return finished ? &lists->finished : &lists->unfinished;
}

/* Enters a call with a zeroed result, but for its @group. @deadline_ns may be RP_NEVER. */
static inline struct rp_call *rp_table_add(struct rp_call_table *table, uint64_t group,
					   uint64_t deadline_ns)
{
	struct rp_call *call = table->spare;

	table->spare = TAILQ_NEXT(call, node);
	table->spare_count--;
	call->result = (struct rp_result){ .group = group };
	call->finished = false;
	TAILQ_INSERT_TAIL(&table->all.unfinished, call, node);
	if (group)
		rp_table_join_group(table, call);
	if (deadline_ns != RP_NEVER)
		rp_deadlines_set(&table->deadlines, &call->deadline, deadline_ns);
	return call;
}

/* Takes a call out of the lists. Recycle it once nobody reads its buffer. */
static inline void rp_table_remove(struct rp_call_table *table, struct rp_call *call)
{
	TAILQ_REMOVE(rp_call_list(&table->all, call->finished), call, node);
	if (call->result.group)
		rp_table_leave_group(table, call);
	if (call->deadline.due_ns)
		rp_deadlines_clear(&table->deadlines, &call->deadline);
}

static inline void rp_table_recycle(struct rp_call_table *table, struct rp_call *call)
{
	if (rp_unlikely(call->buffer.capacity > RP_CALL_SMALL_BYTES))
		rp_buffer_fini(&call->buffer);
	TAILQ_NEXT(call, node) = table->spare;
	table->spare = call;
	table->spare_count++;
}

/* The oldest call of @group, or of any, that has @finished or not; NULL if there is none. */
static inline struct rp_call *rp_table_find(struct rp_call_table *table, uint64_t group,
					    bool finished)
{
	struct rp_call_group *found;

	if (!group)
		return TAILQ_FIRST(rp_call_list(&table->all, finished));
	found = (struct rp_call_group *)rp_index_find(&table->groups, group);
	return found ? TAILQ_FIRST(rp_call_list(&found->calls, finished)) : NULL;
}

/* The oldest call is the likeliest to finish next, and has had the longest to leave the cache. */
static inline void rp_table_prefetch(const struct rp_call_table *table)
{
	const char *oldest = (const char *)TAILQ_FIRST(&table->all.unfinished);

	for (size_t at = 0; oldest && at < sizeof(struct rp_call); at += RP_CACHE_LINE_BYTES)
		__builtin_prefetch(oldest + at);
}

/* The unfinished call with the earliest deadline, or NULL. */
static inline struct rp_call *rp_table_first_due(const struct rp_call_table *table)
{
	char *first = (char *)table->deadlines.first;

	return first ? (struct rp_call *)(void *)(first - offsetof(struct rp_call, deadline))
		     : NULL;
}

/* Copies what the result points to into the buffer. Returns 0 or -ENOMEM. */
int rp_call_copy_data(struct rp_call *call);

#endif

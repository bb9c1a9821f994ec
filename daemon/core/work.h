/*
 * Shares the loop's time. Whatever can take long is cut into steps, and waits in the queue of the
 * tenant that caused it. Queues take turns of equal cost, so a tenant gains nothing by having more
 * clients or handles, and a round ends after a bounded cost, so the owner gets back to its sockets.
 *
 * The core reads no clock. Code says what it has done with core_spend(), in units that are about a
 * nanosecond each, and that is charged to the queue whose turn it is.
 */
#ifndef CORE_WORK_H
#define CORE_WORK_H

#include "base/list.h"

enum {
	COST_LOOK = 50,	    /* reading an object that needs nothing done */
	COST_STEP = 200,    /* moving an offset or a record; each step is charged this anyway */
	COST_CHANGE = 1000, /* making, saving, ending or freeing an object */
	COST_SYSTEM_CALL = 2000, /* client_notify() and client_mark() charge their own */
	COST_TURN = 25000,	 /* what one queue may spend before the next has its turn */
	COST_ROUND = 50000,	 /* no further turn starts in a round that has spent this */
};

/* The cost of copying or zeroing, in memory that may not be in the cache. */
static inline uint64_t cost_of_bytes(uint64_t bytes)
{
	return bytes / 4;
}

/* Lives in the object that it works on. */
struct work {
	struct list node;
	/*
	 * Does a bounded piece, or goes on until core_turn_is_over(). The work has left its queue:
	 * the step queues it again if more remains, and may free it otherwise.
	 */
	void (*step)(struct work *work);
};

struct work_queue {
	struct work_rounds *rounds;
	struct list node;  /* in rounds->queues, if it may have work */
	struct list works; /* first come, first served */
	uint64_t debt;	   /* by how much it has overrun its turns */
	uint64_t spent;	   /* since it was made */
};

struct work_rounds {
	struct list queues;
	struct work_queue unowned;  /* for work that no tenant has caused */
	struct work_queue *running; /* NULL between turns, and once that queue is gone */
	uint64_t spent;		    /* by everybody, since the start */
	uint64_t turn_end;	    /* the value of @spent at which the present turn is over */
};

void work_rounds_init(struct work_rounds *rounds);
/* Gives the queues a turn each, or as many as fit a round. Returns whether any had work. */
bool work_run_round(struct work_rounds *rounds);

static inline bool work_is_waiting(const struct work_rounds *rounds)
{
	return !list_empty(&rounds->queues);
}

void work_queue_init(struct work_queue *queue, struct work_rounds *rounds);
/* Whatever still waits in it becomes unowned. A step may do this to its own queue. */
void work_queue_fini(struct work_queue *queue);

static inline void work_init(struct work *work, void (*step)(struct work *work))
{
	list_init(&work->node);
	work->step = step;
}

static inline bool work_is_queued(const struct work *work)
{
	return list_linked(&work->node);
}

/* Harmless if @work is waiting already, here or elsewhere: it keeps its place. */
void work_queue_add(struct work_queue *queue, struct work *work);

/* Harmless if it is not waiting. Call it before freeing @work. */
static inline void work_cancel(struct work *work)
{
	list_remove(&work->node);
}

#endif

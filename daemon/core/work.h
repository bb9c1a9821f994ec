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
	COST_CHANGE = 1500, /* making, saving, ending or freeing an object */
	COST_SYSTEM_CALL = 2000, /* client_notify() and client_mark() charge their own */
	COST_TURN = 25000,	 /* what one queue may spend before the next has its turn */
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
	bool polls; /* it was queued by work_queue_poll() */
};

struct work_queue {
	struct work_rounds *rounds;
	struct list node;  /* in rounds->queues, if it may have work */
	struct list works; /* first come, first served */
	struct list polls; /* join @works when the next turn begins */
	uint64_t debt;	   /* by how much it has overrun its turns */
	uint64_t spent;	   /* since it was made */
	uint64_t round;	   /* in which it last had a turn */
};

struct work_rounds {
	struct list queues;
	struct work_queue unowned;  /* for work that no tenant has caused */
	struct work_queue *running; /* NULL between turns, and once that queue is gone */
	uint64_t queue_count;	    /* of all that exist, with or without work */
	uint64_t count;
	uint64_t spent;	    /* by everybody, since the start */
	uint64_t turn_end;  /* the value of @spent at which the present turn is over */
	uint64_t turn_cost; /* COST_TURN at most, while there are several tenants */
	bool moved;	    /* something has happened in this round */
};

void work_rounds_init(struct work_rounds *rounds);
/* Every other queue is gone. Cancels what is left, whose owners may outlive @rounds. */
void work_rounds_fini(struct work_rounds *rounds);
/* Gives each queue a turn, but stops after the cost of two. Returns whether anything moved. */
bool work_run_round(struct work_rounds *rounds);

/*
 * Costs are guesses, and machines differ. The owner says how long a round and the links have taken,
 * and turns are shortened for as long as that is too long. A lone tenant's are lengthened instead,
 * until another has a queue.
 */
void work_rounds_adapt(struct work_rounds *rounds, uint64_t took_ns);

/* Allows the cost of one turn for what is done between rounds, such as the work of links. */
static inline void work_begin_shared_turn(struct work_rounds *rounds)
{
	rounds->turn_end = rounds->spent + rounds->turn_cost;
}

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

/*
 * For a step that looks for something to do: has it run again in the next turn, and no sooner. It
 * sets rounds->moved if it finds anything.
 */
static inline void work_queue_poll(struct work_queue *queue, struct work *work)
{
	work->polls = true;
	list_append(&queue->polls, &work->node);
	if (!list_linked(&queue->node))
		list_append(&queue->rounds->queues, &queue->node);
}

/* Harmless if it is not waiting. Call it before freeing @work. */
static inline void work_cancel(struct work *work)
{
	list_remove(&work->node);
}

#endif

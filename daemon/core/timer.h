/*
 * Something to do at a given time, in the turn of the tenant that it is for. Timers cost nothing
 * until they are due, and however many of one tenant's are due at once, another's are on time.
 */
#ifndef CORE_TIMER_H
#define CORE_TIMER_H

#include "base/tree.h"
#include "core/context.h"

/* One tenant's timers. */
struct timer_set {
	struct core *core;
	struct work_queue *queue;
	struct tree timers;
	struct tree_entry by_due; /* in core->timer_sets, unless it is empty or @expiry is queued */
	struct work expiry;
};

/* Starts zeroed. */
struct timer {
	struct tree_entry by_due;
	struct timer_set *set; /* NULL unless it is running */
	/* It has stopped. This may start it again, but must not free its set. */
	void (*expired)(struct timer *timer);
};

void timer_set_init(struct timer_set *set, struct core *core, struct work_queue *queue);
/* Timers that still run, such as those of a relay that has changed hands, become unowned. */
void timer_set_fini(struct timer_set *set);

/* Replaces any time that it had. */
void timer_start(struct timer *timer, struct timer_set *set, uint64_t due_ns,
		 void (*expired)(struct timer *timer));
/* Harmless if it is not running. */
void timer_stop(struct timer *timer);

static inline bool timer_is_running(const struct timer *timer)
{
	return timer->set;
}

/* For when core->timer_ns has come: queues the work of those that are due. */
void timers_queue_due(struct core *core);

#endif

/*
 * Deadlines by their time, in an intrusive heap. Setting one takes constant time and cannot fail.
 * Clearing one takes logarithmic time on average.
 */
#ifndef RP_DEADLINES_H
#define RP_DEADLINES_H

#include <stdint.h>

/* Starts zeroed. */
struct rp_deadline {
	uint64_t due_ns;		  /* 0 unless it is set */
	struct rp_deadline *child, *next; /* the first of those below it, and its own sibling */
	struct rp_deadline **from;	  /* what points at it; NULL for the first */
};

/* Starts zeroed. */
struct rp_deadlines {
	struct rp_deadline *first; /* the earliest, or NULL */
};

/* @deadline is not set, and @due_ns is not 0. */
void rp_deadlines_set(struct rp_deadlines *deadlines, struct rp_deadline *deadline,
		      uint64_t due_ns);
/* @deadline is set. */
void rp_deadlines_clear(struct rp_deadlines *deadlines, struct rp_deadline *deadline);

#endif

/*
 * The simulator's copy of the core and the ring code is built with -finstrument-functions. So at
 * any call in them, however small, apps may run beside a daemon, a daemon may die, or it may take a
 * turn in the middle of a send or a receive.
 */
#ifndef SIM_PREEMPT_H
#define SIM_PREEMPT_H

#include <stdbool.h>
#include <stdint.h>

struct node;

/* Who is running. */
struct running {
	struct node *node; /* its daemon or one of its apps; NULL for nobody who may be preempted */
	bool is_app;
	uint64_t calls_left; /* until the next preemption; 0 for none */
};

/* Returns who ran before, for preempt_leave(). */
struct running preempt_enter(struct node *node, bool is_app);
void preempt_leave(struct running before);

#endif

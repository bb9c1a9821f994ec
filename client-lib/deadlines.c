/* A pairing heap. */
#include "deadlines.h"

#include <stddef.h>

/* Makes one heap of two, either of which may be NULL. Of equals, @a comes first. */
static struct rp_deadline *meld(struct rp_deadline *a, struct rp_deadline *b)
{
	struct rp_deadline *top = !b || (a && a->due_ns <= b->due_ns) ? a : b;
	struct rp_deadline *below = top == a ? b : a;

	if (!top)
		return NULL;
	top->next = NULL;
	top->from = NULL;
	if (!below)
		return top;
	below->next = top->child;
	if (below->next)
		below->next->from = &below->next;
	below->from = &top->child;
	top->child = below;
	return top;
}

/* In pairs from the front, and then those from the back, which is what keeps the heap cheap. */
static struct rp_deadline *meld_siblings(struct rp_deadline *first)
{
	struct rp_deadline *pairs = NULL, *all = NULL;

	while (first) {
		struct rp_deadline *second = first->next, *rest = second ? second->next : NULL;
		struct rp_deadline *pair = meld(second, first);

		pair->next = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct rp_deadline *rest = pairs->next;

		all = meld(all, pairs);
		pairs = rest;
	}
	return all;
}

void rp_deadlines_set(struct rp_deadlines *deadlines, struct rp_deadline *deadline, uint64_t due_ns)
{
	*deadline = (struct rp_deadline){ .due_ns = due_ns };
	deadlines->first = meld(deadlines->first, deadline);
}

void rp_deadlines_clear(struct rp_deadlines *deadlines, struct rp_deadline *deadline)
{
	if (deadline->from) {
		*deadline->from = deadline->next;
		if (deadline->next)
			deadline->next->from = deadline->from;
	} else {
		deadlines->first = NULL;
	}
	deadlines->first = meld(deadlines->first, meld_siblings(deadline->child));
	deadline->due_ns = 0;
}

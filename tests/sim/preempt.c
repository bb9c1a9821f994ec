#include "sim/preempt.h"

#include "sim/world.h"

/* The compiler's hooks take no context, so this cannot be an argument. */
static struct running running;

void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

static void wind(void)
{
	struct world *world = running.node->world;
	uint64_t period = world->plan.preempt_period;

	running.calls_left = period ? 1 + random_below(world, period) : 0;
}

struct running preempt_enter(struct node *node, bool is_app)
{
	struct running before = running;

	running = (struct running){ .node = node, .is_app = is_app };
	if (node && !node->world->interleaving)
		wind();
	return before;
}

void preempt_leave(struct running before)
{
	running = before;
}

void __cyg_profile_func_enter(void *function, void *caller)
{
	(void)function;
	(void)caller;
	if (!running.calls_left || --running.calls_left)
		return;
	if (running.is_app)
		actor_interleave(&running.node->loop);
	else
		node_instant(running.node);
	wind();
}

/* A return often follows a store, which makes it a good moment too. */
void __cyg_profile_func_exit(void *function, void *caller)
{
	__cyg_profile_func_enter(function, caller);
}

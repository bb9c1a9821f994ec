#include "core/timer.h"

#include <assert.h>

static uint64_t first_due_ns(const struct tree *tree)
{
	const struct tree_entry *first = tree_first(tree);

	return first ? first->major : UINT64_MAX;
}

/* A set may be listed too early, which costs one turn that finds nothing, but never too late. */
static void list_set(struct timer_set *set, uint64_t due_ns)
{
	struct core *core = set->core;

	tree_remove(&core->timer_sets, &set->by_due);
	if (due_ns != UINT64_MAX)
		tree_insert(&core->timer_sets, &set->by_due, due_ns, 0);
	core->timer_ns = first_due_ns(&core->timer_sets);
}

static void expire_some(struct work *work)
{
	struct timer_set *set = container_of(work, struct timer_set, expiry);
	struct core *core = set->core;

	while (first_due_ns(&set->timers) <= core->now_ns) {
		struct timer *timer = container_of(tree_first(&set->timers), struct timer, by_due);

		timer_stop(timer);
		core_spend(core, COST_STEP);
		timer->expired(timer);
		if (core_turn_is_over(core))
			break;
	}
	list_set(set, first_due_ns(&set->timers));
}

void timer_set_init(struct timer_set *set, struct core *core, struct work_queue *queue)
{
	*set = (struct timer_set){ .core = core, .queue = queue };
	work_init(&set->expiry, expire_some);
}

void timer_set_fini(struct timer_set *set)
{
	struct timer_set *heir = set->core->unowned_timers;

	assert(heir != set || !set->timers.count);
	while (set->timers.count) {
		struct timer *timer = container_of(tree_first(&set->timers), struct timer, by_due);

		timer_start(timer, heir, timer->by_due.major, timer->expired);
	}
	work_cancel(&set->expiry);
}

void timer_start(struct timer *timer, struct timer_set *set, uint64_t due_ns,
		 void (*expired)(struct timer *timer))
{
	timer_stop(timer);
	timer->set = set;
	timer->expired = expired;
	tree_insert(&set->timers, &timer->by_due, due_ns, 0);
	if (set->timers.count == 1 || due_ns < set->by_due.major)
		list_set(set, due_ns);
}

void timer_stop(struct timer *timer)
{
	struct timer_set *set = timer->set;

	if (!set)
		return;
	tree_remove(&set->timers, &timer->by_due);
	timer->set = NULL;
	if (!set->timers.count)
		list_set(set, UINT64_MAX);
}

void timers_queue_due(struct core *core)
{
	while (core->timer_ns <= core->now_ns) {
		struct timer_set *set =
			container_of(tree_first(&core->timer_sets), struct timer_set, by_due);

		list_set(set, UINT64_MAX);
		work_queue_add(set->queue, &set->expiry);
	}
}

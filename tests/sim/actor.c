#include "sim/world.h"

/* Longer than any delay of the network. */
#define LULL_NS (100 * NS_PER_MS)

/* SplitMix64. */
uint64_t random_next(struct world *world)
{
	uint64_t value = world->random += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

uint64_t random_below(struct world *world, uint64_t bound)
{
	return (uint64_t)(((unsigned __int128)random_next(world) * bound) >> 64);
}

uint64_t random_scale(struct world *world, uint64_t most)
{
	uint64_t bits = 64 - (uint64_t)__builtin_clzll(most | 1);

	return random_below(world, (most >> random_below(world, bits)) + 1);
}

bool one_in(struct world *world, uint64_t period)
{
	return period && random_below(world, period) == 0;
}

void actor_start(struct actor *actor, struct world *world, void (*run)(struct actor *actor),
		 const uint64_t *stalled_until_ns)
{
	*actor = (struct actor){
		.world = world,
		.due_ns = NEVER,
		.stalled_until_ns = stalled_until_ns,
		.weight = 1U << (2 * random_below(world, 3)),
		.run = run,
	};
	list_init(&actor->node);
	list_append(&world->actors, &actor->node);
}

void actor_stop(struct actor *actor)
{
	if (actor->world)
		list_remove(&actor->node);
}

void actor_wake(struct actor *actor)
{
	actor->due_ns = 0;
}

void actor_wake_in(struct actor *actor, uint64_t delay_ns)
{
	actor->due_ns = min_u64(actor->due_ns, actor->world->now_ns + delay_ns);
}

/* Draws one of those that are due, by weight. Otherwise *@next_ns is when the first will be. */
static struct actor *draw(struct world *world, bool apps_only, uint64_t *next_ns)
{
	struct actor *chosen = NULL;
	uint64_t total = 0;

	*next_ns = NEVER;
	list_for_each(node, &world->actors) {
		struct actor *actor = container_of(node, struct actor, node);
		uint64_t due_ns = actor->due_ns;

		if (due_ns == NEVER || (apps_only && !actor->app_node))
			continue;
		if (actor->stalled_until_ns)
			due_ns = max_u64(due_ns, *actor->stalled_until_ns);
		if (due_ns > world->now_ns) {
			*next_ns = min_u64(*next_ns, due_ns);
			continue;
		}
		total += actor->weight;
		if (random_below(world, total) < actor->weight)
			chosen = actor;
	}
	return chosen;
}

static void run(struct actor *actor)
{
	struct running before = preempt_enter(actor->app_node, true);

	if (actor->app_node && actor->due_ns)
		actor->world->on_timers = false;

	actor->due_ns = NEVER;
	actor->run(actor);
	preempt_leave(before);
}

bool actors_step(struct world *world, uint64_t until_ns)
{
	uint64_t next_ns;
	struct actor *actor = draw(world, false, &next_ns);

	if (!actor) {
		if (next_ns == NEVER || next_ns > until_ns)
			return false;
		world->on_timers |= next_ns - world->now_ns > LULL_NS;
		world->now_ns = next_ns;
		actor = draw(world, false, &next_ns);
	}
	world->steps++;
	world->now_ns += 1 + random_below(world, world->plan.step_ns);
	run(actor);
	return true;
}

void actors_interleave(struct world *world)
{
	struct actor *actor;
	uint64_t next_ns;

	if (world->interleaving)
		return;
	world->interleaving = true;
	do {
		actor = draw(world, true, &next_ns);
		if (actor)
			run(actor);
	} while (actor && !one_in(world, 3));
	world->interleaving = false;
}

void actor_interleave(struct actor *actor)
{
	struct world *world = actor->world;

	if (max_u64(actor->due_ns, *actor->stalled_until_ns) > world->now_ns)
		return;
	world->interleaving = true;
	run(actor);
	world->interleaving = false;
}

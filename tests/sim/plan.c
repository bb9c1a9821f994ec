/* Turns a seed into a cluster, its apps, what they will say, and the faults that may strike. */
#include <stdio.h>

#include "sim/world.h"

void plan_limits(struct node *node, bool tight)
{
	struct world *world = node->world;

	node->was_short |= tight;
	node->settings.memory_bytes =
		tight && one_in(world, 2) ? 64 * KIB + random_scale(world, 2 * MIB) : GIB;
	node->pin_limit_bytes = tight && one_in(world, 3) ? random_scale(world, 2 * MIB) : GIB;
	for (int i = 0; i < TENANTS; i++) {
		struct tenant_limits *limits = &node->limits[i];

		*limits = (struct tenant_limits){
			.most = { 256 * MIB, 1000, 1000, 1000 },
			.weight = 1 + (uint32_t)random_scale(world, 999),
		};
		if (tight && one_in(world, 2))
			limits->most[RESOURCE_MEMORY] = 32 * KIB + random_scale(world, MIB);
		if (tight && one_in(world, 8))
			limits->most[1 + random_below(world, RESOURCES - 1)] =
				random_below(world, 4);
		if (one_in(world, 16))
			limits->rate_bytes_per_s = MIB + random_scale(world, 100 * MIB);
	}
}

static void plan_node(struct world *world, uint32_t index)
{
	struct node *node = &world->nodes[index];

	node_init(node, world, index, world->stage->states[index]);
	node->settings.peer_timeout_ns = world->plan.peer_timeout_ns;
	node->settings.max_window_bytes = 64 * KIB << random_below(world, 5);
	node->settings.inflight_bytes = 16 * KIB << random_below(world, 7);
	node->settings.busy_poll = one_in(world, 8);
	node->settings.domain_per_peer = one_in(world, 4);
	node->settings.region_per_channel = one_in(world, 4);
	plan_limits(node, one_in(world, 6));
}

uint64_t plan_window(struct world *world)
{
	return one_in(world, 4) ? 1 + random_scale(world, 128 * KIB) : 0;
}

/* Most start together; some come late, to a cluster that has already suffered. */
uint64_t plan_delay_ns(struct world *world)
{
	return random_scale(world, one_in(world, 6) ? 4 * NS_PER_S : NS_PER_MS);
}

static void plan_app(struct world *world, uint32_t index, struct node *node)
{
	struct app *app = &world->apps[index];

	app_init(app, node, index);
	app->credentials.uid = FIRST_UID + (uint32_t)random_below(world, TENANTS);
	app->credentials.pid = FIRST_PID + index;
	app->credentials.group_count = one_in(world, 8) ? GROUPS_MAX : 2;
	for (uint32_t i = 0; i < app->credentials.group_count; i++)
		app->credentials.groups[i] = app->credentials.uid * 1000 + i;
	app->window_bytes = plan_window(world);
	app->guest_uid = FIRST_UID + (uint32_t)random_below(world, TENANTS);
	app->admits =
		one_in(world, 8) ? (enum admission)random_below(world, ADMITS_ALL) : ADMITS_ALL;
	app->polls = one_in(world, 3);
	app->released = one_in(world, 3);
	app->accepts_most = one_in(world, 12) ? (uint32_t)random_below(world, 3) : UINT32_MAX;
	actor_wake_in(&app->main.actor, plan_delay_ns(world));
}

static void plan_party(struct party *party)
{
	struct world *world = party->app->world;

	party->planned =
		(uint32_t)(one_in(world, 3) ? random_scale(world, 200) : random_below(world, 200));
	party->size_most = 64U << (2 * random_below(world, 7));
	if (party->size_most > 16 * KIB)
		party->planned = party->planned % 16;
	if (conversation_is_local(party->conversation))
		party->planned = 0;
	party->habit = one_in(world, 4) ? (enum habit)random_below(world, HABITS) : HABIT_POLITE;
	party->reads_most = party->habit == HABIT_POLITE || one_in(world, 2)
				    ? UINT32_MAX
				    : (uint32_t)random_below(world, 100);
	party->pause_period = one_in(world, 3) ? 2 + random_below(world, 60) : 0;
}

static void plan_conversation(struct world *world, uint32_t index)
{
	struct conversation *conversation = &world->conversations[index];
	uint32_t apps = world->plan.app_count;
	uint32_t opener = (uint32_t)random_below(world, apps);
	uint32_t listener = (uint32_t)random_below(world, apps);

	while (world->apps[listener].node == world->apps[opener].node && !one_in(world, 5))
		listener = (uint32_t)random_below(world, apps);

	conversation_init(conversation, index, &world->apps[opener], &world->apps[listener]);
	conversation->nowait = one_in(world, 12);
	conversation->asynchronous = one_in(world, 3);
	conversation->window_bytes = plan_window(world);
	conversation->start_ns = world->now_ns + plan_delay_ns(world);
	/* About when a link that nothing has used since the start is closed. */
	if (one_in(world, 24))
		conversation->start_ns += 60 * NS_PER_S + random_below(world, 4) * 500 * NS_PER_MS;
	plan_party(&conversation->parties[OPENER]);
	plan_party(&conversation->parties[ACCEPTOR]);
	conversation->rests = one_in(world, 6) && !conversation_is_local(conversation);
}

void plan_draw(struct world *world)
{
	uint32_t node_count = one_in(world, 3) ? 3 : 2;
	struct plan *plan = &world->plan;

	plan->node_count = node_count;
	plan->app_count = 2 + (uint32_t)random_below(world, APPS_MAX - 1);
	plan->conversation_count =
		1 + (uint32_t)random_below(world, one_in(world, 4) ? CONVERSATIONS_MAX : 4);
	if (one_in(world, 2)) {
		uint32_t layers = 1 + (uint32_t)random_below(world, 3);

		plan->topic_count = layers & 1 ? 1 + one_in(world, 4) : 0;
		plan->market_count = layers & 2 ? 1 + one_in(world, 4) : 0;
		plan->conversation_count = one_in(world, 3);
	}
	plan->faults = (uint32_t)random_next(world);
	if (!one_in(world, 4))
		plan->faults &= (uint32_t)random_next(world);
	plan->faults = one_in(world, 8) ? 0 : plan->faults & ((1U << FAULT_KINDS) - 1);
	plan->fault_period = 4U << random_below(world, 6);
	plan->storm_steps = 200 + random_below(world, 5000);
	plan->interleave_period = one_in(world, 4) ? 0 : 2U << random_below(world, 4);
	plan->preempt_period = one_in(world, 4) ? 0 : 32U << random_below(world, 5);
	plan->step_ns = 200U << random_below(world, 9);
	plan->latency_ns = NS_PER_US << random_below(world, 12);
	plan->impatient = one_in(world, 5);
	plan->peer_timeout_ns = (plan->impatient ? 5 : 200) * NS_PER_S;
	plan->rdma_quarters = (uint32_t)random_below(world, 5);
	trace(world, "%u nodes, %u apps, %u conversations, faults %#x%s", plan->node_count,
	      plan->app_count, plan->conversation_count, plan->faults,
	      plan->impatient ? ", impatient" : "");

	for (uint32_t i = 0; i < plan->node_count; i++)
		plan_node(world, i);
	for (uint32_t i = 0; i < plan->app_count; i++)
		plan_app(world, i, &world->nodes[i % node_count]);
	for (uint32_t i = 0; i < plan->conversation_count; i++)
		plan_conversation(world, i);
	plan_layers(world);
}

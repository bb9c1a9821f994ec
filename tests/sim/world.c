#include <stdlib.h>

#include "core/channel/departure.h"
#include "core/services/rendezvous/producer.h"
#include "sim/world.h"

#define START_NS (1000 * NS_PER_S)
#define STORM_MOST_NS (70 * NS_PER_S)
#define CALM_MOST_NS (300 * NS_PER_S)
#define IDLE_NS (10 * NS_PER_S)
#define STEPS_MOST 3000000

void stage_init(struct stage *stage)
{
	struct world world = { 0 };

	*stage = (struct stage){
		.noise = heap_allocate(NULL, NOISE_BYTES),
		.scratch = heap_allocate(NULL, MESSAGE_MAX_BYTES),
	};
	for (size_t i = 0; i < NOISE_BYTES; i++)
		stage->noise[i] = (unsigned char)random_next(&world);
	for (int i = 0; i < APPS_MAX + KEEPERS_MAX; i++)
		arena_init(&stage->arenas[i]);
	for (int i = 0; i < NODES_MAX; i++)
		if (posix_memalign(&stage->states[i], 4096, state_bytes(STATE_CAPACITY)))
			abort();
}

static void run_storm(struct world *world)
{
	uint64_t end_ns = world->now_ns + STORM_MOST_NS;

	world->stormy = true;
	while (world->steps < world->plan.storm_steps && world->now_ns < end_ns &&
	       !conversations_over(world) && actors_step(world, end_ns))
		fault_inject(world);
	world->stormy = false;
	for (uint32_t i = 0; i < world->plan.node_count; i++) {
		world->nodes[i].saves_to_live = 0;
		world->nodes[i].instants_to_live = 0;
		world->nodes[i].heap.fail_in = 0;
	}
	trace(world, "the storm is over");
}

/* Runs until @reached, which must come about. */
static void run_until(struct world *world, bool (*reached)(struct world *world), const char *what)
{
	uint64_t end_ns = world->now_ns + CALM_MOST_NS;

	while (!reached(world)) {
		if (world->steps < STEPS_MOST && actors_step(world, end_ns))
			continue;
		observe_channels(world);
		fail(world, "%s: %s", world->steps < STEPS_MOST ? "no progress" : "endless work",
		     what);
	}
}

static bool every_core(struct world *world, bool (*holds)(struct node *node))
{
	for (uint32_t i = 0; i < world->plan.node_count; i++) {
		struct node *node = &world->nodes[i];

		if (!node->powered_off && (!node->core || !holds(node)))
			return false;
	}
	return true;
}

static bool has_no_channels(struct node *node)
{
	list_for_each(entry, &node->core->clients)
		if (client_is_vacating(container_of(entry, struct client, node)))
			return false;
	return list_empty(&node->core->handles) && !node->core->slab_count &&
	       list_empty(&node->core->rendezvous->closing_scopes);
}

static bool has_no_clients(struct node *node)
{
	return list_empty(&node->core->clients) && has_no_channels(node);
}

static bool channels_freed(struct world *world)
{
	return apps_idle(world) && every_core(world, has_no_channels);
}

static bool has_only_configured_links(struct node *node)
{
	list_for_each(entry, &node->core->links)
		if (!host_ops.link_is_configured(node, container_of(entry, struct link, node)))
			return false;
	return true;
}

static bool links_freed(struct world *world)
{
	return every_core(world, has_only_configured_links);
}

static bool clients_freed(struct world *world)
{
	return every_core(world, has_no_clients);
}

static void for_each_daemon(struct world *world, void (*visit)(struct node *node))
{
	for (uint32_t i = 0; i < world->plan.node_count; i++)
		if (world->nodes[i].core)
			visit(&world->nodes[i]);
}

/* Rings must shrink while their channels are silent, and then carry data again. */
static void rest(struct world *world)
{
	uint64_t end_ns = world->now_ns + (world->disturbed ? 4 * IDLE_NS : IDLE_NS);
	bool any = false;

	for (uint32_t i = 0; i < world->plan.conversation_count; i++)
		any = any || conversation_rests(&world->conversations[i]);
	while (any && actors_step(world, end_ns))
		require(world, world->steps < STEPS_MOST, "endless work on silent channels");
	world->on_timers = false;
	for (uint32_t i = 0; i < world->plan.conversation_count; i++) {
		struct conversation *conversation = &world->conversations[i];
		bool rested = conversation_rests(conversation);

		conversation->rests = false;
		for (int side = OPENER; side <= ACCEPTOR; side++) {
			struct party *party = &conversation->parties[side];

			if (rested && !party->end.slot->send_error)
				check_at_floor(party);
			if (party->resting)
				party_rouse(party);
			party->resting = false;
		}
	}
}

/* What an opener left for a listener that never comes waits until an admin closes its channel. */
static void close_orphans(struct node *node, void *unused)
{
	(void)unused;
	list_for_each(entry, &node->core->handles) {
		struct handle *handle = container_of(entry, struct handle, node);
		const struct channel *channel = handle_as_channel(handle);

		if (channel && channel->saved.opener && !channel->saved.admitted && !handle->slot &&
		    channel->on_link.sender.stream.head > RP_STREAM_ORIGIN)
			admin_close(node, handle);
	}
}

static void admin_run(struct actor *actor)
{
	struct world *world = actor->world;

	for (uint32_t i = 0; i < world->plan.node_count; i++)
		if (world->nodes[i].core)
			node_call(&world->nodes[i], close_orphans, NULL);
	actor_wake_in(actor, 20 * NS_PER_S);
}

static void wind_down(struct world *world)
{
	trace(world, "all conversations are over");
	for (uint32_t i = 0; i < world->plan.app_count; i++)
		app_retire(&world->apps[i]);
	actor_start(&world->admin, world, admin_run, NULL);
	actor_wake_in(&world->admin, NS_PER_S);
	run_until(world, channels_freed, "channels or slabs outlive their use");
	for_each_daemon(world, check_no_channels);

	for (uint32_t i = 0; i < world->plan.app_count; i++)
		app_exit(&world->apps[i]);
	run_until(world, clients_freed, "clients outlive their processes");
	for_each_daemon(world, check_no_clients);
	if (one_in(world, 4))
		run_until(world, links_freed, "links outlive their use");
	for_each_daemon(world, node_upgrade);
}

uint64_t world_run(struct stage *stage, uint64_t seed, bool tracing, uint64_t *events)
{
	struct world *world = heap_allocate(NULL, sizeof(*world));
	uint64_t steps;

	world->seed = seed;
	world->random = seed;
	world->random = random_next(world);
	world->now_ns = START_NS;
	world->tracing = tracing;
	world->events = events;
	world->stage = stage;
	heap_init(&world->heap);
	list_init(&world->actors);
	list_init(&world->connections);
	list_init(&world->jobs);
	plan_draw(world);

	run_storm(world);
	run_until(world, conversations_over, "apps wait for ever");
	rest(world);
	run_until(world, conversations_over, "apps wait for ever after a rest");
	wind_down(world);

	for (uint32_t i = 0; i < world->plan.node_count; i++)
		events[EVENT_ALLOCATION_FAILED] += world->nodes[i].heap.failures;
	steps = world->steps;
	heap_discard(&world->heap);
	free(world);
	return steps;
}

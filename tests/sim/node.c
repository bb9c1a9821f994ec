#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "core/restore.h"
#include "sim/world.h"

/* What the steps that a turn always makes may commit; each save counts twice. */
#define COMMITS_PER_POLL 32

static void harvest_counters(struct node *node)
{
	struct core_counters *counters = &node->core->counters;
	uint64_t *events = node->world->events;

	events[EVENT_GROWTH] += counters->rings_grown;
	events[EVENT_SHRINK] += counters->rings_shrunk;
	events[EVENT_VIOLATION] += counters->violations;
	require(node->world, !counters->violations || node->world->scribbled,
		"%s finds a violation where all behave", node->name);
	*counters = (struct core_counters){ 0 };
}

void node_kill(struct node *node)
{
	struct world *world = node->world;

	trace(world, "%s: the daemon ends", node->name);
	network_drop(node);
	memory_drop(node);
	heap_discard(&node->heap);
	node->core = NULL;
	node->restoring = false;
	node->saves_to_live = 0;
	node->instants_to_live = 0;
	node->worker.due_ns = NEVER;
	node->loop.due_ns = world->now_ns + random_scale(world, 200 * NS_PER_MS);
	world->disturbed = true;
}

/* Returns false if the daemon died. */
static bool enter(struct node *node, void (*work)(struct node *node, void *argument),
		  void *argument)
{
	struct world *world = node->world;
	struct running before = preempt_enter(node, false);

	node->log.now_ns = world->now_ns;
	if (node->core)
		node->core->now_ns = world->now_ns;
	heap_enter(&node->heap);
	if (setjmp(node->death)) {
		preempt_leave(before);
		heap_enter(NULL);
		if (node->restoring)
			count(world, EVENT_KILL_IN_RESTORE);
		node_kill(node);
		return false;
	}
	work(node, argument);
	preempt_leave(before);
	heap_enter(NULL);
	if (node->core)
		harvest_counters(node);
	return true;
}

void node_call(struct node *node, void (*work)(struct node *node, void *argument), void *argument)
{
	if (enter(node, work, argument) && node->core)
		actor_wake(&node->loop);
}

void node_instant(struct node *node)
{
	for (uint32_t i = 0; i < node->world->plan.app_count; i++)
		queues_check(&node->world->apps[i]);
	if (one_in(node->world, node->world->plan.interleave_period)) {
		heap_enter(NULL);
		actors_interleave(node->world);
		heap_enter(&node->heap);
	}
	if (node->instants_to_live && !--node->instants_to_live)
		longjmp(node->death, 1);
}

static void committing(void *context)
{
	struct node *node = context;

	if (node->saves_to_live && !--node->saves_to_live) {
		count(node->world, EVENT_KILL_AT_SAVE);
		longjmp(node->death, 1);
	}
	node->commits++;
	node_instant(node);
}

static void discard(void *context, void *base, size_t length)
{
	(void)context;
	memset(base, 0, length);
}

static void log_line(void *context, enum log_level level, const char *line)
{
	struct node *node = context;

	(void)level;
	trace(node->world, "%s: logs \"%s\"", node->name, line);
}

static void free_core(struct node *node)
{
	core_free(node->core);
	node->core = NULL;
	require(node->world, list_empty(&node->heap.blocks), "%s leaks heap memory", node->name);
}

static void start(struct node *node, void *unused)
{
	struct world *world = node->world;
	struct state_hooks hooks = { .discard = discard,
				     .committing = committing,
				     .context = node };
	size_t bytes = state_bytes(STATE_CAPACITY);
	struct cause cause = { 0 };
	int err;

	(void)unused;
	trace(world, "%s: a daemon starts %s state", node->name,
	      node->incarnation ? "with" : "without");
	if (!node->incarnation) {
		node->incarnation = random_next(world) | 1;
		memset(node->state_memory, 0, bytes);
		state_format(node->state_memory, STATE_CAPACITY, node->incarnation);
	} else if (fault_strikes(world, FAULT_KILL, 3)) {
		node->instants_to_live = 1 + random_scale(world, 100);
	}
	list_for_each(entry, &node->local_files)
		container_of(entry, struct stored_file, node)->claimed = false;
	node->heap.fail_in =
		fault_strikes(world, FAULT_ALLOCATION, 3) ? 1 + random_scale(world, 40) : 0;
	node->restoring = true;
	node->settings.hash_seed = random_next(world);
	require(world, !state_open(&node->state, node->state_memory, bytes, &hooks, &cause),
		"%s cannot open its state: %s", node->name, cause.text);
	err = core_new(&node->settings, &host_ops, node, &node->state, &node->log, world->now_ns,
		       &node->core);
	/*
	 * With short turns, whatever can be cut into steps is. Busy polling must fit into one, or
	 * the node would never rest, and time would hardly pass.
	 */
	if (!err && one_in(world, 2))
		node->core->work.turn_cost = (node->settings.busy_poll ? 8 : 2) * COST_STEP +
					     random_scale(world, COST_TURN);
	if (!err)
		err = core_restore(node->core, &cause);
	if (err) {
		require(world, err == -ENOMEM && node->heap.failures, "%s cannot restore: %s",
			node->name, cause.text);
		free_core(node);
		longjmp(node->death, 1);
	}
	host_restored(node);
	node->restoring = false;
}

/* Saves are counted here, so work that the core forgets to charge for shows too. */
static bool poll_once(struct node *node)
{
	uint64_t most = COMMITS_PER_POLL + node->core->work.turn_cost / (COST_STEP / 4);
	bool moved;

	node->commits = 0;
	moved = core_poll(node->core);
	require(node->world, node->commits <= most,
		"%s saves %" PRIu64 " times in one turn of cost %" PRIu64, node->name,
		node->commits / 2, node->core->work.turn_cost);
	return moved;
}

static void turn(struct node *node, void *unused)
{
	struct world *world = node->world;
	bool busy = host_serve(node);

	(void)unused;
	busy |= poll_once(node);
	node_instant(node);
	if (one_in(world, 8))
		check_invariants(node);
	if (busy || one_in(world, 4) || !core_arm(node->core)) {
		actor_wake(&node->loop);
		return;
	}
	check_bells(node);
	topic_costs_check(node);
	node->loop.due_ns = min_u64(node->loop.due_ns, core_deadline_ns(node->core));
}

static void loop_run(struct actor *actor)
{
	struct node *node = container_of(actor, struct node, loop);

	if (node->core)
		enter(node, turn, NULL);
	else if (!node->powered_off)
		node_call(node, start, NULL);
}

static void worker_run(struct actor *actor)
{
	struct node *node = container_of(actor, struct node, worker);

	if (list_empty(&node->releases))
		return;
	actor_wake(actor);
	node_call(node, memory_finish_release, NULL);
}

static void leave(struct node *node, void *unused)
{
	(void)unused;
	while (!list_empty(&node->releases))
		memory_finish_release(node, NULL);
	harvest_counters(node);
	free_core(node);
}

void node_upgrade(struct node *node)
{
	if (enter(node, leave, NULL))
		node_kill(node);
}

static void stop(struct node *node, void *unused)
{
	core_stop(node->core);
	for (int i = 0; i < 4; i++)
		core_poll(node->core);
	leave(node, unused);
}

void node_stop(struct node *node)
{
	apps_lose_daemon(node);
	if (enter(node, stop, NULL))
		node_kill(node);
	node_lose_state(node);
}

void node_lose_state(struct node *node)
{
	trace(node->world, "%s: loses its state", node->name);
	node->incarnation = 0;
	keepers_sweep(node);
	list_for_each(entry, &node->local_files) {
		list_remove(entry);
		free(container_of(entry, struct stored_file, node));
	}
	apps_lose_daemon(node);
}

void node_init(struct node *node, struct world *world, uint32_t index, void *state_memory)
{
	node->world = world;
	node->index = index;
	node->state_memory = state_memory;
	node->name[0] = (char)('a' + index);
	node->settings.node[0] = node->name[0];
	node->log.level = LOG_LEVEL_DEBUG;
	node->log.sink = world->tracing ? log_line : NULL;
	node->log.context = node;
	heap_init(&node->heap);
	list_init(&node->local_files);
	list_init(&node->mappings);
	list_init(&node->releases);
	actor_start(&node->loop, world, loop_run, &node->stalled_until_ns);
	actor_start(&node->worker, world, worker_run, &node->stalled_until_ns);
	for (uint32_t i = 0; i < world->plan.node_count; i++)
		dial_init(&node->dials[i], node, &world->nodes[i]);
	actor_wake(&node->loop);
}

#include <stdlib.h>

#include "sim/world.h"

static bool partitioned(const struct node *a, const struct node *b)
{
	return max_u64(a->isolated_until_ns, b->isolated_until_ns) > a->world->now_ns;
}

/* The newest connection wins at both ends, whichever each hears of first. */
static void discard_older(struct sim_path *end)
{
	list_for_each(node, &end->node->world->connections) {
		struct connection *older = container_of(node, struct connection, node);

		if (older == end->connection)
			return;
		for (int i = 0; i < 2; i++) {
			struct sim_path *rival = &older->ends[i];

			if (rival->node == end->node && rival->other->node == end->other->node &&
			    rival->state == ENDPOINT_NEW) {
				count(end->node->world, EVENT_DIALS_CROSSED);
				sim_path_close(rival);
			}
		}
	}
}

static void attach(struct node *node, void *argument)
{
	struct sim_path *end = argument;
	struct node *peer = end->other->node;
	struct link *link = link_get(node->core, peer->name);

	if (!link) {
		sim_path_close(end);
		return;
	}
	trace(node->world, "%s: attaches connection %u", node->name, end->connection->number);
	if (link->counters.paths && link->channel_count)
		count(node->world,
		      link->last_kind == end->path.kind ? EVENT_RESUME : EVENT_RESUME_OTHER_KIND);
	discard_older(end);
	node->dials[peer->index].actor.due_ns = NEVER;
	end->state = ENDPOINT_ATTACHED;
	link_attach(link, &end->path,
		    &(struct link_terms){ end->other->incarnation, WIRE_VERSION,
					  end->connection->features });
}

static void report_failure(struct node *node, void *argument)
{
	struct sim_path *end = argument;

	trace(node->world, "%s: connection %u fails", node->name, end->connection->number);
	end->state = ENDPOINT_FAILED;
	end->path.events->failed(end->path.owner, "the simulator cut it");
}

static void report_room(struct node *node, void *argument)
{
	struct sim_path *end = argument;

	(void)node;
	end->owed_writable = false;
	end->path.events->writable(end->path.owner);
}

static void endpoint_run(struct actor *actor)
{
	struct sim_path *end = container_of(actor, struct sim_path, actor);
	struct world *world = actor->world;

	if (end->state == ENDPOINT_NEW) {
		actor_wake(actor);
		node_call(end->node, attach, end);
	} else if (end->state == ENDPOINT_FAILED || end->connection->silent) {
		return;
	} else if (end->connection->cut) {
		node_call(end->node, report_failure, end);
	} else if (end->owed_writable && end->queued < end->capacity) {
		actor_wake(actor);
		node_call(end->node, report_room, end);
	} else if (partitioned(end->node, end->other->node)) {
		actor->due_ns =
			max_u64(end->node->isolated_until_ns, end->other->node->isolated_until_ns);
	} else if (sim_path_receive(end)) {
		actor_wake(actor);
	} else if (end->other->state == ENDPOINT_CLOSED) {
		end->connection->cut = true;
		actor_wake_in(actor, random_scale(world, 10 * NS_PER_MS));
	}
}

void network_connect(struct node *a, struct node *b)
{
	struct world *world = a->world;
	struct connection *connection = heap_allocate(&world->heap, sizeof(*connection));
	bool rdma = random_below(world, 4) < world->plan.rdma_quarters;

	connection->number = ++world->connection_count;
	connection->features = one_in(world, 4) ? 0 : WIRE_FEATURES;
	list_init(&connection->node);
	list_append(&world->connections, &connection->node);
	trace(world, "connection %u joins %s and %s by %s", connection->number, a->name, b->name,
	      rdma ? "RDMA" : "TCP");
	for (int i = 0; i < 2; i++) {
		struct sim_path *end = &connection->ends[i];

		end->connection = connection;
		end->other = &connection->ends[!i];
		end->node = i ? b : a;
		end->incarnation = end->node->incarnation;
		end->path.kind = rdma ? PATH_RDMA : PATH_TCP;
		sim_path_init(end);
		actor_start(&end->actor, world, endpoint_run, &end->node->stalled_until_ns);
		actor_wake_in(&end->actor, random_scale(world, 200 * NS_PER_US));
	}
}

static void report_dial_failure(struct node *node, void *argument)
{
	struct dial *dial = argument;

	trace(node->world, "%s: cannot reach %s", node->name, dial->to->name);
	count(node->world, EVENT_DIAL_FAILED);
	link_dial_failed(link_find(node->core, dial->to->name), false, "the simulator refused");
}

static void dial_run(struct actor *actor)
{
	struct dial *dial = container_of(actor, struct dial, actor);
	struct world *world = actor->world;

	if (!dial->to->core || dial->to->stalled_until_ns > world->now_ns ||
	    partitioned(dial->from, dial->to) || fault_strikes(world, FAULT_DIAL, 3)) {
		node_call(dial->from, report_dial_failure, dial);
		return;
	}
	/* Attaching cancels this; it is for an end that could not be attached. */
	actor_wake_in(actor, 100 * NS_PER_MS);
	network_connect(dial->from, dial->to);
}

void dial_init(struct dial *dial, struct node *from, struct node *to)
{
	dial->from = from;
	dial->to = to;
	actor_start(&dial->actor, from->world, dial_run, &from->stalled_until_ns);
}

struct connection *network_pick(struct world *world)
{
	struct connection *chosen = NULL;
	uint64_t seen = 0;

	list_for_each(node, &world->connections) {
		struct connection *connection = container_of(node, struct connection, node);

		if (connection->ends[0].state == ENDPOINT_ATTACHED &&
		    connection->ends[1].state == ENDPOINT_ATTACHED && one_in(world, ++seen))
			chosen = connection;
	}
	return chosen;
}

/* Each end hears of it in its own time. */
void network_cut(struct connection *connection)
{
	connection->cut = true;
	for (int i = 0; i < 2; i++) {
		struct actor *actor = &connection->ends[i].actor;

		actor->due_ns = actor->world->now_ns + random_scale(actor->world, 50 * NS_PER_MS);
	}
}

void network_drop(struct node *node)
{
	for (uint32_t i = 0; i < node->world->plan.node_count; i++)
		node->dials[i].actor.due_ns = NEVER;
	list_for_each(entry, &node->world->connections) {
		struct connection *connection = container_of(entry, struct connection, node);

		for (int i = 0; i < 2; i++)
			if (connection->ends[i].node == node &&
			    connection->ends[i].state != ENDPOINT_CLOSED)
				sim_path_close(&connection->ends[i]);
	}
}

void network_check_unused(struct node *node, const struct region *region)
{
	list_for_each(entry, &node->world->connections) {
		struct connection *connection = container_of(entry, struct connection, node);
		struct sim_path *end = &connection->ends[connection->ends[1].node == node];

		if (end->node != node || end->state == ENDPOINT_CLOSED)
			continue;
		list_for_each(queued, &end->outgoing)
			require(node->world,
				container_of(queued, struct transfer, node)->write.source != region,
				"%s releases a region that a queued write reads", node->name);
	}
}

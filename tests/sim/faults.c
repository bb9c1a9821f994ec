/* What goes wrong while the storm lasts. */
#include <errno.h>

#include "core/channel/report.h"
#include "sim/world.h"

bool fault_strikes(struct world *world, enum fault fault, uint64_t period)
{
	return world->stormy && world->plan.faults & (1U << fault) && one_in(world, period);
}

/* Longer than the peers will wait, in the runs that allow it. */
static uint64_t outage_ns(struct world *world)
{
	world->disturbed = true;
	if (world->plan.impatient && one_in(world, 2))
		return random_below(world, 3 * world->plan.peer_timeout_ns);
	return random_scale(world, 2 * NS_PER_S);
}

static void break_connection(struct world *world, bool silently)
{
	struct connection *connection = network_pick(world);

	if (!connection)
		return;
	trace(world, "connection %u %s", connection->number, silently ? "goes silent" : "is cut");
	count(world, silently ? EVENT_SILENCE : EVENT_CUT);
	world->disturbed = true;
	if (silently)
		connection->silent = true;
	else
		network_cut(connection);
}

static void replace_connection(struct world *world)
{
	struct connection *connection = network_pick(world);

	world->disturbed = true;
	if (connection)
		network_connect(connection->ends[0].node, connection->ends[1].node);
}

static void reload_limits(struct node *node, void *unused)
{
	(void)unused;
	core_reload_limits(node->core);
}

static void squeeze(struct node *node)
{
	trace(node->world, "%s: has its limits changed", node->name);
	count(node->world, EVENT_SQUEEZE);
	plan_limits(node, true);
	node->core->settings.memory_bytes = node->settings.memory_bytes;
	node_call(node, reload_limits, NULL);
}

static const char *port_of(struct handle *handle)
{
	struct handle_report report;

	handle_report(handle, &report);
	return report.port;
}

void admin_close(struct node *node, struct handle *handle)
{
	const struct channel *channel = handle_as_channel(handle);
	struct world *world = node->world;

	trace(world, "%s: an admin closes %s %" PRIu64, node->name, handle->type->name,
	      handle->saved.id);
	count(world, EVENT_ADMIN_CLOSE);
	if (channel && channel_type_of(channel)->between_apps) {
		uint64_t limit = channel->saved.opener ? channel->saved.max_message_bytes
						       : channel->saved.peer_max_message_bytes;

		world->conversations[limit - MESSAGE_MAX_BYTES].disrupted = true;
	} else {
		jobs_disrupt(world, port_of(handle));
	}
	handle_reset(handle);
}

static void close_any(struct node *node)
{
	struct handle *chosen = NULL;
	uint64_t seen = 0;

	list_for_each(entry, &node->core->handles)
		if (one_in(node->world, ++seen))
			chosen = container_of(entry, struct handle, node);
	if (chosen)
		admin_close(node, chosen);
}

/* Pings a node, asks whether all has drained, or closes a channel. */
static void administer(struct node *node, void *unused)
{
	struct world *world = node->world;
	struct link *link = link_get(
		node->core, world->nodes[random_below(world, world->plan.node_count)].name);

	(void)unused;
	if (!link)
		return;
	if (one_in(world, 3)) {
		link_ping(link);
	} else if (!one_in(world, 4)) {
		check_drained(node);
	} else {
		close_any(node);
	}
}

static void lose_node(struct node *node)
{
	struct world *world = node->world;

	if (one_in(world, 3)) {
		count(world, EVENT_STOP);
		node_stop(node);
		return;
	}
	count(world, EVENT_STATE_LOST);
	node_kill(node);
	node->powered_off = world->plan.impatient && one_in(world, 3);
	if (node->powered_off)
		count(world, EVENT_POWER_OFF);
	node_lose_state(node);
}

static void strike_daemon(struct node *node, enum fault fault)
{
	struct world *world = node->world;

	switch (fault) {
	case FAULT_KILL:
		if (one_in(world, 2))
			node->instants_to_live = 1 + random_scale(world, 200);
		else
			node->saves_to_live = 1 + random_below(world, 24);
		break;
	case FAULT_UPGRADE:
		count(world, EVENT_UPGRADE);
		node_upgrade(node);
		break;
	case FAULT_LOSE_NODE:
		if (one_in(world, 5))
			lose_node(node);
		break;
	case FAULT_STALL_DAEMON:
		node->stalled_until_ns = world->now_ns + outage_ns(world);
		trace(world, "%s: stalls", node->name);
		break;
	case FAULT_ISOLATE:
		node->isolated_until_ns = world->now_ns + outage_ns(world);
		trace(world, "%s: is cut off", node->name);
		break;
	case FAULT_ALLOCATION:
		node->heap.fail_in = 1 + random_scale(world, 8);
		break;
	case FAULT_ADMIN:
		node_call(node, administer, NULL);
		break;
	case FAULT_SQUEEZE:
		squeeze(node);
		break;
	default:
		break;
	}
}

static void inject(struct world *world, enum fault fault)
{
	struct node *node = &world->nodes[random_below(world, world->plan.node_count)];
	struct app *app = &world->apps[random_below(world, world->plan.app_count)];

	switch (fault) {
	case FAULT_CUT:
	case FAULT_SILENCE:
		break_connection(world, fault == FAULT_SILENCE);
		break;
	case FAULT_REPLACE:
		replace_connection(world);
		break;
	case FAULT_STALL_APP:
		app->stalled_until_ns = world->now_ns + random_scale(world, 15 * NS_PER_S);
		trace(world, "%s: stalls", app->name);
		break;
	case FAULT_KILL_APP:
		if (app->state == APP_RUNNING && one_in(world, 4)) {
			count(world, EVENT_APP_KILLED);
			app_exit(app);
		}
		break;
	case FAULT_SCRIBBLE:
		if (app->state == APP_RUNNING && app->index < 2 && one_in(world, 2))
			app_scribble(app);
		break;
	case FAULT_TIME_JUMP:
		count(world, EVENT_TIME_JUMP);
		world->now_ns += outage_ns(world);
		trace(world, "time jumps");
		break;
	default:
		if (node->core)
			strike_daemon(node, fault);
	}
}

void fault_tempt(struct world *world)
{
	if (!world->steps_to_fault && world->plan.faults && one_in(world, 3))
		world->steps_to_fault = 1 + random_scale(world, 16);
}

void fault_inject(struct world *world)
{
	bool tempted = world->steps_to_fault && !--world->steps_to_fault, planned;
	enum fault fault;

	if (!tempted && !one_in(world, world->plan.fault_period))
		return;
	do {
		fault = (enum fault)random_below(world, FAULT_KINDS);
		planned = world->plan.faults & (1U << fault);
	} while (tempted && !planned);
	if (planned)
		inject(world, fault);
}

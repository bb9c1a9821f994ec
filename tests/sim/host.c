/* What the daemon's outer layers do for the core: sockets, the store, and wake-ups. */
#include <errno.h>
#include <stdlib.h>

#include "core/channel/departure.h"
#include "core/released_request.h"
#include "sim/world.h"

static void tenant_limits(void *context, const struct credentials *credentials,
			  struct tenant_limits *limits)
{
	struct node *node = context;

	require(node->world, credentials->uid - FIRST_UID < TENANTS, "a tenant has the uid %u",
		credentials->uid);
	*limits = node->limits[credentials->uid - FIRST_UID];
}

static const char *resolve_node(void *context, const char *name, struct cause *cause)
{
	struct world *world = ((struct node *)context)->world;

	for (uint32_t i = 0; i < world->plan.node_count; i++)
		if (strcmp(world->nodes[i].name, name) == 0)
			return world->nodes[i].name;
	cause_set(cause, -ENXIO, "there is no such node");
	return NULL;
}

static int restore_client(void *context, struct client *client)
{
	struct node *node = context;
	struct app *app;

	if (!client->saved.credentials.pid)
		return keeper_restore(node, client);
	app = &node->world->apps[client->saved.credentials.pid - FIRST_PID];
	if (app->client_id != client->saved.id)
		return -ENOENT;
	client->control = app->control;
	client->host = app;
	return 0;
}

static void wake_client(void *context, struct client *client)
{
	struct app *app = client->host;

	node_instant(context);
	actor_wake(&app->poller.actor);
}

static uint64_t id_of(const void *file)
{
	return file ? ((const struct stored_file *)file)->id : 0;
}

static bool send_file(void *context, struct client *client, uint32_t number, void *file)
{
	bool sent;

	node_instant(context);
	sent = queues_send_file(client->host, number, id_of(file));
	node_instant(context);
	return sent;
}

static bool has_died(void *context, struct client *client)
{
	(void)context;
	return ((struct app *)client->host)->state == APP_DEAD;
}

static void hang_up(void *context, struct client *client)
{
	struct node *node = context;
	struct app *app = client->host;

	require(node->world, app->hostile || app->state == APP_DEAD,
		"%s is dropped, though it behaves", app->name);
	count(node->world, EVENT_DROPPED);
	app_exit(app);
	app->hung_up = false;
}

static void release_client(void *context, struct client *client)
{
	struct node *node = context;
	struct app *app = client->host;

	node_instant(node);
	trace(node->world, "%s: releases %s", node->name, app->name);
	require(node->world, app->state == APP_DEAD, "%s is dropped while it lives", app->name);
	list_for_each(entry, &node->mappings)
		require(node->world, container_of(entry, struct mapping, node)->app != app,
			"the arena of %s is released under a region", app->name);
	app->client_id = 0;
	node_instant(node);
}

static void futex_wake(void *context, _Atomic uint32_t *bell)
{
	struct node *node = context;

	node_instant(node);
	for (uint32_t i = 0; i < node->world->plan.app_count; i++)
		if (node->world->apps[i].node == node)
			tasks_wake_futex(&node->world->apps[i], bell);
}

static void barrier(void *context)
{
	node_instant(context);
}

static int local_restore(void *context, uint64_t id, const struct tenant *payer, void **file)
{
	struct node *node = context;

	(void)payer;
	list_for_each(entry, &node->local_files) {
		struct stored_file *stored = container_of(entry, struct stored_file, node);

		if (stored->id == id) {
			stored->claimed = true;
			*file = stored;
			return 0;
		}
	}
	return -ENOENT;
}

static int local_create(void *context, uint64_t id, uint64_t window_bytes,
			const struct tenant *payer, void **file, struct cause *cause)
{
	struct node *node = context;
	struct stored_file *stored;

	(void)window_bytes;
	require(node->world, local_restore(node, id, payer, file), "two local files have one id");
	if (fault_strikes(node->world, FAULT_ALLOCATION, 8)) {
		node->was_short = true;
		return cause_set(cause, -ENOMEM, "the simulator refused");
	}
	count(node->world, EVENT_LOCAL_CHANNEL);
	stored = heap_allocate(&node->world->heap, sizeof(*stored));
	stored->id = id;
	stored->claimed = true;
	list_init(&stored->node);
	list_append(&node->local_files, &stored->node);
	*file = stored;
	node_instant(node);
	return 0;
}

static void forget_file(struct stored_file *stored)
{
	list_remove(&stored->node);
	free(stored);
}

static void local_release(void *context, uint64_t id, void *file)
{
	struct node *node = context;
	struct stored_file *stored = file;

	node_instant(node);
	require(node->world, stored->id == id, "a local file is released under another id");
	forget_file(stored);
	node_instant(node);
}

static void local_wake(void *context, void *file)
{
	struct node *node = context;
	struct world *world = node->world;

	node_instant(node);
	for (uint32_t i = 0; i < 2 * world->plan.conversation_count; i++) {
		struct party *party = party_at(world, i);

		if (party->app->node == node && !party->app->polls &&
		    party->local_id == ((struct stored_file *)file)->id)
			party_rouse(party);
	}
}

static void inspect_local(void *context, void *file, struct local_offsets *offsets)
{
	(void)context;
	(void)file;
	*offsets = (struct local_offsets){ .head = { RP_STREAM_ORIGIN, RP_STREAM_ORIGIN },
					   .tail = { RP_STREAM_ORIGIN, RP_STREAM_ORIGIN } };
}

static bool local_reclaim(void *context, void *file)
{
	struct node *node = context;

	(void)file;
	return one_in(node->world, 2);
}

static void dial(void *context, struct link *link)
{
	struct node *node = context;
	struct actor *actor = &node->dials[link->saved.node[0] - 'a'].actor;

	trace(node->world, "%s: dials %s", node->name, link->saved.node);
	require(node->world, actor->due_ns == NEVER, "%s makes two attempts at once", node->name);
	actor_wake_in(actor, random_scale(node->world, 2 * NS_PER_MS));
}

/* Half the peers are not, though the simulator dials them all the same. */
static bool link_is_configured(void *context, const struct link *link)
{
	const struct node *node = context;

	return (node->world->seed / 2 + node->index + (uint64_t)link->saved.node[0]) % 2;
}

static void link_forget(void *context, struct link *link)
{
	struct node *node = context;

	trace(node->world, "%s: forgets %s", node->name, link->saved.node);
	count(node->world, EVENT_LINK_FORGOTTEN);
	require(node->world, !link->path, "%s forgets a link that has a path", node->name);
	list_for_each(entry, &node->core->handles) {
		struct channel *channel =
			handle_as_channel(container_of(entry, struct handle, node));

		require(node->world, !channel || channel_link(channel) != link,
			"%s forgets a link that a channel names", node->name);
	}
	node->dials[link->saved.node[0] - 'a'].actor.due_ns = NEVER;
}

const struct core_ops host_ops = {
	.tenant_limits = tenant_limits,
	.resolve_node = resolve_node,
	.client_restore = restore_client,
	.client_provide = keeper_provide,
	.client_wake = wake_client,
	.client_send_file = send_file,
	.client_has_died = has_died,
	.client_hang_up = hang_up,
	.client_release = release_client,
	.futex_wake = futex_wake,
	.barrier = barrier,
	.region_map = memory_region_map,
	.region_release = memory_region_release,
	.local_create = local_create,
	.local_restore = local_restore,
	.local_release = local_release,
	.local_wake = local_wake,
	.local_inspect = inspect_local,
	.local_reclaim = local_reclaim,
	.dial = dial,
	.link_is_configured = link_is_configured,
	.link_forget = link_forget,
};

/* The greeting and its confirmation in one: an app that is cut off between them begins again. */
static int admit(struct app *app, struct cause *cause)
{
	struct client *client;
	int err;

	if (app->client_id)
		return 0;
	arena_wipe(app->arena);
	err = client_new(app->node->core, &app->credentials, app->control, app, &client, cause);
	if (err)
		return err;
	app->client_id = client->saved.id;
	client_confirm(client);
	return 0;
}

/* The packet leaves the socket only after the reply, so a successor may run it again. */
static void serve_request(struct app *app)
{
	struct packet *packet = list_first(&app->socket, struct packet, node);
	const struct rp_request *request = &packet->request;
	struct request_answer answer = { 0 };

	if (packet->begun)
		count(app->world, EVENT_REQUEST_REPLAYED);
	packet->begun = true;
	if (fault_strikes(app->world, FAULT_ALLOCATION, 6))
		app->node->heap.fail_in = 1 + random_below(app->world, 8);
	if (request->header.type == RP_REQUEST_CONFIRM)
		answer.result = admit(app, &answer.cause);
	else
		released_request_run(client_find(app->node->core, app->client_id), request,
				     &answer);
	trace(app->world, "%s: request %u of %s, type %u for slot %u, gives %d %s", app->node->name,
	      request->header.number, app->name, request->header.type, request->slot, answer.result,
	      answer.cause.text);
	node_instant(app->node);
	if (answer.result == REQUEST_UNFINISHED) {
		packet->begun = false;
		return;
	}
	if (packet->caller) {
		struct call *call = &packet->caller->call;

		call->answered = true;
		call->result = answer.result;
		call->peer_uid = answer.uid;
		call->local_id = id_of(answer.file);
		actor_wake(&packet->caller->actor);
		packet->caller = NULL;
	}
	node_instant(app->node);
	list_remove(&packet->node);
	free(packet);
}

static bool has_input(const struct app *app)
{
	if (app->state == APP_DEAD)
		return app->hung_up;
	return app->wake_byte || !list_empty(&app->socket);
}

static void serve_app(struct app *app)
{
	struct client *client = client_find(app->node->core, app->client_id);

	if (app->wake_byte && client) {
		app->wake_byte = false;
		client_ring(client);
	} else if (app->hung_up && (!client || list_empty(&app->socket) || one_in(app->world, 2))) {
		app->hung_up = false;
		if (client)
			client_gone(client);
	} else {
		serve_request(app);
	}
}

bool host_serve(struct node *node)
{
	bool more = false;

	for (uint32_t i = 0; i < node->world->plan.app_count; i++) {
		struct app *app = &node->world->apps[i];

		if (app->node != node)
			continue;
		while (has_input(app) && !one_in(node->world, 3))
			serve_app(app);
		more = more || has_input(app);
	}
	return more;
}

void host_restored(struct node *node)
{
	keepers_sweep(node);
	list_for_each(entry, &node->local_files) {
		struct stored_file *stored = container_of(entry, struct stored_file, node);

		if (!stored->claimed)
			forget_file(stored);
	}
	for (uint32_t i = 0; i < node->world->plan.app_count; i++) {
		struct app *app = &node->world->apps[i];
		struct client *client;

		if (app->node != node)
			continue;
		client = client_find(node->core, app->client_id);
		require(node->world, client || app->state != APP_RUNNING, "%s is not restored",
			app->name);
		if (!client)
			app->client_id = 0;
		else if (client->saved.gone)
			list_init(&app->socket);
		if (client && client->saved.gone && app->hostile)
			app_exit(app);
		app->hung_up = app->state == APP_DEAD;
		tasks_time_out(app);
	}
}

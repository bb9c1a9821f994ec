/* The arenas that a daemon makes for itself. Each is an app that was dead from the start. */
#include <errno.h>

#include "sim/world.h"

static struct app *keeper_find(struct node *node, uint64_t client_id)
{
	for (uint32_t i = 0; i < KEEPERS_MAX; i++) {
		struct app *keeper = &node->world->keepers[i];

		if (keeper->client_id == client_id && (!client_id || keeper->node == node))
			return keeper;
	}
	return NULL;
}

int keeper_provide(void *context, struct client *client)
{
	struct node *node = context;
	struct world *world = node->world;
	struct app *keeper = keeper_find(node, 0);

	node_instant(node);
	require(world, keeper, "%s has more relays than there are subscribers", node->name);
	if (fault_strikes(world, FAULT_ALLOCATION, 8)) {
		node->was_short = true;
		return -ENOMEM;
	}
	*keeper = (struct app){
		.world = world,
		.node = node,
		.name = { node->name[0], 'k', (char)('0' + (keeper - world->keepers)) },
		.state = APP_DEAD,
		.arena = &world->stage->arenas[APPS_MAX + (keeper - world->keepers)],
		.client_id = client->saved.id,
	};
	arena_wipe(keeper->arena);
	keeper->control = (struct rp_control_area *)(void *)keeper->arena->areas[0];
	node_instant(node);
	return keeper_restore(node, client);
}

int keeper_restore(struct node *node, struct client *client)
{
	struct app *keeper = keeper_find(node, client->saved.id);

	if (!keeper)
		return -ENOENT;
	client->control = keeper->control;
	client->host = keeper;
	return 0;
}

void keepers_sweep(struct node *node)
{
	for (uint32_t i = 0; i < KEEPERS_MAX; i++) {
		struct app *keeper = &node->world->keepers[i];

		if (keeper->node == node &&
		    !(node->core && client_find(node->core, keeper->client_id)))
			keeper->client_id = 0;
	}
}

/* The invariants of a daemon, and what it may hold when all is over. */
#include "sim/world.h"

static bool place_covers(uint64_t place, uint64_t file_offset, uint64_t length)
{
	return place && file_offset >= rp_place_offset(place) &&
	       file_offset + length <= rp_place_offset(place) + rp_place_size(place);
}

static bool window_covers(const struct saved_window *window, uint64_t file_offset, uint64_t length)
{
	for (int i = 0; i < RP_WINDOW_RINGS; i++)
		if (place_covers(window->live.rings[i].place, file_offset, length))
			return true;
	return place_covers(window->home, file_offset, length);
}

void check_owner(const struct mapping *mapping, struct link *link, uint64_t name, uint64_t offset,
		 uint64_t length)
{
	struct channel *channel = channel_on_wire(link, name);
	bool source = mapping->region->use == REGION_SOURCE;

	require(mapping->owner->world,
		channel && channel->client && channel->client->host == mapping->app &&
			window_covers(source ? &channel->saved.source : &channel->saved.receive,
				      mapping->file_offset + offset, length),
		"a write %s a chunk on %s that channel %" PRIu64 " no longer holds",
		source ? "reads" : "lands in", mapping->owner->name, name);
}

/* The chunks of a slab that @window holds, a bit for each. */
static uint64_t chunks_held(const struct slab *slab, const struct saved_window *window)
{
	uint64_t held = 0;

	for (int i = 0; i <= RP_WINDOW_RINGS; i++) {
		uint64_t place = i < RP_WINDOW_RINGS ? window->live.rings[i].place : window->home;
		uint64_t index = (rp_place_offset(place) - slab->saved.file_offset) /
				 slab->saved.chunk_bytes;

		if (place && index < slab->saved.chunk_count)
			held |= UINT64_C(1) << index;
	}
	return held;
}

static void check_slab(struct node *node, const struct slab *slab)
{
	const struct channel *first = NULL;
	uint64_t all = 0;

	list_for_each(entry, &slab->client->channels) {
		const struct channel *channel = container_of(entry, struct channel, client_node);
		uint64_t held = chunks_held(slab, &channel->saved.source) |
				chunks_held(slab, &channel->saved.receive);

		if (!held)
			continue;
		require(node->world, !(all & held), "two channels on %s hold one chunk",
			node->name);
		require(node->world, !first || !node->settings.region_per_channel,
			"two channels on %s share a region", node->name);
		require(node->world,
			!first || !node->settings.domain_per_peer || first->link == channel->link,
			"two links of %s share a region", node->name);
		first = channel;
		all |= held;
	}
	require(node->world, all == slab->taken,
		"a slab on %s has chunks %#" PRIx64 " taken, but channels hold %#" PRIx64,
		node->name, slab->taken, all);
}

/* Returns the bytes that are paid for. */
static uint64_t check_slabs(struct node *node, const struct list *slabs)
{
	uint64_t bytes = 0;

	list_for_each(entry, slabs) {
		const struct slab *slab = container_of(entry, struct slab, node);

		require(node->world, slab->charge.tenant, "nobody pays for a slab");
		check_slab(node, slab);
		bytes += slab->charge.amount;
	}
	return bytes;
}

static void check_offsets(struct node *node, const struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;

	if (!channel_flowing(channel))
		return;
	require(node->world,
		saved->acked <= channel->out.sent && channel->out.sent <= channel->out.head,
		"the sending offsets of a channel on %s are out of order", node->name);
	require(node->world, saved->consumed <= saved->delivered,
		"the receiving offsets of a channel on %s are out of order", node->name);
}

/* A lowered limit, or a restart, may leave more in use than is allowed. */
static void check_limits(struct node *node)
{
	struct world *world = node->world;

	if (world->disturbed || world->plan.faults & (1U << FAULT_SQUEEZE))
		return;
	require(world, node->core->memory.used <= node->settings.memory_bytes,
		"%s exceeds its budget", node->name);
	list_for_each(entry, &node->core->tenants) {
		const struct tenant *tenant = container_of(entry, struct tenant, node);

		for (int i = 0; i < RESOURCES; i++)
			require(world, tenant->quotas[i].used <= tenant->limits.most[i],
				"uid %u exceeds its quota of kind %d on %s", tenant->uid, i,
				node->name);
	}
}

void check_invariants(struct node *node)
{
	uint64_t charged = 0, held = 0;

	check_limits(node);

	list_for_each(entry, &node->core->clients) {
		struct client *client = container_of(entry, struct client, node);

		held += check_slabs(node, &client->pool.slabs[REGION_SOURCE]);
		held += check_slabs(node, &client->pool.slabs[REGION_RECEIVE]);
	}
	list_for_each(entry, &node->core->channels) {
		const struct channel *channel = container_of(entry, struct channel, node);

		check_offsets(node, channel);
		held += channel->local_charge.amount;
	}
	list_for_each(entry, &node->core->tenants)
		charged += container_of(entry, struct tenant, node)->quotas[RESOURCE_MEMORY].used;
	require(node->world, charged == held,
		"tenants on %s pay for %" PRIu64 " bytes, but hold %" PRIu64, node->name, charged,
		held);
}

void check_drained(struct node *node)
{
	struct world *world = node->world;
	uint64_t committed[2 * CONVERSATIONS_MAX];
	uint32_t party_count = 2 * world->plan.conversation_count;

	for (uint32_t i = 0; i < party_count; i++)
		committed[i] = party_at(world, i)->writer.complete;
	if (!core_drained(node->core))
		return;
	count(world, EVENT_DRAINED);
	for (uint32_t i = 0; i < party_count; i++) {
		const struct party *party = party_at(world, i);
		const struct rp_slot *slot = party->end.slot;

		if (party->app->node != node || party->state != PARTY_HOLDING || party->local_id ||
		    !slot->open || slot->send_error ||
		    link_state(link_find(node->core, party->other->app->node->name)) != LINK_UP)
			continue;
		require(world, slot->out.tail >= committed[i],
			"%s says that it has drained, but %s has data on its way", node->name,
			party->name);
	}
}

void check_at_floor(const struct party *party)
{
	struct app *app = party->app;
	const struct saved_channel *saved =
		&channel_in_slot(client_find(app->node->core, app->client_id), party->slot)->saved;

	for (int i = 0; i < RP_WINDOW_RINGS; i++) {
		uint64_t source = saved->source.live.rings[i].place;
		uint64_t receive = saved->receive.live.rings[i].place;

		require(app->world,
			(!source || source == saved->source.home) &&
				(!receive || receive == saved->receive.home),
			"%s keeps a grown ring through a long silence", party->name);
	}
	count(app->world, EVENT_IDLE_AT_FLOOR);
}

static void check_no_records(struct node *node, enum state_kind kind)
{
	union {
		struct saved_client client;
		struct saved_port port;
		struct saved_slab slab;
		struct saved_channel channel;
	} record;
	uint32_t cell = 0;

	require(node->world, !state_load(&node->state, kind, &cell, &record),
		"%s leaks a saved record of kind %d", node->name, kind);
}

static void check_arena_empty(struct app *app)
{
	for (uint32_t i = 0; i < APP_SLOTS; i++)
		require(app->world, app->control->slots[i].state == RP_SLOT_FREE,
			"slot %u of %s is never freed", i, app->name);
	for (int area = 1; area < ARENA_AREAS; area++)
		require(app->world,
			memory_is_zero(app->arena->panes[area], app->arena->used_bytes[area]),
			"the arena of %s keeps pages outside any slab", app->name);
}

void check_no_channels(struct node *node)
{
	struct world *world = node->world;

	check_invariants(node);
	check_no_records(node, STATE_CHANNEL);
	check_no_records(node, STATE_SLAB);
	check_no_records(node, STATE_PORT);
	require(world, list_empty(&node->mappings) && !node->pinned_bytes, "%s leaks a region",
		node->name);
	require(world, list_empty(&node->local_files), "%s leaks a local file", node->name);
	require(world, !node->core->memory.used, "%s leaks some of its budget", node->name);
	list_for_each(entry, &node->core->tenants) {
		const struct quota *quotas = container_of(entry, struct tenant, node)->quotas;

		require(world, !quotas[RESOURCE_CHANNELS].used && !quotas[RESOURCE_PORTS].used,
			"%s leaks a charge", node->name);
	}
	for (uint32_t i = 0; i < world->plan.app_count; i++)
		if (world->apps[i].node == node && world->apps[i].state == APP_RUNNING)
			check_arena_empty(&world->apps[i]);
}

void check_no_clients(struct node *node)
{
	check_no_records(node, STATE_CLIENT);
	require(node->world, list_empty(&node->core->tenants), "%s leaks a tenant", node->name);
}

/* The invariants of a daemon, and what it may hold when all is over. */
#include "core/port.h"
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

/* @borrower is an offer or a fetch, whose app must not have been told that the buffer is free. */
static bool loan_covers(const struct channel *borrower, uint64_t file_offset, uint64_t length)
{
	const struct channel *buffer = borrower ? borrower->buffer.to : NULL;

	return buffer && !(borrower->progress & RP_PROGRESS_QUIET) &&
	       file_offset >= buffer->saved.layer.answer + borrower->saved.layer.offset &&
	       file_offset + length <= buffer->saved.layer.answer + buffer->saved.layer.length;
}

static bool channel_covers(const struct channel *channel, const struct mapping *mapping,
			   enum region_use use, uint64_t offset, uint64_t length)
{
	uint64_t file_offset = mapping->file_offset + offset;
	bool source = use == REGION_SOURCE;

	if (channel->saved.layer.role == (source ? ROLE_SUPPLY : RP_ROLE_FETCH))
		return loan_covers(source ? channel->parent.to : channel, file_offset, length);
	return mapping->region->use == use &&
	       window_covers(source ? &channel->saved.source : &channel->saved.receive, file_offset,
			     length);
}

void check_owner(const struct mapping *mapping, enum region_use use, struct link *link,
		 uint64_t name, uint64_t offset, uint64_t length)
{
	struct channel *channel = channel_on_wire(link, name);

	require(mapping->owner->world,
		channel && channel->client && channel->client->host == mapping->app &&
			channel_covers(channel, mapping, use, offset, length),
		"a write %s memory on %s that channel %" PRIu64 " no longer holds",
		use == REGION_SOURCE ? "reads" : "lands in", mapping->owner->name, name);
}

static uint64_t chunk_at(const struct slab *slab, uint64_t file_offset)
{
	uint64_t index = (file_offset - slab->saved.file_offset) / slab->saved.chunk_bytes;

	return index < slab->saved.chunk_count ? UINT64_C(1) << index : 0;
}

/* The chunks of a slab that @window holds, a bit for each. */
static uint64_t chunks_held(const struct slab *slab, const struct saved_window *window)
{
	uint64_t held = 0;

	for (int i = 0; i < RP_WINDOW_RINGS && window->home; i++)
		held |= chunk_at(slab, rp_place_offset(window->live.rings[i].place));
	return held | chunk_at(slab, rp_place_offset(window->home));
}

static void check_slab(struct node *node, const struct slab *slab)
{
	const struct channel *first = NULL;
	uint64_t all = 0;

	list_for_each(entry, &slab->client->channels) {
		const struct channel *channel = container_of(entry, struct channel, client_node);
		bool is_buffer = channel->saved.layer.role == RP_ROLE_BUFFER;
		uint64_t held = is_buffer ? chunk_at(slab, channel->saved.layer.answer)
					  : chunks_held(slab, &channel->saved.source) |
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
		require(node->world, !first || !node->settings.domain_per_peer || !is_buffer,
			"two buffers on %s, which may go to different nodes, share a region",
			node->name);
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

/* A scope table is charged, but never refused. With a NULL @tenant, counts them all. */
static uint64_t scope_table_bytes(struct node *node, const struct tenant *tenant)
{
	uint64_t tables = 0;

	list_for_each(entry, &node->core->clients) {
		struct client *client = container_of(entry, struct client, node);

		list_for_each(port, &client->ports)
			tables += container_of(port, struct port, node)->scopes &&
				  (!tenant || tenant == client->tenant);
	}
	return tables * 3 * sizeof(struct saved_scopes);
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
			require(world,
				tenant->quotas[i].used <=
					tenant->limits.most[i] +
						(i == RESOURCE_MEMORY
							 ? scope_table_bytes(node, tenant)
							 : 0),
				"uid %u exceeds its quota of kind %d on %s", tenant->uid, i,
				node->name);
	}
}

void check_invariants(struct node *node)
{
	uint64_t charged = 0, held = scope_table_bytes(node, NULL);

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

void check_bells(struct node *node)
{
	list_for_each(entry, &node->core->channels) {
		const struct channel *channel = container_of(entry, struct channel, node);

		if (!channel->armed || !channel->role->tapped || node->world->scribbled)
			continue;
		require(node->world,
			channel->in.waiting <= channel->saved.delivered ||
				!channel->slot->in.tail_wanted,
			"%s sleeps, and would not hear of the room that a subscription waits for",
			node->name);
	}
}

/* @published is the end of each topic's stream at the time of asking. */
static void check_feeds_drained(struct node *node, const uint64_t *published)
{
	list_for_each(entry, &node->core->channels) {
		const struct channel *feed = container_of(entry, struct channel, node);
		const struct topic *topic = topic_of(node->world, feed);

		if (!topic || topic->venue.owner->hostile || topic->venue.disrupted ||
		    !feed->parent.to || !channel_flowing(feed))
			continue;
		require(node->world,
			feed->saved.layer.offset >= published[topic->index] &&
				feed->saved.acked == feed->out.head,
			"%s says that it has drained, but %s has records on their way", node->name,
			topic->job.name);
	}
}

void check_drained(struct node *node)
{
	struct world *world = node->world;
	uint64_t committed[2 * CONVERSATIONS_MAX], published[TOPICS_MAX];
	uint32_t party_count = 2 * world->plan.conversation_count;

	for (uint32_t i = 0; i < party_count; i++)
		committed[i] = party_at(world, i)->writer.complete;
	for (uint32_t i = 0; i < TOPICS_MAX; i++)
		published[i] = world->topics[i].writer.complete;
	if (!core_drained(node->core))
		return;
	count(world, EVENT_DRAINED);
	check_feeds_drained(node, published);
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
		struct saved_scopes scopes;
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
	check_no_records(node, STATE_SCOPES);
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
	for (uint32_t i = 0; i < KEEPERS_MAX; i++)
		require(node->world,
			node->world->keepers[i].node != node || !node->world->keepers[i].client_id,
			"%s leaks the arena of a relay", node->name);
	require(node->world, list_empty(&node->core->tenants), "%s leaks a tenant", node->name);
}

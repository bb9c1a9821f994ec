/* The invariants of a daemon, and what it may hold when all is over. */
#include "core/channel/slot.h"
#include "core/services/allocation.h"
#include "core/services/rendezvous/fetch.h"
#include "core/services/rendezvous/offer.h"
#include "core/services/rendezvous/scopes.h"
#include "core/services/topics/feed.h"
#include "sim/world.h"

static bool chunk_covers(uint64_t chunk_id, uint64_t file_offset, uint64_t length)
{
	return chunk_id && file_offset >= rp_chunk_offset(chunk_id) &&
	       file_offset + length <= rp_chunk_offset(chunk_id) + rp_chunk_bytes(chunk_id);
}

static bool rings_cover(const struct window *window, uint64_t file_offset, uint64_t length)
{
	for (int i = 0; i < RP_WINDOW_RINGS; i++)
		if (chunk_covers(window->live.rings[i].chunk_id, file_offset, length))
			return true;
	return chunk_covers(window->base_ring, file_offset, length);
}

/* The app of @borrower, an offer or a fetch, must not have been told that the buffer is free. */
static bool loan_covers(const struct handle *borrower, const struct operation *operation,
			uint64_t file_offset, uint64_t length)
{
	const struct buffer *buffer = operation->buffer;

	return buffer && !(borrower->progress & RP_PROGRESS_QUIET) &&
	       file_offset >= buffer->file_offset + operation->saved.buffer_offset &&
	       file_offset + length <= buffer->file_offset + buffer->length;
}

static bool is_among(const struct handle *supply, const struct list *readers)
{
	list_for_each(node, readers)
		if (container_of(node, struct offer_reader, node)->entry->handle == supply)
			return true;
	return false;
}

static const struct offer *offer_read_by(const struct handle *supply)
{
	list_for_each(entry, &supply->client->handles) {
		const struct handle *handle = container_of(entry, struct handle, client_node);

		if (handle->type == &offer_type &&
		    (is_among(supply, &offer_of(handle)->readers) ||
		     is_among(supply, &offer_of(handle)->stopped_readers)))
			return offer_of(handle);
	}
	return NULL;
}

static bool channel_covers(const struct channel *channel, const struct mapping *mapping,
			   enum region_use use, uint64_t offset, uint64_t length)
{
	const struct link_channel *on_link = &channel->on_link;
	uint64_t file_offset = mapping->file_offset + offset;
	enum handle_kind kind = channel->handle.type->kind;
	bool source = use == REGION_SOURCE;

	if (source && kind == KIND_SUPPLY) {
		const struct offer *offer = offer_read_by(&channel->handle);

		return offer && loan_covers(&offer->handle, &offer->operation, file_offset, length);
	}
	if (!source && kind == KIND_FETCH)
		return loan_covers(&channel->handle, &fetch_of(channel)->operation, file_offset,
				   length);
	return mapping->region->use == use && rings_cover(source ? &on_link->sender.stream.window
								 : &on_link->receiver.stream.window,
							  file_offset, length);
}

void check_owner(const struct mapping *mapping, enum region_use use, struct link *link,
		 uint64_t name, uint64_t offset, uint64_t length)
{
	const struct channel *channel = channel_named(link, name);
	const struct client *client = channel ? channel->handle.client : NULL;

	require(mapping->owner->world,
		client && client->host == mapping->app &&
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
static uint64_t chunks_held(const struct slab *slab, const struct window *window)
{
	uint64_t held = 0;

	for (int i = 0; i < RP_WINDOW_RINGS && window->base_ring; i++)
		held |= chunk_at(slab, rp_chunk_offset(window->live.rings[i].chunk_id));
	return held | chunk_at(slab, rp_chunk_offset(window->base_ring));
}

static uint64_t chunks_of(const struct slab *slab, struct handle *handle)
{
	const struct channel *channel = handle_as_channel(handle);
	uint64_t held = 0;

	if (handle->type == &allocation_type)
		return chunk_at(slab, allocation_of(handle)->buffer.file_offset);
	if (handle->app_writes)
		held |= chunks_held(slab, &handle->app_writes->stream.window);
	if (handle->app_reads)
		held |= chunks_held(slab, &handle->app_reads->stream.window);
	if (channel)
		held |= chunks_held(slab, &channel->on_link.sender.stream.window) |
			chunks_held(slab, &channel->on_link.receiver.stream.window);
	return held;
}

static const struct link *link_of(struct handle *handle)
{
	return handle_as_channel(handle) ? channel_link(channel_of(handle)) : handle->core->self;
}

static void check_slab(struct node *node, const struct slab *slab)
{
	struct handle *first = NULL;
	uint64_t all = 0;

	list_for_each(entry, &client_of_pool(slab->pool)->handles) {
		struct handle *handle = container_of(entry, struct handle, client_node);
		bool is_buffer = handle->type == &allocation_type;
		uint64_t held = chunks_of(slab, handle);

		if (!held)
			continue;
		require(node->world, !(all & held), "two channels on %s hold one chunk",
			node->name);
		require(node->world, !first || !node->settings.region_per_channel,
			"two channels on %s share a region", node->name);
		require(node->world,
			!first || !node->settings.domain_per_peer ||
				link_of(first) == link_of(handle),
			"two links of %s share a region", node->name);
		require(node->world, !first || !node->settings.domain_per_peer || !is_buffer,
			"two buffers on %s, which may go to different nodes, share a region",
			node->name);
		require(node->world,
			handle->charge.tenant == handle->client->tenant ||
				slab->saved.chunk_count == 1,
			"a stranger's channel on %s lies in a slab with room for others",
			node->name);
		first = handle;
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
	const struct stream *in = &channel->on_link.receiver.stream;
	const struct sender *out = &channel->on_link.sender;
	bool flowing =
		channel->saved.state == CHANNEL_OPEN && link_channel_is_ready(&channel->on_link);

	/* The sweep may not have told it yet. */
	if (channel_link(channel)->sweep == SWEEP_UNPLUG)
		return;
	require(node->world,
		channel->on_link.resumed == link_is_ready(channel_link(channel)) ||
			channel_link(channel)->sweep || channel_link(channel)->broken ||
			channel->saved.state == CHANNEL_DETACHED,
		"a sweep on %s has left a channel out", node->name);
	require(node->world, out->stream.flowing == flowing && in->flowing == flowing,
		"the streams of a channel on %s are wrong about its link", node->name);
	if (!flowing)
		return;
	require(node->world, out->stream.tail <= out->sent && out->sent <= out->stream.head,
		"the sending offsets of a channel on %s are out of order", node->name);
	require(node->world, in->tail <= in->head,
		"the receiving offsets of a channel on %s are out of order", node->name);
}

/* The first page of scopes at a port is never refused to its owner. NULL stands for all owners. */
static uint64_t unrefusable_bytes(struct node *node, const struct tenant *tenant)
{
	uint64_t tables = 0;

	list_for_each(entry, &node->core->clients) {
		struct client *client = container_of(entry, struct client, node);

		list_for_each(at, &client->ports) {
			struct producer *producer =
				producer_of(container_of(at, struct port, node));

			tables += producer && producer->scopes &&
				  (!tenant || tenant == client->tenant);
		}
	}
	list_for_each(entry, &node->core->rendezvous->closing_scopes)
		tables++;
	return tables * scopes_page_bytes();
}

/* A lowered limit, or a restart, may leave more in use than is allowed. */
static void check_limits(struct node *node)
{
	struct world *world = node->world;

	if (world->disturbed || world->plan.faults & (1U << FAULT_SQUEEZE))
		return;
	require(world,
		node->core->memory_used_bytes <=
			node->settings.memory_bytes + unrefusable_bytes(node, NULL),
		"%s exceeds its budget", node->name);
	list_for_each(entry, &node->core->tenants) {
		const struct tenant *tenant = container_of(entry, struct tenant, node);

		for (int i = 0; i < RESOURCES; i++)
			require(world,
				tenant->quotas[i].used <=
					tenant->limits.most[i] + topic_costs_of(node, tenant, i) +
						(i == RESOURCE_MEMORY
							 ? unrefusable_bytes(node, tenant)
							 : 0),
				"uid %u exceeds its quota of kind %d on %s", tenant->uid, i,
				node->name);
	}
}

/* What requests may wait for is what the workers have been given. */
static void check_refunds(struct node *node)
{
	uint64_t coming = 0, expected = 0;

	list_for_each(entry, &node->releases) {
		const struct mapping *mapping = container_of(entry, struct mapping, release_node);

		coming += container_of(mapping->region, struct slab, region)->charge.amount -
			  mapping->kept_bytes;
	}
	list_for_each(entry, &node->core->tenants)
		expected += container_of(entry, struct tenant, node)->refunds.releasing_bytes;
	require(node->world, coming == expected && coming == node->core->releasing_bytes,
		"%s expects %" PRIu64 " bytes back, but %" PRIu64 " are coming", node->name,
		expected, coming);
	if (!list_empty(&node->core->awaited_refunds))
		count(node->world, EVENT_REFUND_AWAITED);
}

/* Links that are gone have taken their counters with them, so the processes may have more. */
static void check_traffic(struct node *node)
{
	const struct core *core = node->core;
	uint64_t on_links = core->self->counters.sent_bytes + core->self->counters.received_bytes;
	uint64_t of_processes = 0, of_users = 0;

	list_for_each(entry, &core->links) {
		const struct link *link = container_of(entry, struct link, node);

		on_links += link->counters.sent_bytes + link->counters.received_bytes;
	}
	for (struct tree_entry *at = tree_first(&core->traffic->by_key); at; at = tree_next(at)) {
		const struct traffic *traffic = container_of(at, struct traffic, by_key);

		*(traffic->user ? &of_processes : &of_users) +=
			traffic->sent_bytes + traffic->received_bytes;
	}
	require(node->world,
		of_users == of_processes && (of_processes >= on_links || node->heap.failures),
		"the links of %s have carried bytes of no process", node->name);
}

void check_invariants(struct node *node)
{
	uint64_t charged = 0, held = node->state.tables[STATE_SCOPES].used * scopes_page_bytes();

	check_limits(node);
	check_refunds(node);
	markets_check_scopes(node);
	check_traffic(node);

	list_for_each(entry, &node->core->clients) {
		struct client *client = container_of(entry, struct client, node);

		held += check_slabs(node, &client->pool.slabs[REGION_SOURCE]);
		held += check_slabs(node, &client->pool.slabs[REGION_RECEIVE]);
		held += client->control_charge.amount;
	}
	list_for_each(entry, &node->core->handles) {
		const struct channel *channel =
			handle_as_channel(container_of(entry, struct handle, node));

		if (channel)
			check_offsets(node, channel);
		if (channel && channel->local)
			held += channel->local->charge.amount;
	}
	list_for_each(entry, &node->core->tenants)
		charged += container_of(entry, struct tenant, node)->quotas[RESOURCE_MEMORY].used;
	require(node->world, charged == held,
		"tenants on %s pay for %" PRIu64 " bytes, but hold %" PRIu64, node->name, charged,
		held);
}

void check_bells(struct node *node)
{
	list_for_each(entry, &node->core->handles) {
		const struct handle *handle = container_of(entry, struct handle, node);

		require(node->world, !slot_is_unwatched(handle),
			"%s sleeps on a ring whose bells it has not set", node->name);
		if (!handle->armed || handle->type->kind != KIND_SUBSCRIPTION ||
		    node->world->scribbled)
			continue;
		require(node->world,
			handle->app_reads->waiting <= handle->app_reads->stream.head ||
				!handle->slot->in.tail_wanted,
			"%s sleeps, and would not hear of the room that a subscription waits for",
			node->name);
	}
}

/* @published is the end of each topic's stream at the time of asking. */
static void check_feeds_drained(struct node *node, const uint64_t *published)
{
	list_for_each(entry, &node->core->handles) {
		struct handle *handle = container_of(entry, struct handle, node);
		const struct topic *topic = topic_of(node->world, handle);
		const struct tee_output *output;

		if (!topic || topic->venue.owner->hostile || topic->venue.disrupted)
			continue;
		output = &feed_of(channel_of(handle))->output;
		/* A link that has broken tells its streams only in its next turns. */
		if (!output->input || !output->stream->flowing ||
		    link_state(channel_link(channel_of(handle))) != LINK_UP)
			continue;
		require(node->world,
			output->saved.cursor >= published[topic->index] &&
				output->stream->tail == output->stream->head,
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
	const struct handle *handle =
		handle_in_slot(client_find(app->node->core, app->client_id), party->slot);

	require(app->world,
		!handle->app_writes || (!window_is_elastic(&handle->app_writes->stream.window) &&
					!window_is_elastic(&handle->app_reads->stream.window)),
		"%s keeps a grown ring through a long silence", party->name);
	count(app->world, EVENT_IDLE_AT_FLOOR);
}

static void check_no_records(struct node *node, enum state_kind kind)
{
	struct record record;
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
			memory_is_zero(app->arena->areas[area], app->arena->used_bytes[area]),
			"the arena of %s keeps pages outside any slab", app->name);
}

void check_no_channels(struct node *node)
{
	struct world *world = node->world;

	check_invariants(node);
	check_no_records(node, STATE_HANDLE);
	check_no_records(node, STATE_SLAB);
	check_no_records(node, STATE_PORT);
	check_no_records(node, STATE_SCOPES);
	require(world, list_empty(&node->mappings) && !node->pinned_bytes, "%s leaks a region",
		node->name);
	require(world, list_empty(&node->local_files), "%s leaks a local file", node->name);
	require(world, !node->core->memory_used_bytes, "%s leaks some of its budget", node->name);
	require(world, list_empty(&node->core->awaited_refunds), "a request on %s waits for ever",
		node->name);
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

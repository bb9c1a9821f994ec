/* Who pays for relays and feeds, worked out from the handles alone. */
#include "core/services/topics/feed.h"
#include "sim/world.h"

static bool is_shared(const struct handle *handle)
{
	return handle->client &&
	       (handle->type->kind == KIND_RELAY || handle->type->kind == KIND_FEED);
}

/* The slabs of relays and feeds, and of handles that are gone and may have been feeds. */
static bool may_change_payer(struct core *core, const struct slab *slab)
{
	const struct handle *owner = handle_find(core, slab->saved.group);

	if (!client_of_pool(slab->pool)->saved.credentials.pid)
		return true;
	return owner ? is_shared(owner) : slab->saved.group && slab->releasing;
}

uint64_t topic_costs_of(struct node *node, const struct tenant *tenant, enum resource resource)
{
	uint64_t amount = 0;

	list_for_each(entry, &node->core->handles) {
		const struct handle *handle = container_of(entry, struct handle, node);

		amount += resource == RESOURCE_CHANNELS && is_shared(handle) &&
			  handle->charge.tenant == tenant;
	}
	list_for_each(entry, &node->core->clients) {
		struct pool *pool = &container_of(entry, struct client, node)->pool;

		for (size_t use = 0; use < array_length(pool->slabs); use++) {
			list_for_each(at, &pool->slabs[use]) {
				const struct slab *slab = container_of(at, struct slab, node);

				if (resource == RESOURCE_MEMORY && slab->charge.tenant == tenant &&
				    may_change_payer(node->core, slab))
					amount += slab->charge.amount;
			}
		}
	}
	return amount;
}

/* Whether @other stands for a subscriber that the relay or feed @shared still serves. */
static bool is_served_by(struct handle *other, const struct channel *shared)
{
	enum handle_kind kind =
		shared->handle.type->kind == KIND_FEED ? KIND_MEMBER : KIND_SUBSCRIPTION;
	const struct channel *channel = channel_of(other);

	if (other->type->kind != kind || !other->client || other->saved.closed ||
	    channel_is_stopped(channel) || channel_link(channel) != channel_link(shared) ||
	    strcmp(channel->saved.port, shared->saved.port) != 0)
		return false;
	/* A subscription shuts its stream down once it has joined a relay that is open. */
	return kind == KIND_MEMBER ||
	       (channel->saved.own_end.read_error && !other->slot->recv_error);
}

static bool is_paid_for_by_its_audience(const struct channel *shared)
{
	bool has_audience = false;

	list_for_each(entry, &shared->handle.core->handles) {
		struct handle *other = container_of(entry, struct handle, node);
		bool is_payers = other->charge.tenant == shared->handle.charge.tenant;

		/* A subscription reads on after its channel has stopped. */
		if (is_payers && other->type->kind == KIND_SUBSCRIPTION && !other->saved.closed &&
		    shared->handle.type->kind == KIND_RELAY &&
		    !strcmp(channel_of(other)->saved.port, shared->saved.port))
			return true;
		if (!is_served_by(other, shared))
			continue;
		if (is_payers)
			return true;
		has_audience = true;
	}
	return !has_audience;
}

static void check_rings(struct node *node, const struct handle *handle, const struct stream *stream)
{
	uint64_t chunk_ids[WINDOW_CHUNKS_MAX];

	for (size_t i = window_chunks(&stream->window, chunk_ids); i-- > 0;)
		require(node->world,
			pool_slab_of(stream->pool, chunk_ids[i])->charge.tenant ==
				handle->charge.tenant,
			"a %s on %s has one payer, and its ring another", handle->type->name,
			node->name);
}

static void check_clients(struct node *node, const struct tenant *tenant)
{
	uint64_t apps = 0;

	list_for_each(entry, &node->core->clients) {
		const struct client *client = container_of(entry, struct client, node);

		apps += client->tenant == tenant &&
			(client->saved.credentials.pid ||
			 (!client->handle_count && client->charge.amount));
	}
	require(node->world, tenant->quotas[RESOURCE_CLIENTS].used == apps,
		"a relay on %s uses up a client of uid %u", node->name, tenant->uid);
}

void topic_costs_check(struct node *node)
{
	list_for_each(entry, &node->core->tenants)
		check_clients(node, container_of(entry, struct tenant, node));
	list_for_each(entry, &node->core->handles) {
		struct handle *handle = container_of(entry, struct handle, node);
		const struct channel *channel = channel_of(handle);

		if (!is_shared(handle))
			continue;
		check_rings(node, handle, &channel->on_link.sender.stream);
		check_rings(node, handle, &channel->on_link.receiver.stream);
		require(node->world,
			channel_is_stopped(channel) || channel->saved.own_end.write_error ||
				node->world->scribbled || is_paid_for_by_its_audience(channel),
			"uid %u has left, but pays for a %s on %s", handle->charge.tenant->uid,
			handle->type->name, node->name);
	}
}

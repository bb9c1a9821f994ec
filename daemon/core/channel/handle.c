#include "core/channel/handle.h"

#include <errno.h>
#include <stdlib.h>

struct handle *handle_new(struct core *core, const struct handle_type *type, uint64_t id)
{
	struct handle *handle = calloc(1, type->bytes);

	if (!handle)
		return NULL;
	handle->type = type;
	handle->core = core;
	handle->saved = (struct saved_handle){ .id = id, .kind = type->kind, .slot = NO_SLOT };
	handle->cell = NO_CELL;
	list_init(&handle->node);
	list_init(&handle->client_node);
	list_init(&handle->turn_node);
	list_append(&core->handles, &handle->node);
	tree_insert(&core->handles_by_id, &handle->by_id, id, 0);
	core_spend(core, COST_CHANGE);
	type->ops->init(handle);
	return handle;
}

void handle_charge(struct handle *handle, struct tenant *payer)
{
	bool client_pays = handle->client && handle->client->tenant == payer;

	charge_set(&handle->charge, payer, RESOURCE_CHANNELS, 1);
	handle->saved.payer_uid = client_pays ? RP_OWN_UID : payer->uid;
}

static void join(struct handle *handle, struct client *client, struct tenant *payer)
{
	handle->client = client;
	handle->saved.client_id = client->saved.id;
	list_append(&client->handles, &handle->client_node);
	tree_insert(&handle->core->handles_by_user, &handle->by_user, client->saved.credentials.uid,
		    handle->saved.id);
	client->handle_count++;
	if (list_linked(&handle->turn_node)) {
		list_remove(&handle->turn_node);
		handle_wake(handle);
	}
	handle_charge(handle, payer);
}

static void leave(struct handle *handle)
{
	if (handle->client->next_orphan == &handle->client_node)
		handle->client->next_orphan = handle->client_node.next;
	list_remove(&handle->client_node);
	list_remove(&handle->turn_node);
	tree_remove(&handle->core->handles_by_user, &handle->by_user);
	handle->client->handle_count--;
	handle->client = NULL;
}

int handle_join_client(struct handle *handle, struct client *client, struct cause *cause)
{
	if (state_allocate(handle->core->state, STATE_HANDLE, &handle->cell))
		return core_refuse(handle->core, client->tenant->uid,
				   state_limit_reached(handle->core->state, STATE_HANDLE), cause);
	join(handle, client, handle->charge.tenant ? handle->charge.tenant : client->tenant);
	return 0;
}

int handle_restore(struct handle *handle, struct client *client, uint32_t cell)
{
	uint32_t uid = handle->saved.payer_uid;
	struct tenant *payer =
		uid == RP_OWN_UID ? tenant_ref(client->tenant)
				  : tenant_get(handle->core, &(struct credentials){ .uid = uid });

	if (!payer)
		return -ENOMEM;
	handle->cell = cell;
	join(handle, client, payer);
	if (handle->saved.closed)
		charge_expect_refund(&handle->charge);
	tenant_put(payer);
	return 0;
}

void handle_leave_client(struct handle *handle)
{
	if (!handle->client)
		return;
	state_erase(handle->core->state, STATE_HANDLE, handle->cell);
	handle->cell = NO_CELL;
	handle->type->ops->release(handle);
	client_lightened(handle->client);
	leave(handle);
}

void handle_save(struct handle *handle)
{
	struct state *state = handle->core->state;
	struct record_writer writer;

	if (handle->cell == NO_CELL)
		return;
	core_spend(handle->core, COST_STEP);
	writer = state_begin_save(state, STATE_HANDLE, handle->cell);
	record_put(&writer, &handle->saved, sizeof(handle->saved));
	handle->type->ops->save(handle, &writer);
	state_end_save(state, STATE_HANDLE, handle->cell, &writer);
}

void handle_own_stream(struct handle *handle, struct stream *stream, uint64_t link_id)
{
	const struct core_settings *settings = &handle->core->settings;

	stream->pool = &handle->client->pool;
	stream_set_payer(stream, handle->charge.tenant);
	if (settings->region_per_channel || handle->has_own_slabs)
		stream->group = handle->saved.id;
	else if (settings->domain_per_peer)
		stream->group = link_id;
}

static void disarm(struct handle *handle)
{
	handle->armed = false;
	atomic_store_explicit(&handle->slot->in.tail_bell, 0, memory_order_relaxed);
	atomic_store_explicit(&handle->slot->out.head_bell, 0, memory_order_relaxed);
}

static void list_for_turn(struct handle *handle)
{
	struct client *client = handle->client;
	struct core *core = handle->core;

	if (core->settled_handles && (!client || !handle->type->polled)) {
		list_append(core->settled_handles, &handle->turn_node);
	} else if (client) {
		list_append(handle->type->polled ? &client->cycle.polled : &client->cycle.due,
			    &handle->turn_node);
		client_ask_for_turn(client);
	} else {
		list_append(&core->clientless_handles, &handle->turn_node);
		work_queue_add(&core->work.unowned, &core->clientless_work);
	}
}

void handle_wake(struct handle *handle)
{
	handle->active_ns = handle->core->now_ns;
	/* One that is listed and armed is just going quiet, and its bells may be out of date. */
	if (list_linked(&handle->turn_node) && !handle->armed)
		return;
	list_for_turn(handle);
	if (handle->armed)
		disarm(handle);
}

void handle_free(struct handle *handle)
{
	core_spend(handle->core, COST_CHANGE);
	handle_leave_client(handle);
	handle_fini(handle);
	free(handle);
}

void handle_fini(struct handle *handle)
{
	if (handle->type->ops->fini)
		handle->type->ops->fini(handle);
	if (handle->slot)
		table_remove(&handle->core->handles_by_slot, &handle->by_slot);
	if (handle->client)
		leave(handle);
	charge_release(&handle->charge);
	tree_remove(&handle->core->handles_by_id, &handle->by_id);
	list_remove(&handle->node);
	list_remove(&handle->turn_node);
}

struct handle *handle_find(struct core *core, uint64_t id)
{
	struct tree_entry *entry = tree_find(&core->handles_by_id, id, 0);

	return entry ? container_of(entry, struct handle, by_id) : NULL;
}

struct handle *handle_in_slot(struct client *client, uint32_t slot)
{
	struct table_entry *entry =
		table_find(&client->core->handles_by_slot, client->saved.id, slot);

	return entry ? container_of(entry, struct handle, by_slot) : NULL;
}

static struct handle *if_of_kind(struct handle *handle, enum handle_kind kind)
{
	return handle && handle->type->kind == kind ? handle : NULL;
}

struct handle *handle_of_kind(struct client *client, uint32_t slot, enum handle_kind kind)
{
	return if_of_kind(handle_in_slot(client, slot), kind);
}

static int compare_id(const void *key, const void *member)
{
	uint64_t id = *(const uint64_t *)key, other = (*(struct handle *const *)member)->saved.id;

	return (id > other) - (id < other);
}

struct handle *handle_index_find(const struct handle_index *index, uint64_t id,
				 enum handle_kind kind)
{
	struct handle **found =
		bsearch(&id, index->handles, index->count, sizeof(struct handle *), compare_id);

	return if_of_kind(found ? *found : NULL, kind);
}

#include "core/restore.h"

#include <errno.h>
#include <stdlib.h>

#include "core/channel/departure.h"
#include "core/channel/kinds.h"
#include "core/channel/polling.h"
#include "core/channel/slot.h"
#include "core/link/dial.h"
#include "core/link/heartbeat.h"
#include "core/services/rendezvous/producer.h"

/* Each of these gives -ENOENT for a record whose client or port is no more. */

static int restore_link(struct core *core, uint32_t cell, struct record *record)
{
	struct saved_link saved;

	record_get(record, &saved, sizeof(saved));
	return link_restore(core, cell, &saved);
}

static int restore_client(struct core *core, uint32_t cell, struct record *record)
{
	struct saved_client saved;

	record_get(record, &saved, sizeof(saved));
	return client_restore(core, cell, &saved);
}

static int restore_slab(struct core *core, uint32_t cell, struct record *record)
{
	struct saved_slab saved;
	struct client *client;
	struct tenant *payer;
	int err;

	record_get(record, &saved, sizeof(saved));
	client = client_find(core, saved.client_id);
	if (!client)
		return -ENOENT;
	payer = tenant_get(core, &(struct credentials){ .uid = saved.payer_uid });
	if (!payer)
		return -ENOMEM;
	err = pool_restore_slab(&client->pool, cell, &saved, payer);
	tenant_put(payer);
	return err;
}

static int restore_port(struct core *core, uint32_t cell, struct record *record)
{
	struct saved_port saved;
	struct client *client;
	struct port *port;

	record_get(record, &saved, sizeof(saved));
	client = client_find(core, saved.client_id);
	if (!client)
		return -ENOENT;
	if (!saved.id || !port_is_sound(core, &saved) || port_find_by_id(core, saved.id) ||
	    port_in_slot(client, saved.slot) || port_find(core, client->tenant->uid, saved.name))
		return -EBADMSG;
	port = port_new(client, &saved);
	if (!port)
		return -ENOMEM;
	port->cell = cell;
	if (port->type->load)
		port->type->load(port, record);
	return 0;
}

static bool handle_is_sound(struct client *client, const struct saved_handle *saved)
{
	const struct list *handles = &client->core->handles;
	/* They come in the order of their ids. */
	uint64_t last_id = list_empty(handles)
				   ? 0
				   : container_of(handles->previous, struct handle, node)->saved.id;

	if (saved->id <= last_id || saved->kind >= KINDS ||
	    !client->core->kinds->handles[saved->kind])
		return false;
	return saved->slot == NO_SLOT ||
	       (saved->kind < RP_ROLES && saved->slot < RP_SLOT_COUNT &&
		!handle_in_slot(client, saved->slot) && !port_in_slot(client, saved->slot));
}

static int restore_handle(struct core *core, uint32_t cell, struct record *record)
{
	struct saved_handle saved;
	struct client *client;
	struct handle *handle;
	int err;

	record_get(record, &saved, sizeof(saved));
	client = client_find(core, saved.client_id);
	if (!client)
		return -ENOENT;
	if (!handle_is_sound(client, &saved))
		return -EBADMSG;
	handle = handle_new(core, core->kinds->handles[saved.kind], saved.id);
	if (!handle)
		return -ENOMEM;
	handle->saved = saved;
	err = handle_restore(handle, client, cell);
	if (!err)
		err = handle->type->ops->load(handle, record);
	if (!err && saved.slot != NO_SLOT && !saved.closed)
		slot_attach(handle);
	return err;
}

/* Slabs are listed by their place in the arena. */
static uint64_t slab_rank(struct record *record)
{
	struct saved_slab saved;

	record_get(record, &saved, sizeof(saved));
	return saved.file_offset;
}

/* Backlogs, and the fetches that wait for one key, are in order of arrival. */
static uint64_t handle_rank(struct record *record)
{
	struct saved_handle saved;

	record_get(record, &saved, sizeof(saved));
	return saved.id;
}

struct step {
	enum state_kind kind;
	const char *name;
	int (*restore)(struct core *core, uint32_t cell, struct record *record);
	uint64_t (*rank)(struct record *record); /* optional: the lowest is restored first */
};

struct ranked {
	uint64_t rank;
	uint32_t cell;
};

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	return (a->cell > b->cell) - (a->cell < b->cell);
}

static int restore_cell(struct core *core, const struct step *step, uint32_t cell,
			struct cause *cause)
{
	struct record record;
	int err;

	state_load(core->state, step->kind, &cell, &record);
	err = step->restore(core, cell, &record);
	/* What a later release has added may be why the rest makes no sense. */
	if (!err || record.damaged || record.too_new)
		err = record_end(&record);
	if (err == -EPROTONOSUPPORT)
		return cause_set(cause, err,
				 "saved %s %u uses a feature of a later release; run that release, "
				 "or stop the service to discard the state",
				 step->name, cell);
	if (err == -ENOENT)
		state_erase(core->state, step->kind, cell);
	else if (err)
		return cause_set(cause, err, "saved %s %u cannot be restored: %s", step->name, cell,
				 err == -EBADMSG ? "it is damaged" : strerror(-err));
	return 0;
}

/* Cells are reused in any order, and sorting their records into lists one by one is quadratic. */
static int restore_kind(struct core *core, const struct step *step, struct cause *cause)
{
	struct ranked *order = calloc(core->state->tables[step->kind].used + 1, sizeof(*order));
	struct record record;
	size_t count = 0;
	int err = 0;

	if (!order)
		return core_out_of_memory(cause);
	for (uint32_t cell = 0; state_load(core->state, step->kind, &cell, &record); cell++)
		order[count++] = (struct ranked){ step->rank ? step->rank(&record) : 0, cell };
	qsort(order, count, sizeof(*order), compare_ranks);
	for (size_t i = 0; i < count && !err; i++)
		err = restore_cell(core, step, order[i].cell, cause);
	free(order);
	return err;
}

static int restore_records(struct core *core, struct cause *cause)
{
	static const struct step steps[] = {
		{ STATE_LINK, "link", restore_link, NULL },
		{ STATE_CLIENT, "client", restore_client, NULL },
		{ STATE_SLAB, "slab", restore_slab, slab_rank },
		{ STATE_PORT, "port", restore_port, NULL },
		{ STATE_SCOPES, "scope table", producer_restore_scopes, NULL },
		{ STATE_HANDLE, "channel", restore_handle, handle_rank },
	};
	int err = 0;

	for (size_t i = 0; i < array_length(steps) && !err; i++)
		err = restore_kind(core, &steps[i], cause);
	return err;
}

static int link_handles_up(struct core *core, struct cause *cause)
{
	struct handle_index index = {
		.handles =
			calloc(core->state->tables[STATE_HANDLE].used + 1, sizeof(struct handle *)),
	};
	bool linked = true;

	if (!index.handles)
		return core_out_of_memory(cause);
	list_for_each(node, &core->handles)
		index.handles[index.count++] = container_of(node, struct handle, node);
	for (size_t i = 0; i < index.count && linked; i++)
		if (index.handles[i]->type->ops->link_up)
			linked = index.handles[i]->type->ops->link_up(index.handles[i], &index);
	free(index.handles);
	return linked ? 0 : core_out_of_memory(cause);
}

static void start_handle(struct handle *handle)
{
	if (handle->saved.closed && handle->saved.slot != NO_SLOT)
		slot_unbind(handle);
	if (handle->type->ops->start)
		handle->type->ops->start(handle);
}

/* Before any peer speaks, since what that has received may lie beyond the saved head. */
static void revive_handle(struct handle *handle)
{
	if (handle->slot) {
		slot_show_all(handle);
		slot_sample(handle);
	}
	handle_wake(handle);
}

static void revive_client(struct client *client)
{
	list_for_each(node, &client->ports)
		port_show(container_of(node, struct port, node));
	if (client->saved.gone)
		client_vacate(client);
	else
		client_rouse(client);
}

int core_restore(struct core *core, struct cause *cause)
{
	int err = restore_records(core, cause);

	if (!err)
		err = link_handles_up(core, cause);
	if (err)
		return err;
	list_for_each(node, &core->clients)
		pool_restore_end(&container_of(node, struct client, node)->pool);
	list_for_each(node, &core->handles)
		start_handle(container_of(node, struct handle, node));
	list_for_each(node, &core->handles)
		revive_handle(container_of(node, struct handle, node));
	list_for_each(node, &core->clients)
		revive_client(container_of(node, struct client, node));
	links_restore_time_away(core);
	links_start(core);
	return 0;
}

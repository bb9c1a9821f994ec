#include "core/channel/port.h"

#include <errno.h>
#include <stdlib.h>

#include "core/channel/kinds.h"

static uint64_t name_key(const struct core *core, const char *name)
{
	return table_hash_text(&core->ports_by_name, name);
}

bool port_is_sound(const struct core *core, const struct saved_port *saved)
{
	return rp_port_name_valid(saved->name) && saved->role < RP_ROLES &&
	       core->kinds->ports[saved->role] && saved->slot < RP_SLOT_COUNT &&
	       saved->window_bytes <= RP_CHUNK_MAX_BYTES &&
	       saved->allow.user_count + saved->allow.group_count <= RP_ALLOW_MAX;
}

static int compare_ids(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static void allow_sort(struct rp_allow *allow)
{
	qsort(allow->ids, allow->user_count, sizeof(allow->ids[0]), compare_ids);
	qsort(allow->ids + allow->user_count, allow->group_count, sizeof(allow->ids[0]),
	      compare_ids);
}

struct port *port_new(struct client *client, const struct saved_port *saved)
{
	struct core *core = client->core;
	const struct port_type *type = core->kinds->ports[saved->role];
	struct port *port = calloc(1, type->bytes);

	if (!port)
		return NULL;
	port->type = type;
	port->saved = *saved;
	allow_sort(&port->saved.allow);
	work_init(&port->admission, NULL);
	port->cell = NO_CELL;
	port->client = client;
	charge_set(&port->charge, client->tenant, RESOURCE_PORTS, 1);
	list_init(&port->members);
	list_init(&port->node);
	list_append(&client->ports, &port->node);
	client->port_count++;
	table_insert(&core->ports_by_id, &port->by_id, saved->id, 0);
	table_insert(&core->ports_by_slot, &port->by_slot, client->saved.id, saved->slot);
	table_insert(&core->ports_by_name, &port->by_name, client->tenant->uid,
		     name_key(core, saved->name));
	if (type->init)
		type->init(port);
	return port;
}

int port_save(struct port *port, struct cause *cause)
{
	struct state *state = port->client->core->state;
	struct record_writer writer;

	if (state_allocate(state, STATE_PORT, &port->cell))
		return core_refuse(port->client->core, port->client->tenant->uid,
				   state_limit_reached(state, STATE_PORT), cause);
	writer = state_begin_save(state, STATE_PORT, port->cell);
	record_put(&writer, &port->saved, sizeof(port->saved));
	if (port->type->save)
		port->type->save(port, &writer);
	state_end_save(state, STATE_PORT, port->cell, &writer);
	return 0;
}

void port_show(struct port *port)
{
	struct rp_slot *slot = &port->client->control->slots[port->saved.slot];

	atomic_store(&slot->answer, port_identity(port));
	atomic_store(&slot->backlog, port->backlog);
	atomic_store(&slot->state, RP_SLOT_BOUND);
	client_notify(port->client, port->saved.slot, &slot->in.head_bell);
}

void port_destroy(struct port *port)
{
	struct core *core = port->client->core;

	assert(list_empty(&port->members));
	work_cancel(&port->admission);
	if (port->type->fini)
		port->type->fini(port);
	table_remove(&core->ports_by_id, &port->by_id);
	table_remove(&core->ports_by_name, &port->by_name);
	table_remove(&core->ports_by_slot, &port->by_slot);
	port->client->port_count--;
	list_remove(&port->node);
	charge_release(&port->charge);
	free(port);
}

struct port *port_find(struct core *core, uint32_t owner_uid, const char *name)
{
	struct table_entry *entry =
		table_find(&core->ports_by_name, owner_uid, name_key(core, name));

	for (; entry; entry = table_find_next(entry)) {
		struct port *port = container_of(entry, struct port, by_name);

		if (strcmp(port->saved.name, name) == 0)
			return port;
	}
	return NULL;
}

struct port *port_find_by_id(struct core *core, uint64_t id)
{
	struct table_entry *entry = table_find(&core->ports_by_id, id, 0);

	return entry ? container_of(entry, struct port, by_id) : NULL;
}

struct port *port_in_slot(struct client *client, uint32_t slot)
{
	struct table_entry *entry =
		table_find(&client->core->ports_by_slot, client->saved.id, slot);

	return entry ? container_of(entry, struct port, by_slot) : NULL;
}

uint64_t port_identity(const struct port *port)
{
	return (state_incarnation(port->client->core->state) + port->saved.id) << 1 | 1;
}

static bool contains(const uint32_t *sorted, uint32_t count, uint32_t id)
{
	return bsearch(&id, sorted, count, sizeof(id), compare_ids);
}

bool port_allows(const struct port *port, uint32_t uid, const uint32_t *groups,
		 uint32_t group_count)
{
	const struct rp_allow *allow = &port->saved.allow;

	if (allow->everyone || uid == port->client->tenant->uid ||
	    contains(allow->ids, allow->user_count, uid))
		return true;
	for (uint32_t i = 0; i < group_count && allow->group_count; i++)
		if (contains(allow->ids + allow->user_count, allow->group_count, groups[i]))
			return true;
	return false;
}

void port_add_member(struct port *port, struct port_member *member)
{
	list_init(&member->node);
	list_append(&port->members, &member->node);
	member->port = port;
	port_count_member(member, port->type->accepts);
}

void port_count_member(struct port_member *member, bool counted)
{
	member->port->backlog += (uint32_t)counted - member->counted;
	member->counted = counted;
}

void port_remove_member(struct port_member *member)
{
	if (!member->port)
		return;
	list_remove(&member->node);
	port_count_member(member, false);
	member->port = NULL;
}

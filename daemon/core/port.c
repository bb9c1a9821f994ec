#include "core/port.h"

#include <errno.h>
#include <stdlib.h>

#include "core/holdings.h"
#include "core/layers/scopes.h"

static uint64_t name_key(const struct core *core, const char *name)
{
	return table_hash_text(&core->ports_by_name, name);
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

struct port *port_in_slot(struct client *client, uint32_t slot)
{
	struct table_entry *entry = table_find(&client->core->port_slots, client->saved.id, slot);

	return entry ? container_of(entry, struct port, by_slot) : NULL;
}

uint64_t port_identity(const struct port *port)
{
	return (state_incarnation(port->client->core->state) + port->saved.id) << 1 | 1;
}

void port_publish(struct port *port)
{
	struct rp_slot *slot = &port->client->control->slots[port->saved.slot];

	atomic_store(&slot->answer, port_identity(port));
	atomic_store(&slot->backlog, port->backlog_count);
	client_notify(port->client, port->saved.slot, &slot->in.head_bell);
}

void port_enqueue(struct port *port, struct channel *channel)
{
	list_append(&port->backlog, &channel->port_node);
	channel->port = port;
	port_count(channel, channel->role->plain);
}

void port_count(struct channel *channel, bool counted)
{
	channel->port->backlog_count += (uint32_t)counted - channel->counted;
	channel->counted = counted;
}

void port_withdraw(struct channel *channel)
{
	if (channel->knock) {
		table_remove(&channel->core->knocks, &channel->knock->by_name);
		free(channel->knock);
		channel->knock = NULL;
	}
	if (channel->port) {
		list_remove(&channel->port_node);
		port_count(channel, false);
		channel->port = NULL;
	}
}

static bool contains(const uint32_t *ids, uint32_t count, uint32_t id)
{
	for (uint32_t i = 0; i < count; i++)
		if (ids[i] == id)
			return true;
	return false;
}

static bool port_allows(const struct port *port, uint32_t uid, const uint32_t *groups,
			uint32_t group_count)
{
	const struct rp_allow *allow = &port->saved.allow;

	if (allow->everyone || uid == port->client->tenant->uid ||
	    contains(allow->ids, allow->user_count, uid))
		return true;
	for (uint32_t i = 0; i < allow->group_count; i++)
		if (contains(groups, group_count, allow->ids[allow->user_count + i]))
			return true;
	return false;
}

static void port_admit(struct port *port, struct channel *channel, const uint32_t *groups,
		       uint32_t group_count)
{
	struct saved_channel *saved = &channel->saved;
	bool allowed = port_allows(port, saved->peer_uid, groups, group_count);
	int refusal;

	port_withdraw(channel);
	if (!allowed) {
		log_info(channel->core->log, "open-denied",
			 "port %s of uid %u does not allow uid %u from node %s", port->saved.name,
			 port->client->tenant->uid, saved->peer_uid, channel->link->saved.node);
		channel_finish(channel, EACCES);
		return;
	}

	refusal = channel->role->port_role == port->saved.role ? 0 : EPROTOTYPE;
	if (!refusal && channel->role->admit)
		refusal = channel->role->admit(port, channel);
	if (refusal) {
		channel_finish(channel, refusal);
		return;
	}

	/* The listener pays for this half in the end, so a stranger has no say in its size. */
	saved->window_bytes = port->saved.window_bytes;
	if (saved->peer_uid == port->client->tenant->uid)
		saved->window_bytes = max_u64(saved->window_bytes, saved->peer_window_bytes);
	saved->max_message_bytes = port->saved.max_message_bytes;
	if (holdings_acquire(channel, port->client, NULL)) {
		channel_finish(channel, EDQUOT);
		return;
	}
	saved->port_id = port->saved.id;
	saved->flags |= CHANNEL_OPEN;
	channel_save(channel);
	port_enqueue(port, channel);
	if (channel->counted)
		port_publish(port);
	role_enter(channel);
	channel_tell(channel, TELL_OPENED | TELL_GRANT);
	channel_settle(channel);
}

void port_knock(struct channel *channel, uint32_t owner_uid, const struct credentials *opener)
{
	struct core *core = channel->core;
	struct port *port = port_find(core, owner_uid, channel->saved.port);
	size_t group_bytes = opener->group_count * sizeof(opener->groups[0]);
	struct knock *knock;

	if (port) {
		port_admit(port, channel, opener->groups, opener->group_count);
		return;
	}
	if (channel_is(channel, CHANNEL_NOWAIT)) {
		channel_finish(channel, ECONNREFUSED);
		return;
	}
	knock = malloc(sizeof(*knock) + group_bytes);
	if (!knock) {
		channel_finish(channel, EDQUOT);
		return;
	}
	knock->channel = channel;
	knock->owner_uid = owner_uid;
	knock->group_count = opener->group_count;
	memcpy(knock->groups, opener->groups, group_bytes);
	channel->knock = knock;
	table_insert(&core->knocks, &knock->by_name, owner_uid,
		     name_key(core, channel->saved.port));
}

static void port_admit_waiting(struct port *port)
{
	struct core *core = port->client->core;
	struct table_entry *entry =
		table_find_oldest(&core->knocks, port->by_name.major, port->by_name.minor);

	while (entry) {
		const struct knock *knock = container_of(entry, struct knock, by_name);

		entry = table_find_newer(&core->knocks, entry);
		if (strcmp(knock->channel->saved.port, port->saved.name) == 0)
			port_admit(port, knock->channel, knock->groups, knock->group_count);
	}
	scopes_enforce_new(core);
}

int port_new(struct client *client, uint32_t cell, const struct saved_port *saved,
	     struct cause *cause)
{
	struct port *port = calloc(1, sizeof(*port));
	struct core *core = client->core;

	if (!port)
		return core_out_of_memory(cause);
	port->saved = *saved;
	port->cell = cell;
	if (cell == NO_CELL) {
		if (state_allocate(core->state, STATE_PORT, &port->cell)) {
			free(port);
			return cause_set(cause, -EDQUOT,
					 "the daemon has as many ports as it can hold; close some");
		}
		state_save(core->state, STATE_PORT, port->cell, saved);
	}
	port->client = client;
	charge_set(&port->charge, client->tenant, RESOURCE_PORTS, 1);
	list_init(&port->backlog);
	list_init(&port->node);
	list_append(&client->ports, &port->node);
	client->port_count++;
	table_insert(&core->port_slots, &port->by_slot, client->saved.id, saved->slot);
	table_insert(&core->ports_by_name, &port->by_name, client->tenant->uid,
		     name_key(core, saved->name));
	atomic_store(&client->control->slots[saved->slot].state, RP_SLOT_BOUND);
	port_publish(port);
	port_admit_waiting(port);
	return 0;
}

void port_close(struct port *port)
{
	struct client *client = port->client;

	state_erase(client->core->state, STATE_PORT, port->cell);
	scopes_erase(port);
	list_for_each(node, &port->backlog)
		channel_evict(container_of(node, struct channel, port_node));
	if (client->saved.gone)
		port_publish(port);
	else
		atomic_store(&client->control->slots[port->saved.slot].state, RP_SLOT_FREE);
	port_destroy(port);
}

void port_destroy(struct port *port)
{
	struct core *core = port->client->core;

	table_remove(&core->ports_by_name, &port->by_name);
	table_remove(&core->port_slots, &port->by_slot);
	port->client->port_count--;
	list_remove(&port->node);
	scopes_free(port);
	charge_release(&port->charge);
	free(port);
}

bool port_is_sound(const struct saved_port *saved)
{
	return rp_port_name_valid(saved->name) && role_has_ports(saved->role) &&
	       saved->slot < RP_SLOT_COUNT && saved->window_bytes <= RP_PANE_BYTES &&
	       saved->allow.user_count + saved->allow.group_count <= RP_ALLOW_MAX;
}

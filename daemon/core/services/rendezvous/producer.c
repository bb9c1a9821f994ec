#include "core/services/rendezvous/producer.h"

#include <errno.h>
#include <stdlib.h>

#include "core/services/rendezvous/scopes.h"

/* The table, and its two saved copies. */
#define SCOPES_BYTES (3 * sizeof(struct saved_scopes))

struct ended_scopes {
	struct saved_scopes saved;
	uint32_t cell;
	struct charge charge;
};

struct producer *producer_of(struct port *port)
{
	return port && port->type == &producer_port_type ? container_of(port, struct producer, port)
							 : NULL;
}

static struct core *core_of(const struct producer *producer)
{
	return producer->port.client->core;
}

static struct table *table_of(const struct producer *producer, enum value_side side)
{
	return &core_of(producer)->rendezvous->waiting[side];
}

static uint64_t name_key(const struct table *table, const struct value_name *name)
{
	return table_hash_text(table, name->key) + name->scope;
}

int producer_check_scope(const struct producer *producer, uint64_t scope, int32_t *status)
{
	return producer->scopes ? scopes_look_up(&producer->scopes->saved, scope, status) : 0;
}

static void enforce_scope(struct value_entry *entry)
{
	int32_t status = 0;
	int error = producer_check_scope(entry->producer, entry->name->scope, &status);

	if (error)
		entry->fail(entry, (uint32_t)error, status);
}

void producer_add(struct producer *producer, struct value_entry *entry, bool findable)
{
	struct table *table = table_of(producer, entry->side);
	const struct value_entry *offered;

	entry->producer = producer;
	entry->findable = findable;
	list_init(&entry->node);
	list_append(&producer->entries, &entry->node);
	if (findable)
		table_insert(table, &entry->by_name, producer->port.saved.id,
			     name_key(table, entry->name));
	enforce_scope(entry);
	offered = entry->findable ? producer_find(producer, VALUE_OFFERED, entry->name) : NULL;
	if (offered)
		handle_wake(offered->handle);
}

void producer_hide(struct value_entry *entry)
{
	if (entry->findable)
		table_remove(table_of(entry->producer, entry->side), &entry->by_name);
	entry->findable = false;
}

void producer_remove(struct value_entry *entry)
{
	if (!entry->producer)
		return;
	producer_hide(entry);
	list_remove(&entry->node);
	entry->producer = NULL;
}

struct value_entry *producer_find(struct producer *producer, enum value_side side,
				  const struct value_name *name)
{
	struct table *table = table_of(producer, side);
	struct table_entry *at =
		table_find_oldest(table, producer->port.saved.id, name_key(table, name));

	for (; at; at = table_find_newer(table, at)) {
		struct value_entry *entry = container_of(at, struct value_entry, by_name);

		if (entry->name->scope == name->scope && strcmp(entry->name->key, name->key) == 0)
			return entry;
	}
	return NULL;
}

int producer_restore_scopes(struct producer *producer, uint32_t cell,
			    const struct saved_scopes *saved)
{
	if (producer->scopes || saved->count >= SCOPE_RANGES_MAX)
		return -EBADMSG;
	producer->scopes = calloc(1, sizeof(*producer->scopes));
	if (!producer->scopes)
		return -ENOMEM;
	producer->scopes->saved = *saved;
	producer->scopes->cell = cell;
	charge_set(&producer->scopes->charge, producer->port.client->tenant, RESOURCE_MEMORY,
		   SCOPES_BYTES);
	return 0;
}

/* A port has one table at most, so the limit on ports bounds them, and this needs no quota. */
static bool provide_scopes(struct producer *producer)
{
	struct state *state = core_of(producer)->state;
	uint32_t cell;

	if (producer->scopes)
		return true;
	if (state_allocate(state, STATE_SCOPES, &cell))
		return false;
	if (producer_restore_scopes(producer, cell,
				    &(struct saved_scopes){ .port_id = producer->port.saved.id }))
		state_erase(state, STATE_SCOPES, cell);
	return producer->scopes;
}

bool producer_end_scope(struct producer *producer, uint64_t scope, int32_t status)
{
	struct core *core = core_of(producer);
	int32_t earlier;

	if (producer_check_scope(producer, scope, &earlier))
		return true;
	if (!provide_scopes(producer))
		return false;
	scopes_add(&producer->scopes->saved, scope, status);
	state_save(core->state, STATE_SCOPES, producer->scopes->cell, &producer->scopes->saved,
		   sizeof(producer->scopes->saved));
	/* One pass over the entries serves all the scopes that a frame ends. */
	core_defer(core, &producer->enforce_scopes);
	return true;
}

static void enforce_scopes(struct deferred_work *work)
{
	list_for_each(node, &container_of(work, struct producer, enforce_scopes)->entries)
		enforce_scope(container_of(node, struct value_entry, node));
}

static void producer_init(struct port *port)
{
	struct producer *producer = producer_of(port);

	list_init(&producer->entries);
	list_init(&producer->enforce_scopes.node);
	producer->enforce_scopes.run = enforce_scopes;
}

static void producer_close(struct port *port)
{
	struct producer *producer = producer_of(port);

	if (producer->scopes)
		state_erase(core_of(producer)->state, STATE_SCOPES, producer->scopes->cell);
	list_for_each(node, &producer->entries) {
		struct value_entry *entry = container_of(node, struct value_entry, node);

		entry->fail(entry, ECONNRESET, 0);
	}
}

static void producer_fini(struct port *port)
{
	struct producer *producer = producer_of(port);

	assert(list_empty(&producer->entries));
	list_remove(&producer->enforce_scopes.node);
	if (producer->scopes)
		charge_release(&producer->scopes->charge);
	free(producer->scopes);
}

const struct port_type producer_port_type = {
	.bytes = sizeof(struct producer),
	.init = producer_init,
	.close = producer_close,
	.fini = producer_fini,
};

#include "core/services/rendezvous/producer.h"

#include <errno.h>
#include <stdlib.h>

#include "core/services/rendezvous/scopes.h"

struct rendezvous *rendezvous_new(void)
{
	struct rendezvous *rendezvous = malloc(sizeof(*rendezvous));

	if (rendezvous)
		list_init(&rendezvous->closing_scopes);
	return rendezvous;
}

void rendezvous_free(struct rendezvous *rendezvous)
{
	if (rendezvous)
		scopes_free_closing(&rendezvous->closing_scopes);
	free(rendezvous);
}

struct producer *producer_of(struct port *port)
{
	return port && port->type == &producer_port_type ? container_of(port, struct producer, port)
							 : NULL;
}

static struct core *core_of(const struct producer *producer)
{
	return producer->port.client->core;
}

static struct value_entry *entry_at(struct tree_entry *at)
{
	return at ? container_of(at, struct value_entry, by_name) : NULL;
}

/* Seeded, because clients and peers choose the keys. */
static uint64_t hash_of(const struct producer *producer, const struct value_name *name)
{
	return table_hash_text(&(struct table){ .seed = core_of(producer)->settings.hash_seed },
			       name->key);
}

int producer_check_scope(const struct producer *producer, uint64_t scope, int32_t *status)
{
	return scopes_look_up(producer->scopes, scope, status);
}

bool producer_enforce_scope(struct value_entry *entry)
{
	int32_t status = 0;
	int error = entry->producer
			    ? producer_check_scope(entry->producer, entry->name->scope, &status)
			    : 0;

	if (error)
		entry->fail(entry, (uint32_t)error, status);
	return error;
}

void producer_add(struct producer *producer, struct value_entry *entry)
{
	const struct value_entry *offered;

	entry->producer = producer;
	tree_insert(&producer->entries[entry->side], &entry->by_name, entry->name->scope,
		    hash_of(producer, entry->name));
	if (producer_enforce_scope(entry) || entry->side == VALUE_MATCHED)
		return;
	offered = entry->side == VALUE_OFFERED
			  ? entry
			  : producer_find(producer, VALUE_OFFERED, entry->name);
	if (offered)
		handle_wake(offered->handle);
}

void producer_hide(struct value_entry *entry)
{
	struct producer *producer = entry->producer;

	if (entry->side == VALUE_MATCHED)
		return;
	if (producer) {
		tree_remove(&producer->entries[entry->side], &entry->by_name);
		tree_insert(&producer->entries[VALUE_MATCHED], &entry->by_name, entry->name->scope,
			    0);
	}
	entry->side = VALUE_MATCHED;
}

void producer_remove(struct value_entry *entry)
{
	if (entry->producer)
		tree_remove(&entry->producer->entries[entry->side], &entry->by_name);
	entry->producer = NULL;
}

struct value_entry *producer_find(struct producer *producer, enum value_side side,
				  const struct value_name *name)
{
	uint64_t hash = hash_of(producer, name);

	for (struct tree_entry *at = tree_find(&producer->entries[side], name->scope, hash);
	     at && at->major == name->scope && at->minor == hash; at = tree_next(at))
		if (strcmp(entry_at(at)->name->key, name->key) == 0)
			return entry_at(at);
	return NULL;
}

struct value_entry *producer_any_in_scope(const struct producer *producer, uint64_t scope)
{
	struct tree_entry *at = NULL;

	for (enum value_side side = 0; side < VALUE_SIDES && !at; side++)
		at = tree_seek_within(&producer->entries[side], scope, 0);
	return entry_at(at);
}

static bool provide_scopes(struct producer *producer)
{
	if (!producer->scopes)
		producer->scopes =
			scopes_new(producer->port.client->tenant, producer->port.saved.id);
	return producer->scopes;
}

int producer_end_scope(struct producer *producer, uint64_t scope, int32_t status,
		       struct tenant *payer, struct cause *cause)
{
	int32_t earlier;

	if (producer_check_scope(producer, scope, &earlier))
		return 0;
	if (!provide_scopes(producer))
		return core_out_of_memory(cause);
	return scopes_add(producer->scopes, scope, status, payer, cause);
}

int producer_restore_scopes(struct core *core, uint32_t cell, struct record *record)
{
	struct saved_scopes_payer payer;
	struct producer *producer;
	struct saved_scopes saved;
	struct port *port;
	int err;

	record_get(record, &saved, sizeof(saved));
	record_get(record, &payer, sizeof(payer));
	/* First, because the page may be saved again, without what a later release has added. */
	err = record_end(record);
	if (err)
		return err;
	port = port_find_by_id(core, saved.port_id);
	producer = producer_of(port);
	if (!producer)
		return port ? -EBADMSG : -ENOENT;
	if (!provide_scopes(producer))
		return -ENOMEM;
	return scopes_restore_page(producer->scopes, cell, &saved, &payer);
}

static bool producer_close_next(struct port *port)
{
	for (enum value_side side = 0; side < VALUE_SIDES; side++) {
		struct value_entry *entry = entry_at(tree_first(&producer_of(port)->entries[side]));

		if (!entry)
			continue;
		if (!producer_enforce_scope(entry))
			entry->fail(entry, ECONNRESET, 0);
		return true;
	}
	return false;
}

static void producer_close(struct port *port)
{
	struct producer *producer = producer_of(port);

	scopes_discard(producer->scopes, &core_of(producer)->rendezvous->closing_scopes);
	producer->scopes = NULL;
}

static void producer_fini(struct port *port)
{
	struct producer *producer = producer_of(port);

	for (enum value_side side = 0; side < VALUE_SIDES; side++)
		assert(!producer->entries[side].count);
	scopes_free(producer->scopes);
}

const struct port_type producer_port_type = {
	.bytes = sizeof(struct producer),
	.close_next = producer_close_next,
	.close = producer_close,
	.fini = producer_fini,
};

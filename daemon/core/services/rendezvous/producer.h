/*
 * The port at which values are offered and fetched. Offers, and the supplies that answer fetches,
 * stand here under their scope and key; whichever comes first waits for the other.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_PRODUCER_H
#define CORE_SERVICES_RENDEZVOUS_PRODUCER_H

#include "core/channel/handle.h"
#include "core/channel/port.h"

enum value_side {
	VALUE_OFFERED,
	VALUE_WANTED,
	VALUE_SIDES
};

/* The sides are kept apart, so that a crowd of fetches does not slow the search for an offer. */
struct rendezvous {
	struct table waiting[VALUE_SIDES];
};

struct producer {
	struct port port;
	struct list entries;
	struct ended_scopes *scopes; /* NULL until one has ended */
	struct deferred_work enforce_scopes;
};

/* An offer's or a supply's place at its producer. */
struct value_entry {
	struct handle *handle;
	const struct value_name *name;
	enum value_side side;
	/* Its scope has ended, or its port closes. It must leave, and may touch no other entry. */
	void (*fail)(struct value_entry *entry, uint32_t error, int32_t status);
	/* For one that wants a value: @offered has a fetch for it. It must hide. */
	void (*match)(struct value_entry *entry, struct value_entry *offered);

	struct producer *producer; /* or NULL */
	struct list node;
	bool findable;
	struct table_entry by_name;
};

extern const struct port_type producer_port_type;

/* NULL unless @port is a producer's. */
struct producer *producer_of(struct port *port);

/*
 * Adds @entry, whose fields up to @match are set, and wakes the offer of that name. Fails it
 * instead if its scope has ended.
 */
void producer_add(struct producer *producer, struct value_entry *entry, bool findable);
/* These two are harmless if repeated. The first leaves it subject to the end of its scope. */
void producer_hide(struct value_entry *entry);
void producer_remove(struct value_entry *entry);
/* The oldest that can be found. */
struct value_entry *producer_find(struct producer *producer, enum value_side side,
				  const struct value_name *name);

/* 0 if @scope is live; else ESTALE, or ECONNABORTED and its *@status. */
int producer_check_scope(const struct producer *producer, uint64_t scope, int32_t *status);
/* Only the first end of a scope counts. Its entries fail in core_run_deferred(). False if full. */
bool producer_end_scope(struct producer *producer, uint64_t scope, int32_t status);
int producer_restore_scopes(struct producer *producer, uint32_t cell,
			    const struct saved_scopes *saved);

#endif

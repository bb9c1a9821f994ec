/*
 * The port at which values are offered and fetched. Offers, and the supplies that answer fetches,
 * stand here under their scope and key; whichever comes first waits for the other.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_PRODUCER_H
#define CORE_SERVICES_RENDEZVOUS_PRODUCER_H

#include "base/tree.h"
#include "core/channel/handle.h"
#include "core/channel/port.h"

enum value_side {
	VALUE_OFFERED,
	VALUE_WANTED,
	VALUE_MATCHED, /* a supply that looks for no offer any more */
	VALUE_SIDES
};

struct rendezvous {
	struct list closing_scopes; /* the tables of ports that have closed */
};

struct producer {
	struct port port;
	struct tree entries[VALUE_SIDES]; /* (scope, hash of the key), oldest first */
	struct scope_table *scopes;	  /* NULL until one has ended */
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
	struct tree_entry by_name;
};

extern const struct port_type producer_port_type;

/* NULL without memory. */
struct rendezvous *rendezvous_new(void);
/* No producer is left. Harmless for NULL. */
void rendezvous_free(struct rendezvous *rendezvous);

/* NULL unless @port is a producer's. */
struct producer *producer_of(struct port *port);

/*
 * Adds @entry, whose fields up to @match are set, and wakes the offer of that name. Fails it
 * instead if its scope has ended.
 */
void producer_add(struct producer *producer, struct value_entry *entry);
/* These two are harmless if repeated. The first makes a supply VALUE_MATCHED. */
void producer_hide(struct value_entry *entry);
void producer_remove(struct value_entry *entry);
/* The oldest of that name. */
struct value_entry *producer_find(struct producer *producer, enum value_side side,
				  const struct value_name *name);

/* 0 if @scope is live; else ESTALE, or ECONNABORTED and its *@status. */
int producer_check_scope(const struct producer *producer, uint64_t scope, int32_t *status);
/*
 * Only the first end of a scope counts, and @payer pays for it. Gives -EDQUOT or -ENOMEM. The
 * entries in it stay until each is passed to producer_enforce_scope().
 */
int producer_end_scope(struct producer *producer, uint64_t scope, int32_t status,
		       struct tenant *payer, struct cause *cause);
/* One of the entries in @scope, or NULL. */
struct value_entry *producer_any_in_scope(const struct producer *producer, uint64_t scope);
/*
 * Fails @entry if it stands in a scope that has ended, and says whether it did. Call it before
 * anything else decides how an entry ends, so that all in a scope seem to fail at once.
 */
bool producer_enforce_scope(struct value_entry *entry);

/* Restores a record of STATE_SCOPES; -ENOENT if its port is gone. */
int producer_restore_scopes(struct core *core, uint32_t cell, struct record *record);

#endif

/*
 * A value on offer, for a number of fetches. A supply (supply.h) sends it from the offer's buffer.
 * It sets one of those fetches aside while it lasts, and in the end uses it up or gives it back.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_OFFER_H
#define CORE_SERVICES_RENDEZVOUS_OFFER_H

#include "core/services/rendezvous/producer.h"
#include "core/services/rendezvous/value.h"

struct offer {
	struct handle handle;
	struct operation operation;
	struct saved_offer saved;
	struct value_entry entry;
	struct list readers, stopped_readers; /* it keeps its buffer while there are any */
	uint64_t fetches_set_aside;	      /* for them */
};

/* A supply's hold on an offer. The offer stops the supply if it ends first. */
struct offer_reader {
	struct offer *offer;	   /* or NULL */
	struct value_entry *entry; /* the supply's */
	struct list node;
	bool has_fetch; /* one is set aside for it */
};

enum fetch_outcome {
	FETCH_GIVEN_BACK,
	FETCH_CONFIRMED,
	FETCH_IN_DOUBT, /* the consumer was lost without a word, so it may have taken the value */
};

extern const struct handle_type offer_type;

static inline struct offer *offer_of(const struct handle *handle)
{
	return container_of(handle, struct offer, handle);
}

void offer_add_reader(struct offer *offer, struct offer_reader *reader, bool has_fetch);
/* Decides on the fetch that is set aside for @reader, if one is. */
void offer_settle(struct offer_reader *reader, enum fetch_outcome outcome);
/* No path reads the buffer for @reader any more. Harmless if it has no offer. */
void offer_remove_reader(struct offer_reader *reader);

#endif

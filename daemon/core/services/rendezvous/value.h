/* What an offer and a fetch have in common: a value's name, its note, and a part of a buffer. */
#ifndef CORE_SERVICES_RENDEZVOUS_VALUE_H
#define CORE_SERVICES_RENDEZVOUS_VALUE_H

#include "core/channel/handle.h"
#include "core/channel/operation.h"

/* The error in the FINISH of a fetch whose app has not taken the value, and never will. */
#define FETCH_DECLINED ECONNREFUSED

/*
 * A value can wait for its reader only until that names a buffer, which holds all of it. Every
 * value waits a round trip for that, and some an rp_alloc(), so it counts as stalled only after
 * this long.
 */
#define VALUE_STALL_NS NS_PER_S

/* Reads the name and the deadline from @submission, checks its note, and borrows its buffer. */
int value_read_terms(struct client *client, const struct rp_submission *submission,
		     struct value_name *name, struct operation *operation, struct cause *cause);
/* Only the last of these. It borrows nothing if @submission names no buffer. */
int value_borrow(struct client *client, const struct rp_submission *submission,
		 struct operation *operation, struct cause *cause);

/* Whether a saved offer or fetch can have had these. */
bool value_terms_are_sound(const struct value_name *name, uint32_t note_slot,
			   const struct operation *operation);

static inline bool value_name_is_sound(const struct value_name *name)
{
	return memchr(name->key, 0, sizeof(name->key));
}

/* The app can write all of it. */
static inline struct rp_note *value_note(const struct client *client, uint32_t note_slot)
{
	return (struct rp_note *)(void *)&client->control->slots[note_slot];
}

#endif

/* Which slots of a client are in use, and by which handle. Thread-safe. */
#ifndef RP_SLOTS_H
#define RP_SLOTS_H

#include "client.h"

#include <pthread.h>

struct rp_slot_use {
	struct rp_handle *_Atomic handle; /* the one that its news is for, or NULL */
	uint32_t next;			  /* in its queue */
	uint32_t note; /* 1 more than the slot that is released once this is free, or 0 */
};

/* Oldest first. */
struct rp_slot_queue {
	uint32_t first, last, count;
};

struct rp_slots {
	pthread_mutex_t lock;
	struct rp_slot_use *uses;
	uint32_t used;		       /* no slot from here on has ever been taken */
	struct rp_slot_queue released; /* each can be taken again once the daemon has freed it */
	struct rp_slot_queue notes;    /* released too, after serving as notes */
};

/* NULL if there is no memory. */
struct rp_slots *rp_slots_new(void);
void rp_slots_free(struct rp_slots *slots);
/* Unmaps the client's slots. */
void rp_slots_unmap(struct rp_client *client);

/* Takes a slot that is free, or returns -EDQUOT, -ENOMEM or the client's error, with its text. */
int rp_slots_take(struct rp_client *client, uint32_t *index);
/*
 * Likewise for a note, whose bytes lie over the slot's state. A daemon's successor may free a slot
 * once more, so a note gets one that was bound before only if no other is left.
 */
int rp_slots_take_note(struct rp_client *client, uint32_t *note);
void rp_slots_release(struct rp_client *client, uint32_t index);
/* Releases a note once the daemon has freed the slot @index, which is about to be released. */
void rp_slots_attach(struct rp_client *client, uint32_t index, uint32_t note);

/* Takes back the claim on a slot that the daemon has not taken yet. Returns whether it could. */
bool rp_slot_withdraw(struct rp_slot *slot);

/* Withdraws the claim on a slot, or aborts and closes what was bound to it; and releases it. */
void rp_slots_abandon(struct rp_client *client, uint32_t index);

#endif

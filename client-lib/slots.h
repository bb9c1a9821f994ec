/* Which slots of a client are in use, and by which handle. Thread-safe. */
#ifndef RP_SLOTS_H
#define RP_SLOTS_H

#include "handle.h"

#include <pthread.h>

struct rp_slot_use {
	struct rp_handle *_Atomic handle; /* once the app has it */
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

int rp_slots_init(struct rp_slots *slots);
void rp_slots_fini(struct rp_slots *slots);

/* Takes a slot that is free, or returns -EDQUOT. */
int rp_slots_take(struct rp_client *client, uint32_t *index);
/*
 * Likewise for a note, whose bytes lie over the slot's state. A daemon's successor may free a slot
 * once more, so a note gets one that was bound before only if no other is left.
 */
int rp_slots_take_note(struct rp_client *client, uint32_t *note);
void rp_slots_release(struct rp_client *client, uint32_t index);
/* Releases a slot that has served as a note. */
void rp_slots_release_note(struct rp_client *client, uint32_t note);
/* Does that once the daemon has freed the slot @index, which the caller is about to release. */
void rp_slots_attach(struct rp_client *client, uint32_t index, uint32_t note);

/* Lists @handle under its slot, which a request has bound. */
void rp_handle_init(struct rp_handle *handle, const struct rp_handle_ops *ops,
		    struct rp_client *client, uint32_t index);
/* Adds RP_APP_* @flags to its slot, and tells the daemon. */
void rp_handle_announce(struct rp_handle *handle, uint32_t flags);
/* Releases its slot, after rp_poller_forget(). In a child, it only takes it off the list. */
void rp_handle_fini(struct rp_handle *handle);

#endif

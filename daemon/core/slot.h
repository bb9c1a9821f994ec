/* A channel's side towards its app: what it reads from the shared slot, and what it shows there. */
#ifndef CORE_SLOT_H
#define CORE_SLOT_H

#include "core/channel.h"

/* Saves @channel as held in slot @index of its client, and shows it there. */
void slot_bind(struct channel *channel, uint32_t index);
/* The same without saving, for a restore. Nothing is shown yet. */
void slot_attach(struct channel *channel);
void slot_unbind(struct channel *channel);

void slot_publish(struct channel *channel);
/* Shows whether it is open, and its errors. */
void slot_publish_status(struct channel *channel);
/* Shows how far the app may write, and how far its data has come. */
void slot_publish_sending(struct channel *channel);
void slot_publish_receiving(struct channel *channel);
/* Adds RP_PROGRESS_* bits. */
void slot_publish_progress(struct channel *channel, uint32_t bits);

/* Takes in what the app has done; returns whether that was anything. */
bool slot_sample(struct channel *channel);
void slot_doorbell(struct channel *channel);
/* Its client has gone. */
void slot_orphan(struct channel *channel);

/* Sets its bells; returns whether there were any. Sample it again after a barrier. */
bool slot_arm(struct channel *channel);
void slot_disarm(struct channel *channel);

/* Keeps the app from writing beyond its head until the next slot_publish_sending(), if it can. */
bool slot_halt_sender(struct channel *channel);
/* Forgets a request for room that the app has not followed up; it will ask again. */
void slot_drop_want(struct channel *channel);

/* Harmless if a predecessor has done it, even if the app has claimed @slot again since. */
void slot_free(struct rp_slot *slot);

#endif

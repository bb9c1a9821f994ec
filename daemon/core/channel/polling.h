/*
 * Gives clients and handles their turns. Whatever has been active is polled; once it has been quiet
 * for a while its bells are set instead, and it costs nothing until its app rings. Each client is
 * one piece of work in its tenant's queue, which goes through the stages of enum cycle_stage.
 */
#ifndef CORE_CHANNEL_POLLING_H
#define CORE_CHANNEL_POLLING_H

#include "core/channel/client.h"

void polling_init(struct core *core);

/* One round of turns, for all kinds of work. Returns whether anything moved. */
bool polling_turn(struct core *core);
/* Sets every bell. Returns false if work came meanwhile, or there are too many for one call. */
bool polling_arm(struct core *core);

/* Tells the app to look at everything again. */
void client_rouse(struct client *client);

#endif

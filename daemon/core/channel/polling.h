/*
 * Gives clients and handles their turns. Whatever has been active is polled; once it has been quiet
 * for a while its bells are set instead, and it costs nothing until its app rings.
 */
#ifndef CORE_CHANNEL_POLLING_H
#define CORE_CHANNEL_POLLING_H

#include "core/channel/client.h"

/* One bounded turn for each. Returns whether anything moved. */
bool polling_turn(struct core *core);
/* Sets every bell. Returns false if work came meanwhile. */
bool polling_arm(struct core *core);

/* Tells the app to look at everything again. */
void client_rouse(struct client *client);

#endif

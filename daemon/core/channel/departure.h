/* What becomes of a client's ports and handles when it goes. */
#ifndef CORE_CHANNEL_DEPARTURE_H
#define CORE_CHANNEL_DEPARTURE_H

#include "core/channel/client.h"

/*
 * Its process has ended, or it is being dropped. Frees its ports at once; what it had committed is
 * still delivered. client_release() follows, from a later core_poll(). Harmless if repeated.
 */
void client_gone(struct client *client);
/* The same when the core itself decides so, and the owner has yet to close its sockets. */
void client_drop(struct client *client);
/* Finishes that for a client that has been restored as gone. */
void client_vacate(struct client *client);

#endif

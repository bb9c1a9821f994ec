/* What becomes of a client's ports and handles when it goes. */
#ifndef CORE_CHANNEL_DEPARTURE_H
#define CORE_CHANNEL_DEPARTURE_H

#include "core/channel/client.h"

/*
 * Its process has ended, or it is being dropped. Its ports take no more channels, and the rest is
 * done in its turns. What it had committed is still delivered, and then client_release() follows.
 * Harmless if repeated.
 */
void client_gone(struct client *client);
/* The same when the core itself decides so, and the owner has yet to close its sockets. */
void client_drop(struct client *client);
/* Takes that up again for a client that has been restored as gone. */
void client_vacate(struct client *client);

/* Closes one more of the things that a client which has gone had open. False if none is left. */
bool client_vacate_next(struct client *client);

static inline bool client_is_vacating(const struct client *client)
{
	return client->saved.gone &&
	       (!list_empty(&client->ports) || client->next_orphan != &client->handles);
}

#endif

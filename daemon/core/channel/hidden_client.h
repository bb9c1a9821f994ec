/*
 * A client with no app: an arena that only the daemon maps, kept at a user's expense. It is none of
 * that user's "clients". The handle that it is made for is what the user's quotas count.
 */
#ifndef CORE_CHANNEL_HIDDEN_CLIENT_H
#define CORE_CHANNEL_HIDDEN_CLIENT_H

#include "core/channel/client.h"

/* Makes one for the user of @payer. It is freed once it holds nothing. */
int client_new_hidden(struct client *payer, struct client **client, struct cause *cause);
/* Makes it a client of the user of @heir, and saves it. The charges of what it holds stay. */
void client_hand_over(struct client *client, const struct client *heir);

#endif

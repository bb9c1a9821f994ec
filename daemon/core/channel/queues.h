/* Serves a client's submission queue, and fills its completion queue: see internal/submission.h. */
#ifndef CORE_CHANNEL_QUEUES_H
#define CORE_CHANNEL_QUEUES_H

#include "core/channel/client.h"

/* Whether a submission waits, and could be answered. */
bool queues_have_work(const struct client *client);

/* How far the app has filled its submission queue. */
static inline uint64_t queues_head(const struct client *client)
{
	return atomic_load(&client->control->submissions.head);
}

/* Runs some of the submissions before @head, and returns whether it did. May drop @client. */
bool queues_serve(struct client *client, uint64_t head);
/* Wakes whoever waits for a completion, whether or not one has come. */
void queues_rouse(struct client *client);

#endif

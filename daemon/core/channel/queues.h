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

/* Runs the oldest submission. Returns false if that has to be run again, or @client is dropped. */
bool queues_serve_next(struct client *client);
/* Wakes whoever waits for a completion, whether or not one has come. */
void queues_rouse(struct client *client);

#endif

/* Serves a client's submission queue, and fills its completion queue: see internal/submission.h. */
#ifndef CORE_CHANNEL_QUEUES_H
#define CORE_CHANNEL_QUEUES_H

#include "core/channel/client.h"

/* Whether a submission waits, and could be answered. */
bool queues_have_work(const struct client *client);
/* Runs a bounded number of submissions, and returns whether there were any. May drop @client. */
bool queues_serve(struct client *client);
/* Wakes whoever waits for a completion, whether or not one has come. */
void queues_rouse(struct client *client);

#endif

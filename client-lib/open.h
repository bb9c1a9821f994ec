/* Opening a channel, and waiting for as much of that as the flags ask. */
#ifndef RP_OPEN_H
#define RP_OPEN_H

#include "channel.h"

/* With a time-out of 0, how long RP_OPEN_ASYNC gives the daemon. This outlasts its restart. */
#define RP_OPEN_ASYNC_GRACE_MS 5000

/* The marks of an open's progress. A layer goes on from the last. */
enum {
	RP_OPEN_ASKED,
	RP_OPEN_ANSWERED,
	RP_OPEN_ADMITTED,
};

/* rp_open(), for a layer. @progress is the whole call's, and may be NULL with RP_OPEN_NONBLOCK. */
int rp_open_as(struct rp_client *client, enum rp_role role, const char *address,
	       const struct rp_channel_options *options, int timeout_ms,
	       struct rp_progress *progress, struct rp_channel **channel);

/* Waits as RP_OPEN_ASYNC does. Returns 0, or an error with its text. */
int rp_open_await_daemon(struct rp_channel *channel, struct rp_time_limit limit);

#endif

/* Opening a channel, and waiting for as much of that as the flags ask. */
#ifndef RP_OPEN_H
#define RP_OPEN_H

#include "channel.h"

/* rp_open(), for a layer. */
int rp_open_as(struct rp_client *client, enum rp_role role, const char *address,
	       const struct rp_channel_options *options, int timeout_ms,
	       struct rp_channel **channel);

#endif

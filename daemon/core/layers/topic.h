/*
 * Who takes part in a topic. A subscription is an open like any other, so the publisher's port
 * checks and counts it, but no data travels on it: that comes from a tee (tee.h).
 *
 *   publisher --tee--> subscriptions on its node
 *             --tee--> feed ==link==> relay --tee--> subscriptions on that node
 *
 * A subscription shuts down once it is tied to its tee, and only then does the port count it.
 */
#ifndef CORE_LAYERS_TOPIC_H
#define CORE_LAYERS_TOPIC_H

#include "core/channel.h"

extern const struct role publisher_role, subscription_role, member_role, relay_role, feed_role;

/* Gives the id of the publisher that a LISTEN names; false if it names none. */
bool topic_for_port(struct client *client, const struct rp_request *request, uint64_t *topic_id);

#endif

/*
 * A subscriber's end of a topic. Its channel only carries its admission (see member.h). Its records
 * come into a ring of its own, from the publisher if that is on this node, and else from a relay.
 */
#ifndef CORE_SERVICES_TOPICS_SUBSCRIPTION_H
#define CORE_SERVICES_TOPICS_SUBSCRIPTION_H

#include "core/channel/channel.h"

extern const struct channel_type subscription_type;

#endif

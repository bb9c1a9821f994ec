/*
 * A topic's port, and the ends that answer subscriptions there. A subscription is an open like any
 * other, so the port checks and counts it, but no data travels on it: that comes from a tee. It
 * shuts its stream down once it has joined that, and only then does the port count it.
 */
#ifndef CORE_SERVICES_TOPICS_MEMBER_H
#define CORE_SERVICES_TOPICS_MEMBER_H

#include "core/channel/channel.h"

extern const struct port_type topic_port_type;
extern const struct channel_type member_type;

#endif

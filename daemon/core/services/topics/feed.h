/* The publisher's end of the channel that brings a topic to another node. It answers a relay. */
#ifndef CORE_SERVICES_TOPICS_FEED_H
#define CORE_SERVICES_TOPICS_FEED_H

#include "core/channel/channel.h"
#include "core/services/topics/tee.h"

struct feed {
	struct channel channel;
	struct saved_relay saved;
	struct tee_output output;
};

extern const struct channel_type feed_type;

static inline struct feed *feed_of(const struct channel *channel)
{
	return container_of(channel, struct feed, channel);
}

#endif

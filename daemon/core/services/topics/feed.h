/* The publisher's end of the channel that brings a topic to another node. It answers a relay. */
#ifndef CORE_SERVICES_TOPICS_FEED_H
#define CORE_SERVICES_TOPICS_FEED_H

#include "core/channel/channel.h"
#include "core/services/topics/audience.h"
#include "core/services/topics/tee.h"

struct feed {
	struct channel channel;
	struct saved_relay saved;
	struct tee_output output;
	struct audience audience;
	bool listed;
	struct table_entry by_topic;
};

extern const struct channel_type feed_type;

/* That of the members of one topic whose subscribers are behind @link. */
struct audience_name feed_audience_name(const struct link *link, uint64_t publisher_id);
/* One of those members has taken or left its seat. */
void feeds_note_audience(const struct link *link, uint64_t publisher_id);

static inline struct feed *feed_of(const struct channel *channel)
{
	return container_of(channel, struct feed, channel);
}

#endif

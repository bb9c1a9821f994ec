/* Brings a topic to this node, once for all its subscribers here. A feed answers it. */
#ifndef CORE_SERVICES_TOPICS_RELAY_H
#define CORE_SERVICES_TOPICS_RELAY_H

#include "core/channel/channel.h"
#include "core/services/topics/audience.h"
#include "core/services/topics/tee.h"

extern const struct channel_type relay_type;

/* The tee of the relay that @subscription can join, which is made if need be; NULL if it cannot. */
struct tee_input *relay_provide(const struct channel *subscription, uint64_t publisher_id,
				struct cause *cause);
/* @handle is a relay. */
struct tee_input *relay_input(struct handle *handle);
/* NULL unless @input is a relay's. */
struct audience *relay_audience(struct tee_input *input);
/*
 * Whether @input is a relay's that the publisher's node has refused for a quota, and that may not
 * have been the quota of the user @uid.
 */
bool relay_was_refused_for_another(const struct tee_input *input, uint32_t uid);

#endif

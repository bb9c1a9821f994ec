/*
 * The consumer's end of a rendezvous: an operation, on a channel of its own. Its stream lies in the
 * consumer's buffer, so the value arrives like any stream: by one-sided writes, in fair slices, and
 * from where it was after a new path.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_FETCH_H
#define CORE_SERVICES_RENDEZVOUS_FETCH_H

#include "core/channel/channel.h"
#include "core/channel/operation.h"

struct fetch {
	struct channel channel;
	struct operation operation;
	struct saved_fetch saved;
	uint64_t described_ns; /* when its note came */
};

extern const struct channel_type fetch_type;

static inline struct fetch *fetch_of(const struct channel *channel)
{
	return container_of(channel, struct fetch, channel);
}

/* Runs RP_REQUEST_LAND. */
int fetch_land(struct client *client, const struct rp_submission *submission, struct cause *cause);

#endif

/* Makes a channel a kind of handle: how one is opened, restored, served, shown and freed. */
#ifndef CORE_CHANNEL_CHANNEL_HANDLE_H
#define CORE_CHANNEL_CHANNEL_HANDLE_H

#include "core/channel/channel.h"

extern const struct handle_ops channel_handle_ops;

/* The first member of a struct channel_type, whose own struct is @type. */
#define CHANNEL_HANDLE_TYPE(its_kind, its_name, type, has_rings)                                   \
	{                                                                                          \
		.kind = (its_kind), .name = (its_name), .bytes = sizeof(type),                     \
		.polled = (has_rings), .ops = &channel_handle_ops                                  \
	}

/* The channels of apps. For the daemon, calls are a channel in all but name. */
extern const struct channel_type plain_channel_type, calls_channel_type;
extern const struct port_type plain_port_type;

/* NULL if @handle is no channel. */
static inline struct channel *handle_as_channel(struct handle *handle)
{
	return handle->type->ops == &channel_handle_ops ? channel_of(handle) : NULL;
}

/* Makes a new handle that has a client the opener of a channel. Set its terms first. */
int channel_open(struct channel *channel, struct link *link, struct cause *cause);

/* What an admin's close does: the other end gets ECONNRESET, and no app can accept this one. */
void handle_reset(struct handle *handle);

/* These check a submission. */
int check_port_name(const struct rp_submission *submission, struct cause *cause);
uint64_t max_message_of(const struct rp_submission *submission);

#endif

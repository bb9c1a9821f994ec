#include "core/role.h"

#include <errno.h>

#include "core/layers/buffer.h"
#include "core/layers/fetch.h"
#include "core/layers/offer.h"
#include "core/layers/scopes.h"
#include "core/layers/topic.h"

#define PLAIN_ROLE(role, role_name)                                                                \
	{                                                                                          \
		.name = (role_name), .plain = true, .sends = true, .source_bytes = 8 * KIB,        \
		.sink_bytes = 4 * KIB, .asks = true, .answered_by = (role), .port_role = (role),   \
		.evicted_error = ECONNRESET                                                        \
	}

static const struct role channel_role = PLAIN_ROLE(RP_ROLE_CHANNEL, "channel");
static const struct role caller_role = PLAIN_ROLE(RP_ROLE_CALLER, "calls");

static const struct role *const roles[ROLES] = {
	[RP_ROLE_CHANNEL] = &channel_role,
	[RP_ROLE_CALLER] = &caller_role,
	[RP_ROLE_PUBLISHER] = &publisher_role,
	[RP_ROLE_SUBSCRIPTION] = &subscription_role,
	[RP_ROLE_BUFFER] = &buffer_role,
	[RP_ROLE_OFFER] = &offer_role,
	[RP_ROLE_FETCH] = &fetch_role,
	[RP_ROLE_VERDICT] = &verdict_role,
	[ROLE_MEMBER] = &member_role,
	[ROLE_RELAY] = &relay_role,
	[ROLE_FEED] = &feed_role,
	[ROLE_SUPPLY] = &supply_role,
	[ROLE_JUDGE] = &judge_role,
};

const struct role *role_get(uint64_t role)
{
	return role < ROLES ? roles[role] : NULL;
}

bool role_answering(uint64_t opener, uint32_t *answering)
{
	const struct role *role = role_get(opener);
	bool known = role && role->asks;

	*answering = known ? role->answered_by : RP_ROLE_CHANNEL;
	return known;
}

bool role_has_ports(uint32_t role)
{
	return role == RP_ROLE_CHANNEL || role == RP_ROLE_CALLER || role == RP_ROLE_SUBSCRIPTION ||
	       role == RP_ROLE_FETCH;
}

struct channel *role_in_slot(struct client *client, uint32_t slot, uint32_t role)
{
	struct channel *channel = channel_in_slot(client, slot);

	return channel && channel->saved.layer.role == role ? channel : NULL;
}

void role_enter(struct channel *channel)
{
	if (channel->role->enter)
		channel->role->enter(channel);
	if (channel->role->serve)
		channel_warm(channel);
}

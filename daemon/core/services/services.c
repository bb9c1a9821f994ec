#include "core/services/services.h"

#include <stdlib.h>

#include "core/channel/channel_handle.h"
#include "core/channel/kinds.h"
#include "core/services/allocation.h"
#include "core/services/rendezvous/fetch.h"
#include "core/services/rendezvous/offer.h"
#include "core/services/rendezvous/scope_end.h"
#include "core/services/rendezvous/supply.h"
#include "core/services/topics/feed.h"
#include "core/services/topics/member.h"
#include "core/services/topics/publisher.h"
#include "core/services/topics/relay.h"
#include "core/services/topics/subscription.h"

static const struct kinds kinds = {
	.handles = {
		[KIND_CHANNEL] = &plain_channel_type.handle,
		[KIND_CALLS] = &calls_channel_type.handle,
		[KIND_PUBLISHER] = &publisher_type,
		[KIND_SUBSCRIPTION] = &subscription_type.handle,
		[KIND_BUFFER] = &allocation_type,
		[KIND_OFFER] = &offer_type,
		[KIND_FETCH] = &fetch_type.handle,
		[KIND_SCOPE_END] = &scope_end_request_type.handle,
		[KIND_MEMBER] = &member_type.handle,
		[KIND_RELAY] = &relay_type.handle,
		[KIND_FEED] = &feed_type.handle,
		[KIND_SUPPLY] = &supply_type.handle,
	},
	.answers = {
		[KIND_CHANNEL] = &plain_channel_type,
		[KIND_CALLS] = &calls_channel_type,
		[KIND_SUBSCRIPTION] = &member_type,
		[KIND_FETCH] = &supply_type,
		[KIND_SCOPE_END] = &scope_end_handler_type,
		[KIND_RELAY] = &feed_type,
	},
	.ports = {
		[RP_ROLE_CHANNEL] = &plain_port_type,
		[RP_ROLE_CALLER] = &plain_port_type,
		[RP_ROLE_SUBSCRIPTION] = &topic_port_type,
		[RP_ROLE_FETCH] = &producer_port_type,
	},
	.requests = {
		[RP_REQUEST_LAND] = fetch_land,
	},
};

int services_init(struct core *core)
{
	core->kinds = &kinds;
	core->topics = calloc(1, sizeof(*core->topics));
	core->rendezvous = rendezvous_new();
	if (!core->topics || !core->rendezvous)
		return -ENOMEM;
	/* Clients and peers choose the keys. */
	core->topics->inputs.seed = core->settings.hash_seed;
	return 0;
}

void services_fini(struct core *core)
{
	free(core->topics);
	rendezvous_free(core->rendezvous);
}

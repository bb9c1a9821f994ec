#include "core/layers/topic.h"

#include <errno.h>

#include "core/holdings.h"
#include "core/kin.h"
#include "core/layers/tee.h"
#include "core/port.h"
#include "core/slot.h"

#define INPUT_ROLES (1U << RP_ROLE_PUBLISHER | 1U << ROLE_RELAY)

bool topic_for_port(struct client *client, const struct rp_request *request, uint64_t *topic_id)
{
	const struct channel *publisher =
		role_in_slot(client, request->port_slot, RP_ROLE_PUBLISHER);

	if (!publisher || strcmp(publisher->saved.port, request->port) != 0)
		return false;
	*topic_id = publisher->saved.id;
	return true;
}

/* A publisher is named (0, its id), and a relay (its link's id, its publisher's id). */
static struct channel *find_input(struct link *link, uint64_t topic_id)
{
	return kin_find(link->core, link->saved.id, topic_id);
}

static int publisher_start(struct channel *publisher, const struct rp_request *request,
			   struct cause *cause)
{
	(void)cause;
	if (request->flags & RP_REQUEST_SKIP)
		publisher->saved.flags |= CHANNEL_SKIPS;
	publisher->saved.peer_max_message_bytes = RP_TOPIC_RECORD_MAX_BYTES;
	return 0;
}

static void publisher_enter(struct channel *publisher)
{
	kin_name(publisher, 0, publisher->saved.id);
	tee_init(publisher);
}

const struct role publisher_role = {
	.name = "publisher",
	.wireless = true,
	.source_bytes = TEE_RING_MIN_BYTES,
	.start = publisher_start,
	.enter = publisher_enter,
	.serve = tee_serve_input,
};

static int member_admit(struct port *port, struct channel *member)
{
	member->saved.layer.answer = port->saved.topic_id;
	return 0;
}

static bool member_serve(struct channel *member)
{
	const struct ending *end = &member->saved.peer_end;
	bool finished = channel_is(member, CHANNEL_FINISHED);
	bool counted = end->read_error && !end->write_error && !finished;
	struct port *port = member->port;

	if (!port || (counted == member->counted && !finished))
		return false;
	if (finished)
		channel_evict(member);
	else
		port_count(member, counted);
	port_publish(port);
	return true;
}

const struct role member_role = {
	.name = "member",
	.port_role = RP_ROLE_SUBSCRIPTION,
	.evicted_error = ESHUTDOWN,
	.admit = member_admit,
	.serve = member_serve,
};

/* The daemons trust each other: a relay is only opened for a subscriber that was admitted. */
static void feed_knock(struct channel *feed, uint32_t owner_uid, const struct credentials *opener)
{
	struct saved_channel *saved = &feed->saved;
	struct channel *publisher = find_input(feed->core->self, saved->layer.subject);

	(void)opener;
	if (!publisher || publisher->client->tenant->uid != owner_uid ||
	    strcmp(publisher->saved.port, saved->port) != 0) {
		channel_finish(feed, ECONNREFUSED);
		return;
	}
	if (holdings_acquire(feed, publisher->client, NULL)) {
		channel_finish(feed, EDQUOT);
		return;
	}
	saved->flags |= CHANNEL_OPEN | (publisher->saved.flags & CHANNEL_SKIPS);
	saved->layer.length = feed->out.head = RP_STREAM_ORIGIN;
	tee_join(feed, publisher);
	channel_tell(feed, TELL_OPENED);
}

static bool feed_serve(struct channel *feed)
{
	if (feed->parent.to)
		return tee_serve_output(feed);
	if (feed->saved.own_end.write_error || channel_is(feed, CHANNEL_FINISHED))
		return false;
	/* A restart has lost the publisher. */
	channel_finish(feed, ECONNRESET);
	return true;
}

const struct role feed_role = {
	.name = "feed",
	.sends = true,
	.source_bytes = TEE_RING_MIN_BYTES,
	.parent_roles = 1U << RP_ROLE_PUBLISHER,
	.knock = feed_knock,
	.serve = feed_serve,
};

static bool relay_is_over(const struct channel *relay)
{
	return channel_is(relay, CHANNEL_FINISHED) || relay->saved.own_end.write_error;
}

static void relay_enter(struct channel *relay)
{
	if (!relay_is_over(relay))
		kin_name(relay, relay->saved.link_id, relay->saved.layer.subject);
	tee_init(relay);
}

static bool relay_serve(struct channel *relay)
{
	bool news = tee_serve_input(relay);

	if (list_empty(&relay->children) && !relay_is_over(relay)) {
		channel_abandon(relay, true);
		news = true;
	}
	if (relay_is_over(relay))
		kin_unname(relay);
	/* Subscriptions wait for the relay to open. */
	if (channel_is(relay, CHANNEL_OPEN) && !relay->progress) {
		relay->progress = RP_PROGRESS_READY;
		list_for_each(node, &relay->children)
			channel_warm(kin_child(node));
	}
	return news;
}

const struct role relay_role = {
	.name = "relay",
	.sink_bytes = TEE_RING_MIN_BYTES,
	.asks = true,
	.answered_by = ROLE_FEED,
	.enter = relay_enter,
	.serve = relay_serve,
};

/* Its ring lies in an arena that no subscriber can map. The first one's tenant pays for it. */
static struct channel *relay_new(struct channel *subscription)
{
	struct link *link = subscription->link;
	uint64_t id = state_next_id(link->core->state);
	struct saved_channel saved = {
		.opener_id = id,
		.flags = CHANNEL_OPENER,
		.peer_uid = subscription->saved.peer_uid,
		.layer = { .role = ROLE_RELAY, .subject = subscription->saved.layer.answer },
	};
	struct client *keeper;
	struct channel *relay;

	if (quota_check(subscription->client->tenant, RESOURCE_CHANNELS, 1, NULL) ||
	    client_new_hidden(subscription->client, &keeper))
		return NULL;
	memcpy(saved.port, subscription->saved.port, sizeof(saved.port));
	channel_draft(&saved, id, link);
	relay = channel_new(link, &saved);
	if (!relay)
		return NULL;
	if (holdings_acquire(relay, keeper, NULL)) {
		channel_destroy(relay);
		return NULL;
	}
	channel_save(relay);
	role_enter(relay);
	channel_tell(relay, TELL_OPEN);
	link_need(link);
	return relay;
}

static void subscription_join(struct channel *subscription)
{
	struct link *link = subscription->link;
	struct channel *input = find_input(link, subscription->saved.layer.answer);

	if (input && !link_is_self(link) && relay_is_over(input)) {
		kin_unname(input);
		input = NULL;
	}
	if (!input && !link_is_self(link))
		input = relay_new(subscription);
	if (!input) {
		tee_end_output(subscription, link_is_self(link) ? ECONNREFUSED : EDQUOT);
		return;
	}
	tee_join(subscription, input);
	/* A feed that took itself to be full could skip the record that this one counts from. */
	if (channel_is(input, CHANNEL_SKIPS))
		channel_tell(input, TELL_ACK);
}

static bool subscription_serve(struct channel *subscription)
{
	struct saved_channel *saved = &subscription->saved;
	bool news = false;

	if (!subscription->parent.to && channel_is(subscription, CHANNEL_OPEN) &&
	    !tee_output_is_over(subscription)) {
		if (saved->layer.parent_id)
			tee_end_output(subscription, ECONNRESET); /* a restart has lost its tee */
		else
			subscription_join(subscription);
		news = true;
	}
	if (subscription->parent.to && channel_is(subscription->parent.to, CHANNEL_OPEN) &&
	    !saved->own_end.read_error) {
		saved->own_end =
			(struct ending){ .final = RP_STREAM_ORIGIN, .read_error = ESHUTDOWN };
		channel_save(subscription);
		channel_tell(subscription, TELL_END);
		news = true;
	}
	if (saved->own_end.read_error)
		slot_publish_progress(subscription, RP_PROGRESS_READY);
	return (subscription->parent.to && tee_serve_output(subscription)) || news;
}

const struct role subscription_role = {
	.name = "subscription",
	.tapped = true,
	.hears_success = true,
	.sink_bytes = TEE_RING_MIN_BYTES,
	.asks = true,
	.answered_by = ROLE_MEMBER,
	.parent_roles = INPUT_ROLES,
	.serve = subscription_serve,
};

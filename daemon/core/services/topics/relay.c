#include "core/services/topics/relay.h"

#include <errno.h>

#include "core/channel/channel_handle.h"
#include "core/channel/hidden_client.h"
#include "core/link/dial.h"
#include "core/memory/budget.h"

/* Making, mapping and storing an arena, and its first slab. */
#define COST_NEW_RELAY (3 * COST_CHANGE + 12 * COST_SYSTEM_CALL)

struct relay {
	struct channel channel;
	struct saved_relay saved;
	struct tee_input input;
	struct audience audience;
	bool asked_as_payer; /* each OPEN that it has sent has named the user @asker_uid */
	uint32_t asker_uid;
};

static struct relay *relay_of(const struct channel *channel)
{
	return container_of(channel, struct relay, channel);
}

struct tee_input *relay_input(struct handle *handle)
{
	return &relay_of(channel_of(handle))->input;
}

struct audience *relay_audience(struct tee_input *input)
{
	if (input->handle->type->kind != KIND_RELAY)
		return NULL;
	return &container_of(input, struct relay, input)->audience;
}

bool relay_was_refused_for_another(const struct tee_input *input, uint32_t uid)
{
	const struct relay *relay;

	if (input->handle->type->kind != KIND_RELAY)
		return false;
	relay = container_of(input, struct relay, input);
	return !relay->channel.saved.admitted && relay->channel.saved.error == EDQUOT &&
	       !(relay->asked_as_payer && relay->asker_uid == uid);
}

static bool input_has_failed(const struct tee_input *input)
{
	return channel_of(input->handle)->saved.error == EPROTO;
}

static uint32_t input_end_error(const struct tee_input *input)
{
	const struct channel *channel = channel_of(input->handle);

	if (!channel_has_received_all(channel) || input_has_failed(input))
		return channel->saved.error;
	return input->parsed == input->stream->head ? channel->saved.peer_end.read_error : EPROTO;
}

static bool is_over(const struct channel *channel)
{
	return channel_is_stopped(channel) || channel->saved.own_end.write_error;
}

static void relay_init(struct channel *channel)
{
	static const struct tee_input_ops input_ops = { input_has_failed, input_end_error };
	struct stream *stream = &channel->on_link.receiver.stream;
	struct relay *relay = relay_of(channel);

	tee_input_init(&relay->input, &input_ops, &channel->handle, stream);
	relay->audience = (struct audience){ .name = { .input_id = channel->handle.saved.id },
					     .handle = &channel->handle,
					     .stream = stream,
					     .changed = true };
}

static void relay_get_terms(const struct channel *channel, struct channel_terms *terms)
{
	terms->subject = relay_of(channel)->saved.publisher_id;
}

static void relay_take_terms(struct channel *channel, const struct channel_terms *terms)
{
	relay_of(channel)->saved.skips = terms->skips;
}

static void relay_save(const struct channel *channel, struct record_writer *writer)
{
	record_put(writer, &relay_of(channel)->saved, sizeof(struct saved_relay));
}

static bool relay_load(struct channel *channel, struct record *record)
{
	record_get(record, &relay_of(channel)->saved, sizeof(struct saved_relay));
	if (!channel->handle.client->saved.gone || channel->handle.client->handle_count != 1 ||
	    link_is_self(channel_link(channel)))
		return false;
	client_hide(channel->handle.client);
	return true;
}

static void relay_changed(struct channel *channel)
{
	struct relay *relay = relay_of(channel);

	if (is_over(channel))
		tee_input_unlist(&relay->input);
	if (relay->input.ready || !channel->saved.admitted)
		return;
	relay->input.ready = true;
	relay->input.skips = relay->saved.skips;
	handle_wake(&channel->handle);
}

static void relay_start(struct channel *channel)
{
	struct relay *relay = relay_of(channel);

	tee_input_start(&relay->input);
	tee_input_list(&relay->input, channel->saved.link_id, relay->saved.publisher_id);
	relay_changed(channel);
}

/* Returns whether another user pays now. */
static bool review_payer(struct relay *relay)
{
	struct audience *audience = &relay->audience;
	struct handle *handle = &relay->channel.handle, *chosen = NULL;

	if (!audience_needs_review(audience))
		return false;
	handle->client->serves_several = audience_has_several_users(audience);
	/* While the publisher's node may still refuse it, it matters who has asked. */
	if (!relay->input.ready)
		chosen = audience_find(audience, handle->client->tenant->uid);
	if (!chosen)
		chosen = audience_choose(audience);
	if (chosen && chosen->client->tenant != handle->client->tenant) {
		relay->asked_as_payer &= channel_is_stopped(&relay->channel);
		client_hand_over(handle->client, chosen->client);
	}
	return audience_settle(audience, handle->client->tenant);
}

static bool relay_serve(struct channel *channel)
{
	struct tee_input *input = &relay_of(channel)->input;
	bool moved = review_payer(relay_of(channel));

	moved |= tee_serve_input(input);
	if (tee_has_outputs(input) || is_over(channel))
		return moved;
	tee_input_unlist(input);
	channel_close(channel, true);
	handle_save(&channel->handle);
	return true;
}

/* A subscriber of the user who pays, or the relay's own client while there is none. */
static struct client *relay_works_for(struct channel *channel)
{
	struct client *keeper = channel->handle.client;
	const struct handle *subscription =
		audience_find(&relay_of(channel)->audience, keeper->tenant->uid);

	return subscription ? subscription->client : keeper;
}

static bool relay_is_in_use(const struct channel *channel)
{
	return tee_has_outputs(&relay_of(channel)->input);
}

static void relay_fini(struct channel *channel)
{
	tee_input_fini(&relay_of(channel)->input);
}

const struct channel_type relay_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_RELAY, "relay", struct relay, true),
	.receive_floor_bytes = TEE_RING_MIN_BYTES,
	.names_peer_state = true,
	.init = relay_init,
	.save = relay_save,
	.load = relay_load,
	.start = relay_start,
	.serve = relay_serve,
	.is_in_use = relay_is_in_use,
	.fini = relay_fini,
	.get_terms = relay_get_terms,
	.take_terms = relay_take_terms,
	.changed = relay_changed,
	.works_for = relay_works_for,
};

/* Its ring lies in an arena that no subscriber can map. The first one pays, to begin with. */
static struct tee_input *relay_new(const struct channel *subscription, uint64_t publisher_id,
				   struct cause *cause)
{
	struct client *subscriber = subscription->handle.client, *keeper;
	struct link *link = channel_link(subscription);
	struct channel *channel;
	struct handle *handle;
	uint64_t room;

	if (quota_check(subscriber->tenant, RESOURCE_CHANNELS, 1, cause) ||
	    budget_check(subscriber->tenant, link->path, TEE_RING_MIN_BYTES, PURPOSE_FLOOR, &room,
			 cause) ||
	    client_new_hidden(subscriber, &keeper, cause))
		return NULL;
	handle = handle_new(link->core, &relay_type.handle, state_next_id(link->core->state));
	if (!handle)
		return NULL;
	channel = channel_of(handle);
	channel->saved.peer_uid = subscription->saved.peer_uid;
	memcpy(channel->saved.port, subscription->saved.port, sizeof(channel->saved.port));
	relay_of(channel)->saved.publisher_id = publisher_id;
	relay_of(channel)->asked_as_payer = true;
	relay_of(channel)->asker_uid = subscriber->tenant->uid;
	if (handle_join_client(handle, keeper, cause) || channel_open(channel, link, cause)) {
		handle_free(handle);
		return NULL;
	}
	core_spend(link->core, COST_NEW_RELAY);
	link->core->counters.channels_opened++;
	handle_save(handle);
	relay_start(channel);
	handle_wake(handle);
	link_need(link);
	return relay_input(handle);
}

struct tee_input *relay_provide(const struct channel *subscription, uint64_t publisher_id,
				struct cause *cause)
{
	struct tee_input *input = tee_input_find(subscription->handle.core,
						 subscription->saved.link_id, publisher_id);

	if (!input)
		return relay_new(subscription, publisher_id, cause);
	/*
	 * A feed that took itself to be full could skip the record that the newcomer counts from.
	 */
	if (input->skips)
		channel_owe(channel_of(input->handle), PENDING_ACK);
	return input;
}

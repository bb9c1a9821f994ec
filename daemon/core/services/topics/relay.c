#include "core/services/topics/relay.h"

#include <errno.h>

#include "core/channel/channel_handle.h"
#include "core/link/dial.h"

struct relay {
	struct channel channel;
	struct saved_relay saved;
	struct tee_input input;
};

static struct relay *relay_of(const struct channel *channel)
{
	return container_of(channel, struct relay, channel);
}

struct tee_input *relay_input(struct handle *handle)
{
	return &relay_of(channel_of(handle))->input;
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

	tee_input_init(&relay_of(channel)->input, &input_ops, &channel->handle,
		       &channel->on_link.receiver.stream);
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
	return !link_is_self(channel_link(channel));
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
	list_for_each(node, &relay->input.outputs)
		handle_wake(container_of(node, struct tee_output, node)->handle);
}

static void relay_start(struct channel *channel)
{
	struct relay *relay = relay_of(channel);

	tee_input_start(&relay->input);
	tee_input_list(&relay->input, channel->saved.link_id, relay->saved.publisher_id);
	relay_changed(channel);
}

static bool relay_serve(struct channel *channel)
{
	struct tee_input *input = &relay_of(channel)->input;
	bool moved = tee_serve_input(input);

	if (!list_empty(&input->outputs) || is_over(channel))
		return moved;
	tee_input_unlist(input);
	channel_close(channel, true);
	handle_save(&channel->handle);
	return true;
}

static bool relay_is_in_use(const struct channel *channel)
{
	return !list_empty(&relay_of(channel)->input.outputs);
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
};

/* Its ring lies in an arena that no subscriber can map. The first one's tenant pays for it. */
static struct tee_input *relay_new(const struct channel *subscription, uint64_t publisher_id)
{
	struct client *subscriber = subscription->handle.client, *keeper;
	struct link *link = channel_link(subscription);
	struct channel *channel;
	struct handle *handle;

	if (quota_check(subscriber->tenant, RESOURCE_CHANNELS, 1, NULL) ||
	    client_new_hidden(subscriber, &keeper))
		return NULL;
	handle = handle_new(link->core, &relay_type.handle, state_next_id(link->core->state));
	if (!handle)
		return NULL;
	channel = channel_of(handle);
	channel->saved.peer_uid = subscription->saved.peer_uid;
	memcpy(channel->saved.port, subscription->saved.port, sizeof(channel->saved.port));
	relay_of(channel)->saved.publisher_id = publisher_id;
	if (handle_join_client(handle, keeper, NULL) || channel_open(channel, link, NULL)) {
		handle_free(handle);
		return NULL;
	}
	link->core->counters.channels_opened++;
	handle_save(handle);
	relay_start(channel);
	handle_wake(handle);
	link_need(link);
	return relay_input(handle);
}

struct tee_input *relay_provide(const struct channel *subscription, uint64_t publisher_id)
{
	struct tee_input *input = tee_input_find(subscription->handle.core,
						 subscription->saved.link_id, publisher_id);

	if (!input)
		return relay_new(subscription, publisher_id);
	/*
	 * A feed that took itself to be full could skip the record that the newcomer counts from.
	 */
	if (input->skips)
		channel_owe(channel_of(input->handle), PENDING_ACK);
	return input;
}

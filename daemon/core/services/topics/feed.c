#include "core/services/topics/feed.h"

#include <errno.h>

#include "core/channel/admission.h"
#include "core/channel/channel_handle.h"
#include "core/services/topics/publisher.h"

struct audience_name feed_audience_name(const struct link *link, uint64_t publisher_id)
{
	return (struct audience_name){ publisher_id, link->cell };
}

/* There are two while one that has lost its last subscriber is closing. */
void feeds_note_audience(const struct link *link, uint64_t publisher_id)
{
	struct table_entry *entry =
		table_find(&link->core->topics->feeds, link->saved.id, publisher_id);

	for (; entry; entry = table_find_next(entry))
		audience_change(&container_of(entry, struct feed, by_topic)->audience);
}

static bool output_is_over(const struct tee_output *output)
{
	const struct channel *channel = channel_of(output->handle);

	return channel->saved.own_end.write_error || channel_is_stopped(channel);
}

static void output_served(struct tee_output *output)
{
	link_channel_review(&channel_of(output->handle)->on_link);
}

static void output_end(struct tee_output *output, uint32_t error)
{
	struct channel *channel = channel_of(output->handle);

	channel_close(channel, error == ESHUTDOWN);
	handle_save(output->handle);
}

static void feed_init(struct channel *channel)
{
	static const struct tee_output_ops output_ops = { .is_over = output_is_over,
							  .served = output_served,
							  .end = output_end };

	channel->handle.has_own_slabs = true;
	tee_output_init(&feed_of(channel)->output, &output_ops, &channel->handle,
			&channel->on_link.sender.stream);
}

static void feed_take_terms(struct channel *channel, const struct channel_terms *terms)
{
	feed_of(channel)->saved.publisher_id = terms->subject;
}

static void feed_get_terms(const struct channel *channel, struct channel_terms *terms)
{
	terms->skips = feed_of(channel)->saved.skips;
}

/* The daemons trust each other: a relay is only opened for a subscriber that was admitted. */
static void feed_answer(struct channel *channel, uint32_t owner_uid)
{
	struct feed *feed = feed_of(channel);
	struct publisher *publisher =
		publisher_find(channel->handle.core, feed->saved.publisher_id);

	if (!publisher || publisher->handle.client->tenant->uid != owner_uid ||
	    strcmp(publisher->saved.port, channel->saved.port) != 0) {
		channel_stop(channel, ECONNREFUSED);
		return;
	}
	feed->saved.skips = publisher->saved.skips;
	/* First, so that no record of the feed lacks its place in the topic. */
	if (!tee_join(&feed->output, &publisher->input))
		channel_refuse(channel, RP_LIMIT_SYSTEM_MEMORY);
	else if (!channel_admit(channel, publisher->handle.client, NULL))
		tee_detach(&feed->output);
}

static void feed_save(const struct channel *channel, struct record_writer *writer)
{
	const struct feed *feed = feed_of(channel);

	record_put(writer, &feed->saved, sizeof(feed->saved));
	record_put(writer, &feed->output.saved, sizeof(feed->output.saved));
}

static bool feed_load(struct channel *channel, struct record *record)
{
	struct feed *feed = feed_of(channel);

	record_get(record, &feed->saved, sizeof(feed->saved));
	record_get(record, &feed->output.saved, sizeof(feed->output.saved));
	return true;
}

static bool feed_link_up(struct channel *channel, const struct handle_index *index)
{
	struct tee_output *output = &feed_of(channel)->output;
	struct handle *found = handle_index_find(index, output->saved.input_id, KIND_PUBLISHER);

	return !found || tee_attach(output, &publisher_of(found)->input);
}

static void feed_start(struct channel *channel)
{
	struct feed *feed = feed_of(channel);

	feed->audience = (struct audience){
		.name = feed_audience_name(channel_link(channel), feed->saved.publisher_id),
		.handle = &channel->handle,
		.stream = &channel->on_link.sender.stream,
		.changed = true,
	};
	table_insert(&channel->handle.core->topics->feeds, &feed->by_topic, channel->saved.link_id,
		     feed->saved.publisher_id);
	feed->listed = true;
}

/*
 * Returns whether another user pays now. A topic that has closed has no members, so nothing tells
 * who still reads. What it has yet to deliver is then its publisher's, like a closed channel's
 * data.
 */
static bool review_payer(struct feed *feed)
{
	struct audience *audience = &feed->audience;
	struct handle *handle = &feed->channel.handle, *chosen;
	struct tenant *payer = handle->charge.tenant;

	if (!audience_needs_review(audience))
		return false;
	chosen = audience_choose(audience);
	if (chosen)
		payer = chosen->charge.tenant;
	else if (audience_can_afford(audience, handle->client->tenant))
		payer = handle->client->tenant;
	return audience_settle(audience, payer);
}

static bool feed_serve(struct channel *channel)
{
	struct tee_output *output = &feed_of(channel)->output;
	bool moved = review_payer(feed_of(channel));

	if (output->input)
		return tee_serve_output(output) || moved;
	/* Unless it is over, a restart has lost the publisher. */
	return (!output_is_over(output) && channel_stop(channel, ECONNRESET)) || moved;
}

static bool feed_has_more_to_send(struct channel *channel)
{
	return tee_output_lags(&feed_of(channel)->output);
}

static void feed_release(struct channel *channel)
{
	tee_detach(&feed_of(channel)->output);
}

static void feed_fini(struct channel *channel)
{
	struct feed *feed = feed_of(channel);

	if (feed->listed)
		table_remove(&channel->handle.core->topics->feeds, &feed->by_topic);
	tee_output_fini(&feed->output);
}

const struct channel_type feed_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_FEED, "feed", struct feed, true),
	.sends = true,
	.send_floor_bytes = TEE_RING_MIN_BYTES,
	.init = feed_init,
	.save = feed_save,
	.load = feed_load,
	.link_up = feed_link_up,
	.start = feed_start,
	.serve = feed_serve,
	.release = feed_release,
	.fini = feed_fini,
	.get_terms = feed_get_terms,
	.take_terms = feed_take_terms,
	.answer = feed_answer,
	.has_more_to_send = feed_has_more_to_send,
};

#include "core/services/topics/subscription.h"

#include <errno.h>

#include "core/channel/channel_handle.h"
#include "core/channel/report.h"
#include "core/services/topics/publisher.h"
#include "core/services/topics/relay.h"

struct subscription {
	struct channel channel;
	struct saved_subscription saved;
	struct receiver records;
	struct tee_output output;
	struct seat seat; /* in its relay's audience */
};

static struct subscription *subscription_of(const struct channel *channel)
{
	return container_of(channel, struct subscription, channel);
}

/* Why its app gets no more records, or 0. */
static uint32_t read_error(const struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;
	uint32_t end_error = subscription_of(channel)->saved.end_error;

	if (end_error || !channel_is_stopped(channel))
		return end_error;
	/* A subscriber goes on reading when its topic takes no new ones. */
	if (saved->error == ESHUTDOWN && saved->admitted)
		return 0;
	return saved->error ? saved->error : ECONNRESET;
}

static bool output_is_over(const struct tee_output *output)
{
	return output->handle->saved.closed || read_error(channel_of(output->handle));
}

static void end_records(struct channel *channel, uint32_t error)
{
	subscription_of(channel)->saved.end_error = error;
	handle_save(&channel->handle);
	channel_announce(channel);
}

static void output_served(struct tee_output *output)
{
	struct channel *channel = channel_of(output->handle);

	receiver_review(&subscription_of(channel)->records);
	/* Its own turn reports that it has joined. */
	if (output->input->ready && !channel->saved.own_end.read_error)
		handle_wake(output->handle);
}

static void output_end(struct tee_output *output, uint32_t error)
{
	/* After another user's refusal, its next turn asks for a relay again. */
	if (relay_was_refused_for_another(output->input, output->handle->client->tenant->uid))
		return;
	if (error == EDQUOT && relay_audience(output->input))
		channel_of(output->handle)->saved.status =
			channel_of(output->input->handle)->saved.status;
	end_records(channel_of(output->handle), error);
}

static void take_seat(struct subscription *subscription)
{
	struct audience *audience = relay_audience(subscription->output.input);

	if (!audience)
		return;
	seat_take(&subscription->seat, audience->name, &subscription->channel.handle);
	audience_change(audience);
}

static void output_leave(struct tee_output *output)
{
	struct audience *audience = relay_audience(output->input);

	seat_leave(&subscription_of(channel_of(output->handle))->seat);
	if (audience)
		audience_change(audience);
}

static void subscription_init(struct channel *channel)
{
	static const struct tee_output_ops output_ops = { output_is_over, output_served, output_end,
							  output_leave };
	struct subscription *subscription = subscription_of(channel);
	struct receiver *records = &subscription->records;

	receiver_init(records, &slot_stream_events, &channel->handle);
	records->filled_by_daemon = true;
	tee_output_init(&subscription->output, &output_ops, &channel->handle, &records->stream);
	channel->handle.app_reads = records;
}

static int subscription_open(struct channel *channel, const struct rp_submission *submission,
			     struct cause *cause)
{
	struct stream *stream = &subscription_of(channel)->records.stream;

	handle_own_stream(&channel->handle, stream, channel->saved.link_id);
	return stream_take_base_ring(
		stream, floor_bytes(TEE_RING_MIN_BYTES, submission->window_bytes), cause);
}

static void subscription_take_terms(struct channel *channel, const struct channel_terms *terms)
{
	subscription_of(channel)->saved.publisher_id = terms->subject;
}

static void subscription_save(const struct channel *channel, struct record_writer *writer)
{
	const struct subscription *subscription = subscription_of(channel);

	record_put(writer, &subscription->saved, sizeof(subscription->saved));
	record_put(writer, &subscription->output.saved, sizeof(subscription->output.saved));
	receiver_save(&subscription->records, writer);
}

static bool subscription_load(struct channel *channel, struct record *record)
{
	struct subscription *subscription = subscription_of(channel);

	record_get(record, &subscription->saved, sizeof(subscription->saved));
	record_get(record, &subscription->output.saved, sizeof(subscription->output.saved));
	handle_own_stream(&channel->handle, &subscription->records.stream, channel->saved.link_id);
	return error_is_sound(subscription->saved.end_error) &&
	       receiver_restore(&subscription->records, record, true);
}

static bool subscription_link_up(struct channel *channel, const struct handle_index *index)
{
	struct tee_output *output = &subscription_of(channel)->output;
	struct handle *publisher = handle_index_find(index, output->saved.input_id, KIND_PUBLISHER);
	struct handle *relay = handle_index_find(index, output->saved.input_id, KIND_RELAY);

	if (publisher)
		return tee_attach(output, &publisher_of(publisher)->input);
	if (!relay)
		return true;
	if (!tee_attach(output, relay_input(relay)))
		return false;
	take_seat(subscription_of(channel));
	return true;
}

/* Returns 0, or the positive errno value with which its records end. */
static uint32_t join_topic(struct channel *channel)
{
	struct subscription *subscription = subscription_of(channel);
	uint64_t publisher_id = subscription->saved.publisher_id;
	struct cause cause = { .limit = RP_LIMIT_SYSTEM_MEMORY }; /* unless something says more */
	struct tee_input *input;

	if (subscription->output.saved.input_id)
		return ECONNRESET; /* a restart has lost its tee */
	core_spend(channel->handle.core, COST_CHANGE);
	if (link_is_self(channel_link(channel))) {
		struct publisher *publisher = publisher_find(channel->handle.core, publisher_id);

		if (!publisher)
			return ECONNREFUSED;
		input = &publisher->input;
	} else {
		input = relay_provide(channel, publisher_id, &cause);
	}
	if (!input || !tee_join(&subscription->output, input)) {
		channel->saved.status = RP_LIMIT_HERE | cause.limit;
		return EDQUOT;
	}
	take_seat(subscription);
	return 0;
}

/* Returns false if it waits for refunds, and will be woken for another try. */
static bool join_or_wait(struct channel *channel)
{
	struct refund_wait *wait = &channel->refund_wait;
	uint32_t error;

	refund_wait_enter(wait, channel->handle.core);
	error = join_topic(channel);
	if (refund_wait_leave(wait, channel->handle.core, error == EDQUOT))
		return false;
	refund_wait_renew(wait);
	if (error)
		end_records(channel, error);
	return true;
}

/* Tells the topic's port to count it. That may have closed, which is no reason not to read on. */
static void report_joined(struct channel *channel)
{
	channel->saved.own_end.read_error = ESHUTDOWN;
	channel_save(channel);
	channel_owe(channel, PENDING_END);
}

static bool subscription_serve(struct channel *channel)
{
	struct subscription *subscription = subscription_of(channel);
	struct tee_output *output = &subscription->output;
	bool news = false;

	if (!output->input && channel->saved.admitted && !output_is_over(output)) {
		news = join_or_wait(channel);
	}
	if (output_is_over(output))
		refund_wait_cancel(&channel->refund_wait);
	if (output->input && output->input->ready && !channel->saved.own_end.read_error) {
		report_joined(channel);
		news = true;
	}
	if (channel->saved.own_end.read_error)
		slot_show_progress(&channel->handle, RP_PROGRESS_READY);
	news |= output->input && tee_serve_output(output);
	subscription->records.stream.reader_gone = output_is_over(output);
	receiver_review(&subscription->records);
	return news;
}

static void subscription_get_status(const struct channel *channel, struct slot_status *status)
{
	const struct subscription *subscription = subscription_of(channel);

	status->answer = subscription->saved.publisher_id;
	status->received = subscription->records.stream.head;
	status->recv_error = read_error(channel);
}

static void subscription_report(struct channel *channel, struct handle_report *report)
{
	const struct subscription *subscription = subscription_of(channel);

	/* It goes on reading, and holding others up, when its topic has been closed. */
	report_receiver(report, &subscription->records, subscription->output.input);
}

static void subscription_release(struct channel *channel)
{
	tee_detach(&subscription_of(channel)->output);
	stream_release(&subscription_of(channel)->records.stream);
}

static void subscription_fini(struct channel *channel)
{
	seat_leave(&subscription_of(channel)->seat);
	tee_output_fini(&subscription_of(channel)->output);
	stream_fini(&subscription_of(channel)->records.stream);
}

const struct channel_type subscription_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_SUBSCRIPTION, "subscription", struct subscription, true),
	.hears_success = true,
	.init = subscription_init,
	.open = subscription_open,
	.save = subscription_save,
	.load = subscription_load,
	.link_up = subscription_link_up,
	.serve = subscription_serve,
	.report = subscription_report,
	.release = subscription_release,
	.fini = subscription_fini,
	.take_terms = subscription_take_terms,
	.get_status = subscription_get_status,
};

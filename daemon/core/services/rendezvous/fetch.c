#include "core/services/rendezvous/fetch.h"

#include "core/channel/channel_handle.h"
#include "core/channel/report.h"
#include "core/services/allocation.h"
#include "core/services/rendezvous/value.h"

/* After a success its channel stays open, for the app's word that it has taken the value. */
static void on_ended(struct operation *operation)
{
	if (operation->saved.result != OPERATION_SUCCEEDED)
		channel_stop(&container_of(operation, struct fetch, operation)->channel,
			     (int)operation->saved.result);
}

static void fetch_init(struct channel *channel)
{
	operation_init(&fetch_of(channel)->operation, on_ended);
}

static int fetch_open(struct channel *channel, const struct rp_submission *submission,
		      struct cause *cause)
{
	struct fetch *fetch = fetch_of(channel);

	fetch->saved.max_length = submission->length;
	fetch->saved.note_slot = submission->note_slot;
	return value_read_terms(channel->handle.client, submission, &fetch->saved.name,
				&fetch->operation, cause);
}

int fetch_land(struct client *client, const struct rp_submission *submission, struct cause *cause)
{
	struct handle *handle = handle_of_kind(client, submission->slot, KIND_FETCH);
	struct fetch *fetch = handle ? fetch_of(channel_of(handle)) : NULL;
	int err;

	if (!fetch)
		return cause_set(cause, -EINVAL, "the slot holds no fetch; update libringpost");
	if (operation_has_ended(&fetch->operation))
		return 0;
	if (stream_has_memory(&fetch->channel.on_link.receiver.stream)) {
		if (allocation_in_slot(client, submission->buffer_slot) ==
			    fetch->operation.buffer &&
		    submission->offset == fetch->operation.saved.buffer_offset)
			return 0;
		return cause_set(cause, -EBUSY,
				 "the value is landing in another buffer; wait for it");
	}
	err = value_borrow(client, submission, &fetch->operation, cause);
	if (err)
		return err;
	fetch->saved.max_length = submission->length;
	handle_save(handle);
	handle_wake(handle);
	return 0;
}

static void fetch_get_terms(const struct channel *channel, struct channel_terms *terms)
{
	terms->subject = fetch_of(channel)->saved.name.scope;
	terms->key = fetch_of(channel)->saved.name.key;
}

static void fetch_take_terms(struct channel *channel, const struct channel_terms *terms)
{
	fetch_of(channel)->saved.producer_identity = terms->subject;
}

static void fetch_save(const struct channel *channel, struct record_writer *writer)
{
	const struct fetch *fetch = fetch_of(channel);

	record_put(writer, &fetch->operation.saved, sizeof(fetch->operation.saved));
	record_put(writer, &fetch->saved, sizeof(fetch->saved));
}

static bool fetch_load(struct channel *channel, struct record *record)
{
	struct fetch *fetch = fetch_of(channel);

	record_get(record, &fetch->operation.saved, sizeof(fetch->operation.saved));
	record_get(record, &fetch->saved, sizeof(fetch->saved));
	return value_terms_are_sound(&fetch->saved.name, fetch->saved.note_slot, &fetch->operation);
}

static bool fetch_link_up(struct channel *channel, const struct handle_index *index)
{
	allocation_link_up(&fetch_of(channel)->operation, channel->handle.client, index);
	return true;
}

/* Its result follows from its channel, so a successor can work it out again. */
static void fetch_changed(struct channel *channel)
{
	struct operation *operation = &fetch_of(channel)->operation;
	uint32_t error = channel->saved.error;

	if (channel_has_received_all(channel))
		operation_end(operation, OPERATION_SUCCEEDED, 0);
	else if (channel_is_stopped(channel))
		operation_end(operation, error ? error : ECONNRESET, channel->saved.status);
}

/* Lays its stream over its buffer, once the supply's END has said how long the value is. */
static void land_if_it_fits(struct fetch *fetch)
{
	struct receiver *receiver = &fetch->channel.on_link.receiver;
	uint64_t length = receiver->end - RP_STREAM_ORIGIN, file_offset;

	if (receiver->end != STREAM_NO_END && receiver->stream.head < receiver->end &&
	    !stream_has_memory(&receiver->stream) &&
	    (!fetch->saved.max_length || length <= fetch->saved.max_length) &&
	    operation_locate(&fetch->operation, length, &file_offset))
		stream_borrow_region(&receiver->stream, fetch->operation.buffer, file_offset);
}

static void fetch_start(struct channel *channel)
{
	struct fetch *fetch = fetch_of(channel);

	fetch_changed(channel);
	operation_start(&fetch->operation, channel->handle.client->tenant);
	if (!operation_has_ended(&fetch->operation))
		land_if_it_fits(fetch);
}

/* The note is repeated on each path, but the app may be reading it once the END has followed. */
static bool fetch_take_note(struct channel *channel, const struct wire_entry *entry)
{
	if (entry->tail_length > RP_NOTE_MAX_BYTES)
		return false;
	fetch_of(channel)->described_ns = channel->handle.core->now_ns;
	if (channel->handle.slot && !channel->saved.peer_end.read_error) {
		struct rp_note *note =
			value_note(channel->handle.client, fetch_of(channel)->saved.note_slot);

		memcpy(note->bytes, entry->tail, entry->tail_length);
		atomic_store_explicit(&note->length, (uint32_t)entry->tail_length,
				      memory_order_release);
	}
	return true;
}

static bool fetch_serve(struct channel *channel)
{
	struct receiver *receiver = &channel->on_link.receiver;
	struct fetch *fetch = fetch_of(channel);
	struct handle *handle = &channel->handle;

	if (channel->saved.peer_end.read_error)
		slot_show_progress(handle, RP_PROGRESS_READY);
	if (!operation_has_ended(&fetch->operation)) {
		land_if_it_fits(fetch);
		return false;
	}
	/* The supply can write for as long as it has a token that it has not reported as filled. */
	if (!receiver_has_tokens_out(receiver) && !(handle->progress & RP_PROGRESS_QUIET)) {
		stream_release(&receiver->stream);
		operation_set_buffer(&fetch->operation, NULL, 0);
		handle_save(handle);
		slot_show_progress(handle, RP_PROGRESS_QUIET);
	}
	return false;
}

static void fetch_report(struct channel *channel, struct handle_report *report)
{
	const struct receiver *receiver = &channel->on_link.receiver;

	report->stalled_here =
		link_channel_is_flowing(&channel->on_link) && receiver->end != STREAM_NO_END &&
		receiver->stream.head < receiver->end && !stream_has_memory(&receiver->stream) &&
		channel->handle.core->now_ns - fetch_of(channel)->described_ns >= VALUE_STALL_NS;
}

static void fetch_get_status(const struct channel *channel, struct slot_status *status)
{
	status->answer = fetch_of(channel)->saved.producer_identity;
}

/* The app may take a value that has arrived at any moment, unless it has cancelled the fetch. */
static uint32_t fetch_finish_error(const struct channel *channel)
{
	bool declined = channel->saved.error == ECANCELED || !channel_has_received_all(channel);

	return declined ? FETCH_DECLINED : ECONNRESET;
}

static void fetch_release(struct channel *channel)
{
	operation_set_buffer(&fetch_of(channel)->operation, NULL, 0);
}

static void fetch_fini(struct channel *channel)
{
	operation_fini(&fetch_of(channel)->operation);
}

const struct channel_type fetch_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_FETCH, "fetch", struct fetch, false),
	.init = fetch_init,
	.open = fetch_open,
	.save = fetch_save,
	.load = fetch_load,
	.link_up = fetch_link_up,
	.start = fetch_start,
	.serve = fetch_serve,
	.report = fetch_report,
	.release = fetch_release,
	.fini = fetch_fini,
	.get_terms = fetch_get_terms,
	.take_terms = fetch_take_terms,
	.changed = fetch_changed,
	.get_status = fetch_get_status,
	.finish_error = fetch_finish_error,
	.take_note = fetch_take_note,
};

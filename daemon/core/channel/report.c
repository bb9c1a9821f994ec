#include "core/channel/report.h"

#include "core/channel/slot.h"

void handle_report(struct handle *handle, struct handle_report *report)
{
	slot_refresh(handle);
	*report = (struct handle_report){
		.phase = handle->saved.closed ? HANDLE_CLOSING : HANDLE_OPEN,
		.opener = true,
		.node = handle->core->settings.node,
		.peer_uid = handle->client ? handle->client->tenant->uid : 0,
		.local = true,
	};
	handle->type->ops->report(handle, report);
	report->sent = max_u64(report->sent, report->delivered);
}

void report_sender(struct handle_report *report, const struct sender *sender, bool live)
{
	report->committed = bytes_from_origin(sender->stream.head);
	report->sent = bytes_from_origin(sender->sent);
	report->delivered = bytes_from_origin(sender->stream.tail);
	report->consumed = bytes_from_origin(sender->consumed);
	report->source_bytes = window_held_bytes(&sender->stream.window);
	report->stalled_on_peer = live && sender_is_starved(sender);
}

void report_receiver(struct handle_report *report, const struct receiver *receiver, bool live)
{
	const struct stream *stream = &receiver->stream;

	report->received = bytes_from_origin(stream->head);
	report->released = bytes_from_origin(stream->tail);
	report->receive_bytes = window_held_bytes(&stream->window);
	report->stalled_here =
		live && receiver->waiting > receiver->granted && stream->tail < stream->head;
}

void report_error(struct handle_report *report, uint32_t error)
{
	report->error = error;
	if (error)
		report->phase = HANDLE_STOPPED;
}

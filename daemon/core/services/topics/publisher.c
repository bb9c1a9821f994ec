#include "core/services/topics/publisher.h"

#include <errno.h>

#include "core/channel/channel_handle.h"
#include "core/channel/report.h"

/* That of the node's link to itself. */
#define OWN_LINK_ID 0

struct publisher *publisher_find(struct core *core, uint64_t id)
{
	struct tee_input *input = tee_input_find(core, OWN_LINK_ID, id);

	return input ? publisher_of(input->handle) : NULL;
}

static bool input_has_failed(const struct tee_input *input)
{
	return publisher_of(input->handle)->saved.error;
}

static uint32_t input_end_error(const struct tee_input *input)
{
	const struct saved_publisher *saved = &publisher_of(input->handle)->saved;

	if (saved->error)
		return saved->error == EPROTO ? EPROTO : ECONNRESET;
	return saved->end_error;
}

static void update_sender(struct publisher *publisher)
{
	publisher->sender.ended = publisher->saved.end_error;
	publisher->sender.discarded = publisher->sender.stream.reader_gone = publisher->saved.error;
}

static void publisher_init(struct handle *handle)
{
	static const struct tee_input_ops input_ops = { input_has_failed, input_end_error };
	struct publisher *publisher = publisher_of(handle);

	sender_init(&publisher->sender, &slot_stream_events, handle);
	tee_input_init(&publisher->input, &input_ops, handle, &publisher->sender.stream);
	handle->app_writes = &publisher->sender;
}

static int publisher_open(struct handle *handle, const struct rp_submission *submission,
			  struct cause *cause)
{
	struct publisher *publisher = publisher_of(handle);
	struct stream *stream = &publisher->sender.stream;
	int err = check_port_name(submission, cause);

	if (err)
		return err;
	memcpy(publisher->saved.port, submission->port, strlen(submission->port));
	publisher->saved.skips = !!(submission->flags & RP_REQUEST_SKIP);
	handle_own_stream(handle, stream, OWN_LINK_ID);
	return stream_take_base_ring(
		stream, floor_bytes(TEE_RING_MIN_BYTES, submission->window_bytes), cause);
}

static void publisher_save(const struct handle *handle, struct record_writer *writer)
{
	const struct publisher *publisher = container_of(handle, struct publisher, handle);

	record_put(writer, &publisher->saved, sizeof(publisher->saved));
	sender_save(&publisher->sender, writer);
}

static int publisher_load(struct handle *handle, struct record *record)
{
	struct publisher *publisher = publisher_of(handle);
	struct saved_publisher *saved = &publisher->saved;

	record_get(record, saved, sizeof(*saved));
	update_sender(publisher);
	handle_own_stream(handle, &publisher->sender.stream, OWN_LINK_ID);
	if (!rp_port_name_valid(saved->port) || !error_is_sound(saved->error) ||
	    !error_is_sound(saved->end_error))
		return -EBADMSG;
	return sender_restore(&publisher->sender, record, true) ? 0 : -EBADMSG;
}

static void publisher_start(struct handle *handle)
{
	struct publisher *publisher = publisher_of(handle);

	publisher->input.skips = publisher->saved.skips;
	publisher->input.ready = true;
	tee_input_start(&publisher->input);
	tee_input_list(&publisher->input, OWN_LINK_ID, handle->saved.id);
}

static void publisher_show(struct handle *handle)
{
	struct slot_status status =
		slot_status_without_peer(handle, publisher_of(handle)->saved.error);

	status.peer_max_message_bytes = RP_TOPIC_RECORD_MAX_BYTES;
	slot_show(handle, &status);
}

static bool publisher_serve(struct handle *handle)
{
	struct publisher *publisher = publisher_of(handle);
	bool moved = tee_serve_input(&publisher->input);

	sender_review(&publisher->sender);
	return moved;
}

static void publisher_report(struct handle *handle, struct handle_report *report)
{
	const struct publisher *publisher = publisher_of(handle);

	report->port = publisher->saved.port;
	report_error(report, publisher->saved.error);
	report_sender(report, &publisher->sender, false);
}

static bool publisher_stop(struct handle *handle, int error)
{
	struct publisher *publisher = publisher_of(handle);

	if (publisher->saved.error)
		return false;
	publisher->saved.error = (uint32_t)error;
	update_sender(publisher);
	handle_save(handle);
	publisher_show(handle);
	handle_wake(handle);
	return true;
}

static bool end_topic(struct publisher *publisher, uint32_t error)
{
	if (publisher->saved.end_error)
		return false;
	publisher->saved.end_error = error;
	update_sender(publisher);
	return true;
}

static bool publisher_shutdown(struct handle *handle)
{
	if (!end_topic(publisher_of(handle), ESHUTDOWN))
		return false;
	handle_save(handle);
	return true;
}

static void publisher_close(struct handle *handle, bool died)
{
	end_topic(publisher_of(handle), died ? ECONNRESET : ESHUTDOWN);
}

static bool publisher_is_unused(const struct handle *handle)
{
	return !tee_has_outputs(&container_of(handle, struct publisher, handle)->input);
}

static void publisher_release(struct handle *handle)
{
	stream_release(&publisher_of(handle)->sender.stream);
}

static void publisher_fini(struct handle *handle)
{
	tee_input_fini(&publisher_of(handle)->input);
	stream_fini(&publisher_of(handle)->sender.stream);
}

static const struct handle_ops publisher_ops = {
	.init = publisher_init,
	.open = publisher_open,
	.save = publisher_save,
	.load = publisher_load,
	.start = publisher_start,
	.show = publisher_show,
	.serve = publisher_serve,
	.report = publisher_report,
	.stop = publisher_stop,
	.shutdown = publisher_shutdown,
	.close = publisher_close,
	.is_unused = publisher_is_unused,
	.release = publisher_release,
	.fini = publisher_fini,
};

const struct handle_type publisher_type = {
	.kind = KIND_PUBLISHER,
	.name = "publisher",
	.bytes = sizeof(struct publisher),
	.polled = true,
	.ops = &publisher_ops,
};

#include "core/channel/channel_handle.h"

#include <errno.h>

#include "core/channel/pending_open.h"
#include "core/channel/report.h"
#include "core/channel/resources.h"
#include "core/link/dial.h"

/* A local writer that waits with less than this unread is flushing, and has room. */
#define LOCAL_STALL_BYTES (64 * KIB)

#define BETWEEN_APPS(role, name)                                                                   \
	{                                                                                          \
		.handle = CHANNEL_HANDLE_TYPE(role, name, struct channel, true),                   \
		.between_apps = true, .sends = true, .send_floor_bytes = 8 * KIB,                  \
		.receive_floor_bytes = 4 * KIB, .port_role = (role), .evicted_error = ECONNRESET   \
	}

const struct channel_type plain_channel_type = BETWEEN_APPS(KIND_CHANNEL, "channel");
const struct channel_type calls_channel_type = BETWEEN_APPS(KIND_CALLS, "calls");
const struct port_type plain_port_type = { .bytes = sizeof(struct port), .accepts = true };

int check_port_name(const struct rp_submission *submission, struct cause *cause)
{
	if (rp_port_name_valid(submission->port))
		return 0;
	return cause_set(cause, -EINVAL,
			 "a port's name has 1 to 63 letters, digits, dots, dashes or underscores");
}

uint64_t max_message_of(const struct rp_submission *submission)
{
	return submission->max_message_bytes ? submission->max_message_bytes
					     : RP_MESSAGE_DEFAULT_MAX_BYTES;
}

/* The other end of a channel on the node's link to itself, or NULL. */
static struct channel *other_end(const struct channel *channel)
{
	struct link *link = channel_link(channel);
	/* A node hears each end under the name that the other one sends. */
	struct link_channel *other =
		link_is_self(link) ? link_channel_find(link, channel->on_link.name) : NULL;

	return other ? container_of(other, struct channel, on_link) : NULL;
}

static void on_refund(struct work *retry)
{
	handle_wake(&container_of(retry, struct channel, refund_wait.retry)->handle);
}

static void op_init(struct handle *handle)
{
	struct channel *channel = channel_of(handle);

	refund_wait_init(&channel->refund_wait, on_refund);
	link_channel_init(&channel->on_link, &slot_stream_events, handle);
	if (channel_type_of(channel)->init)
		channel_type_of(channel)->init(channel);
}

int channel_open(struct channel *channel, struct link *link, struct cause *cause)
{
	channel->saved.state = CHANNEL_OPENING;
	channel->saved.opener = true;
	channel->saved.opener_id = channel->handle.saved.id;
	channel_set_link(channel, link);
	/* If the rest fails, the channel takes this back with it. */
	channel_owe(channel, PENDING_OPEN);
	return resources_acquire(channel, cause);
}

static int op_open(struct handle *handle, const struct rp_submission *submission,
		   struct cause *cause)
{
	struct channel *channel = channel_of(handle);
	const struct channel_type *type = channel_type_of(channel);
	struct saved_channel *saved = &channel->saved;
	struct core *core = handle->core;
	int err = check_port_name(submission, cause);
	const char *node;
	struct link *link;

	if (err)
		return err;
	node = core->ops->resolve_node(core->context, submission->node, cause);
	if (!node)
		return -ENXIO;
	link = link_get(core, node);
	if (!link &&
	    core->state->tables[STATE_LINK].used == core->state->tables[STATE_LINK].capacity)
		return cause_set(cause, -ENOMEM, "%s is used up; %s",
				 rp_limit_text(RP_LIMIT_LINK_TABLE)->name,
				 rp_limit_text(RP_LIMIT_LINK_TABLE)->remedy);
	if (!link)
		return core_out_of_memory(cause);
	saved->nowait = !!(submission->flags & RP_REQUEST_NOWAIT);
	saved->peer_uid = submission->owner_uid == RP_OWN_UID ? handle->client->tenant->uid
							      : submission->owner_uid;
	saved->window_bytes = submission->window_bytes;
	saved->max_message_bytes = max_message_of(submission);
	memcpy(saved->port, submission->port, strlen(submission->port));
	err = channel_open(channel, link, cause);
	if (!err && type->open)
		err = type->open(channel, submission, cause);
	if (!err)
		link_need(link);
	return err;
}

static void op_save(const struct handle *handle, struct record_writer *writer)
{
	const struct channel *channel = container_of(handle, struct channel, handle);

	record_put(writer, &channel->saved, sizeof(channel->saved));
	sender_save(&channel->on_link.sender, writer);
	receiver_save(&channel->on_link.receiver, writer);
	if (channel_type_of(channel)->save)
		channel_type_of(channel)->save(channel, writer);
}

static bool ending_is_sound(const struct ending *end)
{
	return error_is_sound(end->read_error) && error_is_sound(end->write_error) &&
	       (end->read_error || !end->write_error);
}

static bool is_sound(const struct channel *channel, struct link *link)
{
	const struct saved_channel *saved = &channel->saved;
	bool opening = saved->state == CHANNEL_OPENING;

	if (!saved->state || saved->opener > 1 || (!saved->opener && !saved->admitted) ||
	    (!channel_is_stopped(channel) && opening == !!saved->admitted))
		return false;
	if (saved->state != CHANNEL_DETACHED &&
	    link_channel_find(link, wire_channel_name(saved->opener_id, !saved->opener)))
		return false;
	if (saved->port_id && channel->handle.saved.slot != NO_SLOT)
		return false;
	return rp_port_name_valid(saved->port) && saved->window_bytes <= RP_CHUNK_MAX_BYTES &&
	       error_is_sound(saved->error) && saved->peer_final <= STREAM_OFFSET_MAX &&
	       ending_is_sound(&saved->own_end) && ending_is_sound(&saved->peer_end);
}

/* A channel whose port is gone is evicted once the restore is complete. */
static bool rejoin_port(struct channel *channel)
{
	struct port *port = port_find_by_id(channel->handle.core, channel->saved.port_id);

	if (!channel->saved.port_id || !port)
		return true;
	if (port->client != channel->handle.client || channel->saved.opener ||
	    port->saved.role != channel_type_of(channel)->port_role)
		return false;
	port_add_member(port, &channel->at_port);
	return true;
}

static int op_load(struct handle *handle, struct record *record)
{
	struct channel *channel = channel_of(handle);
	const struct channel_type *type = channel_type_of(channel);
	struct saved_channel *saved = &channel->saved;
	struct link *link;
	int err;

	record_get(record, saved, sizeof(*saved));
	saved->state = channel_state_after(saved->state, CHANNEL_LOSE_PATH);
	link = link_find_by_id(handle->core, saved->link_id);
	if (!link || !is_sound(channel, link))
		return -EBADMSG;
	channel_set_link(channel, link);
	err = resources_restore(channel, record);
	if (err)
		return err;
	return rejoin_port(channel) && (!type->load || type->load(channel, record)) ? 0 : -EBADMSG;
}

static bool op_link_up(struct handle *handle, const struct handle_index *index)
{
	struct channel *channel = channel_of(handle);
	const struct channel_type *type = channel_type_of(channel);

	return !type->link_up || type->link_up(channel, index);
}

static void op_start(struct handle *handle)
{
	struct channel *channel = channel_of(handle);

	/* A restore may find that its port has closed, or that its file is lost. */
	if (channel->saved.port_id && !channel->at_port.port)
		channel_evict(channel);
	if (channel->local && !local_end_file(channel->local))
		handle_reset(handle);
	if (channel_type_of(channel)->start)
		channel_type_of(channel)->start(channel);
}

static void op_show(struct handle *handle)
{
	struct channel *channel = channel_of(handle);
	const struct saved_channel *saved = &channel->saved;
	struct slot_status status = {
		.open = saved->admitted,
		.peer_max_message_bytes = saved->peer_max_message_bytes,
		.peer_window_bytes = saved->peer_window_bytes,
		.formats = handle->saved.formats & saved->peer_formats,
		.status = saved->status,
		.received = channel->local ? 0 : channel->on_link.receiver.stream.head,
		.send_error =
			saved->peer_end.write_error ? saved->peer_end.write_error : saved->error,
		.recv_error = channel_has_received_all(channel) ? saved->peer_end.read_error
								: saved->error,
	};

	if (channel_type_of(channel)->get_status)
		channel_type_of(channel)->get_status(channel, &status);
	slot_show(handle, &status);
	if (!channel->local)
		return;
	if (status.send_error || saved->peer_end.read_error || saved->peer_window_bytes)
		local_end_wake(channel->local);
	client_mark(handle->client, handle->saved.slot);
}

static bool op_serve(struct handle *handle)
{
	struct channel *channel = channel_of(handle);
	const struct channel_type *type = channel_type_of(channel);
	bool news;

	if (channel->local) {
		if (handle->slot && atomic_load(&handle->slot->grown))
			local_end_watch(channel->local);
		return false;
	}
	news = type->serve && handle->client && type->serve(channel);
	link_channel_review(&channel->on_link);
	return news;
}

static void op_went_quiet(struct handle *handle)
{
	struct channel *channel = channel_of(handle);

	receiver_grant_rest(&channel->on_link.receiver);
	link_channel_collect(&channel->on_link);
}

static void op_doorbell(struct handle *handle)
{
	struct channel *channel = channel_of(handle);
	struct channel *other = channel->local ? other_end(channel) : NULL;

	if (other && other->handle.slot)
		client_mark(other->handle.client, other->handle.saved.slot);
}

static enum handle_phase phase_of(const struct channel *channel)
{
	if (channel_is_stopped(channel))
		return HANDLE_STOPPED;
	if (!channel->saved.admitted)
		return HANDLE_OPENING;
	if (channel->at_port.port && channel->at_port.port->type->accepts)
		return HANDLE_QUEUED;
	return channel->saved.own_end.write_error ? HANDLE_CLOSING : HANDLE_OPEN;
}

/* Unread data alone is no stall: a ring may have room for megabytes more. */
static bool local_writer_waits(const struct local_offsets *offsets, unsigned int side)
{
	uint64_t head = offsets->head[side], tail = offsets->tail[side];

	return offsets->tail_wanted[side] > tail && head > tail && head - tail >= LOCAL_STALL_BYTES;
}

static void report_local(const struct channel *channel, struct handle_report *report, bool live)
{
	unsigned int own = !channel->saved.opener;
	struct local_offsets offsets;

	if (!local_inspect(channel->handle.core, channel->saved.opener_id, &offsets))
		return;
	report->committed = report->delivered = bytes_from_origin(offsets.head[own]);
	report->consumed = min_u64(bytes_from_origin(offsets.tail[own]), report->committed);
	report->received = bytes_from_origin(offsets.head[!own]);
	report->released = min_u64(bytes_from_origin(offsets.tail[!own]), report->received);
	report->source_bytes = channel->local ? channel->local->charge.amount : 0;
	report->stalled_on_peer = live && local_writer_waits(&offsets, own);
	report->stalled_here = live && local_writer_waits(&offsets, !own);
}

static void op_report(struct handle *handle, struct handle_report *report)
{
	struct channel *channel = channel_of(handle);
	const struct channel *other = other_end(channel);
	bool live = link_channel_is_flowing(&channel->on_link);

	report->phase = phase_of(channel);
	report->error = channel->saved.error;
	report->limit = report->error == EDQUOT ? channel->saved.status : 0;
	report->port = channel->saved.port;
	report->opener = channel->saved.opener;
	report->node = channel_link(channel)->saved.node;
	report->peer_uid = channel->saved.peer_uid;
	report->local = link_is_self(channel_link(channel));
	report->peer_client = other ? other->handle.client : NULL;
	if (channel_is_local(channel)) {
		report_local(channel, report, live);
		return;
	}
	report_sender(report, &channel->on_link.sender, live);
	report_receiver(report, &channel->on_link.receiver, live);
	if (channel_type_of(channel)->report)
		channel_type_of(channel)->report(channel, report);
}

static bool op_stop(struct handle *handle, int error)
{
	return channel_stop(channel_of(handle), error);
}

static bool op_shutdown(struct handle *handle)
{
	return channel_shutdown(channel_of(handle));
}

static void op_close(struct handle *handle, bool died)
{
	struct channel *channel = channel_of(handle);

	/* A stream that has been cut short must not end cleanly at the other app. */
	channel_close(channel, !died && !channel->saved.error);
}

static bool op_is_unused(const struct handle *handle)
{
	const struct channel *channel = container_of(handle, struct channel, handle);
	const struct channel_type *type = channel_type_of(channel);

	return channel->saved.state == CHANNEL_DETACHED && !channel->at_port.port &&
	       !(type->is_in_use && type->is_in_use(channel));
}

static void op_release(struct handle *handle)
{
	struct channel *channel = channel_of(handle);

	resources_release(channel);
	if (handle->client->traffic)
		handle->client->traffic->ended++;
	if (channel_type_of(channel)->release)
		channel_type_of(channel)->release(channel);
}

static void op_fini(struct handle *handle)
{
	struct channel *channel = channel_of(handle);

	if (channel_type_of(channel)->fini)
		channel_type_of(channel)->fini(channel);
	local_end_free(channel->local, false);
	pending_open_free(handle->core, &channel->pending_open);
	refund_wait_cancel(&channel->refund_wait);
	port_remove_member(&channel->at_port);
	link_channel_fini(&channel->on_link);
}

const struct handle_ops channel_handle_ops = {
	.init = op_init,
	.open = op_open,
	.save = op_save,
	.load = op_load,
	.link_up = op_link_up,
	.start = op_start,
	.show = op_show,
	.serve = op_serve,
	.went_quiet = op_went_quiet,
	.doorbell = op_doorbell,
	.report = op_report,
	.stop = op_stop,
	.shutdown = op_shutdown,
	.close = op_close,
	.is_unused = op_is_unused,
	.release = op_release,
	.fini = op_fini,
};

void handle_reset(struct handle *handle)
{
	struct channel *channel = handle_as_channel(handle);
	struct port *port = channel ? channel->at_port.port : NULL;

	handle_stop(handle, ECONNRESET);
	if (port) {
		channel_evict(channel);
		port_show(port);
	}
}

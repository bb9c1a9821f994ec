#include "core/channel/channel.h"

#include <errno.h>

#include "core/channel/pending_open.h"

void channel_set_link(struct channel *channel, struct link *link)
{
	channel->saved.link_id = link->saved.id;
	channel->on_link.link = link;
	link_hold(link); /* until link_channel_fini(), since its record names the link */
	channel->on_link.name = wire_channel_name(channel->saved.opener_id, channel->saved.opener);
	if (channel->saved.state != CHANNEL_DETACHED)
		link_channel_join(&channel->on_link);
	channel_update_streams(channel);
}

void channel_update_streams(struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;
	struct receiver *receiver = &channel->on_link.receiver;
	struct sender *sender = &channel->on_link.sender;

	sender->ended = saved->own_end.read_error;
	sender->discarded = saved->state == CHANNEL_DETACHED;
	sender->stream.reader_gone = channel_is_stopped(channel) || saved->peer_end.write_error;
	receiver->end = saved->peer_end.read_error ? saved->peer_final : STREAM_NO_END;
	receiver->stream.reader_gone = saved->own_end.write_error;
	channel->on_link.open = saved->state == CHANNEL_OPEN;
	link_channel_update(&channel->on_link);
	if (sender->stream.reader_gone)
		scheduler_dequeue(&channel->on_link.scheduled);
}

void channel_save(struct channel *channel)
{
	channel_update_streams(channel);
	handle_save(&channel->handle);
}

void channel_announce(struct channel *channel)
{
	const struct channel_type *type = channel_type_of(channel);

	if (type->changed)
		type->changed(channel);
	if (channel->handle.slot)
		type->handle.ops->show(&channel->handle);
}

/* The entries that it may still send. */
static uint32_t entries_allowed(const struct channel *channel)
{
	const struct channel_type *type = channel_type_of(channel);
	/* An END would promise a value that is not coming, or be heard before its real error. */
	bool skips_end = type->put_note || type->finish_error;

	switch (channel->saved.state) {
	case CHANNEL_STOPPED:
	case CHANNEL_FINISH_HEARD:
		return PENDING_OPENED | PENDING_FINISH | (skips_end ? 0 : PENDING_END);
	case CHANNEL_FINISH_SENT:
	case CHANNEL_DRAINING:
	case CHANNEL_DETACHED:
		return 0;
	default:
		return UINT32_MAX;
	}
}

void channel_owe(struct channel *channel, uint32_t entries)
{
	link_channel_owe(&channel->on_link, entries & entries_allowed(channel));
}

void channel_step(struct channel *channel, enum channel_event event)
{
	channel->saved.state = channel_state_after(channel->saved.state, event);
	assert(channel->saved.state);
	channel->saved.admitted |= event == CHANNEL_ADMIT;
	channel->on_link.pending_entries &= entries_allowed(channel);
}

void channel_detach(struct channel *channel)
{
	if (channel->saved.state == CHANNEL_DETACHED)
		return;
	channel_step(channel, CHANNEL_DETACH);
	link_channel_leave(&channel->on_link);
	channel_save(channel);
	handle_wake(&channel->handle);
}

/*
 * The other daemon resets what a new path does not list, but it repeats an open that it thinks
 * unanswered, so the end that answered has to stay. So has one whose FINISH says more than a reset.
 */
static bool needs_finish(const struct channel *channel)
{
	const struct link *link = channel_link(channel);

	if (link_channel_is_ready(&channel->on_link))
		return channel->on_link.announced;
	if (link->path || channel_type_of(channel)->finish_error)
		return true;
	return !channel->saved.opener && channel->handle.client;
}

void channel_say_finish(struct channel *channel)
{
	if (needs_finish(channel))
		channel_owe(channel, PENDING_FINISH);
	else
		channel_detach(channel);
}

bool channel_stop(struct channel *channel, int error)
{
	if (channel_is_stopped(channel))
		return false;
	channel_step(channel, CHANNEL_STOP);
	channel->saved.error = (uint32_t)error;
	channel_save(channel);
	pending_open_free(channel->handle.core, &channel->pending_open);
	refund_wait_cancel(&channel->refund_wait);
	/* An app may yet take it from a backlog. */
	if (!channel->handle.slot &&
	    !(channel->at_port.port && channel->at_port.port->type->accepts))
		charge_expect_refund(&channel->handle.charge);
	channel_announce(channel);
	handle_wake(&channel->handle);
	channel_say_finish(channel);
	return true;
}

void channel_refuse(struct channel *channel, enum rp_limit limit)
{
	if (channel_is_stopped(channel))
		return;
	channel->saved.status = limit;
	channel_stop(channel, EDQUOT);
}

static bool opener_left_nothing(struct channel *channel)
{
	struct local_offsets offsets;

	if (!channel_is_local(channel))
		return channel->saved.peer_final == RP_STREAM_ORIGIN;
	return !local_inspect(channel->handle.core, channel->saved.opener_id, &offsets) ||
	       offsets.head[0] == RP_STREAM_ORIGIN;
}

static bool is_drained(struct channel *channel)
{
	if (channel->saved.state == CHANNEL_WAITING)
		return opener_left_nothing(channel);
	return !channel_type_of(channel)->stops_itself &&
	       (channel->saved.own_end.write_error || channel_has_received_all(channel));
}

void channel_stop_if_drained(struct channel *channel)
{
	if (channel->saved.peer_end.write_error && is_drained(channel))
		channel_stop(channel, 0);
}

void channel_evict(struct channel *channel)
{
	port_remove_member(&channel->at_port);
	channel_stop(channel, channel_type_of(channel)->evicted_error);
	charge_expect_refund(&channel->handle.charge);
	channel->saved.port_id = 0;
	handle_save(&channel->handle);
	handle_wake(&channel->handle);
}

void channel_withdraw(struct channel *channel)
{
	struct port *port = channel->at_port.port;

	if (!port || !port->type->accepts || channel->saved.peer_end.read_error == ESHUTDOWN)
		return;
	if (channel_is_local(channel) ? !opener_left_nothing(channel)
				      : channel->on_link.receiver.stream.head != RP_STREAM_ORIGIN)
		return;
	channel_evict(channel);
	port_show(port);
}

bool channel_shutdown(struct channel *channel)
{
	if (channel->saved.own_end.read_error || channel->saved.error)
		return false;
	channel->saved.own_end.read_error = ESHUTDOWN;
	channel_save(channel);
	channel_owe(channel, PENDING_END);
	return true;
}

void channel_close(struct channel *channel, bool cleanly)
{
	struct ending *end = &channel->saved.own_end;

	if (!end->read_error)
		end->read_error = cleanly ? ESHUTDOWN : ECONNRESET;
	end->write_error = cleanly ? EPIPE : ECONNRESET;
	charge_expect_refund(&channel->handle.charge);
	channel_update_streams(channel);
	channel_owe(channel, PENDING_END);
	channel_stop_if_drained(channel);
	handle_wake(&channel->handle);
}

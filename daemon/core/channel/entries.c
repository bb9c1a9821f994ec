#include "core/channel/entries.h"

#include <errno.h>
#include <inttypes.h>

#include "core/channel/admission.h"
#include "core/channel/kinds.h"
#include "core/link/resume.h"

static struct channel *channel_at(struct link_channel *on_link)
{
	return container_of(on_link, struct channel, on_link);
}

static void on_violation(struct link_channel *on_link, unsigned int type)
{
	struct channel *channel = channel_at(on_link);
	struct core *core = channel->handle.core;

	core->counters.violations++;
	log_warning(core->log, "peer-violation",
		    "node %s sent an impossible entry (type %u) for channel %" PRIu64
		    ", which is reset; check that node's log",
		    on_link->link->saved.node, type, channel->handle.saved.id);
	channel_stop(channel, EPROTO);
}

/* The fields that OPEN and OPENED have in common. */
static void take_terms(struct channel *channel, const struct wire_entry *entry, const char *key)
{
	const struct channel_type *type = channel_type_of(channel);
	const struct channel_terms terms = {
		.subject = entry->subject,
		.status = (int32_t)entry->status,
		.key = key,
		.skips = entry->type == WIRE_OPENED && entry->flags & WIRE_SKIPS,
	};

	channel->saved.peer_window_bytes = min_u64(entry->window_bytes, RP_CHUNK_MAX_BYTES);
	channel->saved.peer_max_message_bytes = entry->max_message_bytes;
	channel->saved.peer_formats = (uint32_t)entry->formats;
	if (type->take_terms)
		type->take_terms(channel, &terms);
}

static void refuse_without_memory(struct link *link, uint64_t name)
{
	struct link_channel *opener =
		link_is_self(link) ? link_channel_find(link, wire_other_name(name)) : NULL;

	if (opener) {
		opener->announced = false;
		channel_refuse(channel_at(opener), RP_LIMIT_SYSTEM_MEMORY);
	}
	/* An opener on another node will ask again on the next path. */
	link_break(link, "this node ran out of memory");
}

static bool on_open(struct link *link, const struct wire_entry *entry)
{
	struct core *core = link->core;
	const struct channel_type *type =
		entry->role < KINDS ? core->kinds->answers[entry->role] : NULL;
	char port[RP_PORT_NAME_BYTES] = "", key[RP_KEY_BYTES] = "";
	struct credentials opener;
	struct channel *channel;
	struct handle *handle;

	if (wire_parse_open_tail(entry, port, key, &opener))
		return false;
	/* Any type will do to refuse a kind that this daemon does not know. */
	handle = handle_new(core, type ? &type->handle : core->kinds->handles[KIND_CHANNEL],
			    state_next_id(core->state));
	if (!handle) {
		refuse_without_memory(link, entry->channel);
		return true;
	}
	channel = channel_of(handle);
	channel->saved.state = CHANNEL_WAITING;
	channel->saved.opener_id = wire_opener_id(entry->channel);
	channel->saved.nowait = entry->flags & WIRE_NOWAIT;
	channel->saved.peer_uid = (uint32_t)entry->uid;
	memcpy(channel->saved.port, port, sizeof(port));
	take_terms(channel, entry, key);
	channel_set_link(channel, link);
	channel->on_link.announced = true;
	if (type)
		admission_begin(channel, (uint32_t)entry->owner_uid, &opener);
	else
		channel_stop(channel, EPROTOTYPE);
	return true;
}

/* It is repeated on each new path. */
static bool take_opened(struct channel *channel, const struct wire_entry *entry)
{
	if (channel->saved.opener && channel->saved.state == CHANNEL_OPENING) {
		take_terms(channel, entry, "");
		channel_step(channel, CHANNEL_ADMIT);
		channel_save(channel);
		channel_announce(channel);
	}
	return channel->saved.opener;
}

static bool take_end(struct channel *channel, const struct wire_entry *entry)
{
	struct saved_channel *saved = &channel->saved;

	if (!entry->read_error || entry->offset < channel->on_link.receiver.stream.head ||
	    entry->offset % RP_STREAM_ALIGN || entry->offset > STREAM_OFFSET_MAX ||
	    (saved->peer_end.read_error && entry->offset != saved->peer_final) ||
	    !link_channel_take_ack(&channel->on_link, entry))
		return false;
	saved->peer_final = entry->offset;
	saved->peer_end.read_error = (uint32_t)entry->read_error;
	if (entry->write_error)
		saved->peer_end.write_error = (uint32_t)entry->write_error;
	channel_save(channel);
	channel_announce(channel);
	/* The end that grew a local ring may be gone before it can be reclaimed. */
	if (channel->local && entry->write_error)
		local_end_watch(channel->local);
	channel_stop_if_drained(channel);
	return true;
}

/* Once both FINISH entries have passed, only this end's own writes can still be under way. */
static void pass_finish(struct channel *channel, enum channel_event event)
{
	channel_step(channel, event);
	if (channel->saved.state == CHANNEL_DRAINING)
		link_channel_drain(&channel->on_link);
}

static void take_finish(struct channel *channel, const struct wire_entry *entry)
{
	if (!channel_is_stopped(channel)) {
		link_channel_take_ack(&channel->on_link, entry);
		if (entry->read_error == ECONNABORTED)
			channel->saved.status = (int32_t)entry->status;
		if (entry->read_error == EDQUOT && entry->status < RP_LIMITS)
			channel->saved.status = (int32_t)entry->status;
		/*
		 * An app would take it for the clean end of a stream, or for a value that has come.
		 */
		if (entry->read_error == ESHUTDOWN && !channel_type_of(channel)->hears_success)
			on_violation(&channel->on_link, entry->type);
		else
			channel_stop(channel,
				     entry->read_error ? (int)entry->read_error : ECONNRESET);
	}
	/* One that comes before this end's own is no answer: the other end has aborted. */
	if (channel->saved.state == CHANNEL_STOPPED && entry->read_error)
		channel_withdraw(channel);
	/* A peer may repeat itself. */
	if (channel_state_after(channel->saved.state, CHANNEL_HEAR_FINISH))
		pass_finish(channel, CHANNEL_HEAR_FINISH);
}

static bool take_while_live(struct channel *channel, const struct wire_entry *entry)
{
	const struct channel_type *type = channel_type_of(channel);

	switch (entry->type) {
	case WIRE_OPENED:
		return take_opened(channel, entry);
	case WIRE_END:
		return take_end(channel, entry);
	case WIRE_NOTE:
		return channel->saved.state == CHANNEL_OPEN && type->take_note &&
		       type->take_note(channel, entry);
	default:
		return false; /* for a stream that is not open yet */
	}
}

static void on_take(struct link_channel *on_link, const struct wire_entry *entry)
{
	struct channel *channel = channel_at(on_link);

	if (entry->type == WIRE_FINISH) {
		take_finish(channel, entry);
	} else if (!channel_is_stopped(channel)) {
		if (!take_while_live(channel, entry))
			on_violation(on_link, entry->type);
		handle_wake(&channel->handle);
	}
}

static void count_traffic(struct channel *channel, uint64_t sent, uint64_t received)
{
	const struct channel_type *type = channel_type_of(channel);
	struct client *client = type->works_for ? type->works_for(channel) : channel->handle.client;

	if (!client->traffic)
		traffic_begin(client->core, &client->saved, &client->traffic);
	if (client->traffic)
		traffic_add(client->traffic, sent, received);
}

static void on_sent(struct link_channel *on_link, uint64_t bytes)
{
	count_traffic(channel_at(on_link), bytes, 0);
}

static void on_delivered(struct link_channel *on_link, uint64_t bytes)
{
	struct channel *channel = channel_at(on_link);

	count_traffic(channel, 0, bytes);
	if (!channel_has_received_all(channel)) {
		slot_show_received(&channel->handle, on_link->receiver.stream.head);
		return;
	}
	channel_announce(channel);
	channel_stop_if_drained(channel);
}

static bool put_terms(struct channel *channel, enum wire_type wire_type, struct wire_writer *writer)
{
	const struct channel_type *type = channel_type_of(channel);
	const struct saved_channel *saved = &channel->saved;
	const struct client *client = channel->handle.client;
	struct channel_terms terms = { .key = "" };
	unsigned char tail[WIRE_OPEN_TAIL_BYTES];
	struct wire_entry entry = { .type = wire_type,
				    .channel = channel->on_link.name,
				    .window_bytes = saved->window_bytes,
				    .max_message_bytes = saved->max_message_bytes,
				    .formats = channel->handle.saved.formats };

	if (type->get_terms)
		type->get_terms(channel, &terms);
	entry.subject = terms.subject;
	if (wire_type == WIRE_OPEN) {
		entry.flags = saved->nowait ? WIRE_NOWAIT : 0;
		entry.uid = client->tenant->uid;
		entry.owner_uid = saved->peer_uid;
		entry.role = type->handle.kind;
		entry.status = (uint32_t)terms.status;
		entry.tail = tail;
		entry.tail_length =
			wire_open_tail(tail, saved->port, terms.key, &client->saved.credentials);
	} else {
		entry.flags = terms.skips ? WIRE_SKIPS : 0;
	}
	if (!wire_put(writer, &entry))
		return false;
	channel->on_link.announced = true;
	return true;
}

static bool put_end(struct channel *channel, struct wire_writer *writer)
{
	struct wire_entry entry = link_channel_status(&channel->on_link, WIRE_END);

	entry.offset = channel->on_link.sender.stream.head;
	entry.read_error = channel->saved.own_end.read_error;
	entry.write_error = channel->saved.own_end.write_error;
	return wire_put(writer, &entry);
}

static bool put_finish(struct channel *channel, struct wire_writer *writer)
{
	const struct channel_type *type = channel_type_of(channel);
	struct wire_entry entry = link_channel_status(&channel->on_link, WIRE_FINISH);

	entry.read_error = type->finish_error ? type->finish_error(channel) : channel->saved.error;
	entry.status = (uint32_t)channel->saved.status;
	if (!wire_put(writer, &entry))
		return false;
	pass_finish(channel, CHANNEL_SEND_FINISH);
	return true;
}

static bool on_put(struct link_channel *on_link, enum pending_entry entry,
		   struct wire_writer *writer)
{
	struct channel *channel = channel_at(on_link);
	const struct channel_type *type = channel_type_of(channel);

	switch (entry) {
	case PENDING_OPEN:
		return put_terms(channel, WIRE_OPEN, writer);
	case PENDING_OPENED:
		return put_terms(channel, WIRE_OPENED, writer);
	case PENDING_NOTE:
		return !type->put_note || type->put_note(channel, writer);
	case PENDING_END:
		return put_end(channel, writer);
	default:
		return put_finish(channel, writer);
	}
}

static void on_drained(struct link_channel *on_link)
{
	channel_detach(channel_at(on_link));
}

static void on_path_lost(struct link_channel *on_link)
{
	struct channel *channel = channel_at(on_link);

	/* Its tokens are void, which may be all that kept a buffer on loan. */
	if (channel_type_of(channel)->serve)
		handle_wake(&channel->handle);
	if (channel->saved.state == CHANNEL_WAITING) {
		channel_stop(channel, ECONNRESET);
		return;
	}
	channel_step(channel, CHANNEL_LOSE_PATH);
	if (channel_is_stopped(channel))
		channel_say_finish(channel);
}

static void reset(struct channel *channel, int error)
{
	channel_stop(channel, error);
	channel_detach(channel);
}

static void on_resumed(struct link_channel *on_link)
{
	struct channel *channel = channel_at(on_link);
	const struct saved_channel *saved = &channel->saved;

	if (!on_link->announced && saved->state != CHANNEL_OPENING) {
		reset(channel, ECONNRESET);
		channel_withdraw(channel);
		return;
	}
	if (channel_is_stopped(channel)) {
		channel_owe(channel, PENDING_FINISH);
		return;
	}
	if (!on_link->announced)
		channel_owe(channel, PENDING_OPEN);
	if (!saved->opener)
		channel_owe(channel, PENDING_OPENED);
	if (saved->own_end.read_error)
		channel_owe(channel, PENDING_NOTE | PENDING_END);
	channel_stop_if_drained(channel);
	handle_wake(&channel->handle);
}

static void on_reset(struct link_channel *on_link, enum link_reset reason)
{
	struct channel *channel = channel_at(on_link);
	/* Any other open can be put to whichever daemon answers next. */
	bool bound = channel->saved.admitted || channel_type_of(channel)->names_peer_state;

	if (reason == LINK_RESET_TIMED_OUT)
		reset(channel, EHOSTUNREACH);
	else if (reason == LINK_RESET_RESTARTED && bound)
		reset(channel, ECONNRESET);
	else if (reason == LINK_RESET_REFUSED && !bound)
		reset(channel, EACCES);
}

const struct link_events channel_link_events = {
	.open = on_open,
	.take = on_take,
	.put = on_put,
	.sent = on_sent,
	.delivered = on_delivered,
	.violation = on_violation,
	.drained = on_drained,
	.path_lost = on_path_lost,
	.resumed = on_resumed,
	.reset = on_reset,
};

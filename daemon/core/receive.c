#include "core/receive.h"

#include <errno.h>
#include <inttypes.h>

#include "core/elastic.h"
#include "core/inflow.h"
#include "core/layers/scopes.h"
#include "core/outflow.h"
#include "core/port.h"
#include "core/share.h"
#include "core/slot.h"

/* Refusals that wait to be sent are charged to no tenant, so this bounds them. */
#define LINK_CHANNELS_MAX (1U << 20)

static void channel_violation(struct channel *channel, unsigned int type)
{
	channel->core->counters.violations++;
	log_warning(channel->core->log, "peer-violation",
		    "node %s sent an impossible entry (type %u) for channel %" PRIu64
		    ", which is reset; check that node's log",
		    channel->link->saved.node, type, channel->saved.id);
	channel_finish(channel, EPROTO);
}

static void knock(struct channel *channel, uint32_t owner_uid, const struct credentials *opener)
{
	struct tenant *tenant = tenant_get(channel->core, opener);

	if (channel->core->stopping) {
		channel_finish(channel, ECONNRESET);
	} else if (!tenant || quota_check(tenant, RESOURCE_CHANNELS, 1, NULL)) {
		channel_finish(channel, EDQUOT);
	} else {
		charge_set(&channel->charge, tenant, RESOURCE_CHANNELS, 1);
		(channel->role->knock ? channel->role->knock : port_knock)(channel, owner_uid,
									   opener);
	}
	if (tenant)
		tenant_put(tenant);
}

static void refuse_without_memory(struct link *link, uint64_t name)
{
	struct channel *opener = link_is_self(link) ? channel_on_wire(link, name ^ 1) : NULL;

	if (opener) {
		opener->announced = false;
		channel_finish(opener, EDQUOT);
	}
	/* An opener on another node will ask again on the next path. */
	link_break(link, "this node ran out of memory");
}

static bool take_open(struct link *link, const struct wire_entry *entry)
{
	struct saved_channel saved = {
		.opener_id = entry->channel >> 1,
		.flags = entry->flags & WIRE_NOWAIT ? CHANNEL_NOWAIT : 0,
		.peer_uid = (uint32_t)entry->uid,
		.peer_window_bytes = min_u64(entry->window_bytes, RP_PANE_BYTES),
		.peer_max_message_bytes = entry->max_message_bytes,
		.layer = { .subject = entry->subject, .status = (int32_t)entry->status },
	};
	bool known_role = role_answering(entry->role, &saved.layer.role);
	struct credentials opener;
	struct channel *channel;

	if (!(entry->channel & 1) || channel_on_wire(link, entry->channel) ||
	    link->channel_count >= LINK_CHANNELS_MAX ||
	    wire_parse_open_tail(entry, saved.port, saved.layer.key, &opener))
		return false;
	channel_draft(&saved, state_next_id(link->core->state), link);
	channel = channel_new(link, &saved);
	if (!channel) {
		refuse_without_memory(link, entry->channel);
		return true;
	}
	channel->announced = true;
	if (known_role)
		knock(channel, (uint32_t)entry->owner_uid, &opener);
	else
		channel_finish(channel, EPROTOTYPE);
	return true;
}

/* It is repeated on each new path. */
static bool take_opened(struct channel *channel, const struct wire_entry *entry)
{
	struct saved_channel *saved = &channel->saved;

	if (!channel_is(channel, CHANNEL_OPENER))
		return false;
	if (channel_is(channel, CHANNEL_OPEN))
		return true;
	saved->flags |= CHANNEL_OPEN | (entry->flags & WIRE_SKIPS ? CHANNEL_SKIPS : 0);
	saved->layer.answer = entry->subject;
	saved->peer_window_bytes = min_u64(entry->window_bytes, RP_PANE_BYTES);
	saved->peer_max_message_bytes = entry->max_message_bytes;
	channel_save(channel);
	slot_publish_status(channel);
	return true;
}

static bool take_ack(struct channel *channel, const struct wire_entry *entry)
{
	return !channel_flowing(channel) || !channel_has_source(channel) ||
	       outflow_take_ack(channel, entry->delivered, entry->consumed);
}

static bool take_end(struct channel *channel, const struct wire_entry *entry)
{
	struct ending *end = &channel->saved.peer_end;

	if (channel->role->tapped || !entry->read_error ||
	    entry->offset < channel->saved.delivered || entry->offset % RP_STREAM_ALIGN ||
	    entry->offset > STREAM_OFFSET_MAX || (end->read_error && entry->offset != end->final) ||
	    !take_ack(channel, entry))
		return false;
	end->final = entry->offset;
	end->read_error = (uint32_t)entry->read_error;
	if (entry->write_error) {
		end->write_error = (uint32_t)entry->write_error;
		share_dequeue(channel);
	}
	channel_save(channel);
	slot_publish_status(channel);
	/* The end that grew a local ring may be gone before it can be reclaimed. */
	if (channel->local && entry->write_error)
		elastic_watch(channel);
	channel_settle(channel);
	return true;
}

static void take_finish(struct channel *channel, const struct wire_entry *entry)
{
	take_ack(channel, entry);
	/* Any other app would take it for the clean end of a stream, or for a value that has come.
	 */
	if (entry->read_error == ESHUTDOWN && !channel->role->hears_success &&
	    !channel_is(channel, CHANNEL_FINISHED))
		channel_violation(channel, entry->type);
	channel->finish_heard = true;
	if (entry->read_error == ECONNABORTED && !channel_is(channel, CHANNEL_FINISHED))
		channel->saved.layer.status = (int32_t)entry->status;
	channel_finish(channel, entry->read_error ? (int)entry->read_error : ECONNRESET);
	channel_conclude(channel);
}

static bool take_stream_entry(struct channel *channel, const struct wire_entry *entry)
{
	bool for_source = entry->type == WIRE_TOKEN || entry->type == WIRE_RECALL;

	if (entry->type == WIRE_NOTE)
		return channel->role->take_note && channel->role->take_note(channel, entry);
	if (entry->type == WIRE_ACK)
		return take_ack(channel, entry);
	/* A supplier may say that its value waits before the fetch has a buffer. */
	if (for_source ? !channel_has_source(channel)
		       : !channel_has_sink(channel) || channel->role->tapped)
		return entry->type == WIRE_WANT;

	switch (entry->type) {
	case WIRE_DATA:
		return inflow_take_data(channel, entry);
	case WIRE_TOKEN:
		return outflow_take_token(channel, entry);
	case WIRE_WANT:
		return inflow_take_want(channel, entry);
	case WIRE_RECALL:
		channel->out.token_count = 0;
		/* The receiver must hear afresh of data that it recalls the tokens for. */
		channel->out.told_waiting = channel->out.sent;
		share_dequeue(channel);
		channel_tell(channel, TELL_RETURN);
		return true;
	default:
		return inflow_take_return(channel, entry->offset);
	}
}

static void take_channel_entry(struct channel *channel, const struct wire_entry *entry)
{
	bool sound;

	if (entry->type == WIRE_FINISH) {
		take_finish(channel, entry);
		return;
	}
	if (channel_is(channel, CHANNEL_FINISHED))
		return;
	if (entry->type == WIRE_OPENED)
		sound = take_opened(channel, entry);
	else if (entry->type == WIRE_END)
		sound = take_end(channel, entry);
	else
		sound = channel_flowing(channel) && take_stream_entry(channel, entry);
	if (!sound)
		channel_violation(channel, entry->type);
	channel_warm(channel);
}

static void take_listing(struct link *link, const struct wire_entry *entry)
{
	struct channel *channel = channel_on_wire(link, entry->channel);

	if (!channel)
		return;
	channel->announced = true;
	if (channel_has_source(channel) && !channel_is(channel, CHANNEL_FINISHED) &&
	    !outflow_take_listing(channel, entry->delivered, entry->consumed))
		channel_violation(channel, entry->type);
}

static void take_pong(struct link *link, uint64_t serial)
{
	if (serial != link->ping_sent || serial == link->ping_answered)
		return;
	link->ping_answered = serial;
	link->round_trip_ns = link->core->now_ns - link->ping_sent_ns;
	if (serial == link->ping_wanted)
		link->ping_awaited = false;
	else
		link_kick(link);
}

/* Returns false if the peer breaks the rules of the link itself. */
static bool take_entry(struct link *link, const struct wire_entry *entry)
{
	struct channel *channel;

	switch (entry->type) {
	case WIRE_PING:
		link->pong_owed = entry->offset;
		link_kick(link);
		return true;
	case WIRE_PONG:
		take_pong(link, entry->offset);
		return true;
	case WIRE_FAREWELL:
		link->leaving = true;
		link_break(link, "the peer closed the unused link");
		return true;
	case WIRE_LISTING:
		if (!link->peer_listed)
			take_listing(link, entry);
		return !link->peer_listed;
	case WIRE_LISTED:
		if (link->peer_listed)
			return false;
		link->peer_listed = true;
		if (link_ready(link))
			link_resume(link);
		return true;
	case WIRE_FABRIC:
		if (link_ready(link) && link->core->ops->take_fabric)
			link->core->ops->take_fabric(link->core->context, link, entry);
		return link_ready(link);
	case WIRE_OPEN:
		return link_ready(link) && take_open(link, entry);
	default:
		channel = channel_on_wire(link, entry->channel);
		if (!link_ready(link))
			return false;
		if (channel && channel->announced)
			take_channel_entry(channel, entry);
		return true;
	}
}

static bool take_header(struct link *link, const struct wire_header *header)
{
	uint32_t newly_acked = header->received_bytes - (uint32_t)link->path_acked_bytes;

	if (newly_acked > link->path_sent_bytes - link->path_acked_bytes)
		return false;
	link->path_acked_bytes += newly_acked;
	link->path_received_bytes = header->sent_bytes;
	link->owe_receipt |= header->wants_receipt;
	if (header->wants_receipt || (newly_acked && !list_empty(&link->shares)))
		link_kick(link);
	list_for_each(node, &link->concluding) {
		struct channel *channel = container_of(node, struct channel, telling_node);

		if (channel->out.fence <= link->path_acked_bytes)
			channel_detach(channel);
	}
	return true;
}

static void on_received(void *owner, const void *frame, size_t length)
{
	struct link *link = owner;
	struct wire_reader reader;
	struct wire_header header;
	struct wire_entry entry;
	int more = -EBADMSG;

	if (link->broken)
		return;
	link->heard_ns = link->core->now_ns;
	link->counters.received_frames++;
	if (wire_open(&reader, frame, length, &header) == 0 && take_header(link, &header))
		do
			more = wire_next(&reader, &entry);
		while (more > 0 && take_entry(link, &entry) && !link->broken);
	scopes_enforce_new(link->core);
	if (more && !link->broken)
		link_reject(link);
}

static void *on_place(void *owner, uint64_t name, uint64_t stream_offset, uint64_t length)
{
	struct link *link = owner;
	struct channel *channel = channel_on_wire(link, name);
	void *place;

	/* A large write on a slow path is a sign of life too. */
	link->heard_ns = link->core->now_ns;
	if (!channel || !channel_flowing(channel))
		return NULL;
	place = channel_has_sink(channel) ? inflow_place(channel, stream_offset, length) : NULL;
	if (!place)
		channel_violation(channel, WIRE_DATA);
	return place;
}

static void on_writable(void *owner)
{
	link_kick(owner);
}

static void on_failed(void *owner, const char *cause)
{
	link_break(owner, cause);
}

const struct path_events receive_events = { on_received, on_place, on_writable, on_failed };

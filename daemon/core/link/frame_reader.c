#include "core/link/frame_reader.h"

#include <errno.h>

#include "core/link/resume.h"

/* Refusals that wait to be sent are charged to no tenant, so this bounds them. */
#define LINK_CHANNELS_MAX (1U << 20)

static const struct link_events *events_of(const struct link *link)
{
	return link->core->link_events;
}

static bool take_data(struct link_channel *channel, const struct wire_entry *entry)
{
	uint64_t bytes = entry->offset - channel->receiver.stream.head;

	if (!receiver_take_data(&channel->receiver, entry))
		return false;
	channel->link->counters.received_bytes += bytes;
	events_of(channel->link)->delivered(channel, bytes);
	return true;
}

static bool take_stream_entry(struct link_channel *channel, const struct wire_entry *entry)
{
	bool sends = stream_has_memory(&channel->sender.stream);
	bool receives = stream_has_memory(&channel->receiver.stream);

	switch (entry->type) {
	case WIRE_DATA:
		return receives && take_data(channel, entry);
	case WIRE_ACK:
		return link_channel_take_ack(channel, entry);
	case WIRE_TOKEN:
		return sends && sender_take_token(&channel->sender, entry);
	case WIRE_WANT:
		/* It may come before the receiver has memory, or ask for an ACK after that. */
		return receiver_take_want(&channel->receiver, entry);
	case WIRE_RECALL:
		if (sends)
			sender_take_recall(&channel->sender);
		return sends;
	default:
		return receives && receiver_take_return(&channel->receiver, entry->offset);
	}
}

static void take_channel_entry(struct link_channel *channel, const struct wire_entry *entry)
{
	const struct stream *stream = &channel->sender.stream;

	if (!wire_is_for_stream(entry->type) || !link_channel_is_flowing(channel)) {
		events_of(channel->link)->take(channel, entry);
		return;
	}
	if (!take_stream_entry(channel, entry))
		events_of(channel->link)->violation(channel, entry->type);
	stream->events->wake(stream->owner);
}

static void take_listing(struct link *link, const struct wire_entry *entry)
{
	struct link_channel *channel = link_channel_find(link, entry->channel);

	if (!channel)
		return;
	channel->announced = true;
	if (channel->open && stream_has_memory(&channel->sender.stream) &&
	    !sender_take_listing(&channel->sender, entry->delivered, entry->consumed))
		events_of(link)->violation(channel, entry->type);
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

static bool take_open(struct link *link, const struct wire_entry *entry)
{
	return wire_is_from_opener(entry->channel) && !link_channel_find(link, entry->channel) &&
	       link->channel_count < LINK_CHANNELS_MAX && events_of(link)->open(link, entry);
}

/* Returns false if the peer breaks the rules of the link itself. */
static bool take_entry(struct link *link, const struct wire_entry *entry)
{
	struct link_channel *channel;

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
		link_resume_if_listed(link);
		return true;
	case WIRE_FABRIC:
		if (link_is_ready(link) && link->core->ops->take_fabric)
			link->core->ops->take_fabric(link->core->context, link, entry);
		return link_is_ready(link);
	case WIRE_OPEN:
		return link_is_ready(link) && take_open(link, entry);
	default:
		if (!link_is_ready(link))
			return false;
		channel = link_channel_find(link, entry->channel);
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
	list_for_each(node, &link->draining_channels) {
		struct link_channel *channel =
			container_of(node, struct link_channel, draining_node);

		if (channel->write_fence <= link->path_acked_bytes)
			events_of(link)->drained(channel);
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
	core_run_deferred(link->core);
	if (!more || link->broken)
		return;
	link->core->counters.violations++;
	link->backoff_ns = LINK_BACKOFF_MAX_NS;
	link_break(link, "it sent a frame that breaks the protocol; check its version and its log");
}

static void *on_place(void *owner, uint64_t name, uint64_t stream_offset, uint64_t length)
{
	struct link *link = owner;
	struct link_channel *channel = link_channel_find(link, name);
	void *place = NULL;

	/* A large write on a slow path is a sign of life too. */
	link->heard_ns = link->core->now_ns;
	if (!channel || !link_channel_is_flowing(channel))
		return NULL;
	if (stream_has_memory(&channel->receiver.stream))
		place = receiver_place(&channel->receiver, stream_offset, length);
	if (!place)
		events_of(link)->violation(channel, WIRE_DATA);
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

const struct path_events link_path_events = { on_received, on_place, on_writable, on_failed };

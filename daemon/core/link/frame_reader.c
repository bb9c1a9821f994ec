#include "core/link/frame_reader.h"

#include <errno.h>
#include <stdlib.h>

#include "core/link/resume.h"

/* Refusals that wait to be sent are charged to no tenant, so this bounds them. */
#define LINK_CHANNELS_MAX (1U << 20)
/* A path that cannot pause may bring more than this. The oldest frames are then read at once. */
#define HELD_BYTES_MAX (2 * MIB)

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
	link->core->pings_ended++;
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
		if (channel && !channel->resumed)
			link_resume_channel(channel);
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
	/* A receipt has been asked for that covers the oldest, so the others can wait for that. */
	list_for_each(node, &link->draining_channels) {
		struct link_channel *channel =
			container_of(node, struct link_channel, draining_node);

		core_spend(link->core, COST_LOOK);
		if (channel->write_fence > link->path_acked_bytes)
			break;
		events_of(link)->drained(channel);
	}
	return true;
}

static void refuse_frame(struct link *link)
{
	if (link->broken)
		return;
	link->core->counters.violations++;
	link->backoff_ns = LINK_BACKOFF_MAX_NS;
	link_break(link, "it sent a frame that breaks the protocol; check its version and its log");
}

/* Returns false if it @may_stop, and has left some entries in @reader for another turn. */
static bool read_entries(struct link *link, struct wire_reader *reader, bool may_stop)
{
	struct wire_entry entry;
	int more;

	while (!link->broken && reader->next != reader->end && (more = wire_next(reader, &entry))) {
		core_spend(link->core, COST_STEP);
		if (more < 0 || !take_entry(link, &entry))
			refuse_frame(link);
		else if (may_stop && core_turn_is_over(link->core) && reader->next != reader->end)
			return false;
	}
	return true;
}

static void begin_frame(struct link *link, struct wire_reader *reader, const void *frame,
			size_t length)
{
	struct wire_header header;

	if (!link->broken &&
	    (wire_open(reader, frame, length, &header) || !take_header(link, &header)))
		refuse_frame(link);
}

static void read_oldest_held(struct link *link, bool may_stop)
{
	struct held_frame *held = list_first(&link->held_frames, struct held_frame, node);

	if (!held->reader.next)
		begin_frame(link, &held->reader, held->bytes, held->length);
	if (read_entries(link, &held->reader, may_stop))
		link_free_held(link, held);
	link->path->paused = !list_empty(&link->held_frames);
}

bool link_read_held_frames(struct link *link)
{
	if (list_empty(&link->held_frames))
		return false;
	do
		read_oldest_held(link, true);
	while (link->path->paused && !core_turn_is_over(link->core));
	if (link->path->paused)
		link_kick(link);
	return true;
}

/* Keeps a whole frame, or the rest of one that has been @begun. Returns false without memory. */
static bool hold(struct link *link, const void *bytes, size_t length, bool begun)
{
	struct held_frame *held = malloc(sizeof(*held) + length);

	if (!held)
		return false;
	memcpy(held->bytes, bytes, length);
	held->length = length;
	held->reader = begun ? (struct wire_reader){ held->bytes, held->bytes + length }
			     : (struct wire_reader){ 0 };
	list_init(&held->node);
	list_append(&link->held_frames, &held->node);
	link->held_bytes += sizeof(*held) + length;
	link->path->paused = true;
	link_kick(link);
	return true;
}

/* To the rest of the core, a frame that is held is one that the network has yet to deliver. */
static void on_received(void *owner, const void *frame, size_t length)
{
	struct link *link = owner;
	bool may_stop = !link_is_self(link);
	struct wire_reader reader;

	if (link->broken)
		return;
	link->heard_ns = link->core->now_ns;
	link->counters.received_frames++;
	while (link->held_bytes > HELD_BYTES_MAX)
		read_oldest_held(link, false);
	if (link->held_bytes || (may_stop && core_turn_is_over(link->core))) {
		if (hold(link, frame, length, false))
			return;
		while (link->held_bytes)
			read_oldest_held(link, false);
	}
	begin_frame(link, &reader, frame, length);
	if (!read_entries(link, &reader, may_stop) &&
	    !hold(link, reader.next, (size_t)(reader.end - reader.next), true))
		read_entries(link, &reader, false);
}

static void *on_place(void *owner, uint64_t name, uint64_t stream_offset, uint64_t length)
{
	struct link *link = owner;
	struct link_channel *channel = link_channel_find(link, name);
	void *place = NULL;

	/* A large write on a slow path is a sign of life too. */
	link->heard_ns = link->core->now_ns;
	if (!channel || link->broken || !link_channel_is_flowing(channel))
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
	struct link *link = owner;

	/* They may hold the last words of a peer that has stopped. */
	while (!list_empty(&link->held_frames))
		read_oldest_held(link, false);
	link_break(link, cause);
}

const struct path_events link_path_events = { on_received, on_place, on_writable, on_failed };

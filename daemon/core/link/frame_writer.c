#include "core/link/frame_writer.h"

#include <stdlib.h>

#include "core/link/resume.h"

#define FRAMES_PER_TURN 16
/* This many frames, each with a receipt, make up the cap on bytes in flight. */
#define FRAMES_IN_FLIGHT 4
/*
 * What the loop itself copies for a link in one turn, unless there is only one tenant. With its
 * frame, this fits in two of the kernel's largest packets, which hold a little under 64 KiB each.
 */
#define COPIED_BYTES_MAX (124 * KIB)
/* However much a turn has cost, a frame has room for the entries of this many channels. */
#define CHANNELS_MIN 4

static struct link_channel *pending_at(struct list *node)
{
	return container_of(node, struct link_channel, pending_node);
}

static bool is_empty(const struct wire_writer *writer)
{
	return writer->length == WIRE_HEADER_BYTES;
}

static bool put_bare(struct wire_writer *writer, enum wire_type type, uint64_t channel,
		     uint64_t offset)
{
	return wire_put(writer,
			&(struct wire_entry){ .type = type, .channel = channel, .offset = offset });
}

/* These come first in a frame, so they always fit. */
static void put_link_entries(struct link *link, struct wire_writer *writer)
{
	if (link->pong_owed)
		put_bare(writer, WIRE_PONG, 0, link->pong_owed);
	link->pong_owed = 0;
	if (link->ping_wanted > link->ping_sent && link->ping_sent == link->ping_answered) {
		link->ping_sent = link->ping_wanted;
		link->ping_sent_ns = link->core->now_ns;
		put_bare(writer, WIRE_PING, 0, link->ping_sent);
	}
	if (link->owe_farewell)
		put_bare(writer, WIRE_FAREWELL, 0, 0);
	link->owe_farewell = false;
}

OUT_OF_LINE static void put_listing(struct link *link, struct wire_writer *writer)
{
	struct link_channel *channel;

	while ((channel = link_sweep_peek(link))) {
		struct wire_entry entry = link_channel_status(channel, WIRE_LISTING);

		if (!wire_put(writer, &entry))
			return;
		link_channel_update(channel);
		link->sweep_next = channel->node.next;
		core_spend(link->core, COST_STEP);
		if (core_turn_is_over(link->core))
			return;
	}
	link->listed = put_bare(writer, WIRE_LISTED, 0, 0);
	if (link->listed)
		link->sweep = SWEEP_NONE;
	link_resume_if_listed(link);
}

static void put_posted(struct link *link, struct wire_writer *writer)
{
	list_for_each(node, &link->posted_entries) {
		struct posted_entry *posted = container_of(node, struct posted_entry, node);

		if (!wire_put(writer, &posted->entry))
			return;
		list_remove(node);
		free(posted);
	}
}

static bool put_entry(struct link_channel *channel, enum pending_entry entry,
		      struct wire_writer *writer)
{
	struct receiver *receiver = &channel->receiver;

	switch (entry) {
	case PENDING_ACK:
		return receiver_put_ack_if_new(receiver, channel->name, writer);
	case PENDING_TOKENS:
		return !stream_has_memory(&receiver->stream) ||
		       receiver_put_tokens(receiver, channel->name, writer);
	case PENDING_WANT:
		return sender_put_want(&channel->sender, channel->name, writer);
	case PENDING_RECALL:
		return put_bare(writer, WIRE_RECALL, channel->name, 0);
	case PENDING_RETURN:
		return put_bare(writer, WIRE_RETURN, channel->name, channel->sender.sent);
	default:
		return channel->link->core->link_events->put(channel, entry, writer);
	}
}

/* The node reads its own frames whole and at once, so those stay short. */
static void put_channel_entries(struct link *link, struct wire_writer *writer)
{
	for (unsigned int count = 0; !list_empty(&link->pending_channels); count++) {
		struct link_channel *channel = pending_at(link->pending_channels.next);
		bool may_grow = !link_is_self(link) || is_empty(writer);

		if (count >= CHANNELS_MIN && (!may_grow || core_turn_is_over(link->core)))
			return;
		core_spend(link->core, COST_LOOK);
		while (channel->pending_entries) {
			uint32_t lowest = channel->pending_entries & -channel->pending_entries;

			if (!put_entry(channel, lowest, writer))
				return;
			core_spend(link->core, COST_STEP);
			channel->pending_entries &= ~lowest;
		}
		list_remove(&channel->pending_node);
	}
}

/* The scheduler is what shares a link, so this only shows in the tenant's account. */
static void link_spend_for(struct link *link, struct tenant *tenant, uint64_t copied_bytes)
{
	uint64_t cost = COST_STEP + cost_of_bytes(copied_bytes);

	/* A TCP path without a limit on its bytes is bounded by those that may be in flight. */
	core_spend(link->core, link->path->turn_bytes || link_is_self(link) ? cost : COST_STEP);
	tenant->work.spent += cost;
}

static uint64_t send_stream(struct link_channel *channel, struct frame_draft *draft,
			    uint64_t budget)
{
	struct sent_bytes sent = sender_send(&channel->sender, channel->name, draft, budget);
	struct link *link = channel->link;

	if (sent.written)
		channel->write_fence = link->path_sent_bytes + sent.written;
	link->counters.copied_bytes += sent.copied;
	link_spend_for(link, channel->scheduled.share->tenant,
		       sent.copied + (link->path->kind == PATH_RDMA ? 0 : sent.written));
	link_channel_count_queued(channel);
	if (!sent.written && !sent.copied)
		return 0;
	receiver_put_ack_if_new(&channel->receiver, channel->name, &draft->writer);
	link->core->link_events->sent(channel, sent.written + sent.copied);
	return sent.written + sent.copied;
}

/* The peer sees no data until the frame comes, so one frame stands for @most bytes at most. */
static void put_data(struct link *link, struct frame_draft *draft, uint64_t most)
{
	struct scheduled_stream *stream;
	uint64_t budget;

	while (!list_empty(&link->shares) && (stream = scheduler_next(link, most, &budget))) {
		uint64_t sent = send_stream(container_of(stream, struct link_channel, scheduled),
					    draft, budget);

		if (!scheduler_end_turn(stream, sent) || core_turn_is_over(link->core))
			return;
		most -= sent;
	}
}

/* Control and data take turns at coming first, so that a flood of either holds up neither. */
static void fill(struct link *link, struct frame_draft *draft, uint64_t most_bytes)
{
	bool data_first = link->counters.sent_frames % 2;

	put_link_entries(link, &draft->writer);
	if (!link->listed)
		put_listing(link, &draft->writer);
	if (!link_is_ready(link))
		return;
	put_posted(link, &draft->writer);
	if (data_first && most_bytes)
		put_data(link, draft, most_bytes);
	put_channel_entries(link, &draft->writer);
	if (!data_first && most_bytes)
		put_data(link, draft, most_bytes);
}

bool link_write_frame(struct link *link, bool with_data)
{
	uint64_t bulk_bytes = link->core->settings.inflight_bytes / FRAMES_IN_FLIGHT, unasked_bytes;
	struct path *path = link->path;
	struct frame_draft draft = { .writes_left = path->ops->room(path) };
	struct wire_header header;

	if (draft.writes_left < 0)
		return false;
	wire_begin(&draft.writer, link->core->frame,
		   min_u64(path->frame_bytes, PATH_FRAME_MAX_BYTES));
	draft.writer.features = link->terms.features;
	path->turn_bytes = path->kind != PATH_RDMA && link->core->tenants_by_uid.count > 1
				   ? COPIED_BYTES_MAX
				   : 0;
	fill(link, &draft, with_data ? min_u64(bulk_bytes, path_turn_bytes(path)) : 0);
	if (is_empty(&draft.writer) && !link->owe_receipt && !link->needs_receipt) {
		/* The turn may have gone on needless entries, with others behind them. */
		if (core_turn_is_over(link->core))
			link_kick(link);
		return false;
	}

	unasked_bytes =
		link->path_sent_bytes - max_u64(link->path_asked_bytes, link->path_acked_bytes);
	header = (struct wire_header){
		.sent_bytes = (uint32_t)link->path_sent_bytes,
		.received_bytes = link->path_received_bytes,
		.wants_receipt = link->needs_receipt || unasked_bytes >= bulk_bytes,
	};
	if (header.wants_receipt)
		link->path_asked_bytes = link->path_sent_bytes;
	link->owe_receipt = link->needs_receipt = false;
	link->counters.sent_frames++;
	core_spend(link->core, COST_STEP);
	wire_finish(&draft.writer, &header);
	path->ops->send(path, draft.writer.frame, draft.writer.length);
	return true;
}

/* After a frame, which has taken all that the link itself owed. */
static bool has_more_to_write(const struct link *link)
{
	return !list_empty(&link->shares) || !list_empty(&link->pending_channels) ||
	       !list_empty(&link->posted_entries) || !link->listed;
}

bool link_write_frames(struct link *link)
{
	unsigned int frames = 0;

	while (link_write_frame(link, true)) {
		if (++frames == FRAMES_PER_TURN || core_turn_is_over(link->core)) {
			link_kick(link);
			break;
		}
		if (!has_more_to_write(link))
			break;
	}
	if (!frames)
		return false;
	core_spend(link->core, 2 * COST_SYSTEM_CALL);
	link->path->ops->flush(link->path);
	return true;
}

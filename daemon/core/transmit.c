#include "core/transmit.h"

#include <errno.h>
#include <stdlib.h>

#include "core/inflow.h"
#include "core/outflow.h"
#include "core/share.h"

#define FRAMES_PER_TURN 16
/* This many frames, each with a receipt, make up the cap on bytes in flight. */
#define FRAMES_IN_FLIGHT 4

static bool put_bare(struct wire_writer *writer, enum wire_type type, uint64_t channel,
		     uint64_t offset)
{
	return wire_put(writer,
			&(struct wire_entry){ .type = type, .channel = channel, .offset = offset });
}

/* LISTING, END and FINISH each acknowledge as well. */
static struct wire_entry status_entry(const struct channel *channel, enum wire_type type)
{
	return (struct wire_entry){ .type = type,
				    .channel = channel_wire_name(channel),
				    .delivered = channel->saved.delivered,
				    .consumed = channel->saved.consumed };
}

static bool put_terms(struct channel *channel, struct wire_writer *writer, enum wire_type type)
{
	const struct saved_channel *saved = &channel->saved;
	unsigned char tail[WIRE_OPEN_TAIL_BYTES];
	struct wire_entry entry = { .type = type,
				    .channel = channel_wire_name(channel),
				    .window_bytes = saved->window_bytes,
				    .max_message_bytes = saved->max_message_bytes };

	if (type == WIRE_OPEN) {
		entry.flags = channel_is(channel, CHANNEL_NOWAIT) ? WIRE_NOWAIT : 0;
		entry.uid = channel->client->tenant->uid;
		entry.owner_uid = saved->peer_uid;
		entry.role = saved->layer.role;
		entry.subject = saved->layer.subject;
		entry.status = (uint32_t)saved->layer.status;
		entry.tail = tail;
		entry.tail_length = wire_open_tail(tail, saved->port, saved->layer.key,
						   &channel->client->saved.credentials);
	} else {
		entry.flags = channel_is(channel, CHANNEL_SKIPS) ? WIRE_SKIPS : 0;
		entry.subject = saved->layer.answer;
	}
	if (!wire_put(writer, &entry))
		return false;
	channel->announced = true;
	return true;
}

static bool put_end(struct channel *channel, struct wire_writer *writer)
{
	struct wire_entry entry = status_entry(channel, WIRE_END);

	entry.offset = channel->saved.own_end.final;
	entry.read_error = channel->saved.own_end.read_error;
	entry.write_error = channel->saved.own_end.write_error;
	return wire_put(writer, &entry);
}

static bool put_finish(struct channel *channel, struct wire_writer *writer)
{
	struct wire_entry entry = status_entry(channel, WIRE_FINISH);

	entry.read_error =
		channel->role->last_word ? channel->role->last_word(channel) : channel->saved.error;
	entry.status = (uint32_t)channel->saved.layer.status;
	channel->finish_sent = wire_put(writer, &entry);
	return channel->finish_sent;
}

static bool put_one(struct channel *channel, struct wire_writer *writer, uint32_t what)
{
	switch (what) {
	case TELL_OPEN:
		return put_terms(channel, writer, WIRE_OPEN);
	case TELL_OPENED:
		return put_terms(channel, writer, WIRE_OPENED);
	case TELL_NOTE:
		return !channel->role->put_note || channel->role->put_note(channel, writer);
	case TELL_END:
		return put_end(channel, writer);
	case TELL_ACK:
		return inflow_put_ack_if_new(channel, writer);
	case TELL_GRANT:
		return !channel_flowing(channel) || !channel_has_sink(channel) ||
		       inflow_put_grants(channel, writer);
	case TELL_WANT:
		return outflow_put_want(channel, writer);
	case TELL_RECALL:
		return put_bare(writer, WIRE_RECALL, channel_wire_name(channel), 0);
	case TELL_RETURN:
		return put_bare(writer, WIRE_RETURN, channel_wire_name(channel), channel->out.sent);
	default:
		return put_finish(channel, writer);
	}
}

/* The bits of @tell are in the order in which the other end must hear them. */
static bool put_channel(struct channel *channel, struct wire_writer *writer)
{
	/* An END would promise a value that is not coming, or speak before the last word does. */
	bool skips_end = channel->role->put_note || channel->role->last_word;

	if (channel_is(channel, CHANNEL_FINISHED))
		channel->tell &= TELL_OPENED | TELL_FINISH | (skips_end ? 0 : TELL_END);
	while (channel->tell) {
		uint32_t what = channel->tell & -channel->tell;

		if (!put_one(channel, writer, what))
			return false;
		channel->tell &= ~what;
	}
	list_remove(&channel->telling_node);
	channel_conclude(channel);
	return true;
}

static void put_listing(struct link *link, struct wire_writer *writer)
{
	list_for_each(node, &link->telling) {
		struct wire_entry entry = status_entry(
			container_of(node, struct channel, telling_node), WIRE_LISTING);

		if (!wire_put(writer, &entry))
			return;
		list_remove(node);
	}
	link->listed = put_bare(writer, WIRE_LISTED, 0, 0);
	if (link_ready(link))
		link_resume(link);
}

/* These come first in a frame, so they always fit. */
static void put_link(struct link *link, struct wire_writer *writer)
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

static void put_postings(struct link *link, struct wire_writer *writer)
{
	list_for_each(node, &link->postings) {
		struct posting *posting = container_of(node, struct posting, node);

		if (!wire_put(writer, &posting->entry))
			return;
		list_remove(node);
		free(posting);
	}
}

static void put_channels(struct link *link, struct wire_writer *writer)
{
	while (!list_empty(&link->telling))
		if (!put_channel(list_first(&link->telling, struct channel, telling_node), writer))
			return;
}

/* Control and data take turns at coming first, so that a flood of either holds up neither. */
static void fill(struct link *link, struct batch *batch)
{
	bool data_first = link->counters.sent_frames % 2;

	put_link(link, &batch->writer);
	if (!link->listed)
		put_listing(link, &batch->writer);
	if (!link_ready(link))
		return;
	put_postings(link, &batch->writer);
	if (data_first)
		share_fill(link, batch);
	put_channels(link, &batch->writer);
	if (!data_first)
		share_fill(link, batch);
}

static bool send_frame(struct link *link)
{
	uint64_t bulk_bytes = link->core->settings.inflight_bytes / FRAMES_IN_FLIGHT;
	struct path *path = link->path;
	struct batch batch = { .writes = path->ops->room(path), .bytes_left = bulk_bytes };
	struct wire_header header;

	if (batch.writes < 0)
		return false;
	wire_begin(&batch.writer, link->core->frame,
		   min_u64(path->frame_bytes, PATH_FRAME_MAX_BYTES));
	fill(link, &batch);
	if (batch.writer.length == WIRE_HEADER_BYTES && !link->owe_receipt && !link->needs_receipt)
		return false;

	header = (struct wire_header){
		.sent_bytes = (uint32_t)link->path_sent_bytes,
		.received_bytes = link->path_received_bytes,
		.wants_receipt = link->needs_receipt ||
				 link->path_sent_bytes - max_u64(link->path_asked_bytes,
								 link->path_acked_bytes) >=
					 bulk_bytes,
	};
	if (header.wants_receipt)
		link->path_asked_bytes = link->path_sent_bytes;
	link->owe_receipt = link->needs_receipt = false;
	link->counters.sent_frames++;
	wire_finish(&batch.writer, &header);
	path->ops->send(path, batch.writer.frame, batch.writer.length);
	return true;
}

bool transmit(struct link *link)
{
	unsigned int frames = 0;

	while (frames < FRAMES_PER_TURN && send_frame(link))
		frames++;
	if (frames)
		link->path->ops->flush(link->path);
	if (frames == FRAMES_PER_TURN)
		link_kick(link);
	return frames;
}

#include "core/link/link_channel.h"

void link_channel_init(struct link_channel *channel, const struct stream_events *events,
		       void *owner)
{
	sender_init(&channel->sender, events, owner);
	receiver_init(&channel->receiver, events, owner);
	scheduled_stream_init(&channel->scheduled, &channel->sender);
	list_init(&channel->node);
	list_init(&channel->pending_node);
	list_init(&channel->draining_node);
}

void link_channel_fini(struct link_channel *channel)
{
	link_channel_leave(channel);
	scheduler_leave(&channel->scheduled);
	stream_fini(&channel->sender.stream);
	stream_fini(&channel->receiver.stream);
	if (channel->link)
		link_put(channel->link);
}

void link_channel_join(struct link_channel *channel)
{
	struct link *link = channel->link;
	struct core *core = link->core;

	/* Nobody was listening for heartbeats while the link was unused. */
	if (link->channel_count++ == 0)
		link->heard_ns = core->now_ns;
	list_append(&link->channels, &channel->node);
	channel->join_number = ++link->joins;
	/* Opens stay in their order, so a new one waits for those that are being resumed. */
	channel->resumed = link_is_ready(link) &&
			   (link->sweep != SWEEP_RESUME || !wire_is_from_opener(channel->name));
	if (link->sweep_next == &link->channels)
		link->sweep_next = &channel->node;
	table_insert(&core->link_channels, &channel->by_name, link->saved.id,
		     wire_other_name(channel->name));
	link_channel_update(channel);
	link_watch(link);
}

void link_channel_leave(struct link_channel *channel)
{
	struct link *link = channel->link;

	if (!list_linked(&channel->node))
		return;
	table_remove(&link->core->link_channels, &channel->by_name);
	if (link->sweep_next == &channel->node)
		link->sweep_next = channel->node.next;
	list_remove(&channel->node);
	link->channel_count--;
	link->used_ns = link->core->now_ns;
	link_channel_reset(channel);
	link_channel_update(channel);
}

struct link_channel *link_channel_find(struct link *link, uint64_t name)
{
	struct table_entry *entry = table_find(&link->core->link_channels, link->saved.id, name);

	return entry ? container_of(entry, struct link_channel, by_name) : NULL;
}

void link_channel_update(struct link_channel *channel)
{
	struct stream *out = &channel->sender.stream, *in = &channel->receiver.stream;
	const struct link *link = channel->link;

	/* Only the link's own channels hear when its path is closed. */
	out->path = in->path = list_linked(&channel->node) && !link->broken ? link->path : NULL;
	out->flowing = in->flowing = out->path && channel->open && channel->resumed;
	link_channel_count_queued(channel);
}

void link_channel_reset(struct link_channel *channel)
{
	channel->announced = channel->resumed = false;
	channel->pending_entries = 0;
	channel->write_fence = 0;
	list_remove(&channel->pending_node);
	list_remove(&channel->draining_node);
	scheduler_dequeue(&channel->scheduled);
	sender_reset(&channel->sender);
	receiver_reset(&channel->receiver);
}

void link_channel_owe(struct link_channel *channel, uint32_t entries)
{
	struct link *link = channel->link;

	if (!entries || !link_channel_is_ready(channel))
		return;
	channel->pending_entries |= entries;
	if (!list_linked(&channel->pending_node))
		list_append(&link->pending_channels, &channel->pending_node);
	link_kick(link);
}

void link_channel_collect(struct link_channel *channel)
{
	struct stream *out = &channel->sender.stream, *in = &channel->receiver.stream;
	uint32_t entries = out->pending_entries | in->pending_entries;

	if (!entries)
		return;
	out->pending_entries = in->pending_entries = 0;
	if (channel->open)
		link_channel_owe(channel, entries);
}

void link_channel_review(struct link_channel *channel)
{
	struct sender *sender = &channel->sender;

	if (stream_has_memory(&sender->stream)) {
		sender_review(sender);
		if (sender_sendable(sender) && !stream_is_parked(&sender->stream))
			scheduler_enqueue(&channel->scheduled);
	}
	link_channel_count_queued(channel);
	if (stream_has_memory(&channel->receiver.stream))
		receiver_review(&channel->receiver);
	link_channel_collect(channel);
}

bool link_channel_take_ack(struct link_channel *channel, const struct wire_entry *entry)
{
	return !link_channel_is_flowing(channel) || !stream_has_memory(&channel->sender.stream) ||
	       sender_take_ack(&channel->sender, entry->delivered, entry->consumed);
}

struct wire_entry link_channel_status(const struct link_channel *channel, enum wire_type type)
{
	return (struct wire_entry){ .type = type,
				    .channel = channel->name,
				    .delivered = channel->receiver.stream.head,
				    .consumed = channel->receiver.stream.tail };
}

void link_channel_drain(struct link_channel *channel)
{
	struct link *link = channel->link;

	if (link->path_acked_bytes >= channel->write_fence) {
		link->core->link_events->drained(channel);
		return;
	}
	list_append(&link->draining_channels, &channel->draining_node);
	link->needs_receipt = true;
	link_kick(link);
}

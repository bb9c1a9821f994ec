#include "core/inflow.h"

#include <errno.h>

#include "core/elastic.h"
#include "core/slot.h"
#include "core/window.h"

/* A ring grows this far for a starved sender, even if the reader has yet to start. */
#define ALLOWANCE_BYTES (64 * KIB)
/* A ring is granted again a quarter at a time. */
#define GRANTS_PER_RING 4
/* A buffer is granted this far ahead: each of its slabs takes one of the few tokens. */
#define LENT_AHEAD_BYTES (4 * RP_PANE_BYTES)

void inflow_reset(struct channel *channel)
{
	struct inflow *in = &channel->in;

	in->granted = in->waiting = channel->saved.delivered;
	in->want_consumed = in->told_delivered = in->told_consumed = 0;
	in->starved = in->recalling = false;
}

/* Whether more may be put into its memory, by the peer or by a topic. */
static bool may_fill(const struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;

	if (!channel_has_sink(channel) || saved->own_end.write_error ||
	    (saved->peer_end.read_error && channel->in.granted >= saved->peer_end.final))
		return false;
	return channel->role->tapped || (channel_flowing(channel) && !channel->in.recalling);
}

static bool may_grant(const struct channel *channel)
{
	return !channel->role->tapped && may_fill(channel);
}

static uint64_t ungranted(const struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;

	if (!saved->receive.home)
		return min_u64(saved->peer_end.final, saved->delivered + LENT_AHEAD_BYTES) -
		       channel->in.granted;
	return window_limit(&saved->receive, saved->consumed) - channel->in.granted;
}

static bool worth_granting(const struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;

	if (!saved->receive.home)
		return ungranted(channel) >=
		       min_u64(saved->peer_end.final - channel->in.granted, RP_PANE_BYTES);
	return ungranted(channel) >= window_size(&saved->receive) / GRANTS_PER_RING;
}

static void grow(struct channel *channel)
{
	struct saved_channel *saved = &channel->saved;
	uint64_t size = window_size(&saved->receive), wanted;

	if (saved->consumed >= window_last(&saved->receive)->start + size / 2 &&
	    saved->delivered - saved->consumed <= size / 4) {
		/* The reader keeps up, so the ring is what holds the stream back. */
		wanted = round_up_pow2(channel->in.waiting - saved->delivered);
		wanted = max_u64(min_u64(max_u64(wanted, 4 * size), 16 * size), ALLOWANCE_BYTES);
	} else if (window_held_bytes(&saved->receive) < ALLOWANCE_BYTES) {
		wanted = ALLOWANCE_BYTES;
	} else {
		return;
	}
	if (elastic_grow(channel, &saved->receive, wanted, 0))
		channel->in.starved = false;
}

void inflow_review(struct channel *channel)
{
	struct saved_channel *saved = &channel->saved;
	struct inflow *in = &channel->in;

	if (saved->receive.live.rings[1].place) {
		struct saved_window fresh = saved->receive;

		if (window_retire(&fresh, saved->consumed))
			window_commit(channel, &saved->receive, &fresh);
	}
	if (in->want_consumed && saved->consumed >= in->want_consumed) {
		in->want_consumed = 0;
		channel_tell(channel, TELL_ACK);
	}
	if (in->starved && saved->receive.home && may_fill(channel))
		grow(channel);
	if (may_grant(channel) && worth_granting(channel) && !list_linked(&channel->parked_node))
		channel_tell(channel, TELL_GRANT);
}

void inflow_grant_rest(struct channel *channel)
{
	if (may_grant(channel) && channel->in.waiting > channel->in.granted && ungranted(channel) &&
	    !list_linked(&channel->parked_node))
		channel_tell(channel, TELL_GRANT);
}

uint64_t inflow_tail_of_interest(const struct channel *channel)
{
	const struct saved_window *window = &channel->saved.receive;
	const struct inflow *in = &channel->in;
	uint64_t size = window_size(window), tail = UINT64_MAX;

	/* A starved sender is owed every byte that the reader frees. */
	if (channel->role->tapped && in->waiting > in->granted)
		tail = 0;
	else if (may_grant(channel))
		tail = in->waiting > in->granted ? 0
						 : in->granted - (size - size / GRANTS_PER_RING);
	if (in->want_consumed)
		tail = min_u64(tail, in->want_consumed);
	if (window->live.rings[1].place)
		tail = min_u64(tail, window->live.rings[1].start);
	return tail;
}

bool inflow_put_ack_if_new(struct channel *channel, struct wire_writer *writer)
{
	const struct saved_channel *saved = &channel->saved;
	struct inflow *in = &channel->in;
	struct wire_entry entry;

	if (in->told_delivered == saved->delivered && in->told_consumed == saved->consumed)
		return true;
	entry = (struct wire_entry){ .type = WIRE_ACK,
				     .channel = channel_wire_name(channel),
				     .delivered = saved->delivered,
				     .consumed = saved->consumed };
	if (!wire_put(writer, &entry))
		return false;
	in->told_delivered = saved->delivered;
	in->told_consumed = saved->consumed;
	return true;
}

bool inflow_put_grants(struct channel *channel, struct wire_writer *writer)
{
	const struct saved_window *window = &channel->saved.receive;
	struct path *path = channel->link->path;
	struct inflow *in = &channel->in;

	while (may_grant(channel) && ungranted(channel)) {
		struct wire_entry entry = { .type = WIRE_TOKEN,
					    .channel = channel_wire_name(channel),
					    .offset = in->granted,
					    .window_bytes = window_size(window) };
		struct region_key key;
		struct rp_file_range span;
		struct slab *slab = window_find(channel, window, in->granted, &span);
		int err = path->ops->pin(path, &slab->region, &key);

		if (err == -EINPROGRESS) {
			channel_park(channel, PIN_WAIT_NS);
			break;
		}
		entry.length = min_u64(span.length, ungranted(channel));
		if (err) {
			entry.flags = WIRE_KEYLESS;
		} else {
			entry.address = key.address + (span.file_offset - slab->saved.file_offset);
			entry.key = key.key;
			if (span.file_offset % slab->saved.chunk_bytes)
				entry.flags = WIRE_CONTINUES;
		}
		if (!wire_put(writer, &entry))
			return false;
		in->granted += entry.length;
	}
	return inflow_put_ack_if_new(channel, writer);
}

/* Whether the peer has tokens for this range, and has not filled it yet. */
static bool is_granted(const struct channel *channel, uint64_t offset, uint64_t length)
{
	return offset >= channel->saved.delivered && offset <= channel->in.granted &&
	       length <= channel->in.granted - offset;
}

void *inflow_place(struct channel *channel, uint64_t offset, uint64_t length)
{
	const struct slab *slab;
	struct rp_file_range span;

	if (!is_granted(channel, offset, length))
		return NULL;
	slab = window_find(channel, &channel->saved.receive, offset, &span);
	return length <= span.length ? slab_address(slab, span.file_offset) : NULL;
}

/* The fields that DATA and WANT have in common. */
static bool take_notice(struct channel *channel, const struct wire_entry *entry)
{
	if (entry->waiting < channel->saved.delivered || entry->waiting > STREAM_OFFSET_MAX)
		return false;
	channel->in.waiting = entry->waiting;
	channel->in.starved = entry->flags & WIRE_STARVED;
	if (entry->flags & WIRE_ACK_NOW)
		channel_tell(channel, TELL_ACK);
	return true;
}

bool inflow_take_data(struct channel *channel, const struct wire_entry *entry)
{
	struct saved_channel *saved = &channel->saved;
	uint64_t carried = entry->offset - entry->tail_length;
	uint64_t bytes = entry->offset - saved->delivered;

	if (entry->offset % RP_STREAM_ALIGN || !is_granted(channel, carried, entry->tail_length) ||
	    (saved->peer_end.read_error && entry->offset > saved->peer_end.final))
		return false;
	window_write(channel, &saved->receive, carried, entry->tail, entry->tail_length);
	saved->delivered = entry->offset;
	channel_save(channel);
	slot_publish_receiving(channel);

	channel->link->counters.received_bytes += bytes;
	channel->client->tenant->received_bytes += bytes;
	channel->moved_ns = channel->core->now_ns;
	if (!take_notice(channel, entry))
		return false;
	channel_settle(channel);
	return true;
}

bool inflow_take_want(struct channel *channel, const struct wire_entry *entry)
{
	if (entry->consumed > channel->in.told_consumed)
		channel->in.want_consumed = entry->consumed;
	return take_notice(channel, entry);
}

bool inflow_take_return(struct channel *channel, uint64_t offset)
{
	if (!channel->in.recalling || offset != channel->saved.delivered)
		return false;
	channel->in.recalling = false;
	channel->in.granted = offset;
	inflow_shrink(channel);
	return true;
}

/* An app that sleeps on a message keeps that message, and not the whole ring around it. */
static void trim(struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;
	const struct rp_ring *rings = saved->receive.live.rings;
	struct rp_file_range span;

	if (!rings[1].place || rings[1].start > saved->delivered ||
	    rings[0].place == saved->receive.home || rings[1].start <= saved->consumed)
		return;
	window_find(channel, &saved->receive, saved->consumed, &span);
	if (span.length < rings[1].start - saved->consumed)
		return;
	pool_trim(channel->client, rings[0].place, span.file_offset, span.length);
}

void inflow_shrink(struct channel *channel)
{
	struct saved_channel *saved = &channel->saved;
	struct saved_window fresh = saved->receive;
	struct inflow *in = &channel->in;

	/* A ring that is full of unread data would only be followed by another. */
	if (in->waiting <= saved->delivered &&
	    window_go_home(&fresh, saved->delivered, saved->consumed)) {
		if (in->granted == saved->delivered && !in->recalling) {
			in->starved = false;
			channel->core->counters.rings_shrunk++;
			window_commit(channel, &saved->receive, &fresh);
			channel_warm(channel);
		} else if (!in->recalling && channel_flowing(channel)) {
			in->recalling = true;
			channel_tell(channel, TELL_RECALL);
		}
	}
	trim(channel);
}

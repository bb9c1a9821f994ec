#include "core/stream/receiver.h"

#include <errno.h>

#include "core/stream/growth.h"

/* A ring grows this far for a starved sender, even if the reader has yet to start. */
#define ALLOWANCE_BYTES (64 * KIB)
/* A ring is granted again a quarter at a time. */
#define GRANTS_PER_RING 4
/* A region is granted this far ahead: each of its slabs takes one of the few tokens. */
#define REGION_AHEAD_BYTES (4 * RP_CHUNK_MAX_BYTES)

void receiver_init(struct receiver *receiver, const struct stream_events *events, void *owner)
{
	stream_init(&receiver->stream, REGION_RECEIVE, events, owner);
	receiver->end = STREAM_NO_END;
	receiver_reset(receiver);
}

void receiver_reset(struct receiver *receiver)
{
	receiver->granted = receiver->waiting = receiver->stream.head;
	receiver->want_consumed = receiver->told_head = receiver->told_tail = 0;
	receiver->starved = receiver->recalling = false;
	receiver->stream.pending_entries = 0;
}

/* Whether more may be put into its memory, by a sender or by the daemon. */
static inline bool may_fill(const struct receiver *receiver)
{
	const struct stream *stream = &receiver->stream;

	if (!stream_has_memory(stream) || stream->reader_gone || receiver->granted >= receiver->end)
		return false;
	return receiver->filled_by_daemon || (stream->flowing && !receiver->recalling);
}

static inline bool may_grant(const struct receiver *receiver)
{
	return !receiver->filled_by_daemon && may_fill(receiver);
}

static inline uint64_t ungranted(const struct receiver *receiver)
{
	const struct stream *stream = &receiver->stream;

	if (stream->backing == STREAM_BACKING_REGION)
		return min_u64(receiver->end, stream->head + REGION_AHEAD_BYTES) -
		       receiver->granted;
	return stream_limit(stream) - receiver->granted;
}

static bool worth_granting(const struct receiver *receiver)
{
	if (receiver->stream.backing == STREAM_BACKING_REGION)
		return ungranted(receiver) >=
		       min_u64(receiver->end - receiver->granted, RP_CHUNK_MAX_BYTES);
	return ungranted(receiver) >= window_size(&receiver->stream.window) / GRANTS_PER_RING;
}

OUT_OF_LINE static void grow(struct receiver *receiver)
{
	struct stream *stream = &receiver->stream;
	uint64_t size = window_size(&stream->window), wanted;

	if (stream->tail >= window_last(&stream->window)->start + size / 2 &&
	    stream->head - stream->tail <= size / 4) {
		/* The reader keeps up, so the ring is what holds the stream back. */
		wanted = round_up_pow2(receiver->waiting - stream->head);
		wanted = max_u64(min_u64(max_u64(wanted, 4 * size), 16 * size), ALLOWANCE_BYTES);
	} else if (window_held_bytes(&stream->window) < ALLOWANCE_BYTES) {
		wanted = ALLOWANCE_BYTES;
	} else {
		return;
	}
	if (stream_grow(stream, wanted, 0))
		receiver->starved = false;
}

OUT_OF_LINE static void retire_old_rings(struct stream *stream)
{
	struct window fresh = stream->window;

	if (window_retire(&fresh, stream->tail))
		stream_set_window(stream, &fresh);
}

void receiver_review(struct receiver *receiver)
{
	struct stream *stream = &receiver->stream;

	if (window_has_old_ring(&stream->window))
		retire_old_rings(stream);
	if (receiver->want_consumed && stream->tail >= receiver->want_consumed) {
		receiver->want_consumed = 0;
		stream->pending_entries |= PENDING_ACK;
	}
	if (receiver->starved && stream_has_rings(stream) && may_fill(receiver))
		grow(receiver);
	if (worth_granting(receiver) && may_grant(receiver) && !stream_is_parked(stream))
		stream->pending_entries |= PENDING_TOKENS;
}

void receiver_grant_rest(struct receiver *receiver)
{
	if (may_grant(receiver) && receiver->waiting > receiver->granted && ungranted(receiver) &&
	    !stream_is_parked(&receiver->stream))
		receiver->stream.pending_entries |= PENDING_TOKENS;
}

uint64_t receiver_tail_of_interest(const struct receiver *receiver)
{
	const struct window *window = &receiver->stream.window;
	uint64_t size = window_size(window), tail = UINT64_MAX;
	bool data_waits = receiver->waiting > receiver->granted;

	/* A starved sender is owed every byte that the reader frees. */
	if (data_waits && (receiver->filled_by_daemon || may_grant(receiver)))
		tail = 0;
	else if (may_grant(receiver))
		tail = receiver->granted - (size - size / GRANTS_PER_RING);
	if (receiver->want_consumed)
		tail = min_u64(tail, receiver->want_consumed);
	if (window_has_old_ring(window))
		tail = min_u64(tail, window->live.rings[1].start);
	return tail;
}

bool receiver_put_ack_if_new(struct receiver *receiver, uint64_t name, struct wire_writer *writer)
{
	const struct stream *stream = &receiver->stream;
	struct wire_entry entry;

	if (receiver->told_head == stream->head && receiver->told_tail == stream->tail)
		return true;
	entry = (struct wire_entry){ .type = WIRE_ACK,
				     .channel = name,
				     .delivered = stream->head,
				     .consumed = stream->tail };
	if (!wire_put(writer, &entry))
		return false;
	receiver->told_head = stream->head;
	receiver->told_tail = stream->tail;
	return true;
}

bool receiver_put_tokens(struct receiver *receiver, uint64_t name, struct wire_writer *writer)
{
	struct stream *stream = &receiver->stream;

	while (may_grant(receiver) && ungranted(receiver)) {
		struct wire_entry entry = {
			.type = WIRE_TOKEN,
			.channel = name,
			.offset = receiver->granted,
			.window_bytes = stream_has_rings(stream) ? window_size(&stream->window) : 0,
		};
		struct region_key key;
		struct rp_file_range range;
		struct slab *slab = stream_locate(stream, receiver->granted, &range);
		int err = stream->path->ops->pin(stream->path, &slab->region, &key);

		if (err == -EINPROGRESS) {
			stream_park(stream, PIN_WAIT_NS);
			break;
		}
		entry.length = min_u64(range.length, ungranted(receiver));
		if (err) {
			entry.flags = WIRE_KEYLESS;
		} else {
			entry.address = key.address + (range.file_offset - slab->saved.file_offset);
			entry.key = key.key;
			if (range.file_offset % slab->saved.chunk_bytes)
				entry.flags = WIRE_CONTINUES;
		}
		if (!wire_put(writer, &entry))
			return false;
		receiver->granted += entry.length;
	}
	return receiver_put_ack_if_new(receiver, name, writer);
}

/* Whether the sender has tokens for this range, and has not filled it yet. */
static bool is_granted(const struct receiver *receiver, uint64_t offset, uint64_t length)
{
	return offset >= receiver->stream.head && offset <= receiver->granted &&
	       length <= receiver->granted - offset;
}

void *receiver_place(struct receiver *receiver, uint64_t offset, uint64_t length)
{
	const struct slab *slab;
	struct rp_file_range range;

	if (!length || !is_granted(receiver, offset, length))
		return NULL;
	slab = stream_locate(&receiver->stream, offset, &range);
	return length <= range.length ? slab_address(slab, range.file_offset) : NULL;
}

/* The fields that DATA and WANT have in common. @head is where the stream stands after it. */
static bool take_notice(struct receiver *receiver, const struct wire_entry *entry, uint64_t head)
{
	if (entry->waiting < head || entry->waiting > STREAM_OFFSET_MAX)
		return false;
	receiver->waiting = entry->waiting;
	receiver->starved = entry->flags & WIRE_STARVED;
	if (entry->flags & WIRE_ACK_NOW)
		receiver->stream.pending_entries |= PENDING_ACK;
	return true;
}

bool receiver_take_data(struct receiver *receiver, const struct wire_entry *entry)
{
	uint64_t carried = entry->offset - entry->tail_length;

	if (entry->offset % RP_STREAM_ALIGN || !is_granted(receiver, carried, entry->tail_length) ||
	    entry->offset > receiver->end || !take_notice(receiver, entry, entry->offset))
		return false;
	stream_write(&receiver->stream, carried, entry->tail, entry->tail_length);
	stream_set_head(&receiver->stream, entry->offset);
	return true;
}

bool receiver_take_want(struct receiver *receiver, const struct wire_entry *entry)
{
	if (entry->consumed > receiver->told_tail)
		receiver->want_consumed = entry->consumed;
	return take_notice(receiver, entry, receiver->stream.head);
}

bool receiver_take_return(struct receiver *receiver, uint64_t offset)
{
	if (!receiver->recalling || offset != receiver->stream.head)
		return false;
	receiver->recalling = false;
	receiver->granted = offset;
	receiver_shrink(receiver);
	return true;
}

void receiver_append(struct receiver *receiver, uint64_t head)
{
	receiver->granted = head;
	stream_set_head(&receiver->stream, head);
}

/* An app that sleeps on a message keeps that message, and not the whole ring around it. */
static void trim(struct stream *stream)
{
	const struct rp_ring *rings = stream->window.live.rings;
	struct rp_file_range range;

	if (!window_has_old_ring(&stream->window) || rings[1].start > stream->head ||
	    rings[0].chunk_id == stream->window.base_ring || rings[1].start <= stream->tail)
		return;
	stream_locate(stream, stream->tail, &range);
	if (range.length < rings[1].start - stream->tail)
		return;
	pool_trim(stream->pool, rings[0].chunk_id, range.file_offset, range.length);
}

void receiver_shrink(struct receiver *receiver)
{
	struct stream *stream = &receiver->stream;
	struct window fresh = stream->window;

	/* A ring that is full of unread data would only be followed by another. */
	if (receiver->waiting <= stream->head && !receiver->recalling &&
	    window_return_to_base(&fresh, stream->head, stream->tail)) {
		if (!receiver_has_tokens_out(receiver)) {
			receiver->starved = false;
			stream->pool->core->counters.rings_shrunk++;
			stream_set_window(stream, &fresh);
			stream->events->wake(stream->owner);
		} else if (stream->flowing) {
			receiver->recalling = true;
			stream->pending_entries |= PENDING_RECALL;
		}
	}
	trim(stream);
}

bool receiver_restore(struct receiver *receiver, struct record *record, bool with_rings)
{
	struct saved_stream saved;

	record_get(record, &saved, sizeof(saved));
	if (!stream_restore(&receiver->stream, &saved, with_rings, false))
		return false;
	receiver_reset(receiver);
	return true;
}

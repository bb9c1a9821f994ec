#include "core/stream/sender.h"

#include <errno.h>

#include "core/stream/growth.h"

/* A blocked writer gets this much whatever the reader does, as from a socket's buffer. */
#define ALLOWANCE_BYTES (128 * KIB)
/* A blocked writer hears of room at least this often. */
#define UNASKED_BYTES_MAX MIB

void sender_init(struct sender *sender, const struct stream_events *events, void *owner)
{
	stream_init(&sender->stream, REGION_SOURCE, events, owner);
	sender->consumed = RP_STREAM_ORIGIN;
	sender_reset(sender);
}

void sender_reset(struct sender *sender)
{
	sender->sent = sender->asked = sender->told_waiting = sender->stream.tail;
	sender->told_consumed = 0;
	sender->token_count = 0;
	sender->stream.pending_entries = 0;
}

uint64_t sender_ceiling(const struct sender *sender)
{
	uint64_t most = sender->stream.pool->core->settings.max_window_bytes;

	return max_u64(window_size(&sender->stream.window), sender->capped ? 0 : most);
}

bool sender_is_starved(const struct sender *sender)
{
	return !sender->token_count && sender->stream.head > sender->sent;
}

/* An ACK rides on other entries, unless somebody would be left waiting for it. */
static inline bool needs_ack(const struct sender *sender)
{
	const struct stream *stream = &sender->stream;

	if (sender->asked >= sender->sent || stream->tail >= sender->sent)
		return false;
	if (sender->want_delivered > sender->asked)
		return true;
	return stream_has_rings(stream) &&
	       (sender->want_room || window_has_old_ring(&stream->window) ||
		stream->head - max_u64(sender->asked, stream->tail) >=
			window_size(&stream->window) / 2);
}

static bool needs_want(const struct sender *sender)
{
	uint64_t backlog = sender->stream.head - sender->sent;

	if (sender->want_consumed > sender->told_consumed &&
	    sender->want_consumed > sender->consumed)
		return true;
	if (sender_sendable(sender))
		return false;
	/* A starved stream says so once, and again each time that its backlog has doubled. */
	if (sender_is_starved(sender) && (sender->told_waiting <= sender->sent ||
					  backlog >= 2 * (sender->told_waiting - sender->sent)))
		return true;
	return needs_ack(sender);
}

OUT_OF_LINE static void grow(struct sender *sender)
{
	struct stream *stream = &sender->stream;
	uint64_t wanted = 2 * sender->reader_ring_bytes;

	if (window_held_bytes(&stream->window) < ALLOWANCE_BYTES)
		wanted = max_u64(wanted, ALLOWANCE_BYTES);
	/* Room for two, so that the app writes one message while the last is on its way. */
	wanted = max_u64(wanted, round_up_pow2(2 * sender->want_room));
	if (stream_grow(stream, wanted, sender->want_room)) {
		sender->capped = false;
		stream->events->room_changed(stream->owner);
	} else if (sender->capped != stream_growth_is_denied(stream)) {
		sender->capped = !sender->capped;
		stream->events->room_changed(stream->owner);
	}
}

void sender_review(struct sender *sender)
{
	struct stream *stream = &sender->stream;

	if (sender->want_room && !stream->reader_gone)
		grow(sender);
	if (sender->shrink_when_acked && stream->tail >= sender->want_delivered) {
		sender->shrink_when_acked = false;
		if (stream->tail == stream->head)
			sender_shrink(sender);
	}
	if (needs_want(sender) && sender_may_send(sender))
		stream->pending_entries |= PENDING_WANT;
}

/* The fields that DATA and WANT have in common. The entry must be known to fit. */
static void put_notice(struct sender *sender, struct wire_writer *writer, struct wire_entry *entry,
		       bool may_ask)
{
	entry->waiting = sender->told_waiting = sender->stream.head;
	if (sender_is_starved(sender))
		entry->flags |= WIRE_STARVED;
	if (may_ask && needs_ack(sender)) {
		entry->flags |= WIRE_ACK_NOW;
		sender->asked = sender->sent;
	}
	wire_put(writer, entry);
}

bool sender_put_want(struct sender *sender, uint64_t name, struct wire_writer *writer)
{
	struct wire_entry entry = { .type = WIRE_WANT,
				    .channel = name,
				    .consumed = sender->want_consumed };

	if (writer->capacity - writer->length < wire_entry_bytes(WIRE_WANT))
		return false;
	sender->told_consumed = sender->want_consumed;
	put_notice(sender, writer, &entry, true);
	return true;
}

static void advance(struct sender *sender, uint64_t bytes)
{
	sender->sent += bytes;
	while (sender->token_count && sender->tokens[0].end <= sender->sent)
		memmove(sender->tokens, sender->tokens + 1,
			--sender->token_count * sizeof(sender->tokens[0]));
}

/* Queues writes up to @end. Returns 0 if it got there or the path is full, or what pin() said. */
static int write_until(struct sender *sender, uint64_t name, struct frame_draft *draft,
		       uint64_t end)
{
	struct path *path = sender->stream.path;

	while (sender->sent < end) {
		const struct wire_token *token = &sender->tokens[0];
		struct region_key unused;
		struct path_write write;
		struct rp_file_range range;
		struct slab *slab = stream_locate(&sender->stream, sender->sent, &range);
		int err = token->keyless ? -ENOKEY : path->ops->pin(path, &slab->region, &unused);

		if (err || draft->writes_left == 0)
			return err;
		range.length =
			min_u64(range.length, path->write_max_bytes & ~(RP_STREAM_ALIGN - 1));
		write = (struct path_write){
			.source = &slab->region,
			.source_offset = range.file_offset - slab->saved.file_offset,
			.length = (uint32_t)min_u64(range.length,
						    min_u64(end, token->end) - sender->sent),
			.target = { token->address + (sender->sent - token->start), token->key },
			.channel = name,
			.stream_offset = sender->sent,
		};
		path->ops->write(path, &write);
		draft->writes_left--;
		advance(sender, write.length);
	}
	return 0;
}

static void carry_until(struct sender *sender, struct wire_entry *entry, uint64_t end,
			uint64_t room)
{
	struct rp_file_range range;
	const struct slab *slab = stream_locate(&sender->stream, sender->sent, &range);

	entry->tail = slab_address(slab, range.file_offset);
	entry->tail_length = min_u64(min_u64(range.length, end - sender->sent),
				     room & ~(uint64_t)(RP_STREAM_ALIGN - 1));
	advance(sender, entry->tail_length);
}

/* A piece that the path has cut short is soon followed by the next, and one ACK serves several. */
static bool ack_can_wait(const struct sender *sender, uint64_t piece_bytes)
{
	const struct stream *stream = &sender->stream;

	return piece_bytes >= path_turn_bytes(stream->path) && sender_sendable(sender) &&
	       sender->want_delivered <= sender->asked &&
	       sender->sent - max_u64(sender->asked, stream->tail) <
		       min_u64(window_size(&stream->window) / 4, UNASKED_BYTES_MAX);
}

struct sent_bytes sender_send(struct sender *sender, uint64_t name, struct frame_draft *draft,
			      uint64_t budget)
{
	uint64_t overhead = wire_entry_bytes(WIRE_DATA) + wire_entry_bytes(WIRE_ACK);
	uint64_t room = draft->writer.capacity - draft->writer.length;
	uint64_t start = sender->sent, end = start + min_u64(budget, sender_sendable(sender));
	struct wire_entry entry = { .type = WIRE_DATA, .channel = name };
	struct stream *stream = &sender->stream;
	struct sent_bytes sent = { 0 };
	int err = -ENOKEY;

	if (room < overhead)
		return sent;
	/* Not even the last sliver of a region is copied. */
	if (end - start > stream->path->inline_bytes || stream->backing == STREAM_BACKING_REGION)
		err = write_until(sender, name, draft, end);
	sent.written = sender->sent - start;
	if (err == -EINPROGRESS)
		stream_park(stream, PIN_WAIT_NS);
	else if (err)
		carry_until(sender, &entry, end, room - overhead);
	sent.copied = entry.tail_length;

	entry.offset = sender->sent;
	if (sender->sent > start)
		put_notice(sender, &draft->writer, &entry, !ack_can_wait(sender, sent.written));
	return sent;
}

bool sender_take_token(struct sender *sender, const struct wire_entry *entry)
{
	struct wire_token *last =
		sender->token_count ? &sender->tokens[sender->token_count - 1] : NULL;
	struct wire_token token = { entry->offset, entry->offset + entry->length, entry->address,
				    (uint32_t)entry->key, entry->flags & WIRE_KEYLESS };

	if (token.start != (last ? last->end : sender->sent) || !entry->length ||
	    entry->length % RP_STREAM_ALIGN || entry->length > STREAM_OFFSET_MAX - token.start)
		return false;
	sender->reader_ring_bytes =
		round_down_pow2(min_u64(entry->window_bytes, RP_CHUNK_MAX_BYTES));

	if (last && entry->flags & WIRE_CONTINUES && !token.keyless && !last->keyless &&
	    token.key == last->key && token.address == last->address + (last->end - last->start)) {
		last->end = token.end;
	} else if (last &&
		   ((token.keyless && last->keyless) || sender->token_count == SENDER_TOKENS)) {
		/* Any range that was granted can be filled through frames. */
		last->end = token.end;
		last->keyless = true;
	} else {
		sender->tokens[sender->token_count++] = token;
	}
	return true;
}

bool sender_take_ack(struct sender *sender, uint64_t delivered, uint64_t consumed)
{
	struct stream *stream = &sender->stream;
	struct window fresh = stream->window;

	/* What arrives after the other app has let go is not readable by anybody. */
	if (stream->reader_gone)
		return true;
	if (delivered < stream->tail || delivered > sender->sent || consumed > delivered ||
	    (delivered | consumed) % RP_STREAM_ALIGN)
		return false;
	if (delivered == stream->tail && consumed <= sender->consumed)
		return true;
	stream->tail = delivered;
	sender->consumed = max_u64(sender->consumed, consumed);
	if (window_retire(&fresh, delivered))
		stream_set_window(stream, &fresh);
	else
		stream->events->save(stream->owner);
	stream->events->room_changed(stream->owner);
	return true;
}

bool sender_take_listing(struct sender *sender, uint64_t delivered, uint64_t consumed)
{
	if (delivered < sender->stream.tail || delivered > sender->stream.head ||
	    delivered % RP_STREAM_ALIGN)
		return false;
	sender->sent = sender->asked = sender->told_waiting = delivered;
	return sender_take_ack(sender, delivered, consumed);
}

void sender_take_recall(struct sender *sender)
{
	sender->token_count = 0;
	/* The receiver must hear afresh of data that it recalls the tokens for. */
	sender->told_waiting = sender->sent;
	sender->stream.pending_entries |= PENDING_RETURN;
}

void sender_append(struct sender *sender, uint64_t head)
{
	stream_set_head(&sender->stream, head);
}

void sender_release(struct sender *sender, uint64_t tail)
{
	sender->sent = tail;
	sender_take_ack(sender, tail, tail);
}

void sender_shrink(struct sender *sender)
{
	struct stream *stream = &sender->stream;
	struct window fresh = stream->window;
	uint64_t head = stream->head;

	/* The ring is the resend buffer, so it can only go once the receiver has it all. */
	if (stream->tail < head && !sender->discarded) {
		if (sender->sent == head && sender->want_delivered < head) {
			sender->want_delivered = head;
			sender->shrink_when_acked = true;
			stream->events->wake(stream->owner);
		}
		return;
	}
	if (!window_return_to_base(&fresh, head, head) && !window_retire(&fresh, head))
		return;
	if (stream->events->halt_writer(stream->owner)) {
		sender->want_room = 0;
		stream->pool->core->counters.rings_shrunk++;
		stream_set_window(stream, &fresh);
	}
	stream->events->room_changed(stream->owner);
}

bool sender_restore(struct sender *sender, struct record *record, bool with_rings)
{
	struct saved_stream saved;

	record_get(record, &saved, sizeof(saved));
	if (!stream_restore(&sender->stream, &saved, with_rings, sender->discarded))
		return false;
	sender->consumed = saved.consumed;
	sender_reset(sender);
	return true;
}

#include "core/outflow.h"

#include <errno.h>

#include "core/elastic.h"
#include "core/inflow.h"
#include "core/share.h"
#include "core/slot.h"
#include "core/window.h"

/* A blocked sender gets this much whatever the reader does, as from a socket's buffer. */
#define ALLOWANCE_BYTES (128 * KIB)

void outflow_reset(struct channel *channel)
{
	struct outflow *out = &channel->out;

	out->sent = out->asked = out->told_waiting = channel->saved.acked;
	out->told_consumed = 0;
	out->token_count = 0;
	out->fence = 0;
	share_dequeue(channel);
}

uint64_t outflow_limit(const struct channel *channel)
{
	return window_limit(&channel->saved.source, channel->saved.acked);
}

uint64_t outflow_ceiling(const struct channel *channel)
{
	uint64_t most = channel->core->settings.max_window_bytes;

	if (!channel->saved.source.home)
		return most;
	return max_u64(window_size(&channel->saved.source), channel->out.capped ? 0 : most);
}

static bool may_send(const struct channel *channel)
{
	return channel_flowing(channel) && channel_has_source(channel) &&
	       !channel->saved.peer_end.write_error;
}

uint64_t outflow_sendable(const struct channel *channel)
{
	const struct outflow *out = &channel->out;

	if (!out->token_count || !may_send(channel))
		return 0;
	return min_u64(out->head, out->tokens[out->token_count - 1].end) - out->sent;
}

static bool is_starved(const struct outflow *out)
{
	return !out->token_count && out->head > out->sent;
}

/* An acknowledgement rides on other entries, unless somebody would be left waiting for it. */
static bool needs_ack(const struct channel *channel)
{
	const struct saved_window *window = &channel->saved.source;
	const struct outflow *out = &channel->out;

	if (out->asked >= out->sent || channel->saved.acked >= out->sent)
		return false;
	return out->want_delivered > out->asked || out->want_room || window->live.rings[1].place ||
	       out->head - max_u64(out->asked, channel->saved.acked) >= window_size(window) / 2;
}

static bool needs_want(const struct channel *channel)
{
	const struct outflow *out = &channel->out;

	if (out->want_consumed > max_u64(out->told_consumed, channel->saved.acked_consumed))
		return true;
	if (outflow_sendable(channel))
		return false;
	/* A starved stream says so once, and again each time that its backlog has doubled. */
	if (is_starved(out) && (out->told_waiting <= out->sent ||
				out->head - out->sent >= 2 * (out->told_waiting - out->sent)))
		return true;
	return needs_ack(channel);
}

static void grow(struct channel *channel)
{
	struct saved_window *window = &channel->saved.source;
	struct outflow *out = &channel->out;
	uint64_t wanted = 2 * out->peer_ring_bytes;

	if (window_held_bytes(window) < ALLOWANCE_BYTES)
		wanted = max_u64(wanted, ALLOWANCE_BYTES);
	/* Room for two, so that the app writes one message while the last is on its way. */
	wanted = max_u64(wanted, round_up_pow2(2 * out->want_room));
	if (elastic_grow(channel, window, wanted, out->want_room)) {
		out->capped = false;
		slot_publish_sending(channel);
	} else if (out->capped != elastic_is_denied(channel, &out->usage)) {
		out->capped = !out->capped;
		slot_publish_sending(channel);
	}
}

void outflow_review(struct channel *channel)
{
	struct outflow *out = &channel->out;

	if (out->want_room && !channel_is(channel, CHANNEL_FINISHED) &&
	    !channel->saved.peer_end.write_error)
		grow(channel);
	if (out->shrink_when_acked && channel->saved.acked >= out->want_delivered) {
		out->shrink_when_acked = false;
		if (channel->saved.acked == out->head)
			outflow_shrink(channel);
	}
	if (!may_send(channel))
		return;
	if (outflow_sendable(channel) && !list_linked(&channel->parked_node))
		share_enqueue(channel);
	if (needs_want(channel))
		channel_tell(channel, TELL_WANT);
}

/* The fields that DATA and WANT have in common. The entry must be known to fit. */
static void put_notice(struct channel *channel, struct wire_writer *writer,
		       struct wire_entry *entry)
{
	struct outflow *out = &channel->out;

	entry->channel = channel_wire_name(channel);
	entry->waiting = out->told_waiting = out->head;
	if (is_starved(out))
		entry->flags |= WIRE_STARVED;
	if (needs_ack(channel)) {
		entry->flags |= WIRE_ACK_NOW;
		out->asked = out->sent;
	}
	wire_put(writer, entry);
}

bool outflow_put_want(struct channel *channel, struct wire_writer *writer)
{
	struct wire_entry entry = { .type = WIRE_WANT, .consumed = channel->out.want_consumed };

	if (writer->capacity - writer->length < wire_entry_bytes(WIRE_WANT))
		return false;
	channel->out.told_consumed = channel->out.want_consumed;
	put_notice(channel, writer, &entry);
	return true;
}

static void advance(struct outflow *out, uint64_t bytes)
{
	out->sent += bytes;
	while (out->token_count && out->tokens[0].end <= out->sent)
		memmove(out->tokens, out->tokens + 1, --out->token_count * sizeof(out->tokens[0]));
}

/* Queues writes up to @end. Returns 0 if it got there or the batch is full, or what pin() said. */
static int write_until(struct channel *channel, struct batch *batch, uint64_t end)
{
	struct path *path = channel->link->path;
	struct outflow *out = &channel->out;

	while (out->sent < end) {
		const struct wire_token *token = &out->tokens[0];
		struct region_key unused;
		struct path_write write;
		struct rp_file_range span;
		struct slab *slab = window_find(channel, &channel->saved.source, out->sent, &span);
		int err = token->keyless ? -ENOKEY : path->ops->pin(path, &slab->region, &unused);

		if (err || batch->writes == 0)
			return err;
		span.length = min_u64(span.length, path->write_max_bytes & ~(RP_STREAM_ALIGN - 1));
		write = (struct path_write){
			.source = &slab->region,
			.source_offset = span.file_offset - slab->saved.file_offset,
			.length = (uint32_t)min_u64(span.length,
						    min_u64(end, token->end) - out->sent),
			.target = { token->address + (out->sent - token->start), token->key },
			.channel = channel_wire_name(channel),
			.stream_offset = out->sent,
		};
		path->ops->write(path, &write);
		batch->writes--;
		advance(out, write.length);
	}
	return 0;
}

static void carry_until(struct channel *channel, struct wire_entry *entry, uint64_t end,
			uint64_t room)
{
	struct outflow *out = &channel->out;
	struct rp_file_range span;
	const struct slab *slab = window_find(channel, &channel->saved.source, out->sent, &span);

	entry->tail = slab_address(slab, span.file_offset);
	entry->tail_length = min_u64(min_u64(span.length, end - out->sent),
				     room & ~(uint64_t)(RP_STREAM_ALIGN - 1));
	channel->link->counters.copied_bytes += entry->tail_length;
	advance(out, entry->tail_length);
}

uint64_t outflow_send(struct channel *channel, struct batch *batch, uint64_t budget)
{
	uint64_t overhead = wire_entry_bytes(WIRE_DATA) + wire_entry_bytes(WIRE_ACK);
	uint64_t room = batch->writer.capacity - batch->writer.length;
	struct wire_entry entry = { .type = WIRE_DATA };
	struct outflow *out = &channel->out;
	struct link *link = channel->link;
	uint64_t start = out->sent, end = start + min_u64(budget, outflow_sendable(channel));
	int err = -ENOKEY;

	if (room < overhead)
		return 0;
	/* Not even the last sliver of a lent buffer is copied. */
	if (end - start > link->path->inline_bytes || !channel->saved.source.home)
		err = write_until(channel, batch, end);
	if (out->sent > start)
		out->fence = link->path_sent_bytes + (out->sent - start);
	if (err == -EINPROGRESS)
		channel_park(channel, PIN_WAIT_NS);
	else if (err)
		carry_until(channel, &entry, end, room - overhead);
	if (out->sent == start)
		return 0;

	entry.offset = out->sent;
	put_notice(channel, &batch->writer, &entry);
	inflow_put_ack_if_new(channel, &batch->writer);
	return out->sent - start;
}

bool outflow_take_token(struct channel *channel, const struct wire_entry *entry)
{
	struct outflow *out = &channel->out;
	struct wire_token *last = out->token_count ? &out->tokens[out->token_count - 1] : NULL;
	struct wire_token token = { entry->offset, entry->offset + entry->length, entry->address,
				    (uint32_t)entry->key, entry->flags & WIRE_KEYLESS };

	if (token.start != (last ? last->end : out->sent) || !entry->length ||
	    entry->length % RP_STREAM_ALIGN || entry->length > STREAM_OFFSET_MAX - token.start)
		return false;
	out->peer_ring_bytes = round_down_pow2(min_u64(entry->window_bytes, RP_PANE_BYTES));

	if (last && entry->flags & WIRE_CONTINUES && !token.keyless && !last->keyless &&
	    token.key == last->key && token.address == last->address + (last->end - last->start)) {
		last->end = token.end;
	} else if (last &&
		   ((token.keyless && last->keyless) || out->token_count == CHANNEL_TOKENS)) {
		/* Any range that was granted can be filled through frames. */
		last->end = token.end;
		last->keyless = true;
	} else {
		out->tokens[out->token_count++] = token;
	}
	return true;
}

bool outflow_take_ack(struct channel *channel, uint64_t delivered, uint64_t consumed)
{
	struct saved_channel *saved = &channel->saved;
	struct saved_window fresh = saved->source;

	/* What arrives after the other app has let go is not readable by anybody. */
	if (saved->peer_end.write_error)
		return true;
	if (delivered < saved->acked || delivered > channel->out.sent || consumed > delivered ||
	    (delivered | consumed) % RP_STREAM_ALIGN)
		return false;
	if (delivered == saved->acked && consumed <= saved->acked_consumed)
		return true;
	saved->acked = delivered;
	saved->acked_consumed = max_u64(saved->acked_consumed, consumed);
	if (window_retire(&fresh, delivered))
		window_commit(channel, &saved->source, &fresh);
	else
		channel_save(channel);
	slot_publish_sending(channel);
	return true;
}

bool outflow_take_listing(struct channel *channel, uint64_t delivered, uint64_t consumed)
{
	struct outflow *out = &channel->out;

	if (delivered < channel->saved.acked || delivered > out->head ||
	    delivered % RP_STREAM_ALIGN)
		return false;
	out->sent = out->asked = out->told_waiting = delivered;
	return outflow_take_ack(channel, delivered, consumed);
}

void outflow_shrink(struct channel *channel)
{
	struct saved_channel *saved = &channel->saved;
	struct saved_window fresh = saved->source;
	struct outflow *out = &channel->out;
	bool abandoned =
		channel_is(channel, CHANNEL_FINISHED) && channel_is(channel, CHANNEL_DETACHED);

	/* The ring is the resend buffer, so it can only go once the peer has it all. */
	if (saved->acked < out->head && !abandoned) {
		if (out->sent == out->head && out->want_delivered < out->head) {
			out->want_delivered = out->head;
			out->shrink_when_acked = true;
			channel_warm(channel);
		}
		return;
	}
	if (!window_go_home(&fresh, out->head, out->head) && !window_retire(&fresh, out->head))
		return;
	if (slot_halt_sender(channel)) {
		slot_drop_want(channel);
		channel->core->counters.rings_shrunk++;
		window_commit(channel, &saved->source, &fresh);
	}
	slot_publish_sending(channel);
}

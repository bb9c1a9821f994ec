#include "core/layers/tee.h"

#include <errno.h>

#include "core/elastic.h"
#include "core/kin.h"
#include "core/outflow.h"
#include "core/slot.h"
#include "core/window.h"
#include "internal/record.h"

/* How much one output gets in one turn of the loop. */
#define TURN_BYTES (256 * KIB)
/* A skipping input grows by this much, as far as it may, before it drops anything. */
#define GROWTH_FACTOR 16

/* Either end of a tee has one ring: this is it. */
static struct saved_window *window_of(struct channel *channel)
{
	return channel_has_source(channel) ? &channel->saved.source : &channel->saved.receive;
}

static uint64_t head_of(const struct channel *channel)
{
	return channel_has_source(channel) ? channel->out.head : channel->saved.delivered;
}

static uint64_t tail_of(const struct channel *channel)
{
	return channel_has_source(channel) ? channel->saved.acked : channel->saved.consumed;
}

static uint64_t *cursor_of(struct channel *output)
{
	return &output->saved.layer.offset;
}

void tee_init(struct channel *input)
{
	input->parsed = tail_of(input);
}

/* Nothing more is read from a publisher that has failed, or from an input that holds nonsense. */
static bool is_spoilt(const struct channel *input)
{
	return channel_has_source(input) ? channel_is(input, CHANNEL_FINISHED)
					 : input->saved.error == EPROTO;
}

/* Steps over whole records from @offset, and returns the last boundary that is within @bound. */
static uint64_t walk(struct channel *input, uint64_t offset, uint64_t bound)
{
	while (offset < bound) {
		struct rp_file_range span;
		const struct slab *slab = window_find(input, window_of(input), offset, &span);
		const char *base = slab_address(slab, span.file_offset);

		for (uint64_t start = offset; offset < bound && offset - start < span.length;) {
			/* The publisher can change it, so it is read once. */
			uint64_t header =
				*(const volatile uint64_t *)(const void *)(base + (offset - start));
			uint64_t size = rp_record_size(rp_record_decode(header).length);

			if (size > RP_TOPIC_RECORD_MAX_BYTES) {
				channel_finish(input, EPROTO);
				input->saved.error = EPROTO;
				return offset;
			}
			if (size > bound - offset)
				return offset;
			offset += size;
		}
	}
	return offset;
}

/* A publisher's head is at the end of a record, but a link delivers any part of one. */
static void parse(struct channel *input)
{
	if (is_spoilt(input))
		return;
	input->parsed = channel_has_source(input) ? head_of(input)
						  : walk(input, input->parsed, head_of(input));
}

/* The error with which @input ends once all its records have been copied, or 0. */
static uint32_t input_end(const struct channel *input)
{
	const struct saved_channel *saved = &input->saved;

	if (channel_has_source(input) && channel_is(input, CHANNEL_FINISHED))
		return saved->error == EPROTO ? EPROTO : ECONNRESET;
	if (channel_has_source(input))
		return saved->own_end.read_error;
	if (saved->peer_end.read_error && saved->delivered == saved->peer_end.final &&
	    !is_spoilt(input))
		return input->parsed == saved->delivered ? saved->peer_end.read_error : EPROTO;
	return channel_is(input, CHANNEL_FINISHED) ? saved->error : 0;
}

void tee_join(struct channel *output, struct channel *input)
{
	if (slot_sample(input))
		channel_warm(input);
	parse(input);
	kin_set_parent(output, input);
	*cursor_of(output) = input->parsed;
	channel_save(output);
	channel_warm(output);
}

bool tee_output_lags(struct channel *output)
{
	struct channel *input = output->parent.to;

	if (slot_sample(input))
		channel_warm(input);
	return *cursor_of(output) < head_of(input);
}

bool tee_output_is_over(const struct channel *output)
{
	const struct saved_channel *saved = &output->saved;

	if (saved->own_end.write_error || (output->role->tapped && saved->peer_end.read_error))
		return true;
	return channel_is(output, CHANNEL_FINISHED) &&
	       !(output->role->tapped && saved->error == ESHUTDOWN);
}

void tee_end_output(struct channel *output, uint32_t error)
{
	struct saved_channel *saved = &output->saved;

	if (output->role->tapped) {
		saved->peer_end = (struct ending){ .final = saved->delivered, .read_error = error };
		channel_save(output);
		slot_publish_receiving(output);
	} else {
		output->out.want_room = 0;
		channel_abandon(output, error == ESHUTDOWN);
	}
}

static void copy(struct channel *output, struct channel *input, uint64_t end)
{
	uint64_t *cursor = cursor_of(output), head = head_of(output);

	while (*cursor < end) {
		struct rp_file_range span;
		const struct slab *slab = window_find(input, window_of(input), *cursor, &span);

		span.length = min_u64(span.length, end - *cursor);
		window_write(output, window_of(output), head, slab_address(slab, span.file_offset),
			     span.length);
		*cursor += span.length;
		head += span.length;
	}
	if (output->role->tapped)
		output->saved.delivered = output->in.granted = head;
	else
		output->saved.layer.length = output->out.head = head;
	channel_save(output);
	slot_publish_receiving(output);
	output->moved_ns = input->moved_ns = output->core->now_ns;
}

static uint64_t room_in(struct channel *output)
{
	return window_limit(window_of(output), tail_of(output)) - head_of(output);
}

/* Whether records wait that its ring has no room for. */
static bool is_blocked(struct channel *output)
{
	uint64_t backlog = output->parent.to->parsed - *cursor_of(output);

	return room_in(output) < min_u64(backlog, RP_TOPIC_RECORD_MAX_BYTES);
}

/* Says what an app or a link would have said, so that the ring grows by the usual rules. */
static void show_demand(struct channel *output, bool blocked)
{
	uint64_t backlog = output->parent.to->parsed - *cursor_of(output);

	if (blocked && !(output->role->tapped ? output->in.starved : output->out.want_room))
		channel_warm(output);
	if (output->role->tapped) {
		output->in.waiting = output->saved.delivered + backlog;
		output->in.starved = blocked;
	} else {
		output->out.want_room = blocked ? RP_TOPIC_RECORD_MAX_BYTES : 0;
	}
}

static bool pump(struct channel *output)
{
	struct channel *input = output->parent.to;
	uint64_t *cursor = cursor_of(output), start, end;

	if (tee_output_is_over(output)) {
		kin_set_parent(output, NULL);
		channel_save(output);
		return true;
	}
	/* After a restart, a publisher that scribbles may have moved its head back. */
	start = min_u64(max_u64(*cursor & ~(uint64_t)(RP_STREAM_ALIGN - 1), tail_of(input)),
			input->parsed);
	*cursor = start;
	end = min_u64(input->parsed, start + min_u64(room_in(output), TURN_BYTES));
	if (end < input->parsed && !is_spoilt(input))
		end = walk(input, start, end);
	if (is_spoilt(input) || (start == input->parsed && input_end(input))) {
		tee_end_output(output, input_end(input));
		return true;
	}
	if (end > start)
		copy(output, input, end);
	show_demand(output, is_blocked(output));
	return end > start;
}

bool tee_serve_output(struct channel *output)
{
	struct channel *input = output->parent.to;

	parse(input);
	if (!pump(output))
		return false;
	channel_warm(input);
	return true;
}

/* Where outputs that lag must go on from, so that the input never fills up. */
static uint64_t skip_target(struct channel *input, uint64_t tail)
{
	struct saved_window *window = window_of(input);
	uint64_t size = window_size(window);

	if (!channel_is(input, CHANNEL_SKIPS) || input->parsed - tail <= size / 2 ||
	    input_end(input))
		return tail;
	if (elastic_grow(input, window, GROWTH_FACTOR * size, 0)) {
		slot_publish_sending(input);
		return tail;
	}
	return walk(input, tail, input->parsed - size / 4);
}

static uint64_t least_cursor(struct channel *input)
{
	uint64_t least = input->parsed;

	list_for_each(node, &input->children)
		least = min_u64(least, *cursor_of(kin_child(node)));
	return least;
}

static void skip_laggards(struct channel *input)
{
	uint64_t target = skip_target(input, least_cursor(input));

	list_for_each(node, &input->children) {
		struct channel *output = kin_child(node);

		if (*cursor_of(output) < target && is_blocked(output)) {
			*cursor_of(output) = target;
			channel_save(output);
		}
	}
}

static bool release(struct channel *input, uint64_t tail)
{
	if (tail <= tail_of(input))
		return false;
	if (channel_has_source(input)) {
		input->out.sent = tail;
		outflow_take_ack(input, tail, tail);
	} else {
		/* Before the room is granted again: a successor parses from here. */
		input->saved.consumed = tail;
		channel_save(input);
	}
	return true;
}

bool tee_serve_input(struct channel *input)
{
	uint64_t least_ring = RP_PANE_BYTES;
	bool moved = false;

	parse(input);
	list_for_each(node, &input->children) {
		struct channel *output = kin_child(node);

		least_ring = min_u64(least_ring, window_size(window_of(output)));
		if (pump(output)) {
			channel_warm(output);
			moved = true;
		}
	}
	if (is_spoilt(input))
		return moved;
	/* A publisher's ring follows that of its slowest reader, as a sender's does. */
	input->out.peer_ring_bytes = list_empty(&input->children) ? TURN_BYTES : least_ring;
	skip_laggards(input);
	return release(input, least_cursor(input)) || moved;
}

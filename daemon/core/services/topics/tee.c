#include "core/services/topics/tee.h"

#include <errno.h>

#include "core/channel/slot.h"
#include "core/stream/growth.h"
#include "internal/record.h"

/* How much one output gets in one turn of the loop. */
#define TURN_BYTES (256 * KIB)
/* A skipping input grows by this much, as far as it may, before it drops anything. */
#define GROWTH_FACTOR 16

static struct tee_output *output_at(struct list *node)
{
	return container_of(node, struct tee_output, node);
}

void tee_input_init(struct tee_input *input, const struct tee_input_ops *ops, struct handle *handle,
		    struct stream *stream)
{
	*input = (struct tee_input){ .ops = ops, .handle = handle, .stream = stream };
	list_init(&input->outputs);
}

void tee_input_fini(struct tee_input *input)
{
	tee_input_unlist(input);
}

void tee_input_start(struct tee_input *input)
{
	input->parsed = input->stream->tail;
}

void tee_input_list(struct tee_input *input, uint64_t link_id, uint64_t publisher_id)
{
	if (!input->listed)
		table_insert(&input->handle->core->topics->inputs, &input->by_topic, link_id,
			     publisher_id);
	input->listed = true;
}

void tee_input_unlist(struct tee_input *input)
{
	if (input->listed)
		table_remove(&input->handle->core->topics->inputs, &input->by_topic);
	input->listed = false;
}

struct tee_input *tee_input_find(struct core *core, uint64_t link_id, uint64_t publisher_id)
{
	struct table_entry *entry = table_find(&core->topics->inputs, link_id, publisher_id);

	return entry ? container_of(entry, struct tee_input, by_topic) : NULL;
}

void tee_output_init(struct tee_output *output, const struct tee_output_ops *ops,
		     struct handle *handle, struct stream *stream)
{
	*output = (struct tee_output){ .ops = ops, .handle = handle, .stream = stream };
	list_init(&output->node);
}

void tee_output_fini(struct tee_output *output)
{
	list_remove(&output->node);
}

void tee_attach(struct tee_output *output, struct tee_input *input)
{
	if (output->input)
		handle_wake(output->input->handle);
	list_remove(&output->node);
	output->input = input;
	output->saved.input_id = input ? input->handle->saved.id : 0;
	if (input)
		list_append(&input->outputs, &output->node);
}

static bool is_spoilt(const struct tee_input *input)
{
	return input->corrupt || input->ops->has_failed(input);
}

/* Steps over whole records from @offset, and returns the last boundary that is within @bound. */
static uint64_t walk(struct tee_input *input, uint64_t offset, uint64_t bound)
{
	while (offset < bound) {
		struct rp_file_range range;
		const struct slab *slab = stream_locate(input->stream, offset, &range);
		const char *base = slab_address(slab, range.file_offset);

		for (uint64_t start = offset; offset < bound && offset - start < range.length;) {
			/* The publisher can change it, so it is read once. */
			uint64_t header =
				*(const volatile uint64_t *)(const void *)(base + (offset - start));
			uint64_t size = rp_record_size(rp_record_decode(header).length);

			if (size > RP_TOPIC_RECORD_MAX_BYTES) {
				input->corrupt = true;
				handle_stop(input->handle, EPROTO);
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
static void parse(struct tee_input *input)
{
	const struct stream *stream = input->stream;

	if (!is_spoilt(input))
		input->parsed = stream->use == REGION_SOURCE
					? stream->head
					: walk(input, input->parsed, stream->head);
}

/* The error with which @input ends once all its records have been copied, or 0. */
static uint32_t input_end(const struct tee_input *input)
{
	return input->corrupt ? EPROTO : input->ops->end_error(input);
}

void tee_join(struct tee_output *output, struct tee_input *input)
{
	slot_refresh(input->handle);
	parse(input);
	tee_attach(output, input);
	output->saved.cursor = input->parsed;
	handle_save(output->handle);
	handle_wake(output->handle);
}

bool tee_output_lags(struct tee_output *output)
{
	if (!output->input)
		return false;
	slot_refresh(output->input->handle);
	return output->saved.cursor < output->input->stream->head;
}

static void copy(struct tee_output *output, uint64_t end)
{
	struct stream *from = output->input->stream, *to = output->stream;
	uint64_t *cursor = &output->saved.cursor, head = to->head;

	while (*cursor < end) {
		struct rp_file_range range;
		const struct slab *slab = stream_locate(from, *cursor, &range);

		range.length = min_u64(range.length, end - *cursor);
		stream_write(to, head, slab_address(slab, range.file_offset), range.length);
		*cursor += range.length;
		head += range.length;
	}
	stream_note_movement(from);
	if (to->use == REGION_SOURCE) {
		sender_append(sender_of(to), head);
	} else {
		receiver_append(receiver_of(to), head);
		slot_show_received(output->handle, head);
	}
}

static uint64_t room_in(const struct tee_output *output)
{
	return stream_limit(output->stream) - output->stream->head;
}

static uint64_t backlog_of(const struct tee_output *output)
{
	return output->input->parsed - output->saved.cursor;
}

/* Whether records wait that its ring has no room for. */
static bool is_blocked(const struct tee_output *output)
{
	return room_in(output) < min_u64(backlog_of(output), RP_TOPIC_RECORD_MAX_BYTES);
}

/* Says what an app or a link would have said, so that the ring grows by the usual rules. */
static void show_demand(struct tee_output *output)
{
	struct stream *stream = output->stream;
	bool blocked = is_blocked(output), known;

	if (stream->use == REGION_SOURCE) {
		known = sender_of(stream)->want_room;
		sender_of(stream)->want_room = blocked ? RP_TOPIC_RECORD_MAX_BYTES : 0;
	} else {
		known = receiver_of(stream)->starved;
		receiver_of(stream)->waiting = stream->head + backlog_of(output);
		receiver_of(stream)->starved = blocked;
	}
	if (blocked && !known)
		handle_wake(output->handle);
}

static bool pump(struct tee_output *output)
{
	struct tee_input *input = output->input;
	uint64_t start = output->saved.cursor & ~(uint64_t)(RP_STREAM_ALIGN - 1), end;

	if (output->ops->is_over(output)) {
		tee_attach(output, NULL);
		handle_save(output->handle);
		return true;
	}
	/* After a restart, a publisher that scribbles may have moved its head back. */
	start = min_u64(max_u64(start, input->stream->tail), input->parsed);
	output->saved.cursor = start;
	end = min_u64(input->parsed, start + min_u64(room_in(output), TURN_BYTES));
	if (end < input->parsed && !is_spoilt(input))
		end = walk(input, start, end);
	if (is_spoilt(input) || (start == input->parsed && input_end(input))) {
		output->ops->end(output, input_end(input));
		return true;
	}
	if (end > start)
		copy(output, end);
	show_demand(output);
	return end > start;
}

bool tee_serve_output(struct tee_output *output)
{
	struct tee_input *input = output->input;

	parse(input);
	if (!pump(output))
		return false;
	handle_wake(input->handle);
	return true;
}

/* Where outputs that lag must go on from, so that the input never fills up. */
static uint64_t skip_target(struct tee_input *input, uint64_t tail)
{
	struct stream *stream = input->stream;
	uint64_t size = window_size(&stream->window);

	if (!input->skips || input->parsed - tail <= size / 2 || input_end(input))
		return tail;
	if (stream_grow(stream, GROWTH_FACTOR * size, 0)) {
		stream->events->room_changed(stream->owner);
		return tail;
	}
	return walk(input, tail, input->parsed - size / 4);
}

static uint64_t least_cursor(struct tee_input *input)
{
	uint64_t least = input->parsed;

	list_for_each(node, &input->outputs)
		least = min_u64(least, output_at(node)->saved.cursor);
	return least;
}

static void skip_laggards(struct tee_input *input)
{
	uint64_t target = skip_target(input, least_cursor(input));

	list_for_each(node, &input->outputs) {
		struct tee_output *output = output_at(node);

		if (output->saved.cursor < target && is_blocked(output)) {
			output->saved.cursor = target;
			handle_save(output->handle);
		}
	}
}

static bool release(struct tee_input *input, uint64_t tail)
{
	struct stream *stream = input->stream;

	if (tail <= stream->tail)
		return false;
	if (stream->use == REGION_SOURCE) {
		sender_release(sender_of(stream), tail);
	} else {
		/* Before the room is granted again: a successor parses from here. */
		stream->tail = tail;
		handle_save(input->handle);
	}
	return true;
}

bool tee_serve_input(struct tee_input *input)
{
	uint64_t least_ring = RP_PANE_BYTES;
	bool moved = false;

	parse(input);
	list_for_each(node, &input->outputs) {
		struct tee_output *output = output_at(node);

		least_ring = min_u64(least_ring, window_size(&output->stream->window));
		if (pump(output)) {
			handle_wake(output->handle);
			moved = true;
		}
	}
	if (is_spoilt(input))
		return moved;
	/* A publisher's ring follows that of its slowest reader, as any sender's does. */
	if (input->stream->use == REGION_SOURCE)
		sender_of(input->stream)->reader_ring_bytes =
			list_empty(&input->outputs) ? TURN_BYTES : least_ring;
	skip_laggards(input);
	return release(input, least_cursor(input)) || moved;
}

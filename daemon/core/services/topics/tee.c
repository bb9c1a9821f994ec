#include "core/services/topics/tee.h"

#include <errno.h>
#include <stdlib.h>

#include "core/channel/slot.h"
#include "core/stream/growth.h"
#include "internal/record.h"

/* How much one step copies, or steps over. */
#define STEP_BYTES (64 * KIB)
/* How many groups or outputs an input deals with in one turn. */
#define STEP_OBJECTS 32
/* Reading the header of one record. */
#define COST_RECORD 4
/* What a publisher's ring follows while nobody reads it. */
#define NO_READER_RING_BYTES (256 * KIB)
/* A skipping input grows by this much, as far as it may, before it drops anything. */
#define GROWTH_FACTOR 16
/* In place of a uid, the key of the group that an input's feeds form. */
#define FEEDS_KEY UINT64_MAX

/*
 * A skipping input waits for outputs that have room and only lack a turn, as long as they let it
 * move at this pace. They may fall short of it by the time for half its ring, and at least this.
 */
#define PACE_NS_PER_BYTE 4
#define PATIENCE_MIN_NS (2 * NS_PER_MS)
/* The rest of a longer gap between two of its turns is no fault of theirs. */
#define TURN_GAP_MAX_NS (100 * NS_PER_US)

/* The outputs of one input that one tenant's turns serve. It lives while it has any. */
struct tee_group {
	struct work work;
	struct tee_input *input;
	struct tenant *tenant; /* the outputs' clients hold it */
	struct table_entry by_user;
	struct list node;		/* in input->told or input->untold */
	struct list due, idle, blocked; /* need a turn; have had all; have no room */
	size_t count;
	bool overrun; /* its turns cannot keep up, so a skipping input does not wait for them */
};

static struct tee_output *output_at(struct tree_entry *entry)
{
	return entry ? container_of(entry, struct tee_output, by_cursor) : NULL;
}

static bool is_feed(const struct tee_output *output)
{
	return output->stream->use == REGION_SOURCE;
}

void tee_input_init(struct tee_input *input, const struct tee_input_ops *ops, struct handle *handle,
		    struct stream *stream)
{
	*input = (struct tee_input){ .ops = ops, .handle = handle, .stream = stream };
	list_init(&input->told);
	list_init(&input->untold);
}

void tee_input_fini(struct tee_input *input)
{
	tee_input_unlist(input);
}

void tee_input_start(struct tee_input *input)
{
	input->parsed = input->scanned = input->stream->tail;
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

static bool is_spoilt(const struct tee_input *input)
{
	return input->corrupt || input->ops->has_failed(input);
}

/* Steps over whole records from @offset, and returns the last boundary that is within @bound. */
static uint64_t walk(struct tee_input *input, uint64_t offset, uint64_t bound)
{
	struct core *core = input->handle->core;

	while (offset < bound) {
		struct rp_file_range range;
		const struct slab *slab = stream_locate(input->stream, offset, &range);
		const char *base = slab_address(slab, range.file_offset);

		for (uint64_t start = offset; offset < bound && offset - start < range.length;) {
			/* The publisher can change it, so it is read once. */
			uint64_t header =
				*(const volatile uint64_t *)(const void *)(base + (offset - start));
			uint64_t size = rp_record_size(rp_record_decode(header).length);

			core_spend(core, COST_RECORD);
			if (size > RP_TOPIC_RECORD_MAX_BYTES) {
				input->corrupt = true;
				handle_stop(input->handle, EPROTO);
				handle_wake(input->handle);
				return offset;
			}
			if (size > bound - offset)
				return offset;
			offset += size;
		}
	}
	return offset;
}

/* The same, but for one step at most. */
static uint64_t walk_towards(struct tee_input *input, uint64_t offset, uint64_t bound)
{
	return walk(input, offset, min_u64(bound, offset + STEP_BYTES));
}

/* A publisher's head is at the end of a record, but a link delivers any part of one. */
static void parse(struct tee_input *input)
{
	const struct stream *stream = input->stream;

	if (input->scanned == stream->head || is_spoilt(input))
		return;
	if (stream->use == REGION_SOURCE) {
		input->parsed = input->scanned = stream->head;
		return;
	}
	input->scanned = min_u64(stream->head, input->parsed + STEP_BYTES);
	input->parsed = walk(input, input->parsed, input->scanned);
}

/* The error with which @input ends once all its records have been copied, or 0. */
static uint32_t input_end(const struct tee_input *input)
{
	if (input->corrupt)
		return EPROTO;
	if (input->scanned != input->stream->head && !is_spoilt(input))
		return 0;
	return input->ops->end_error(input);
}

static void group_step(struct work *work);

static struct tee_group *group_get(struct tee_input *input, const struct tee_output *output)
{
	/* A feed serves all the users of a node, so it takes the publisher's turns. */
	struct tenant *tenant = (is_feed(output) ? input->handle : output->handle)->client->tenant;
	uint64_t id = input->handle->saved.id, key = is_feed(output) ? FEEDS_KEY : tenant->uid;
	struct table *groups = &input->handle->core->topics->groups;
	struct table_entry *entry = table_find(groups, id, key);
	struct tee_group *group;

	if (entry)
		return container_of(entry, struct tee_group, by_user);
	group = calloc(1, sizeof(*group));
	if (!group)
		return NULL;
	group->input = input;
	group->tenant = tenant;
	work_init(&group->work, group_step);
	list_init(&group->node);
	list_init(&group->due);
	list_init(&group->idle);
	list_init(&group->blocked);
	list_append(&input->told, &group->node);
	table_insert(groups, &group->by_user, id, key);
	return group;
}

static void group_put(struct tee_group *group)
{
	if (--group->count)
		return;
	work_cancel(&group->work);
	list_remove(&group->node);
	table_remove(&group->input->handle->core->topics->groups, &group->by_user);
	free(group);
}

static void group_wake(struct tee_group *group)
{
	if (!list_empty(&group->due))
		work_queue_add(&group->tenant->work, &group->work);
}

static void sort_into(struct tee_output *output, struct tree *tree)
{
	if (output->tree == tree && output->by_cursor.major == output->saved.cursor)
		return;
	if (output->tree)
		tree_remove(output->tree, &output->by_cursor);
	output->tree = tree;
	tree_insert(tree, &output->by_cursor, output->saved.cursor, 0);
}

void tee_output_init(struct tee_output *output, const struct tee_output_ops *ops,
		     struct handle *handle, struct stream *stream)
{
	*output = (struct tee_output){ .ops = ops, .handle = handle, .stream = stream };
	list_init(&output->node);
}

void tee_output_fini(struct tee_output *output)
{
	if (!output->input)
		return;
	list_remove(&output->node);
	tree_remove(output->tree, &output->by_cursor);
	group_put(output->group);
	output->input = NULL;
	output->group = NULL;
	output->tree = NULL;
	output->blocked = false;
}

bool tee_attach(struct tee_output *output, struct tee_input *input)
{
	output->group = group_get(input, output);
	if (!output->group)
		return false;
	output->group->count++;
	output->input = input;
	output->saved.input_id = input->handle->saved.id;
	output->saved.cursor &= ~(uint64_t)(RP_STREAM_ALIGN - 1);
	sort_into(output, &input->awaited);
	list_append(&output->group->due, &output->node);
	group_wake(output->group);
	return true;
}

void tee_detach(struct tee_output *output)
{
	output->saved.input_id = 0;
	if (!output->input)
		return;
	if (output->ops->leave)
		output->ops->leave(output);
	handle_wake(output->input->handle);
	tee_output_fini(output);
}

bool tee_join(struct tee_output *output, struct tee_input *input)
{
	slot_refresh(input->handle);
	parse(input);
	handle_wake(input->handle);
	output->saved.cursor = input->parsed;
	if (!tee_attach(output, input))
		return false;
	handle_save(output->handle);
	return true;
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

	core_spend(output->handle->core, COST_CHANGE + cost_of_bytes(end - *cursor));
	while (*cursor < end) {
		struct rp_file_range range;
		const struct slab *slab = stream_locate(from, *cursor, &range);

		range.length = min_u64(range.length, end - *cursor);
		stream_write(to, head, slab_address(slab, range.file_offset), range.length);
		*cursor += range.length;
		head += range.length;
	}
	stream_note_movement(from);
	if (is_feed(output)) {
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

/* After a restart, a relay may not have parsed as far as its outputs had got. */
static uint64_t backlog_of(const struct tee_output *output)
{
	return output->input->parsed - min_u64(output->saved.cursor, output->input->parsed);
}

/* Says what an app or a link would have said, so that the ring grows by the usual rules. */
static void show_demand(struct tee_output *output)
{
	struct stream *stream = output->stream;

	if (is_feed(output)) {
		sender_of(stream)->want_room = output->blocked ? RP_TOPIC_RECORD_MAX_BYTES : 0;
	} else {
		receiver_of(stream)->waiting =
			stream->head + (output->blocked ? backlog_of(output) : 0);
		receiver_of(stream)->starved = output->blocked;
	}
}

/* Files @output under what it waits for next. Only its handle's turn can find new room. */
static void file_output(struct tee_output *output)
{
	struct tee_input *input = output->input;
	struct tee_group *group = output->group;
	uint64_t backlog = backlog_of(output);
	bool was_blocked = output->blocked, skippable;

	output->blocked = room_in(output) < min_u64(backlog, RP_TOPIC_RECORD_MAX_BYTES);
	skippable = input->skips && (output->blocked || (backlog && group->overrun));
	sort_into(output, skippable ? &input->skippable : &input->awaited);
	if (output->blocked)
		list_append(&group->blocked, &output->node);
	else
		list_append(backlog ? &group->due : &group->idle, &output->node);
	group_wake(group);
	show_demand(output);
	if (output->blocked && !was_blocked)
		handle_wake(output->handle);
}

/* Copies one step's worth, and returns whether that was anything. */
static bool copy_some(struct tee_output *output)
{
	struct tee_input *input = output->input;
	uint64_t *cursor = &output->saved.cursor, bytes, end;

	if (*cursor < input->stream->tail)
		*cursor = max_u64(input->stream->tail, input->resume);
	/* After a restart, a publisher that scribbles may have moved its head back. */
	if (*cursor > input->stream->head)
		*cursor = input->parsed;
	bytes = min_u64(min_u64(backlog_of(output), STEP_BYTES), room_in(output));
	end = *cursor + bytes;
	if (end < input->parsed)
		end = walk(input, *cursor, end);
	if (end == *cursor || is_spoilt(input))
		return false;
	copy(output, end);
	return true;
}

/* One turn of @output, which may detach it. Returns whether anything happened. */
static bool serve(struct tee_output *output)
{
	struct tee_input *input = output->input;
	struct stream *stream = output->stream;
	bool copied = false;

	/* The handle of one that has had room is not polled, so its tail may be old. */
	if (!output->blocked && room_in(output) < min_u64(backlog_of(output), STEP_BYTES))
		slot_sample(output->handle);
	if (!output->ops->is_over(output)) {
		copied = !is_spoilt(input) && copy_some(output);
		if (copied)
			handle_wake(input->handle);
		if (!is_spoilt(input) && (backlog_of(output) || !input_end(input))) {
			input->widest_ring_bytes =
				max_u64(input->widest_ring_bytes, window_size(&stream->window));
			file_output(output);
			output->ops->served(output);
			return copied;
		}
		output->blocked = false;
		show_demand(output);
		output->ops->end(output, input_end(input));
	}
	core_spend(output->handle->core, COST_CHANGE);
	tee_detach(output);
	handle_save(output->handle);
	handle_wake(output->handle);
	return true;
}

static void group_step(struct work *work)
{
	struct tee_group *group = container_of(work, struct tee_group, work);
	struct core *core = group->input->handle->core;

	while (!list_empty(&group->due)) {
		struct tee_output *output = list_first(&group->due, struct tee_output, node);
		bool alone = group->count == 1;

		assert(output->input);
		core_spend(core, COST_STEP);
		serve(output);
		if (alone && !output->input)
			return; /* the group has gone with it */
		if (core_turn_is_over(core))
			break;
	}
	if (list_empty(&group->due)) {
		group->overrun = false;
		work_cancel(work);
	}
	group_wake(group);
}

bool tee_serve_output(struct tee_output *output)
{
	return (output->blocked || output->ops->is_over(output)) && serve(output);
}

/* Returns whether any group had not heard the latest. */
static bool tell_groups(struct tee_input *input)
{
	const struct tee_news news = { .parsed = input->parsed,
				       .ready = input->ready,
				       .ended = input_end(input),
				       .spoilt = is_spoilt(input) };
	unsigned int count = 0;

	if (news.parsed != input->news.parsed || news.ready != input->news.ready ||
	    news.ended != input->news.ended || news.spoilt != input->news.spoilt) {
		input->news = news;
		list_append_all(&input->untold, &input->told);
	}
	for (; count < STEP_OBJECTS && !list_empty(&input->untold); count++) {
		struct tee_group *group = list_first(&input->untold, struct tee_group, node);

		core_spend(input->handle->core, COST_LOOK);
		list_append(&input->told, &group->node);
		list_append_all(&group->due, &group->idle);
		if (news.spoilt)
			list_append_all(&group->due, &group->blocked);
		group_wake(group);
	}
	return count;
}

/* The output that is furthest behind among those with room, if that is behind @offset. */
static struct tee_output *awaited_before(struct tee_input *input, uint64_t offset)
{
	struct tee_output *output = output_at(tree_first(&input->awaited));

	return output && output->saved.cursor < offset ? output : NULL;
}

static bool loses_patience(struct tee_input *input)
{
	uint64_t now_ns = input->handle->core->now_ns;
	uint64_t half_ring = window_size(&input->stream->window) / 2;

	input->waited_ns += min_u64(now_ns - input->looked_ns, TURN_GAP_MAX_NS);
	input->looked_ns = now_ns;
	if (input->waited_ns < max_u64(half_ring * PACE_NS_PER_BYTE, PATIENCE_MIN_NS))
		return false;
	input->waited_ns = 0;
	return true;
}

/*
 * Stops waiting for the outputs behind @offset of a user whose turns do not keep up. Returns
 * whether there were any behind it, and so whether the input has to look again.
 */
static bool overrun_laggards(struct tee_input *input, uint64_t offset)
{
	struct tee_output *output = awaited_before(input, offset);
	struct core *core = input->handle->core;
	uint64_t start = core->work.spent;

	if (!output)
		return false;
	if (!is_feed(output) && !output->group->overrun)
		output->group->overrun = loses_patience(input);
	while (output && output->group->overrun && core->work.spent - start < COST_TURN) {
		core_spend(core, COST_STEP);
		/* A subscriber counts its losses from its first record, so it must get that. */
		if (output->stream->head == RP_STREAM_ORIGIN)
			serve(output);
		else
			sort_into(output, &input->skippable);
		output = awaited_before(input, offset);
	}
	return true;
}

static uint64_t least_cursor(const struct tree *outputs, uint64_t at_most)
{
	const struct tree_entry *first = tree_first(outputs);

	return first ? min_u64(first->major, at_most) : at_most;
}

/* How far every output has got, or has been skipped. */
static uint64_t common_cursor(const struct tee_input *input)
{
	uint64_t least = least_cursor(&input->awaited, input->parsed);

	return max_u64(least_cursor(&input->skippable, least), input->stream->tail);
}

static bool release(struct tee_input *input, uint64_t tail)
{
	struct stream *stream = input->stream;

	if (tail <= stream->tail || is_spoilt(input))
		return false;
	input->waited_ns -= min_u64(input->waited_ns, (tail - stream->tail) * PACE_NS_PER_BYTE);
	if (stream->use == REGION_SOURCE) {
		sender_release(sender_of(stream), tail);
	} else {
		/* Before the room is granted again: a successor parses from here. */
		stream->tail = tail;
		handle_save(input->handle);
	}
	return true;
}

/*
 * Keeps half the ring free, by dropping its oldest records. The outputs that lacked them find that
 * out in their next turns. They go on from further ahead, and so get more than scraps.
 */
static bool skip_laggards(struct tee_input *input)
{
	struct stream *stream = input->stream;
	uint64_t size = window_size(&stream->window), oldest_kept, bound;
	bool held_up;

	if (!input->skips || input->parsed - stream->tail <= size / 2 || input_end(input))
		return false;
	if (stream_grow(stream, GROWTH_FACTOR * size, 0)) {
		stream->events->room_changed(stream->owner);
		return true;
	}
	oldest_kept = input->parsed - size / 2;
	held_up = overrun_laggards(input, oldest_kept);
	bound = least_cursor(&input->awaited,
			     oldest_kept + RP_TOPIC_RECORD_MAX_BYTES - RP_STREAM_ALIGN);
	if (!release(input, walk_towards(input, stream->tail, bound)))
		return held_up;
	input->resume =
		walk_towards(input, max_u64(input->resume, stream->tail), input->parsed - size / 4);
	input->resume = walk_towards(input, input->resume, input->parsed - size / 4);
	return true;
}

/* A publisher's ring follows the largest of its readers', so that a small one starves no other. */
static void follow_readers(struct tee_input *input)
{
	struct sender *sender = sender_of(input->stream);

	if (!tee_has_outputs(input))
		sender->reader_ring_bytes = NO_READER_RING_BYTES;
	else if (input->widest_ring_bytes)
		sender->reader_ring_bytes = input->widest_ring_bytes;
	if (input->stream->tail == input->parsed)
		input->widest_ring_bytes = 0;
}

bool tee_serve_input(struct tee_input *input)
{
	uint64_t scanned = input->scanned;
	bool moved;

	parse(input);
	moved = input->scanned != scanned;
	if (!is_spoilt(input)) {
		moved |= release(input, common_cursor(input));
		moved |= skip_laggards(input);
		if (input->stream->use == REGION_SOURCE)
			follow_readers(input);
	}
	return tell_groups(input) || moved;
}

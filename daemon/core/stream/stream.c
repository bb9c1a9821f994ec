#include "core/stream/stream.h"

void stream_init(struct stream *stream, enum region_use use, const struct stream_events *events,
		 void *owner)
{
	stream->head = stream->tail = RP_STREAM_ORIGIN;
	stream->use = use;
	stream->events = events;
	stream->owner = owner;
	list_init(&stream->elastic_node);
	list_init(&stream->parked_node);
}

void stream_fini(struct stream *stream)
{
	list_remove(&stream->elastic_node);
	list_remove(&stream->parked_node);
}

int stream_take_chunk(struct stream *stream, uint64_t bytes, bool elastic, uint64_t *chunk_id,
		      struct cause *cause)
{
	struct chunk_request request = {
		.use = stream->use,
		.bytes = bytes,
		.elastic = elastic,
		.group = stream->group,
		.payer = stream->payer,
		.path = stream->path,
	};

	return pool_take(stream->pool, &request, chunk_id, cause);
}

int stream_take_base_ring(struct stream *stream, uint64_t bytes, struct cause *cause)
{
	struct window *window = &stream->window;
	int err = stream_take_chunk(stream, bytes, false, &window->base_ring, cause);

	if (err)
		return err;
	window->live.rings[0] = (struct rp_ring){ RP_STREAM_ORIGIN, window->base_ring };
	stream->backing = STREAM_BACKING_RING;
	return 0;
}

void stream_borrow_region(struct stream *stream, const struct buffer *buffer, uint64_t file_offset)
{
	assert(!stream_has_rings(stream));
	stream->backing = STREAM_BACKING_REGION;
	stream->buffer = buffer;
	stream->region_offset = file_offset;
}

void stream_release(struct stream *stream)
{
	uint64_t chunk_ids[WINDOW_CHUNKS_MAX];

	for (size_t i = window_chunks(&stream->window, chunk_ids); i-- > 0;)
		pool_give(stream->pool, chunk_ids[i]);
	stream->window = (struct window){ 0 };
	stream->backing = STREAM_BACKING_NONE;
	stream_fini(stream);
}

void stream_watch(struct stream *stream)
{
	struct core *core = stream->pool->core;

	if (list_linked(&stream->elastic_node))
		return;
	list_append(&core->elastic_streams, &stream->elastic_node);
	core_need_tick(core);
}

void stream_set_window(struct stream *stream, const struct window *fresh)
{
	uint64_t chunk_ids[WINDOW_CHUNKS_MAX];
	size_t count = window_chunks(&stream->window, chunk_ids);

	stream->window = *fresh;
	stream->events->save(stream->owner);
	stream->events->rings_changed(stream->owner, stream);
	for (size_t i = 1; i < count; i++)
		if (!window_uses(&stream->window, chunk_ids[i]))
			pool_give(stream->pool, chunk_ids[i]);
	if (window_is_elastic(&stream->window))
		stream_watch(stream);
}

struct slab *stream_locate(const struct stream *stream, uint64_t offset,
			   struct rp_file_range *range)
{
	struct slab *slab;

	*range = (struct rp_file_range){ 0 };
	if (stream->backing == STREAM_BACKING_RING) {
		rp_window_locate(&stream->window.live, offset, range);
		assert(range->length);
		return pool_slab_of(stream->pool, stream->window.live.rings[range->ring].chunk_id);
	}
	assert(stream->backing == STREAM_BACKING_REGION);
	range->file_offset = stream->region_offset + (offset - RP_STREAM_ORIGIN);
	slab = buffer_slab_at(stream->buffer, range->file_offset);
	range->length = slab->saved.file_offset + slab->region.length - range->file_offset;
	return slab;
}

void stream_write(const struct stream *stream, uint64_t offset, const void *data, uint64_t length)
{
	const char *from = data;

	while (length) {
		struct rp_file_range range;
		const struct slab *slab = stream_locate(stream, offset, &range);

		range.length = min_u64(range.length, length);
		memcpy(slab_address(slab, range.file_offset), from, range.length);
		from += range.length;
		offset += range.length;
		length -= range.length;
	}
}

void stream_park(struct stream *stream, uint64_t delay_ns)
{
	struct core *core = stream->pool->core;

	list_append(&core->parked_streams, &stream->parked_node);
	core->unpark_ns = min_u64(core->unpark_ns, core->now_ns + delay_ns);
}

void streams_unpark(struct core *core)
{
	core->unpark_ns = UINT64_MAX;
	list_for_each(node, &core->parked_streams) {
		struct stream *stream = container_of(node, struct stream, parked_node);

		list_remove(node);
		stream->events->wake(stream->owner);
	}
}

static bool claim_rings(struct stream *stream, const struct window *window)
{
	uint64_t chunk_ids[WINDOW_CHUNKS_MAX];

	for (size_t i = window_chunks(window, chunk_ids); i-- > 0;)
		if (!pool_restore_chunk(stream->pool, chunk_ids[i]) ||
		    pool_slab_of(stream->pool, chunk_ids[i])->region.use != stream->use)
			return false;
	stream->window = *window;
	stream->backing = STREAM_BACKING_RING;
	if (window_is_elastic(window))
		stream_watch(stream);
	return true;
}

bool stream_restore(struct stream *stream, const struct saved_stream *saved, bool with_rings,
		    bool discarded)
{
	if ((saved->head | saved->tail) % RP_STREAM_ALIGN || saved->tail < RP_STREAM_ORIGIN ||
	    saved->tail > saved->head || saved->head > STREAM_OFFSET_MAX)
		return false;
	stream->head = saved->head;
	stream->tail = saved->tail;
	if (!with_rings)
		return !saved->window.base_ring;
	return window_is_sound(&saved->window) &&
	       (discarded || window_covers(&saved->window, saved->head, saved->tail)) &&
	       claim_rings(stream, &saved->window);
}

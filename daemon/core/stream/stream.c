#include "core/stream/stream.h"

void stream_init(struct stream *stream, enum region_use use, const struct stream_events *events,
		 void *owner)
{
	stream->head = stream->tail = RP_STREAM_ORIGIN;
	stream->use = use;
	stream->events = events;
	stream->owner = owner;
	list_init(&stream->elastic_node);
}

void stream_fini(struct stream *stream)
{
	stream_unwatch(stream);
	timer_stop(&stream->parked);
}

void stream_set_payer(struct stream *stream, struct tenant *payer)
{
	stream->payer = payer;
	if (stream->watcher)
		stream_watch(stream);
}

static struct chunk_request request_for(const struct stream *stream, uint64_t bytes,
					enum purpose purpose)
{
	return (struct chunk_request){
		.use = stream->use,
		.bytes = bytes,
		.purpose = purpose,
		.group = stream->group,
		.payer = stream->payer,
		.path = stream->path,
	};
}

int stream_take_chunk(struct stream *stream, uint64_t bytes, enum purpose purpose,
		      uint64_t *chunk_id, struct cause *cause)
{
	struct chunk_request request = request_for(stream, bytes, purpose);

	return pool_take(stream->pool, &request, chunk_id, cause);
}

uint64_t stream_cost_of_base_ring(struct stream *stream, uint64_t bytes)
{
	struct chunk_request request = request_for(stream, bytes, PURPOSE_FLOOR);

	return pool_has_room(stream->pool, &request) ? 0 : bytes;
}

int stream_take_base_ring(struct stream *stream, uint64_t bytes, struct cause *cause)
{
	struct window *window = &stream->window;
	int err = stream_take_chunk(stream, bytes, PURPOSE_FLOOR, &window->base_ring, cause);

	if (err)
		return err;
	window->live.rings[0] = (struct rp_ring){ RP_STREAM_ORIGIN, window->base_ring };
	stream->backing = STREAM_BACKING_RING;
	return 0;
}

void stream_move_base_ring(struct stream *stream)
{
	struct window fresh = stream->window;
	struct chunk_request request;
	struct slab *old;

	if (!stream_has_rings(stream) || !window_uses(&fresh, fresh.base_ring))
		return;
	old = pool_slab_of(stream->pool, fresh.base_ring);
	request = request_for(stream, rp_chunk_bytes(fresh.base_ring), PURPOSE_FLOOR);
	if (old->saved.chunk_count > 1 ||
	    !pool_take_spare(stream->pool, &request, &fresh.base_ring))
		return;
	pool_set_purpose(old, PURPOSE_RING);
	stream_set_window(stream, &fresh);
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
	struct tenant *tenant = stream->payer;
	struct core *core = tenant->core;

	if (stream->watcher == tenant)
		return;
	stream_unwatch(stream);
	stream->watcher = tenant_ref(tenant);
	list_append(&tenant->elastic_streams, &stream->elastic_node);
	if (tenant->elastic_rings++ == 0) {
		list_append(&core->elastic_tenants, &tenant->elastic_node);
		core->elastic_tenant_count++;
	}
	core_need_tick(core);
}

void stream_unwatch(struct stream *stream)
{
	struct tenant *tenant = stream->watcher;

	if (!tenant)
		return;
	stream->watcher = NULL;
	list_remove(&stream->elastic_node);
	if (--tenant->elastic_rings == 0) {
		list_remove(&tenant->elastic_node);
		tenant->core->elastic_tenant_count--;
		tenant->pressure = PRESSURE_NONE;
		tenant->ticks_owed = tenant->reliefs_owed = 0;
		work_cancel(&tenant->sweep);
	}
	tenant_put(tenant);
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

static void on_unparked(struct timer *timer)
{
	struct stream *stream = container_of(timer, struct stream, parked);

	stream->events->wake(stream->owner);
}

void stream_park(struct stream *stream, uint64_t delay_ns)
{
	struct tenant *tenant = stream->pool->tenant;

	timer_start(&stream->parked, &tenant->timers, tenant->core->now_ns + delay_ns, on_unparked);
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

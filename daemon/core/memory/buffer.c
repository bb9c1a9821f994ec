#include "core/memory/buffer.h"

#include <errno.h>
#include <inttypes.h>

/* Buffers share slabs with each other, but not with rings. No id gets this large. */
#define BUFFER_GROUP UINT64_MAX

static uint64_t chunk_bytes(uint64_t length)
{
	return min_u64(round_up_pow2(max_u64(length, POOL_PAGE_BYTES)), RP_CHUNK_MAX_BYTES);
}

static uint64_t chunk_count(uint64_t length)
{
	return (length + RP_CHUNK_MAX_BYTES - 1) / RP_CHUNK_MAX_BYTES;
}

static uint64_t chunk_at(const struct buffer *buffer, uint64_t index)
{
	return rp_chunk_id(buffer->file_offset + index * RP_CHUNK_MAX_BYTES,
			   chunk_bytes(buffer->length));
}

int buffer_allocate(struct buffer *buffer, struct pool *pool, uint64_t length, struct cause *cause)
{
	const struct core_settings *settings = &pool->core->settings;
	/* Nobody knows yet which peers a buffer will be used with. */
	bool alone = settings->region_per_channel || settings->domain_per_peer;
	struct chunk_request request = {
		.use = REGION_RECEIVE,
		.purpose = PURPOSE_BUFFER,
		.group = alone ? buffer->id : BUFFER_GROUP,
		.payer = pool->tenant,
	};
	uint64_t first;
	int err;

	if (!length || length > RP_AREA_BYTES)
		return cause_set(cause, length ? -EDQUOT : -EINVAL,
				 "a buffer has from 1 to %" PRIu64 " bytes; ask for another size",
				 RP_AREA_BYTES);
	request.bytes = chunk_bytes(length);
	err = length > RP_CHUNK_MAX_BYTES
		      ? pool_take_row(pool, &request, chunk_count(length), &first, cause)
		      : pool_take(pool, &request, &first, cause);
	if (err)
		return err;
	buffer->pool = pool;
	buffer->file_offset = rp_chunk_offset(first);
	buffer->length = length;
	return 0;
}

int buffer_check_pages(const struct buffer *buffer, struct cause *cause)
{
	for (uint64_t i = 0; i < chunk_count(buffer->length); i++) {
		int err = pool_slab_of(buffer->pool, chunk_at(buffer, i))->region.fill_result;

		core_spend(buffer->pool->core, COST_LOOK);
		if (err)
			return err == -EINPROGRESS ? err
						   : pool_refuse(buffer->pool->tenant, err, cause);
	}
	return 0;
}

bool buffer_restore(struct buffer *buffer, struct pool *pool, uint64_t file_offset, uint64_t length)
{
	if (!length || length > RP_AREA_BYTES || file_offset < RP_RECEIVE_AREA ||
	    file_offset >= RP_ARENA_BYTES || file_offset % POOL_PAGE_BYTES)
		return false;
	buffer->pool = pool;
	buffer->file_offset = file_offset;
	buffer->length = length;
	for (uint64_t i = 0; i < chunk_count(length); i++) {
		if (!pool_restore_chunk(pool, chunk_at(buffer, i)))
			return false;
		pool_set_purpose(pool_slab_of(pool, chunk_at(buffer, i)), PURPOSE_BUFFER);
	}
	return true;
}

void buffer_release(struct buffer *buffer)
{
	assert(!buffer->loans);
	if (buffer->pool)
		pool_give_row(buffer->pool, chunk_at(buffer, 0), chunk_count(buffer->length));
	buffer->pool = NULL;
}

struct slab *buffer_slab_at(const struct buffer *buffer, uint64_t file_offset)
{
	return pool_slab_of(buffer->pool, chunk_at(buffer, (file_offset - buffer->file_offset) /
								   RP_CHUNK_MAX_BYTES));
}

void buffer_lend(struct buffer *buffer)
{
	buffer->loans++;
}

void buffer_return(struct buffer *buffer)
{
	if (!--buffer->loans)
		buffer->returned(buffer);
}

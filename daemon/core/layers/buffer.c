#include "core/layers/buffer.h"

#include <errno.h>
#include <inttypes.h>

#include "core/kin.h"
#include "core/window.h"

/* Buffers share slabs with each other, but not with rings. No id gets this large. */
#define BUFFER_GROUP UINT64_MAX

/* A buffer is one chunk, or whole panes in a row. */
static uint64_t chunk_bytes(uint64_t length)
{
	return min_u64(round_up_pow2(max_u64(length, POOL_PAGE_BYTES)), RP_PANE_BYTES);
}

static uint64_t chunk_count(uint64_t length)
{
	return (length + RP_PANE_BYTES - 1) / RP_PANE_BYTES;
}

static uint64_t chunk_at(const struct saved_layer *layer, uint64_t index)
{
	return rp_place(layer->answer + index * RP_PANE_BYTES, chunk_bytes(layer->length));
}

static int buffer_start(struct channel *buffer, const struct rp_request *request,
			struct cause *cause)
{
	const struct core_settings *settings = &buffer->core->settings;
	/* Nobody knows yet which peers a buffer will be used with. */
	bool alone = settings->region_per_channel || settings->domain_per_peer;
	struct chunk_request chunk = {
		.use = REGION_RECEIVE,
		.group = alone ? buffer->saved.id : BUFFER_GROUP,
		.payer = buffer->client->tenant,
	};
	uint64_t place;
	int err;

	if (!request->length || request->length > RP_AREA_BYTES)
		return cause_set(cause, request->length ? -EDQUOT : -EINVAL,
				 "a buffer has from 1 to %" PRIu64 " bytes; ask for another size",
				 RP_AREA_BYTES);
	chunk.bytes = chunk_bytes(request->length);
	err = request->length > RP_PANE_BYTES
		      ? pool_take_panes(buffer->client, &chunk, chunk_count(request->length),
					&place, cause)
		      : pool_take(buffer->client, &chunk, &place, cause);
	if (err)
		return err;
	buffer->saved.layer.answer = rp_place_offset(place);
	buffer->saved.layer.length = request->length;
	return 0;
}

static bool buffer_restore(struct channel *buffer)
{
	const struct saved_layer *layer = &buffer->saved.layer;

	if (!layer->length || layer->length > RP_AREA_BYTES || layer->answer < RP_RECEIVE_AREA ||
	    layer->answer >= RP_ARENA_BYTES || layer->answer % POOL_PAGE_BYTES)
		return false;
	for (uint64_t i = 0; i < chunk_count(layer->length); i++)
		if (!pool_restore_chunk(buffer->client, chunk_at(layer, i)))
			return false;
	return true;
}

static void buffer_release(struct channel *buffer)
{
	const struct saved_layer *layer = &buffer->saved.layer;

	for (uint64_t i = 0; i < chunk_count(layer->length); i++)
		pool_give(buffer->client, chunk_at(layer, i));
}

const struct role buffer_role = {
	.name = "buffer",
	.wireless = true,
	.start = buffer_start,
	.restore = buffer_restore,
	.release = buffer_release,
};

int buffer_borrow(struct channel *channel, const struct rp_request *request, struct cause *cause)
{
	struct channel *buffer =
		role_in_slot(channel->client, request->buffer_slot, RP_ROLE_BUFFER);

	if (request->buffer_slot == RP_NO_SLOT)
		return 0;
	if (!buffer || request->offset % RP_VALUE_ALIGN ||
	    request->offset > buffer->saved.layer.length)
		return cause_set(
			cause, -EINVAL,
			"a value must start in one of the client's buffers, at a multiple of %u bytes",
			RP_VALUE_ALIGN);
	kin_set_buffer(channel, buffer);
	channel->saved.layer.offset = request->offset;
	return 0;
}

bool buffer_lend(const struct channel *borrower, uint64_t length, struct saved_window *window)
{
	const struct channel *buffer = borrower->buffer.to;
	uint64_t offset = borrower->saved.layer.offset;

	if (!buffer || offset % RP_VALUE_ALIGN || length % RP_STREAM_ALIGN ||
	    offset > buffer->saved.layer.length || length > buffer->saved.layer.length - offset)
		return false;
	window_lend(window, buffer->saved.layer.answer + offset);
	return true;
}

struct rp_note *buffer_note(const struct channel *channel)
{
	return (struct rp_note *)(void *)&channel->client->control
		->slots[channel->saved.layer.note_slot];
}

#include "core/channel/resources.h"

#include <errno.h>

#include "core/memory/budget.h"

#define CHANNEL_CHUNKS_MAX (2 * WINDOW_CHUNKS_MAX)
/* Larger floors share too little to be worth a move. */
#define MOVED_FLOOR_MAX_BYTES (32 * KIB)

static void own_streams(struct channel *channel)
{
	struct link_channel *on_link = &channel->on_link;

	handle_own_stream(&channel->handle, &on_link->sender.stream, channel->saved.link_id);
	handle_own_stream(&channel->handle, &on_link->receiver.stream, channel->saved.link_id);
}

static int join_local(struct channel *channel, enum local_arrival arrival, struct cause *cause)
{
	return local_end_new(&channel->handle, channel->saved.opener_id,
			     channel->saved.window_bytes, arrival, &channel->local, cause);
}

static int join_link(struct channel *channel, struct cause *cause)
{
	const struct channel_type *type = channel_type_of(channel);
	struct link_channel *on_link = &channel->on_link;
	struct handle *handle = &channel->handle;

	if (type->sends &&
	    !scheduler_join(&on_link->scheduled, on_link->link, handle->client->tenant))
		return core_out_of_memory(cause);
	if (type->between_apps) {
		handle->app_writes = &on_link->sender;
		handle->app_reads = &on_link->receiver;
	}
	return 0;
}

/* Checks both first: a request that is put off must not make and free a slab at each attempt. */
static int take_floors(struct channel *channel, struct cause *cause)
{
	const struct channel_type *type = channel_type_of(channel);
	struct stream *streams[] = { &channel->on_link.sender.stream,
				     &channel->on_link.receiver.stream };
	uint64_t bytes[] = { type->send_floor_bytes, type->receive_floor_bytes }, cost = 0, room;
	int err = 0;

	for (size_t i = 0; i < array_length(streams); i++) {
		if (!bytes[i])
			continue;
		bytes[i] = floor_bytes(bytes[i], channel->saved.window_bytes);
		cost += stream_cost_of_base_ring(streams[i], bytes[i]);
	}
	if (cost)
		err = budget_check(streams[0]->payer, streams[0]->path, cost, PURPOSE_FLOOR, &room,
				   cause);
	for (size_t i = 0; i < array_length(streams) && !err; i++)
		err = bytes[i] ? stream_take_base_ring(streams[i], bytes[i], cause) : 0;
	return err;
}

int resources_acquire(struct channel *channel, struct cause *cause)
{
	int err;

	own_streams(channel);
	if (channel_is_local(channel))
		return join_local(channel, channel->saved.opener ? LOCAL_OPENS : LOCAL_ANSWERS,
				  cause);
	err = join_link(channel, cause);
	return err ? err : take_floors(channel, cause);
}

int resources_restore(struct channel *channel, struct record *record)
{
	const struct channel_type *type = channel_type_of(channel);
	struct link_channel *on_link = &channel->on_link;
	bool local = channel_is_local(channel);

	own_streams(channel);
	if (!sender_restore(&on_link->sender, record, !local && type->send_floor_bytes) ||
	    !receiver_restore(&on_link->receiver, record, !local && type->receive_floor_bytes))
		return -EBADMSG;
	return local ? join_local(channel, LOCAL_RESTORED, NULL) : join_link(channel, NULL);
}

void resources_release(struct channel *channel)
{
	local_end_free(channel->local, true);
	channel->local = NULL;
	channel->handle.app_writes = NULL;
	channel->handle.app_reads = NULL;
	scheduler_leave(&channel->on_link.scheduled);
	stream_release(&channel->on_link.sender.stream);
	stream_release(&channel->on_link.receiver.stream);
}

/* Lists the slabs under @channel that another tenant pays for, each once. */
static size_t foreign_slabs(struct channel *channel, struct slab *slabs[CHANNEL_CHUNKS_MAX])
{
	struct client *client = channel->handle.client;
	uint64_t chunk_ids[CHANNEL_CHUNKS_MAX];
	size_t chunks = window_chunks(&channel->on_link.sender.stream.window, chunk_ids), count = 0;

	chunks += window_chunks(&channel->on_link.receiver.stream.window, chunk_ids + chunks);
	for (size_t i = 0; i < chunks; i++) {
		struct slab *slab = pool_slab_of(&client->pool, chunk_ids[i]);
		bool skip = slab->charge.tenant == client->tenant;

		for (size_t j = 0; j < count; j++)
			skip |= slabs[j] == slab;
		if (!skip)
			slabs[count++] = slab;
	}
	return count;
}

int resources_adopt(struct channel *channel, struct cause *cause)
{
	struct tenant *listener = channel->handle.client->tenant;
	uint64_t bytes = channel->local ? channel->local->charge.amount : 0;
	struct slab *slabs[CHANNEL_CHUNKS_MAX];
	size_t count;
	int err;

	if (channel->handle.charge.tenant == listener)
		return 0;
	count = foreign_slabs(channel, slabs);
	for (size_t i = 0; i < count; i++)
		bytes += slabs[i]->charge.amount;
	err = quota_check(listener, RESOURCE_CHANNELS, 1, cause);
	if (!err && bytes)
		err = quota_check(listener, RESOURCE_MEMORY, bytes, cause);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		pool_adopt(slabs[i]);
	if (channel->local)
		charge_set(&channel->local->charge, listener, RESOURCE_MEMORY,
			   channel->local->charge.amount);
	handle_charge(&channel->handle, listener);
	own_streams(channel);
	return 0;
}

void resources_share_slabs(struct channel *channel)
{
	const struct stream *stream = &channel->on_link.sender.stream;

	if (channel->handle.core->settings.region_per_channel ||
	    rp_chunk_bytes(stream->window.base_ring) > MOVED_FLOOR_MAX_BYTES)
		return;
	stream_move_base_ring(&channel->on_link.sender.stream);
	stream_move_base_ring(&channel->on_link.receiver.stream);
}

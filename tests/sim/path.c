#include <errno.h>
#include <stdlib.h>

#include "sim/world.h"

static struct sim_path *end_of(struct path *path)
{
	struct sim_path *end = container_of(path, struct sim_path, path);

	require(end->node->world, end->state != ENDPOINT_CLOSED, "%s uses a path that it closed",
		end->node->name);
	return end;
}

static uint32_t domain_of(const struct sim_path *end)
{
	return end->node->settings.domain_per_peer ? end->other->node->index : 0;
}

static struct transfer *enqueue(struct sim_path *end, uint32_t length)
{
	struct transfer *transfer =
		heap_allocate(&end->node->world->heap, sizeof(*transfer) + length);

	transfer->length = length;
	list_init(&transfer->node);
	list_append(&end->outgoing, &transfer->node);
	end->queued++;
	return transfer;
}

static int path_room(struct path *path)
{
	struct sim_path *end = end_of(path);

	end->writes_allowed = (int)end->capacity - (int)end->queued - 1;
	if (end->writes_allowed < 0)
		count(end->node->world, EVENT_PATH_FULL);
	return end->writes_allowed;
}

/* Writes are queued in pieces, since the bytes of one need not be placed in order either. */
static void path_write(struct path *path, const struct path_write *write)
{
	struct sim_path *end = end_of(path);
	struct world *world = end->node->world;
	struct path_write rest = *write;

	trace(world, "%s: writes channel %" PRIu64 " at %" PRId64 " +%u", end->node->name,
	      write->channel, relative(write->stream_offset), write->length);
	require(world, end->writes_allowed-- > 0, "a write without room");
	require(world, write->length >= 1 && write->length <= path->write_max_bytes,
		"a write of %u bytes", write->length);
	count(world, path->kind == PATH_RDMA ? EVENT_RDMA_WRITE : EVENT_TCP_WRITE);
	while (rest.length) {
		uint32_t length = one_in(world, 4) ? 1 + (uint32_t)random_below(world, rest.length)
						   : rest.length;

		enqueue(end, length)->write = rest;
		rest.length -= length;
		rest.source_offset += length;
		rest.stream_offset += length;
		rest.target.address += length;
	}
}

static void path_send(struct path *path, const void *frame, size_t length)
{
	struct sim_path *end = end_of(path);
	struct transfer *transfer;

	require(end->node->world, end->writes_allowed >= 0, "a frame without room");
	require(end->node->world, length <= path->frame_bytes, "a frame of %zu bytes", length);
	end->writes_allowed = -1;
	observe_frame(end->node, end->other->node, frame, length);
	transfer = enqueue(end, (uint32_t)length);
	transfer->is_frame = true;
	memcpy(transfer->bytes, frame, length);
}

static void path_flush(struct path *path)
{
	struct sim_path *end = end_of(path);
	struct world *world = end->node->world;

	node_instant(end->node);
	list_for_each(node, &end->outgoing)
		container_of(node, struct transfer, node)->started = true;
	if (end->other->state == ENDPOINT_ATTACHED)
		actor_wake_in(&end->other->actor, random_scale(world, world->plan.latency_ns));
	node_instant(end->node);
}

static int path_pin(struct path *path, struct region *region, struct region_key *key)
{
	struct sim_path *end = end_of(path);
	struct mapping *mapping = mapping_of(end->node, region);

	require(end->node->world, !mapping->released, "pins a region that was released");
	if (path->kind == PATH_RDMA)
		return mapping_pin(mapping, domain_of(end), key);
	*key = (struct region_key){ 0 };
	return 0;
}

static void path_pin_budget(struct path *path, uint64_t *used_bytes, uint64_t *limit_bytes)
{
	struct node *node = end_of(path)->node;

	*used_bytes = path->kind == PATH_RDMA ? node->pinned_bytes : 0;
	*limit_bytes = path->kind == PATH_RDMA ? node->pin_limit_bytes : UINT64_MAX;
}

/* Reads a write's source, which must still be its channel's own. */
static void depart(struct sim_path *end, struct transfer *transfer)
{
	const struct path_write *write = &transfer->write;
	struct mapping *mapping;

	if (transfer->departed || transfer->is_frame)
		return;
	mapping = mapping_of(end->node, write->source);
	mapping_check_access(mapping, write->source_offset, transfer->length);
	require(end->node->world,
		end->path.kind == PATH_TCP || mapping_pinned(mapping, domain_of(end)),
		"a write reads a region that is not pinned");
	check_owner(mapping, REGION_SOURCE, end->path.owner, write->channel ^ 1,
		    write->source_offset, transfer->length);
	memcpy(transfer->bytes, mapping->base + write->source_offset, transfer->length);
	transfer->departed = true;
}

/* What has left this node may still arrive: some first part of what was started. */
void sim_path_close(struct sim_path *end)
{
	struct world *world = end->node->world;
	bool lost = false;

	list_for_each(node, &end->outgoing) {
		struct transfer *transfer = container_of(node, struct transfer, node);

		lost = lost || !transfer->started || !(transfer->is_frame || transfer->departed) ||
		       (world->stormy && one_in(world, 8));
		if (lost) {
			list_remove(node);
			free(transfer);
		}
	}
	end->state = ENDPOINT_CLOSED;
	actor_stop(&end->actor);
	if (end->other->state == ENDPOINT_ATTACHED)
		actor_wake(&end->other->actor);
}

static void path_close(struct path *path)
{
	struct sim_path *end = end_of(path);

	trace(end->node->world, "%s: closes connection %u", end->node->name,
	      end->connection->number);
	sim_path_close(end);
}

void sim_path_init(struct sim_path *end)
{
	static const struct path_ops ops = {
		.room = path_room,
		.write = path_write,
		.send = path_send,
		.flush = path_flush,
		.pin = path_pin,
		.pin_budget = path_pin_budget,
		.close = path_close,
	};
	struct world *world = end->node->world;

	end->path.ops = &ops;
	end->path.frame_bytes =
		PATH_FRAME_MIN_BYTES +
		(uint32_t)random_scale(world, PATH_FRAME_MAX_BYTES - PATH_FRAME_MIN_BYTES);
	end->path.inline_bytes = (uint32_t)random_scale(world, 1024);
	end->path.write_max_bytes = 2048U << random_below(world, 10);
	end->capacity = 2U << random_below(world, 6);
	end->writes_allowed = -1;
	list_init(&end->outgoing);
}

static void place_by_key(struct sim_path *end, const struct transfer *transfer)
{
	const struct path_write *write = &transfer->write;
	struct mapping *mapping = mapping_by_key(end->node, domain_of(end), write->target.key);
	uint64_t offset = write->target.address - mapping->file_offset;

	mapping_check_access(mapping, offset, transfer->length);
	check_owner(mapping, REGION_RECEIVE, end->path.owner, write->channel, offset,
		    transfer->length);
	memcpy(mapping->base + offset, transfer->bytes, transfer->length);
}

static void place_by_asking(struct sim_path *end, const struct transfer *transfer)
{
	const struct path_write *write = &transfer->write;
	unsigned char *target = end->path.events->place(end->path.owner, write->channel,
							write->stream_offset, transfer->length);
	struct mapping *mapping;
	uint64_t offset;

	if (!target)
		return;
	mapping = mapping_at(end->node, target);
	offset = (uint64_t)(target - mapping->base);
	mapping_check_access(mapping, offset, transfer->length);
	check_owner(mapping, REGION_RECEIVE, end->path.owner, write->channel, offset,
		    transfer->length);
	memcpy(target, transfer->bytes, transfer->length);
}

struct arrival {
	struct sim_path *end;
	const struct transfer *transfer;
};

static void arrive(struct node *node, void *argument)
{
	const struct arrival *arrival = argument;
	struct sim_path *end = arrival->end;

	if (!arrival->transfer->is_frame) {
		place_by_asking(end, arrival->transfer);
		return;
	}
	trace(node->world, "%s: takes a frame from %s", node->name, end->other->node->name);
	end->path.events->received(end->path.owner, arrival->transfer->bytes,
				   arrival->transfer->length);
}

/* The oldest, or any write: only frames keep their place. */
static struct transfer *choose(struct sim_path *sender)
{
	struct world *world = sender->node->world;
	struct transfer *chosen = NULL;
	bool shuffle = one_in(world, 2);
	uint64_t seen = 0;

	list_for_each(node, &sender->outgoing) {
		struct transfer *transfer = container_of(node, struct transfer, node);

		if (!transfer->started || (chosen && !shuffle))
			break;
		if ((!chosen || !transfer->is_frame) && one_in(world, ++seen))
			chosen = transfer;
		if (one_in(world, 8))
			depart(sender, transfer);
	}
	return chosen;
}

bool sim_path_receive(struct sim_path *end)
{
	struct sim_path *sender = end->other;
	struct transfer *transfer = choose(sender);
	struct arrival arrival = { end, transfer };

	if (!transfer)
		return false;
	if (&transfer->node != sender->outgoing.next)
		count(end->node->world, EVENT_WRITE_OVERTOOK);
	depart(sender, transfer);
	list_remove(&transfer->node);
	sender->queued--;
	if (sender->state == ENDPOINT_ATTACHED && sender->queued + 2 >= sender->capacity) {
		sender->owed_writable = true;
		actor_wake(&sender->actor);
	}
	if (!transfer->is_frame && end->path.kind == PATH_RDMA)
		place_by_key(end, transfer);
	else
		node_call(end->node, arrive, &arrival);
	free(transfer);
	return true;
}

#include "engine/dial_hold.h"

#include <stdlib.h>
#include <string.h>

/* Until it hears from us the peer only lists its channels, which takes far less. */
#define HOLD_MAX_BYTES (32 * MIB)

struct held_frame {
	struct list node;
	size_t length;
	unsigned char bytes[];
};

static void hold_failed(void *owner, const char *cause)
{
	struct dial_hold *hold = owner;

	if (!hold->failure.text[0])
		cause_set(&hold->failure, 0, "%s", cause);
}

static void hold_received(void *owner, const void *frame, size_t length)
{
	struct dial_hold *hold = owner;
	size_t bytes = sizeof(struct held_frame) + length;
	struct held_frame *held;

	if (hold->failure.text[0])
		return;
	held = hold->frame_bytes + bytes <= HOLD_MAX_BYTES ? malloc(bytes) : NULL;
	if (!held) {
		hold_failed(hold, "there was no memory for the first frames of the RDMA path");
		return;
	}
	held->length = length;
	memcpy(held->bytes, frame, length);
	list_init(&held->node);
	list_append(&hold->frames, &held->node);
	hold->frame_bytes += bytes;
}

/* Nothing has been granted on this path yet. */
static void *hold_place(void *owner, uint64_t channel, uint64_t stream_offset, uint64_t length)
{
	(void)owner;
	(void)channel;
	(void)stream_offset;
	(void)length;
	return NULL;
}

/* A new owner asks for room() by itself. */
static void hold_writable(void *owner)
{
	(void)owner;
}

static const struct path_events hold_events = {
	.received = hold_received,
	.place = hold_place,
	.writable = hold_writable,
	.failed = hold_failed,
};

void dial_hold_init(struct dial_hold *hold, struct path *path)
{
	*hold = (struct dial_hold){ .path = path };
	list_init(&hold->frames);
	path->events = &hold_events;
	path->owner = hold;
}

static void let_go(struct dial_hold *hold)
{
	list_for_each(node, &hold->frames)
		free(container_of(node, struct held_frame, node));
	*hold = (struct dial_hold){ 0 };
}

void dial_hold_replay(struct dial_hold *hold)
{
	const struct path *path = hold->path;

	list_for_each(node, &hold->frames) {
		const struct held_frame *held = container_of(node, struct held_frame, node);

		path->events->received(path->owner, held->bytes, held->length);
	}
	if (hold->failure.text[0])
		path->events->failed(path->owner, hold->failure.text);
	let_go(hold);
}

void dial_hold_fini(struct dial_hold *hold)
{
	if (!hold->path)
		return;
	hold->path->ops->close(hold->path);
	let_go(hold);
}

#include "engine/pending_path.h"

#include <stdlib.h>
#include <string.h>

/* Until it hears from us the peer only lists its channels, which takes far less. */
#define QUEUED_MAX_BYTES (32 * MIB)

struct queued_frame {
	struct list node;
	size_t length;
	unsigned char bytes[];
};

static void on_failed(void *owner, const char *cause)
{
	struct pending_path *pending = owner;

	if (!pending->failure.text[0])
		cause_set(&pending->failure, 0, "%s", cause);
}

static void on_received(void *owner, const void *frame, size_t length)
{
	struct pending_path *pending = owner;
	size_t bytes = sizeof(struct queued_frame) + length;
	struct queued_frame *queued;

	if (pending->failure.text[0])
		return;
	queued = pending->frame_bytes + bytes <= QUEUED_MAX_BYTES ? malloc(bytes) : NULL;
	if (!queued) {
		on_failed(pending, "there was no memory for the first frames of the RDMA path");
		return;
	}
	queued->length = length;
	memcpy(queued->bytes, frame, length);
	list_init(&queued->node);
	list_append(&pending->frames, &queued->node);
	pending->frame_bytes += bytes;
}

/* Nothing has been granted on this path yet. */
static void *on_place(void *owner, uint64_t channel, uint64_t stream_offset, uint64_t length)
{
	(void)owner;
	(void)channel;
	(void)stream_offset;
	(void)length;
	return NULL;
}

/* A new owner asks for room() by itself. */
static void on_writable(void *owner)
{
	(void)owner;
}

static const struct path_events pending_events = {
	.received = on_received,
	.place = on_place,
	.writable = on_writable,
	.failed = on_failed,
};

void pending_path_init(struct pending_path *pending, struct path *path)
{
	*pending = (struct pending_path){ .path = path };
	list_init(&pending->frames);
	path->events = &pending_events;
	path->owner = pending;
}

static void free_frames(struct pending_path *pending)
{
	list_for_each(node, &pending->frames)
		free(container_of(node, struct queued_frame, node));
	*pending = (struct pending_path){ 0 };
}

void pending_path_replay(struct pending_path *pending)
{
	const struct path *path = pending->path;

	list_for_each(node, &pending->frames) {
		const struct queued_frame *queued = container_of(node, struct queued_frame, node);

		path->events->received(path->owner, queued->bytes, queued->length);
	}
	if (pending->failure.text[0])
		path->events->failed(path->owner, pending->failure.text);
	free_frames(pending);
}

void pending_path_fini(struct pending_path *pending)
{
	if (!pending->path)
		return;
	pending->path->ops->close(pending->path);
	free_frames(pending);
}

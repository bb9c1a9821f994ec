#include "core/link/loopback.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define WRITES_PER_FRAME 16

struct loopback {
	struct path path;
	struct path_write writes[WRITES_PER_FRAME];
	unsigned int write_count;
	size_t frame_length; /* 0 while there is no frame */
	unsigned char frame[PATH_FRAME_MAX_BYTES];
};

static struct loopback *loopback_of(struct path *path)
{
	return container_of(path, struct loopback, path);
}

static int loopback_room(struct path *path)
{
	const struct loopback *loopback = loopback_of(path);

	return loopback->frame_length ? -1 : (int)(WRITES_PER_FRAME - loopback->write_count);
}

static void loopback_write(struct path *path, const struct path_write *write)
{
	struct loopback *loopback = loopback_of(path);

	assert(loopback_room(path) > 0);
	loopback->writes[loopback->write_count++] = *write;
}

static void loopback_send(struct path *path, const void *frame, size_t length)
{
	struct loopback *loopback = loopback_of(path);

	assert(!loopback->frame_length && length <= sizeof(loopback->frame));
	memcpy(loopback->frame, frame, length);
	loopback->frame_length = length;
}

static void loopback_flush(struct path *path)
{
	(void)path;
}

static int loopback_pin(struct path *path, struct region *region, struct region_key *key)
{
	(void)path;
	(void)region;
	*key = (struct region_key){ 0 };
	return 0;
}

static void loopback_pin_budget(struct path *path, uint64_t *used_bytes, uint64_t *limit_bytes)
{
	(void)path;
	*used_bytes = 0;
	*limit_bytes = UINT64_MAX;
}

static void loopback_close(struct path *path)
{
	free(loopback_of(path));
}

struct path *loopback_new(void)
{
	static const struct path_ops ops = { .room = loopback_room,
					     .write = loopback_write,
					     .send = loopback_send,
					     .flush = loopback_flush,
					     .pin = loopback_pin,
					     .pin_budget = loopback_pin_budget,
					     .close = loopback_close };
	struct loopback *loopback = calloc(1, sizeof(*loopback));

	if (!loopback)
		return NULL;
	loopback->path = (struct path){ .ops = &ops,
					.frame_bytes = PATH_FRAME_MAX_BYTES,
					.write_max_bytes = MIB };
	return &loopback->path;
}

static void place_write(struct path *path, const struct path_write *write)
{
	void *place = path->events->place(path->owner, write->channel, write->stream_offset,
					  write->length);

	/* An app may fetch a value into the buffer that it offers it from. */
	if (place)
		memmove(place, (char *)write->source->base + write->source_offset, write->length);
}

bool loopback_deliver(struct path *path)
{
	struct loopback *loopback = loopback_of(path);

	if (!loopback->frame_length)
		return false;
	for (unsigned int i = 0; i < loopback->write_count; i++)
		place_write(path, &loopback->writes[i]);
	path->events->received(path->owner, loopback->frame, loopback->frame_length);
	loopback->write_count = 0;
	loopback->frame_length = 0;
	path->events->writable(path->owner);
	return true;
}

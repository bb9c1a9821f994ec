#include "core/loopback.h"

#include <string.h>

#include "base/util.h"

#define WRITES_PER_FRAME 16

static int loopback_room(struct path *path)
{
	(void)path;
	return WRITES_PER_FRAME;
}

static void loopback_write(struct path *path, const struct path_write *write)
{
	void *place = path->events->place(path->owner, write->channel, write->stream_offset,
					  write->length);

	/* An app may fetch a value into the buffer that it offers it from. */
	if (place)
		memmove(place, (char *)write->source->base + write->source_offset, write->length);
}

static void loopback_send(struct path *path, const void *frame, size_t length)
{
	path->events->received(path->owner, frame, length);
}

static void loopback_rest(struct path *path)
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

void loopback_init(struct path *path)
{
	static const struct path_ops ops = { .room = loopback_room,
					     .write = loopback_write,
					     .send = loopback_send,
					     .flush = loopback_rest,
					     .pin = loopback_pin,
					     .pin_budget = loopback_pin_budget,
					     .close = loopback_rest };

	*path = (struct path){ .ops = &ops,
			       .frame_bytes = PATH_FRAME_MAX_BYTES,
			       .write_max_bytes = MIB };
}

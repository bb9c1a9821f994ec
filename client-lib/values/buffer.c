#include "values/buffer.h"

#include "error.h"
#include "mapping.h"
#include "poll/poller.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The client's tree of them is under the fork lock, so that a child finds it whole. */
struct rp_value_buffer {
	struct rp_handle handle;
	const char *base;
	uint64_t length;
	_Atomic uint32_t references; /* the app's, and one for each transfer */
	_Atomic uint32_t setbacks;
	struct rp_detached detached;
};

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct rp_value_buffer *a = left, *b = right;

	if ((uintptr_t)a->base + a->length <= (uintptr_t)b->base)
		return -1;
	return (uintptr_t)b->base + b->length <= (uintptr_t)a->base;
}

/* Gives the buffer that holds the byte at @data, with a reference; or NULL. */
static struct rp_value_buffer *find(struct rp_client *client, const void *data)
{
	struct rp_value_buffer key = { .base = data, .length = 1 }, *buffer = NULL;
	struct rp_value_buffer **node;

	rp_fork_lock();
	node = tfind(&key, &client->buffers, compare);
	if (node) {
		buffer = *node;
		atomic_fetch_add(&buffer->references, 1);
	}
	rp_fork_unlock();
	return buffer;
}

void rp_value_buffer_put(struct rp_value_buffer *buffer)
{
	if (!buffer || atomic_fetch_sub(&buffer->references, 1) > 1)
		return;
	if (!rp_client_inherited(buffer->handle.client)) {
		munmap((void *)buffer->base, buffer->length);
		rp_handle_announce(&buffer->handle, RP_APP_CLOSED);
	}
	rp_detached_fini(&buffer->detached);
	rp_handle_fini(&buffer->handle);
	free(buffer);
}

struct rp_detached *rp_value_buffer_detached(struct rp_value_buffer *buffer)
{
	return &buffer->detached;
}

_Atomic uint32_t *rp_value_buffer_setbacks(struct rp_value_buffer *buffer)
{
	return &buffer->setbacks;
}

int rp_value_buffer_get(struct rp_client *client, const void *data, uint64_t length,
			struct rp_submission *submission, struct rp_value_buffer **buffer)
{
	struct rp_value_buffer *found = find(client, data);
	uint64_t offset = found ? (uint64_t)((const char *)data - found->base) : 0;

	if (!found || offset % RP_VALUE_ALIGN || length > found->length - offset) {
		rp_value_buffer_put(found);
		return rp_fail_with(
			-EINVAL,
			"%" PRIu64
			" bytes are more than a small value; put them within one buffer from this connection's rp_alloc(), at a multiple of %u bytes from its start",
			length, RP_VALUE_ALIGN);
	}
	submission->buffer_slot = found->handle.index;
	submission->offset = offset;
	*buffer = found;
	return 0;
}

/* Takes it from the app, which leaves the app's reference to the caller. */
static void unlist(struct rp_value_buffer *buffer)
{
	struct rp_client *client = buffer->handle.client;

	rp_fork_lock();
	tdelete(buffer, &client->buffers, compare);
	rp_fork_unlock();
	/* Nobody watches it, but a poller looks at whichever handle a mark names. */
	rp_poller_forget(&buffer->handle);
}

static void buffer_drop(struct rp_handle *handle)
{
	unlist((struct rp_value_buffer *)handle);
	rp_value_buffer_put((struct rp_value_buffer *)handle);
}

/* It cannot be watched. */
static const struct rp_handle_ops buffer_ops = { .drop = buffer_drop };

int rp_value_buffer_new(struct rp_client *client, uint32_t index, uint64_t length, void **data)
{
	uint64_t offset = atomic_load(&rp_client_slot(client, index)->answer);
	struct rp_value_buffer *buffer = malloc(sizeof(*buffer));
	bool listed;
	void *base;

	if (!buffer)
		return -ENOMEM;
	rp_fork_lock();
	base = rp_map_shared(client->arena_fd, offset, length, true);
	*buffer = (struct rp_value_buffer){ .base = base, .length = length, .references = 1 };
	rp_detached_init(&buffer->detached, client, base, length, offset);
	listed = base && tsearch(buffer, &client->buffers, compare);
	if (listed)
		rp_handle_init_at(&buffer->handle, &buffer_ops, client, index);
	else if (base)
		munmap(base, length);
	rp_fork_unlock();
	if (!listed) {
		free(buffer);
		return -ENOMEM;
	}
	*data = base;
	return 0;
}

void rp_free(struct rp_client *client, void *data)
{
	struct rp_value_buffer *buffer = client && data ? find(client, data) : NULL;

	if (buffer && buffer->base == data) {
		unlist(buffer);
		atomic_fetch_sub(&buffer->references, 1); /* never the last: find() took one */
	}
	rp_value_buffer_put(buffer);
}

#include "values/memory.h"

#include "error.h"
#include "fork.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The client's tree of them is under the fork lock, so that a child finds it whole. */
struct rp_memory {
	struct rp_handle handle;
	const char *base;
	uint64_t length;
	_Atomic uint32_t references; /* the app's, and one for each transfer */
};

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct rp_memory *a = left, *b = right;

	if ((uintptr_t)a->base + a->length <= (uintptr_t)b->base)
		return -1;
	return (uintptr_t)b->base + b->length <= (uintptr_t)a->base;
}

/* Gives the buffer that holds the byte at @data, with a reference; or NULL. */
static struct rp_memory *find(struct rp_client *client, const void *data)
{
	struct rp_memory key = { .base = data, .length = 1 }, *memory = NULL;
	struct rp_memory **node;

	rp_fork_lock();
	node = tfind(&key, &client->buffers, compare);
	if (node) {
		memory = *node;
		atomic_fetch_add(&memory->references, 1);
	}
	rp_fork_unlock();
	return memory;
}

void rp_memory_put(struct rp_memory *memory)
{
	if (!memory || atomic_fetch_sub(&memory->references, 1) > 1)
		return;
	if (!rp_client_inherited(memory->handle.client)) {
		munmap((void *)memory->base, memory->length);
		rp_handle_announce(&memory->handle, RP_APP_CLOSED);
	}
	rp_handle_fini(&memory->handle);
	free(memory);
}

int rp_memory_get(struct rp_client *client, const void *data, uint64_t length,
		  struct rp_request *request, struct rp_memory **memory)
{
	struct rp_memory *found = find(client, data);
	uint64_t offset = found ? (uint64_t)((const char *)data - found->base) : 0;

	if (!found || offset % RP_VALUE_ALIGN || length > found->length - offset) {
		rp_memory_put(found);
		return rp_fail_with(
			-EINVAL,
			"%" PRIu64
			" bytes are more than a small value; put them within one buffer from this connection's rp_alloc(), at a multiple of %u bytes from its start",
			length, RP_VALUE_ALIGN);
	}
	request->buffer_slot = found->handle.index;
	request->offset = offset;
	*memory = found;
	return 0;
}

/* Takes it from the app, which leaves the app's reference to the caller. */
static void unlist(struct rp_memory *memory)
{
	struct rp_client *client = memory->handle.client;

	rp_fork_lock();
	tdelete(memory, &client->buffers, compare);
	rp_fork_unlock();
	/* Nobody watches it, but a poller looks at whichever handle a mark names. */
	if (rp_client_inherited(client))
		atomic_store(&client->slots.uses[memory->handle.index].handle, NULL);
	else
		rp_poller_forget(&memory->handle);
}

static void memory_drop(struct rp_handle *handle)
{
	unlist((struct rp_memory *)handle);
	rp_memory_put((struct rp_memory *)handle);
}

/* It cannot be watched. */
static const struct rp_handle_ops memory_ops = { .drop = memory_drop };

static int memory_map(struct rp_client *client, uint32_t index, struct rp_memory *memory)
{
	uint64_t offset = atomic_load(&client->control->slots[index].answer);
	bool listed = false;

	rp_fork_lock();
	memory->base = rp_map_shared(client->arena_fd, offset, memory->length, true);
	if (memory->base) {
		listed = tsearch(memory, &client->buffers, compare);
		if (listed)
			rp_handle_init(&memory->handle, &memory_ops, client, index);
		else
			munmap((void *)memory->base, memory->length);
	}
	rp_fork_unlock();
	return listed ? 0 : -ENOMEM;
}

int rp_alloc(struct rp_client *client, size_t length, void **data)
{
	struct rp_query query = { .request = { .header.type = RP_REQUEST_OPEN,
					       .role = RP_ROLE_BUFFER,
					       .owner_uid = RP_OWN_UID,
					       .node = ".",
					       .port = "buffer",
					       .length = length },
				  .binds = true };
	struct rp_memory *memory;
	int err;

	if (!client || !data)
		return rp_fail(-EINVAL);
	memory = malloc(sizeof(*memory));
	if (!memory)
		return rp_fail(-ENOMEM);
	*memory = (struct rp_memory){ .length = length, .references = 1 };

	err = rp_query_run(client, &query, rp_patience(0, -1));
	rp_query_abandon(client, &query);
	if (!err) {
		err = memory_map(client, query.request.slot, memory);
		if (rp_fail(err))
			rp_query_undo(client, &query);
	}
	if (err)
		free(memory);
	else
		*data = (void *)memory->base;
	return err;
}

void rp_free(struct rp_client *client, void *data)
{
	struct rp_memory *memory = client && data ? find(client, data) : NULL;

	if (memory && memory->base == data) {
		unlist(memory);
		atomic_fetch_sub(&memory->references, 1); /* never the last: find() took one */
	}
	rp_memory_put(memory);
}

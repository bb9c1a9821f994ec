#include "engine/locals.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/bell.h"
#include "shm/local.h"
#include "store/descriptor.h"

/* After no more than this, what a reclaim found is still good enough. */
#define NEGLIGIBLE_BYTES (64 * KIB)

void locals_init(struct locals *locals, struct host *host, struct store *store)
{
	*locals = (struct locals){ .host = host, .store = store };
	list_init(&locals->files);
}

static void close_run(struct job *job)
{
	close(container_of(job, struct local, close)->fd);
}

static void close_done(struct job *job)
{
	free(container_of(job, struct local, close));
}

static void fence(void *context)
{
	bell_barrier(((struct local *)context)->barrier_reaches_apps);
}

static void reclaim_run(struct job *job)
{
	struct local *local = container_of(job, struct local, reclaim);

	local->emptied = local_file_reclaim(local->fd, fence, local);
}

static void reclaim_done(struct job *job)
{
	struct local *local = container_of(job, struct local, reclaim);

	local->reclaiming = false;
	if (local->released)
		local->host->submit(local->host, JOB_CLOSE, &local->close);
}

void locals_fini(struct locals *locals)
{
	list_for_each(node, &locals->files) {
		struct local *local = container_of(node, struct local, node);

		list_remove(node);
		close(local->fd);
		free(local);
	}
}

/* Takes over the stored descriptor @fd, even on failure. */
static int local_new(struct locals *locals, uint64_t id, uint32_t uid, int fd, void **file)
{
	struct local *local = malloc(sizeof(*local));

	if (!local) {
		store_remove(locals->store, STORED_LOCAL, id);
		close(fd);
		return -ENOMEM;
	}
	*local =
		(struct local){ .host = locals->host,
				.close = { .run = close_run, .done = close_done, .uid = uid },
				.reclaim = { .run = reclaim_run, .done = reclaim_done, .uid = uid },
				.fd = fd };
	list_init(&local->node);
	list_append(&locals->files, &local->node);
	*file = local;
	return 0;
}

int local_create(struct locals *locals, uint64_t id, uint64_t window_bytes, uint32_t uid,
		 uint64_t tenant_fds, void **file, struct cause *cause)
{
	int fd = local_file_create(window_bytes);
	int err;

	if (fd == -EMFILE || (fd >= 0 && !descriptor_within_budget(fd, tenant_fds))) {
		descriptor_close(fd);
		return cause_set(
			cause, -EDQUOT,
			"the daemon has no descriptor left for a local channel of this user; close some, or raise its limit on open files (LimitNOFILE=, ulimit -n)");
	}
	if (fd < 0)
		return cause_set(
			cause, fd,
			"the daemon cannot make the memory of a local channel: %s; free some, or ask for a smaller window",
			strerror(-fd));
	err = store_add(locals->store, STORED_LOCAL, id, fd, cause);
	if (err) {
		close(fd);
		return err;
	}
	if (local_new(locals, id, uid, fd, file))
		return cause_set(cause, -ENOMEM, "the daemon is out of memory; try again later");
	return 0;
}

int local_restore(struct locals *locals, uint64_t id, uint32_t uid, void **file)
{
	int fd = store_claim(locals->store, STORED_LOCAL, id);

	if (fd < 0)
		return fd;
	local_file_recover(fd);
	return local_new(locals, id, uid, fd, file);
}

/* The last close frees the rings, which can be large. It follows a reclaim that has started. */
void local_release(struct locals *locals, uint64_t id, struct local *local)
{
	store_remove(locals->store, STORED_LOCAL, id);
	list_remove(&local->node);
	local->released = true;
	if (!local->reclaiming || locals->host->withdraw(locals->host, JOB_LOCAL, &local->reclaim))
		locals->host->submit(locals->host, JOB_CLOSE, &local->close);
}

/* Punching holes is slow, and takes a lock on the file that either app can hold. */
bool local_reclaim(struct locals *locals, struct local *local, bool barrier_reaches_apps)
{
	struct local_offsets offsets;
	uint64_t written;
	bool stayed_empty;

	if (local->reclaiming)
		return false;
	local_file_inspect(local->fd, &offsets);
	written = offsets.head[0] + offsets.head[1];
	stayed_empty = local->emptied && written - local->heads_sum < NEGLIGIBLE_BYTES;

	local->heads_sum = written;
	local->barrier_reaches_apps = barrier_reaches_apps;
	local->reclaiming = true;
	locals->host->submit(locals->host, JOB_LOCAL, &local->reclaim);
	return stayed_empty;
}

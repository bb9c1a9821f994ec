#include "values/detached.h"

#include "error.h"
#include "mapping.h"
#include "ring/end.h"
#include "slots.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct rp_unsettled {
	uint32_t index;
	bool owns_slot; /* the app has closed the transfer */
	struct rp_range range;
	LIST_ENTRY(rp_unsettled) node;
};

static uint64_t page_bytes(void)
{
	return (uint64_t)sysconf(_SC_PAGESIZE);
}

static uint64_t end_of(struct rp_range range)
{
	return range.offset + range.length;
}

static struct rp_range range_between(uint64_t start, uint64_t end)
{
	return (struct rp_range){ start, end > start ? end - start : 0 };
}

static uint64_t page_floor(uint64_t offset)
{
	return offset - offset % page_bytes();
}

static uint64_t page_ceiling(uint64_t offset)
{
	return page_floor(offset + page_bytes() - 1);
}

static struct rp_range pages_around(struct rp_range range)
{
	return range_between(page_floor(range.offset), page_ceiling(end_of(range)));
}

static struct rp_range pages_within(struct rp_range range)
{
	return range_between(page_ceiling(range.offset), page_floor(end_of(range)));
}

static bool is_detached(const struct rp_detached *detached, uint64_t offset)
{
	uint64_t page = offset / page_bytes();

	return detached->pages[page / CHAR_BIT] >> page % CHAR_BIT & 1;
}

static void flip(struct rp_detached *detached, struct rp_range pages)
{
	uint64_t end = end_of(pages) / page_bytes();

	for (uint64_t page = pages.offset / page_bytes(); page < end; page++)
		detached->pages[page / CHAR_BIT] ^= 1U << page % CHAR_BIT;
}

/* Calls @act for each longest part of @range that is detached, or that is not. */
static int for_each_run(struct rp_detached *detached, struct rp_range range, bool wanted,
			int (*act)(struct rp_detached *detached, struct rp_range run))
{
	int err = 0;

	for (uint64_t start = range.offset, end; !err && start < end_of(range); start = end) {
		bool kind = is_detached(detached, start);

		for (end = start; end < end_of(range) && is_detached(detached, end) == kind;)
			end = rp_min(page_floor(end) + page_bytes(), end_of(range));
		if (kind == wanted)
			err = act(detached, range_between(start, end));
	}
	return err;
}

/* Moves the mapping @fresh over @pages, in one step that leaves them alone if it fails. */
static int replace(struct rp_detached *detached, struct rp_range pages, void *fresh)
{
	if (mremap(fresh, pages.length, pages.length, MREMAP_MAYMOVE | MREMAP_FIXED,
		   detached->base + pages.offset) == MAP_FAILED) {
		munmap(fresh, pages.length);
		return -ENOMEM;
	}
	flip(detached, pages);
	return 0;
}

/* Puts a private mapping of @fd at @pages, or an anonymous one for -1. */
static int map_private(struct rp_detached *detached, struct rp_range pages, int fd)
{
	void *fresh;

	rp_fork_lock();
	fresh = mmap(NULL, pages.length, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd,
		     fd < 0 ? 0 : (off_t)(detached->file_offset + pages.offset));
	if (fresh != MAP_FAILED)
		madvise(fresh, pages.length, MADV_DONTFORK);
	rp_fork_unlock();
	return fresh == MAP_FAILED ? -ENOMEM : replace(detached, pages, fresh);
}

static int detach_blank(struct rp_detached *detached, struct rp_range pages)
{
	return map_private(detached, pages, -1);
}

/* The kernel copies each page at its first write, so no write of another thread is lost. */
static int detach_copy(struct rp_detached *detached, struct rp_range pages)
{
	int err = map_private(detached, pages, detached->client->arena_fd);

	for (uint64_t at = pages.offset; !err && at < end_of(pages); at += page_bytes()) {
		volatile _Atomic char *byte = (volatile _Atomic char *)(detached->base + at);
		char value = 0;

		/* An atomic addition of zero may be compiled to a load. */
		while (!atomic_compare_exchange_weak(byte, &value, value))
			;
	}
	return err;
}

/* Copies @run to the shared pages. Returns a mapping of those, or NULL. */
static char *write_back(struct rp_detached *detached, struct rp_range run)
{
	struct rp_range pages = pages_around(run);
	char *shared;

	rp_fork_lock();
	shared = rp_map_shared(detached->client->arena_fd, detached->file_offset + pages.offset,
			       pages.length, true);
	rp_fork_unlock();
	if (shared)
		memcpy(shared + (run.offset - pages.offset), detached->base + run.offset,
		       run.length);
	return shared;
}

static int attach(struct rp_detached *detached, struct rp_range pages)
{
	char *shared = write_back(detached, pages);

	return shared ? replace(detached, pages, shared) : -ENOMEM;
}

static int copy_out(struct rp_detached *detached, struct rp_range run)
{
	char *shared = write_back(detached, run);

	if (!shared)
		return -ENOMEM;
	munmap(shared, pages_around(run).length);
	return 0;
}

static int copy_in(struct rp_detached *detached, struct rp_range run)
{
	while (run.length) {
		ssize_t count = pread(detached->client->arena_fd, detached->base + run.offset,
				      run.length, (off_t)(detached->file_offset + run.offset));

		if (count <= 0)
			return -EIO;
		run = range_between(run.offset + (uint64_t)count, end_of(run));
	}
	return 0;
}

void rp_detached_init(struct rp_detached *detached, struct rp_client *client, void *base,
		      uint64_t length, uint64_t file_offset)
{
	*detached = (struct rp_detached){ .client = client,
					  .base = base,
					  .length = length,
					  .file_offset = file_offset,
					  .lock = PTHREAD_MUTEX_INITIALIZER };
}

static void unsettled_free(struct rp_detached *detached, struct rp_unsettled *unsettled)
{
	if (unsettled->owns_slot && !rp_client_inherited(detached->client))
		rp_slots_abandon(detached->client, unsettled->index);
	LIST_REMOVE(unsettled, node);
	free(unsettled);
}

void rp_detached_fini(struct rp_detached *detached)
{
	struct rp_unsettled *unsettled, *next;

	for (unsettled = LIST_FIRST(&detached->unsettled); unsettled; unsettled = next) {
		next = LIST_NEXT(unsettled, node);
		unsettled_free(detached, unsettled);
	}
	free(detached->pages);
}

int rp_detached_add(struct rp_detached *detached, uint32_t index, struct rp_range range,
		    bool keep_bytes)
{
	struct rp_unsettled *unsettled = malloc(sizeof(*unsettled));
	int err;

	pthread_mutex_lock(&detached->lock);
	if (!detached->pages)
		detached->pages = calloc(detached->length / page_bytes() / CHAR_BIT + 1, 1);
	err = unsettled && detached->pages ? 0 : -ENOMEM;
	if (!err && !keep_bytes)
		err = for_each_run(detached, pages_within(range), false, detach_blank);
	if (!err)
		err = for_each_run(detached, pages_around(range), false, detach_copy);
	if (!err) {
		*unsettled = (struct rp_unsettled){ .index = index, .range = range };
		LIST_INSERT_HEAD(&detached->unsettled, unsettled, node);
	} else {
		free(unsettled);
	}
	pthread_mutex_unlock(&detached->lock);
	return err;
}

bool rp_detached_keep_slot(struct rp_detached *detached, uint32_t index)
{
	struct rp_unsettled *unsettled;

	pthread_mutex_lock(&detached->lock);
	unsettled = LIST_FIRST(&detached->unsettled);
	while (unsettled && unsettled->index != index)
		unsettled = LIST_NEXT(unsettled, node);
	if (unsettled)
		unsettled->owns_slot = true;
	pthread_mutex_unlock(&detached->lock);
	return unsettled;
}

/* Forgets the transfers that have settled. Returns the slot of one in @range that has not. */
static struct rp_slot *find_unsettled(struct rp_detached *detached, struct rp_range range)
{
	struct rp_unsettled *unsettled, *next;

	for (unsettled = LIST_FIRST(&detached->unsettled); unsettled; unsettled = next) {
		struct rp_slot *slot = rp_client_slot(detached->client, unsettled->index);

		next = LIST_NEXT(unsettled, node);
		if (atomic_load(&slot->progress) & RP_PROGRESS_QUIET)
			unsettled_free(detached, unsettled);
		else if (unsettled->range.offset < end_of(range) &&
			 range.offset < end_of(unsettled->range))
			return slot;
	}
	return NULL;
}

/* Returns 0, -ENOMEM, or -EAGAIN with the slot to wait for in *@awaited. */
static int try_lend(struct rp_detached *detached, struct rp_range range, struct rp_slot **awaited)
{
	int err;

	pthread_mutex_lock(&detached->lock);
	*awaited = find_unsettled(detached, range);
	err = *awaited ? -EAGAIN : for_each_run(detached, pages_within(range), true, attach);
	if (!err)
		err = for_each_run(detached, range, true, copy_out);
	pthread_mutex_unlock(&detached->lock);
	return err;
}

int rp_detached_lend(struct rp_detached *detached, struct rp_range range,
		     struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = detached->client };
	struct rp_slot *awaited;
	int err;

	if (rp_likely(!detached->pages))
		return 0;
	while ((err = try_lend(detached, range, &awaited)) == -EAGAIN &&
	       !(err = rp_waiter_wait_within(&waiter, &awaited->in.head_bell, limit)))
		;
	if (err != limit.expiry)
		return rp_fail(err);
	return rp_fail_with(
		limit.deadline_ns ? err : -EBUSY,
		"ringpostd has not let go of this memory since an earlier transfer was given up; check that it runs on both nodes, or use another buffer");
}

int rp_detached_collect(struct rp_detached *detached, struct rp_range range)
{
	int err;

	if (rp_likely(!detached->pages))
		return 0;
	pthread_mutex_lock(&detached->lock);
	err = for_each_run(detached, range, true, copy_in);
	pthread_mutex_unlock(&detached->lock);
	return err;
}

#include "engine/regions.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "shm/memfd.h"

/* The loop itself fills no more than this, unless the rest could fail. */
#define POPULATE_ON_LOOP_MAX_BYTES (256 * KIB)

struct region_job {
	struct job job;
	struct regions *regions;
	struct arena *arena;
	struct region *region;
	void *base;
	uint64_t offset, bytes, kept_offset, kept_bytes;
};

static bool overcommit_is_off(void)
{
	int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
	bool off = true;
	char mode;

	if (fd < 0)
		return true;
	if (read(fd, &mode, 1) == 1)
		off = mode == '2';
	close(fd);
	return off;
}

void regions_init(struct regions *regions, struct host *host, struct rdma *rdma, bool huge_pages,
		  void (*released)(struct region *region))
{
	*regions = (struct regions){
		.host = host,
		.placement = { .numa_node = -1, .huge_pages = huge_pages },
		.strict = overcommit_is_off(),
		.released = released,
	};
	if (rdma)
		regions_gain_rdma(regions, rdma);
}

void regions_gain_rdma(struct regions *regions, struct rdma *rdma)
{
	regions->rdma = rdma;
	regions->placement.numa_node = rdma_numa_node(rdma);
}

static void populate_run(struct job *job)
{
	struct region_job *work = container_of(job, struct region_job, job);

	memfd_populate(work->arena->fd, work->offset, work->base, work->bytes);
}

static void populate_done(struct job *job)
{
	free(container_of(job, struct region_job, job));
}

/* The lane keeps order, so the job ends before the region can be released. */
static int region_populate(struct regions *regions, struct arena *arena, void *base,
			   uint64_t offset, uint64_t bytes)
{
	struct region_job *work;

	if (regions->strict || bytes <= POPULATE_ON_LOOP_MAX_BYTES)
		return memfd_populate(arena->fd, offset, base, bytes);
	work = malloc(sizeof(*work));
	if (!work)
		return -ENOMEM;
	*work = (struct region_job){ .job = { .run = populate_run, .done = populate_done },
				     .arena = arena,
				     .base = base,
				     .offset = offset,
				     .bytes = bytes };
	regions->host->submit(regions->host, JOB_MEMORY, &work->job);
	return 0;
}

int region_map(struct regions *regions, struct arena *arena, struct region *region, uint64_t offset,
	       bool fresh)
{
	void *base;
	int err = arena_map(arena, offset, region->length, &regions->placement, &base);

	if (err)
		return err;
	err = fresh ? region_populate(regions, arena, base, offset, region->length) : 0;
	if (err) {
		memfd_punch(arena->fd, offset, region->length);
		arena_unmap(arena, offset);
		return err;
	}
	region->base = base;
	return 0;
}

static void release_run(struct job *job)
{
	struct region_job *work = container_of(job, struct region_job, job);
	uint64_t kept_end = work->kept_offset + work->kept_bytes;

	memfd_punch(work->arena->fd, work->offset, work->kept_offset);
	memfd_punch(work->arena->fd, work->offset + kept_end, work->bytes - kept_end);
}

static void release_done(struct job *job)
{
	struct region_job *work = container_of(job, struct region_job, job);

	if (!work->kept_bytes)
		arena_unmap(work->arena, work->offset);
	work->regions->released(work->region);
	free(work);
}

void region_release(struct regions *regions, struct arena *arena, struct region *region,
		    uint64_t offset, uint64_t kept_offset, uint64_t kept_bytes)
{
	struct region_job *work;

	/* There is no way to fail, and the jobs that are running give memory back. */
	while (!(work = malloc(sizeof(*work))))
		usleep(1000);
	*work = (struct region_job){ .job = { .run = release_run, .done = release_done },
				     .regions = regions,
				     .arena = arena,
				     .region = region,
				     .offset = offset,
				     .bytes = region->length,
				     .kept_offset = kept_offset,
				     .kept_bytes = kept_bytes };
	if (regions->rdma)
		rdma_unpin(regions->rdma, region);
	regions->host->submit(regions->host, JOB_MEMORY, &work->job);
}

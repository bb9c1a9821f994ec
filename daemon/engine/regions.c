#include "engine/regions.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/memfd.h"
#include "shm/pages.h"

/* The loop itself fills no more than this, unless the rest could fail with nobody to tell. */
#define FILL_ON_LOOP_MAX_BYTES (64 * KIB)
/* What a job fills or punches in one turn. It is a huge page, so that none is split. */
#define PIECE_BYTES (2 * MIB)
/* Of the slabs of one buffer. */
#define MAPPED_AT_ONCE_MAX 64

struct region_job {
	struct job job;
	struct regions *regions;
	struct arena *arena;
	struct region *region;
	char *base;
	uint64_t offset, bytes, kept_offset, kept_bytes;
	uint64_t done_bytes;
	int err;
	struct region_job *release; /* of a fill: what waits for its last piece */
};

static struct region_job *work_of(struct job *job)
{
	return container_of(job, struct region_job, job);
}

static void submit(struct region_job *work, enum job_lane lane)
{
	struct host *host = work->regions->host;

	host->submit(host, lane, &work->job);
}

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

static void fill_run(struct job *job)
{
	struct region_job *work = work_of(job);
	uint64_t bytes = min_u64(work->bytes - work->done_bytes, PIECE_BYTES);

	work->err = pages_fault_in(work->base + work->done_bytes, bytes);
	work->done_bytes += bytes;
	job->again = !work->err && work->done_bytes < work->bytes;
}

static void fill_done(struct job *job)
{
	struct region_job *work = work_of(job);

	if (work->release) {
		submit(work->release, JOB_MEMORY);
	} else {
		work->region->filling = NULL;
		work->region->fill_result = work->regions->strict ? work->err : 0;
	}
	free(work);
}

static int region_fill(struct regions *regions, struct region *region)
{
	struct region_job *work;

	if (region->length <= FILL_ON_LOOP_MAX_BYTES ||
	    (regions->strict && !region->fill_is_awaited))
		return pages_fault_in(region->base, region->length);
	work = malloc(sizeof(*work));
	if (!work)
		return -ENOMEM;
	*work = (struct region_job){
		.job = { .run = fill_run, .done = fill_done, .uid = region->uid },
		.regions = regions,
		.region = region,
		.base = region->base,
		.bytes = region->length,
	};
	region->filling = work;
	region->fill_result = regions->strict ? -EINPROGRESS : 0;
	submit(work, JOB_FILL);
	return 0;
}

int region_map(struct regions *regions, struct arena *arena, struct region *region, uint64_t offset,
	       bool fresh)
{
	int err;

	if (region->followers)
		arena_prepare(arena, offset, min_u64(region->followers + 1, MAPPED_AT_ONCE_MAX),
			      &regions->placement);
	err = arena_map(arena, offset, region->length, &regions->placement, &region->base);
	return err || !fresh ? err : region_fill(regions, region);
}

static void unmap_run(struct job *job)
{
	munmap(work_of(job)->base, RP_CHUNK_MAX_BYTES);
}

static void unmap_done(struct job *job)
{
	free(work_of(job));
}

static void release_run(struct job *job)
{
	struct region_job *work = work_of(job);
	uint64_t from = work->done_bytes, to;

	if (from == work->kept_offset)
		from += work->kept_bytes;
	to = min_u64(from - from % PIECE_BYTES + PIECE_BYTES,
		     from < work->kept_offset ? work->kept_offset : work->bytes);
	memfd_punch(work->arena->fd, work->offset + from, to - from);
	work->done_bytes = to;
	job->again = to < work->bytes;
}

static void release_done(struct job *job)
{
	struct region_job *work = work_of(job);

	work->base = work->kept_bytes ? NULL : arena_leave(work->arena, work->offset);
	work->regions->released(work->region);
	if (!work->base) {
		free(work);
		return;
	}
	work->job = (struct job){ .run = unmap_run, .done = unmap_done, .uid = job->uid };
	submit(work, JOB_CLOSE);
}

/* Returns the fill of @region if a piece of it is under way, which is then its last. */
static struct region_job *stop_filling(struct regions *regions, struct region *region)
{
	struct region_job *fill = region->filling;

	region->filling = NULL;
	if (!fill || !regions->host->withdraw(regions->host, JOB_FILL, &fill->job))
		return fill;
	free(fill);
	return NULL;
}

void region_release(struct regions *regions, struct arena *arena, struct region *region,
		    uint64_t offset, uint64_t kept_offset, uint64_t kept_bytes)
{
	struct region_job *fill = stop_filling(regions, region), *work;

	/* There is no way to fail, and the jobs that are running give memory back. */
	while (!(work = malloc(sizeof(*work))))
		usleep(1000);
	*work = (struct region_job){
		.job = { .run = release_run, .done = release_done, .uid = region->uid },
		.regions = regions,
		.arena = arena,
		.region = region,
		.offset = offset,
		.bytes = region->length,
		.kept_offset = kept_offset,
		.kept_bytes = kept_bytes,
	};
	if (regions->rdma)
		rdma_unpin(regions->rdma, region);
	if (fill)
		fill->release = work;
	else
		submit(work, JOB_MEMORY);
}

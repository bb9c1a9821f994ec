#include "mapping.h"

#include "ring/end.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Smaller rings share a mapping of this size, or many channels would use up vm.max_map_count. */
#define ARENA_MAPPING_MIN_BYTES (UINT64_C(1) << 20)
/* The way to a local ring takes no more than this part of `ulimit -v` from other threads. */
#define STEPS_IN_LIMIT 64

/* The client's tree of them is under the fork lock, so that a child finds it whole. */
struct arena_mapping {
	uint64_t offset, bytes;
	unsigned char *base;
	uint32_t users;
	struct rp_client *client;
};

void *rp_map_shared(int fd, uint64_t offset, uint64_t bytes, bool writable)
{
	void *base = mmap(NULL, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
			  fd, (off_t)offset);

	if (base == MAP_FAILED)
		return NULL;
	if (madvise(base, bytes, MADV_DONTFORK)) {
		munmap(base, bytes);
		errno = ENOMEM;
		return NULL;
	}
	/* A core dump would otherwise fill in every hole. */
	madvise(base, bytes, MADV_DONTDUMP);
	return base;
}

static size_t page_bytes(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

void *rp_control_map(struct rp_client *client, uint64_t offset, uint64_t bytes)
{
	uint64_t within = offset % page_bytes();
	unsigned char *base;

	rp_fork_lock();
	base = rp_map_shared(client->arena_fd, offset - within, within + bytes, true);
	rp_fork_unlock();
	return base ? base + within : NULL;
}

void rp_control_unmap(struct rp_client *client, void *start, uint64_t bytes)
{
	uint64_t within = (uintptr_t)start % page_bytes();

	if (start && !rp_client_inherited(client))
		munmap((unsigned char *)start - within, within + bytes);
}

static int compare(const void *left, const void *right)
{
	const struct arena_mapping *a = left, *b = right;

	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static struct arena_mapping range_of(uint64_t chunk_id)
{
	const uint64_t mask = ARENA_MAPPING_MIN_BYTES - 1;
	uint64_t start = rp_chunk_offset(chunk_id) & ~mask;
	uint64_t end = (rp_chunk_offset(chunk_id) + rp_chunk_bytes(chunk_id) + mask) & ~mask;

	return (struct arena_mapping){ .offset = start, .bytes = end - start };
}

static void arena_mapping_free(void *node)
{
	struct arena_mapping *mapping = node;

	if (mapping->base && !rp_client_inherited(mapping->client))
		munmap(mapping->base, mapping->bytes);
	free(mapping);
}

static struct arena_mapping *arena_mapping_get(struct rp_client *client, struct arena_mapping range,
					       bool writable)
{
	struct arena_mapping **node = tfind(&range, &client->ring_mappings, compare), *mapping;

	if (node)
		return *node;
	mapping = malloc(sizeof(*mapping));
	if (!mapping)
		return NULL;
	*mapping = range;
	mapping->client = client;
	mapping->base = rp_map_shared(client->arena_fd, range.offset, range.bytes, writable);
	/* The first of each area stays, so that a short-lived channel costs no system call. */
	mapping->users =
		range.offset % RP_AREA_BYTES == 0 && range.bytes == ARENA_MAPPING_MIN_BYTES;
	if (mapping->base && tsearch(mapping, &client->ring_mappings, compare))
		return mapping;
	arena_mapping_free(mapping);
	return NULL;
}

int rp_arena_map_ring(struct rp_client *client, uint64_t chunk_id, bool writable,
		      unsigned char **base)
{
	uint64_t offset = rp_chunk_offset(chunk_id);
	uint64_t area = writable ? RP_SOURCE_AREA : RP_RECEIVE_AREA;
	struct arena_mapping *mapping;

	if (offset - area >= RP_AREA_BYTES ||
	    rp_chunk_bytes(chunk_id) > RP_CHUNK_MAX_BYTES - offset % RP_CHUNK_MAX_BYTES)
		return -EPROTO;
	rp_fork_lock();
	mapping = arena_mapping_get(client, range_of(chunk_id), writable);
	if (mapping) {
		mapping->users++;
		*base = mapping->base + (offset - mapping->offset);
	}
	rp_fork_unlock();
	return mapping ? 0 : -ENOMEM;
}

void rp_arena_unmap_ring(struct rp_client *client, uint64_t chunk_id)
{
	struct arena_mapping range = range_of(chunk_id), **node, *unused = NULL;

	rp_fork_lock();
	node = tfind(&range, &client->ring_mappings, compare);
	if (node && !--(*node)->users) {
		unused = *node;
		tdelete(&range, &client->ring_mappings, compare);
	}
	rp_fork_unlock();
	if (unused)
		arena_mapping_free(unused);
}

void rp_arena_unmap_rings(struct rp_client *client)
{
	tdestroy(client->ring_mappings, arena_mapping_free);
	client->ring_mappings = NULL;
}

/* With an old size of 0, mremap() leaves a shared mapping in place and makes another. */
static void *copy_first_page(void *mapping)
{
	return mremap(mapping, 0, page_bytes(), MREMAP_MAYMOVE);
}

bool rp_can_copy_mappings(struct rp_client *client)
{
	void *copy = copy_first_page(client->control);

	if (copy == MAP_FAILED)
		return errno == ENOMEM;
	munmap(copy, page_bytes());
	return true;
}

static size_t file_mapping_bytes(const struct rp_client *client)
{
	return client->maps_whole_files ? RP_LOCAL_FILE_BYTES : RP_LOCAL_START_BYTES;
}

int rp_local_map_file(struct rp_client *client, int fd, struct rp_local_file **file)
{
	struct stat status;

	if (fstat(fd, &status) || (uint64_t)status.st_size != RP_LOCAL_FILE_BYTES)
		return -EPROTO;
	*file = rp_map_shared(fd, 0, file_mapping_bytes(client), true);
	if (!*file)
		return -ENOMEM;
	madvise(*file, file_mapping_bytes(client), MADV_NOHUGEPAGE);
	return 0;
}

void rp_local_unmap_file(struct rp_client *client, struct rp_local_file *file)
{
	munmap(file, file_mapping_bytes(client));
}

/* A power of two, and no less than @least. */
static uint64_t longest_step(uint64_t least)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };
	uint64_t step = RP_LOCAL_FILE_BYTES;

	getrlimit(RLIMIT_AS, &limit);
	while (step > least && step > limit.rlim_cur / STEPS_IN_LIMIT)
		step /= 2;
	return step;
}

/* Moves the mapping of one page at *@page on through its file, by @distance. */
static bool step_forward(unsigned char **page, uint64_t distance)
{
	unsigned char *grown = mremap(*page, page_bytes(), distance + page_bytes(), MREMAP_MAYMOVE);

	if (grown == MAP_FAILED)
		return false;
	munmap(grown, distance);
	*page = grown + distance;
	return true;
}

/*
 * The file's descriptor is long closed, since a process may have far fewer of those than channels.
 * So a copy of the header's mapping walks to the ring: it grows at its end, and drops its start.
 * It keeps the header's advice, and touches no page on its way.
 */
int rp_local_map_ring(struct rp_local_file *file, uint64_t chunk_id, unsigned char **base)
{
	uint64_t left = rp_chunk_offset(chunk_id), bytes = rp_chunk_bytes(chunk_id);
	unsigned char *page = copy_first_page(file), *ring = MAP_FAILED;
	uint64_t step = longest_step(bytes);

	if (page == MAP_FAILED)
		return -ENOMEM;
	/* After mlockall(), growing would fill every hole. */
	munlock(page, page_bytes());
	while (left && step >= bytes) {
		if (step_forward(&page, rp_min(step, left)))
			left -= rp_min(step, left);
		else
			step /= 2;
	}
	if (!left)
		ring = mremap(page, page_bytes(), bytes, MREMAP_MAYMOVE);
	if (ring == MAP_FAILED) {
		munmap(page, page_bytes());
		return -ENOMEM;
	}
	*base = ring;
	return 0;
}

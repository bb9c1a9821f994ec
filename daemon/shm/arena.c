#include "shm/arena.h"

#include <errno.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/memfd.h"
#include "shm/pages.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define NUMA_NODES_MAX 1024
#define LONG_BITS (sizeof(long) * CHAR_BIT)

struct mapping {
	struct list node;
	struct table_entry by_index;
	uint64_t ranges;
	char *base;
};

int arena_create(struct arena *arena)
{
	int fd = memfd_new("ringpost-arena", RP_ARENA_BYTES);
	int err = fd < 0 ? fd : arena_open(arena, fd);

	if (err)
		return err;
	err = pages_fault_in(arena->control, offsetof(struct rp_control_area, doorbells));
	if (err)
		arena_fini(arena);
	return err;
}

int arena_open(struct arena *arena, int fd)
{
	struct rp_control_area *control = NULL;
	struct stat status;
	int err = -EBADMSG;

	if (!fstat(fd, &status) && (uint64_t)status.st_size == RP_ARENA_BYTES) {
		control = memfd_map(fd, 0, sizeof(*control));
		err = -ENOMEM;
	}
	if (!control) {
		close(fd);
		return err;
	}
	*arena = (struct arena){ .fd = fd, .control = control };
	list_init(&arena->mappings);
	return 0;
}

/* Returns its address, which is still mapped. */
static void *mapping_forget(struct arena *arena, struct mapping *mapping)
{
	void *base = mapping->base;

	table_remove(&arena->mappings_by_index, &mapping->by_index);
	list_remove(&mapping->node);
	free(mapping);
	return base;
}

void arena_fini(struct arena *arena)
{
	if (!arena->control)
		return;
	list_for_each(node, &arena->mappings)
		munmap(mapping_forget(arena, container_of(node, struct mapping, node)),
		       RP_CHUNK_MAX_BYTES);
	munmap(arena->control, sizeof(*arena->control));
	hole_cover_fini(&arena->cover);
	close(arena->fd);
	arena->control = NULL;
}

static struct mapping *mapping_find(struct arena *arena, uint64_t index)
{
	struct table_entry *entry = table_find(&arena->mappings_by_index, index, 0);

	return entry ? container_of(entry, struct mapping, by_index) : NULL;
}

/* The policy belongs to the file, so it also holds for pages that the app touches first. */
static void prefer_node(void *base, uint64_t bytes, int node)
{
	unsigned long mask[NUMA_NODES_MAX / LONG_BITS] = { 0 };

	if (node < 0 || node >= NUMA_NODES_MAX)
		return;
	mask[node / LONG_BITS] = 1UL << (node % LONG_BITS);
	syscall(SYS_mbind, base, bytes, MPOL_PREFERRED, mask, NUMA_NODES_MAX + 1, 0);
}

static bool mapping_add(struct arena *arena, uint64_t index, char *base)
{
	struct mapping *mapping = calloc(1, sizeof(*mapping));

	if (!mapping)
		return false;
	mapping->base = base;
	table_insert(&arena->mappings_by_index, &mapping->by_index, index, 0);
	list_init(&mapping->node);
	list_append(&arena->mappings, &mapping->node);
	return true;
}

void arena_prepare(struct arena *arena, uint64_t offset, uint64_t count,
		   const struct placement *placement)
{
	uint64_t first = offset / RP_CHUNK_MAX_BYTES, missing = 0;
	char *base;

	while (missing < count && !mapping_find(arena, first + missing))
		missing++;
	base = missing ? memfd_map(arena->fd, first * RP_CHUNK_MAX_BYTES,
				   missing * RP_CHUNK_MAX_BYTES)
		       : NULL;
	if (!base)
		return;
	prefer_node(base, missing * RP_CHUNK_MAX_BYTES, placement->numa_node);
	for (uint64_t i = 0; i < missing; i++, base += RP_CHUNK_MAX_BYTES)
		if (!mapping_add(arena, first + i, base))
			munmap(base, RP_CHUNK_MAX_BYTES);
}

int arena_map(struct arena *arena, uint64_t offset, uint64_t bytes,
	      const struct placement *placement, void **base)
{
	uint64_t index = offset / RP_CHUNK_MAX_BYTES, within = offset % RP_CHUNK_MAX_BYTES;
	struct mapping *mapping;

	if (offset < RP_SOURCE_AREA || offset >= RP_ARENA_BYTES ||
	    bytes > RP_CHUNK_MAX_BYTES - within)
		return -EINVAL;
	arena_prepare(arena, offset, 1, placement);
	mapping = mapping_find(arena, index);
	if (!mapping)
		return -ENOMEM;
	mapping->ranges++;
	*base = mapping->base + within;

	/* A huge page under a smaller range would be memory that nobody is charged for. */
	if (placement->huge_pages)
		madvise(*base, bytes, bytes >= HUGE_PAGE_BYTES ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return 0;
}

void *arena_leave(struct arena *arena, uint64_t offset)
{
	struct mapping *mapping = mapping_find(arena, offset / RP_CHUNK_MAX_BYTES);

	return mapping && !--mapping->ranges ? mapping_forget(arena, mapping) : NULL;
}

bool arena_holds(struct arena *arena, const void *address)
{
	if (!arena->control)
		return false;
	list_for_each(node, &arena->mappings)
		if ((uintptr_t)address - (uintptr_t)container_of(node, struct mapping, node)->base <
		    RP_CHUNK_MAX_BYTES)
			return true;
	return (uintptr_t)address - (uintptr_t)arena->control < sizeof(*arena->control);
}

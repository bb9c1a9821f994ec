/* The daemon's view of the memory that it shares with one client (internal/layout.h). */
#ifndef SHM_ARENA_H
#define SHM_ARENA_H

#include "base/list.h"
#include "base/table.h"
#include "internal/layout.h"
#include "shm/holes.h"

struct arena {
	int fd;
	struct rp_control_area *control;
	struct list mappings; /* each of RP_CHUNK_MAX_BYTES, at a multiple of that */
	struct table mappings_by_index;
	struct hole_cover cover;
};

/* Where the pages of a range should come from. Both are wishes. */
struct placement {
	int numa_node; /* -1 for any */
	bool huge_pages;
};

int arena_create(struct arena *arena);
/* Takes over @fd, even on failure. */
int arena_open(struct arena *arena, int fd);
/* May free many pages, and so take long. Any thread. */
void arena_fini(struct arena *arena);

/* Makes @count mappings from @offset on in one call, so that arena_map() need not. It may fail. */
void arena_prepare(struct arena *arena, uint64_t offset, uint64_t count,
		   const struct placement *placement);
/* Gives the address of a range within one mapping, which stays until its last arena_leave(). */
int arena_map(struct arena *arena, uint64_t offset, uint64_t bytes,
	      const struct placement *placement, void **base);
/* If that was the last range of its mapping, returns that address, for the caller to unmap. */
void *arena_leave(struct arena *arena, uint64_t offset);

/* Whether @address lies in a part that is mapped. */
bool arena_holds(struct arena *arena, const void *address);

#endif

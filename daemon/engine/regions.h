/* Gives memory to the regions of the core, and takes it back, without holding up the loop. */
#ifndef ENGINE_REGIONS_H
#define ENGINE_REGIONS_H

#include "rdma/rdma.h"
#include "shm/arena.h"

struct regions {
	struct host *host;
	struct rdma *rdma; /* or NULL */
	struct placement placement;
	bool strict; /* the kernel does not overcommit, so a page fault can fail */
	void (*released)(struct region *region);
};

void regions_init(struct regions *regions, struct host *host, struct rdma *rdma, bool huge_pages,
		  void (*released)(struct region *region));
/* For a node that had no RDMA at first. Memory that is in use already stays where it is. */
void regions_gain_rdma(struct regions *regions, struct rdma *rdma);

/*
 * These serve the core_ops of the same names. No job may be outstanding when a region is freed
 * without having been released.
 */
int region_map(struct regions *regions, struct arena *arena, struct region *region, uint64_t offset,
	       bool fresh);
void region_release(struct regions *regions, struct arena *arena, struct region *region,
		    uint64_t offset, uint64_t kept_offset, uint64_t kept_bytes);

#endif

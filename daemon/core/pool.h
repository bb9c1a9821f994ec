/*
 * One client's slabs: ranges of its arena, each one region, cut into chunks of one size.
 * A chunk is named by its place (internal/window.h).
 */
#ifndef CORE_POOL_H
#define CORE_POOL_H

#include "core/core.h"

#define POOL_PAGE_BYTES (4 * KIB)

struct slab {
	struct saved_slab saved;
	uint32_t cell;
	struct client *client;
	struct region region;
	struct list node;      /* in pool->slabs, by file offset */
	struct list open_node; /* in pool->open_slabs, while it has a chunk to give */
	struct table_entry by_offset;
	struct charge charge;
	uint64_t taken, dirty; /* a bit for each chunk: in use; may hold old bytes */
	bool releasing, dying; /* a region_release() is outstanding; and that keeps nothing */
};

struct pool {
	struct list slabs[2], open_slabs; /* @slabs and @bytes are by enum region_use */
	uint64_t bytes[2];		  /* of the arena's address range */
	uint32_t slab_count;
};

struct chunk_request {
	enum region_use use;
	uint64_t bytes; /* a power of two, from a page to a pane */
	bool elastic;	/* must leave room for the floors of new channels */
	uint64_t group;
	struct tenant *payer; /* of a new slab */
	struct path *path;    /* if not NULL, the chunk must be usable on it */
};

/* The end of core_ops.region_release(). */
void pool_region_released(struct region *region);

/* For the rest of the core. */

void pool_init(struct pool *pool);
void pool_destroy(struct pool *pool);

/* Elastic chunks leave a quarter of each budget to the floors of new channels. */
static inline uint64_t pool_elastic_part(uint64_t budget)
{
	return budget - budget / 4;
}

/* Whether the limit of @payer refuses an elastic chunk of @bytes, and is tighter than the node's.
 */
bool pool_own_limit_binds(const struct tenant *payer, struct path *path, uint64_t bytes);

/* Gives a zeroed chunk, or -EDQUOT or -ENOMEM. */
int pool_take(struct client *client, const struct chunk_request *request, uint64_t *place,
	      struct cause *cause);
/* The same for @count whole panes in a row, each a chunk. @place is the first. */
int pool_take_panes(struct client *client, const struct chunk_request *request, uint64_t count,
		    uint64_t *place, struct cause *cause);
/* No saved record may name @place any more, and no path may touch it. */
void pool_give(struct client *client, uint64_t place);
/* Gives back what it can of a chunk that will only be read, and only within this file range. */
void pool_trim(struct client *client, uint64_t place, uint64_t file_offset, uint64_t length);
struct slab *pool_slab_of(struct client *client, uint64_t place);
/* Where the daemon sees @file_offset, which lies in @slab. */
void *slab_address(const struct slab *slab, uint64_t file_offset);
/* Makes the client's own tenant pay for @slab. Checks no limit. */
void pool_adopt(struct slab *slab);

int pool_restore_slab(struct client *client, uint32_t cell, const struct saved_slab *saved,
		      struct tenant *payer);
/* Marks a chunk that a saved channel holds; false if there is no such chunk, or it is taken. */
bool pool_restore_chunk(struct client *client, uint64_t place);
/* Releases the slabs that no channel has claimed. */
void pool_restore_end(struct client *client);

#endif

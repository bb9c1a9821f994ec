/*
 * The slabs of one arena. A slab is a range of it that is one region, cut into chunks of one size.
 * A chunk's id is its file offset and its size in one word, as rp_chunk_id() makes it.
 *
 * Chunks share a slab only if the arena's own user pays for them. Anybody else's has a slab to
 * itself, so that nobody uses, or keeps from being freed, memory that another pays for.
 */
#ifndef CORE_MEMORY_POOL_H
#define CORE_MEMORY_POOL_H

#include "core/memory/extents.h"
#include "core/memory/quota.h"

#define POOL_PAGE_BYTES (4 * KIB)
/* A stranger's slab that takes longer to release is the fault of the arena's user, who then pays.
 */
#define POOL_OVERDUE_NS NS_PER_S

struct slab {
	struct saved_slab saved;
	uint32_t cell;
	struct pool *pool;
	struct region region;
	struct list node; /* in pool->slabs */
	struct extent extent;
	struct tree_entry by_kind; /* in pool->shared_slabs, if its chunks may be given out */
	enum purpose purpose;
	struct table_entry by_offset;
	struct charge charge;
	uint64_t taken, dirty;	  /* a bit for each chunk: in use; may hold old bytes */
	bool releasing, dying;	  /* a region_release() is outstanding; and that keeps nothing */
	uint64_t releasing_bytes; /* what that will refund */
	struct timer overdue;
	struct work giving; /* it is the next of a row that is being given back */
};

/* Several of the largest chunks, each a slab, while they are being taken over several turns. */
struct chunk_row {
	uint64_t first, count, taken; /* a file offset, and numbers of chunks; 0 if there is none */
	/* These hold the place and the memory of the rest. */
	struct extent extent;
	struct charge charge;
};

struct pool {
	struct core *core;
	uint64_t id;			    /* of the client whose arena it is */
	struct tenant *tenant;		    /* likewise */
	void (*emptied)(struct pool *pool); /* its last slab has been released */
	uint32_t worker_uid;		    /* whose turns the jobs on its regions take */

	/* These are by enum region_use. */
	struct list slabs[2];
	struct extents areas[2];
	uint64_t bytes[2]; /* of the arena's address range */
	uint8_t last_used[2]
			 [PURPOSES]; /* the chunks that a slab had served, if one has just gone */

	struct tree shared_slabs; /* of each kind, first those that have a chunk to give */
	uint32_t slab_count;
	struct chunk_row row;
};

struct chunk_request {
	enum region_use use;
	uint64_t bytes; /* a power of two, from a page to RP_CHUNK_MAX_BYTES */
	enum purpose purpose;
	uint64_t group;	      /* only chunks of one group share a slab */
	struct tenant *payer; /* of a new slab */
	struct path *path;    /* if not NULL, the chunk must be usable on it */
};

void pool_init(struct pool *pool, uint64_t id, struct tenant *tenant,
	       void (*emptied)(struct pool *pool));
/* Says that no app can lock its arena, so its jobs wait behind no user's. Nothing is pinned yet. */
void pool_hide(struct pool *pool);
void pool_destroy(struct pool *pool);

/* The end of core_ops.region_release(). */
void pool_region_released(struct region *region);

/* Whether pool_take() could do without a new slab. */
bool pool_has_room(struct pool *pool, const struct chunk_request *request);
/* Gives a zeroed chunk, or -EDQUOT or -ENOMEM. */
int pool_take(struct pool *pool, const struct chunk_request *request, uint64_t *chunk_id,
	      struct cause *cause);
/* The same for a chunk that is only nice to have: it keeps out of the reserves, and never waits. */
bool pool_take_spare(struct pool *pool, const struct chunk_request *request, uint64_t *chunk_id);
/*
 * As pool_take(), for @count of the largest chunks in a row. @chunk_id is the first. Gives
 * -EINPROGRESS at the end of the turn: then ask again, or call pool_abandon_row().
 */
int pool_take_row(struct pool *pool, const struct chunk_request *request, uint64_t count,
		  uint64_t *chunk_id, struct cause *cause);
/* Harmless if no row is being taken. */
void pool_abandon_row(struct pool *pool);
/* The refusal for a slab that the host could not give, with @err. */
int pool_refuse(const struct tenant *payer, int err, struct cause *cause);
/* No saved record may name the chunk any more, and no path may touch it. */
void pool_give(struct pool *pool, uint64_t chunk_id);
/* The same for a row. It takes several turns, but the whole refund is expected at once. */
void pool_give_row(struct pool *pool, uint64_t chunk_id, uint64_t count);
/* Gives back what it can of a chunk that will only be read, and only within this file range. */
void pool_trim(struct pool *pool, uint64_t chunk_id, uint64_t file_offset, uint64_t length);
struct slab *pool_slab_of(struct pool *pool, uint64_t chunk_id);
/* Where the daemon sees @file_offset, which lies in @slab. */
void *slab_address(const struct slab *slab, uint64_t file_offset);
/* Makes @payer pay for @slab. Checks no limit. */
void pool_set_payer(struct slab *slab, struct tenant *payer);
/* The same for the pool's own tenant. */
void pool_adopt(struct slab *slab);
/* This is not saved: a restored slab is a floor or a ring. */
void pool_set_purpose(struct slab *slab, enum purpose purpose);

int pool_restore_slab(struct pool *pool, uint32_t cell, const struct saved_slab *saved,
		      struct tenant *payer);
/* Marks a chunk that a saved record holds; false if there is no such chunk, or it is taken. */
bool pool_restore_chunk(struct pool *pool, uint64_t chunk_id);
/* Releases the slabs that no record has claimed. */
void pool_restore_end(struct pool *pool);

#endif

/*
 * A set of slots in shared memory: any thread marks, one takes. Three levels, so that finding it
 * empty costs one load however many slots exist.
 */
#ifndef RP_INTERNAL_BITMAP_H
#define RP_INTERNAL_BITMAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define RP_BITMAP_BRANCHES 24U
#define RP_BITMAP_BITS (RP_BITMAP_BRANCHES * 64U * 64U)

struct rp_bitmap {
	_Alignas(64) _Atomic uint64_t root;
	/* Set by the taker before it stops looking. The marker that clears it wakes the taker. */
	_Atomic uint32_t asleep;
	uint32_t reserved;
	_Atomic uint64_t branches[RP_BITMAP_BRANCHES];
	_Atomic uint64_t leaves[RP_BITMAP_BRANCHES * 64];
};

/* What the taker has removed from the upper levels and not yet visited. Private; starts zeroed. */
struct rp_bitmap_cursor {
	uint64_t branches, leaves, bits;
	uint32_t branch, leaf;
};

/* Returns true if the caller must wake the taker. */
static inline bool rp_bitmap_mark(struct rp_bitmap *map, uint32_t index)
{
	atomic_fetch_or(&map->leaves[index / 64], UINT64_C(1) << (index % 64));
	atomic_fetch_or(&map->branches[index / 4096], UINT64_C(1) << (index / 64 % 64));
	atomic_fetch_or(&map->root, UINT64_C(1) << (index / 4096));
	return atomic_load(&map->asleep) && atomic_exchange(&map->asleep, 0);
}

static inline uint32_t rp_bitmap_pop(uint64_t *word)
{
	uint32_t bit = (uint32_t)__builtin_ctzll(*word);

	*word &= *word - 1;
	return bit;
}

/* Whether rp_bitmap_take() may find anything. */
static inline bool rp_bitmap_has_marks(struct rp_bitmap *map, const struct rp_bitmap_cursor *at)
{
	return at->bits | at->leaves | at->branches |
	       atomic_load_explicit(&map->root, memory_order_relaxed);
}

/* Takes the next marked index. Reads the root once at most, so a hostile marker cannot hold it. */
static inline bool rp_bitmap_take(struct rp_bitmap *map, struct rp_bitmap_cursor *at,
				  uint32_t *index)
{
	bool refilled = false;

	while (!at->bits) {
		if (at->leaves) {
			at->leaf = at->branch * 64 + rp_bitmap_pop(&at->leaves);
			at->bits = atomic_exchange(&map->leaves[at->leaf], 0);
		} else if (at->branches) {
			at->branch = rp_bitmap_pop(&at->branches);
			at->leaves = atomic_exchange(&map->branches[at->branch], 0);
		} else if (!refilled && atomic_load_explicit(&map->root, memory_order_relaxed)) {
			at->branches = atomic_exchange(&map->root, 0) &
				       ((UINT64_C(1) << RP_BITMAP_BRANCHES) - 1);
			refilled = true;
		} else {
			return false;
		}
	}
	*index = at->leaf * 64 + rp_bitmap_pop(&at->bits);
	return true;
}

/* Announces a sleep and looks once more. Returns false, and stays awake, if anything is marked. */
static inline bool rp_bitmap_sleep(struct rp_bitmap *map, const struct rp_bitmap_cursor *at)
{
	if (at->bits || at->leaves || at->branches)
		return false;
	atomic_store(&map->asleep, 1);
	if (!atomic_load(&map->root))
		return true;
	atomic_store(&map->asleep, 0);
	return false;
}

#endif

/*
 * Which parts of an area are in use, and where a new one fits. Each call takes logarithmic time and
 * needs no memory: an extent also stands for the free gap in front of it.
 */
#ifndef CORE_MEMORY_EXTENTS_H
#define CORE_MEMORY_EXTENTS_H

#include "base/tree.h"

struct extent {
	uint64_t gap_start, start;
	struct tree_entry by_start, by_room;
};

struct extents {
	struct tree by_start;
	struct tree by_room; /* (the largest extent that the gap can take, start) */
	struct extent end;   /* for the gap behind the last one */
	uint64_t alignment_max;
};

/* A new extent is aligned to its size, or to @alignment_max, of which it is then a multiple. */
void extents_init(struct extents *extents, uint64_t start, uint64_t end, uint64_t alignment_max);

/* Finds the start of @bytes in the tightest gap. Returns false if none has room. */
bool extents_find_room(const struct extents *extents, uint64_t bytes, uint64_t *start);
bool extents_is_free(const struct extents *extents, uint64_t start, uint64_t bytes);

/* The range must be free. */
void extents_add(struct extents *extents, struct extent *extent, uint64_t start, uint64_t bytes);
void extents_remove(struct extents *extents, struct extent *extent);

#endif

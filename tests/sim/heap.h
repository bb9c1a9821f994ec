/*
 * Gives each simulated process a heap of its own, so that a kill frees it and a leak shows. The
 * linker sends malloc() and its kin here.
 */
#ifndef SIM_HEAP_H
#define SIM_HEAP_H

#include "base/list.h"

struct heap {
	struct list blocks;
	uint64_t fail_in; /* if not 0, the allocation that counts it down to 0 fails */
	uint64_t failures;
};

void heap_init(struct heap *heap);
/* Later allocations belong to @heap, or with NULL to the simulator. Returns the one before. */
struct heap *heap_enter(struct heap *heap);
void heap_discard(struct heap *heap);

/* Zeroed memory in @heap, which may be NULL. Never fails. Free it with free(). */
void *heap_allocate(struct heap *heap, size_t bytes);

#endif

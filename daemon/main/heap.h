/*
 * Keeps glibc's allocator from doing much in one call, after many objects have been freed. Left to
 * itself, it sorts all their blocks in one malloc(), and gives all their pages back in one free().
 * Each takes milliseconds.
 */
#ifndef MAIN_HEAP_H
#define MAIN_HEAP_H

#include "base/host_event.h"

/* The most that one turn of the loop gives back. */
#define HEAP_PIECE_BYTES (128 * KIB)

struct heap {
	struct host_event sweep;
	uintptr_t first_end; /* where it ended at the start */
	size_t objects, objects_at_sort;
	void *swept;	/* a chain of the pieces that the sweep holds, so that it meets each once */
	bool all_swept; /* the pieces are being freed again */
	bool due;	/* objects have gone since the latest sweep began */
};

/* From the main thread, which alone uses the heap that this looks after. */
void heap_init(struct heap *heap, struct host *host);
/* Harmless on a zeroed one. */
void heap_fini(struct heap *heap);

/* Says, after each turn with work, how many objects there are. If fewer, a sweep follows. */
void heap_note_objects(struct heap *heap, size_t objects);

#endif

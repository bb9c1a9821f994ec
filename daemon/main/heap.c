#include "main/heap.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FREED_OBJECTS_MAX 32
#define LARGE_BLOCK_BYTES 8192
/* A heap that has grown by less keeps its pages. */
#define SWEPT_GROWTH_MIN_BYTES MIB
#define PIECES_RETURNED_PER_TURN 16

static const struct timeval sweep_delay = { .tv_sec = 1 }, next_turn = { 0 };

/* A piece is mapped by itself, and so lies elsewhere, if the heap has no room for it. */
static bool is_in_heap(uintptr_t piece)
{
	return piece > (uintptr_t)&next_turn && piece < (uintptr_t)sbrk(0);
}

static void discard_pages(char *start, size_t bytes)
{
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	size_t before = -(uintptr_t)start % page_bytes;

	madvise(start + before, (bytes - before) / page_bytes * page_bytes, MADV_DONTNEED);
}

/* Leaves one piece free, or what is allocated meanwhile would make the heap grow at each sweep. */
static bool sweep_piece(struct heap *heap)
{
	void **piece = malloc(HEAP_PIECE_BYTES), *spare = malloc(HEAP_PIECE_BYTES);
	bool found = is_in_heap((uintptr_t)piece) && is_in_heap((uintptr_t)spare);

	free(spare);
	if (!found) {
		free(piece);
		return false;
	}
	*piece = heap->swept;
	heap->swept = piece;
	discard_pages((char *)(piece + 1), HEAP_PIECE_BYTES - sizeof(*piece));
	return true;
}

static void return_piece(struct heap *heap)
{
	void **piece = heap->swept;

	heap->swept = *piece;
	free(piece);
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
	struct heap *heap = context;

	(void)fd;
	(void)what;
	if (!heap->swept)
		heap->due = heap->all_swept = false;
	if (heap->all_swept)
		for (int i = 0; i < PIECES_RETURNED_PER_TURN && heap->swept; i++)
			return_piece(heap);
	else
		heap->all_swept = !sweep_piece(heap);
	if (heap->swept || heap->due)
		event_add(&heap->sweep.event, heap->swept ? &next_turn : &sweep_delay);
}

void heap_init(struct heap *heap, struct host *host)
{
	*heap = (struct heap){ .first_end = (uintptr_t)sbrk(0) };
	host_timer_init(&heap->sweep, host, on_sweep, heap);
#ifdef M_MMAP_THRESHOLD
	/* glibc would raise it, and then fill all the pages of a new hash table in one turn. */
	mallopt(M_MMAP_THRESHOLD, HEAP_PIECE_BYTES);
	mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

void heap_fini(struct heap *heap)
{
	if (heap->sweep.host)
		event_del(&heap->sweep.event);
	while (heap->swept)
		return_piece(heap);
}

/* glibc files freed blocks away only in the next large malloc(). This has it keep up. */
static void sort_freed_blocks(struct heap *heap)
{
	if (heap->objects + FREED_OBJECTS_MAX <= heap->objects_at_sort) {
		void *volatile block = malloc(LARGE_BLOCK_BYTES);

		free(block);
	} else if (heap->objects < heap->objects_at_sort) {
		return;
	}
	heap->objects_at_sort = heap->objects;
}

void heap_note_objects(struct heap *heap, size_t objects)
{
	bool fewer = objects < heap->objects;

	if (objects == heap->objects)
		return;
	heap->objects = objects;
	sort_freed_blocks(heap);
	if (!fewer || heap->due || (uintptr_t)sbrk(0) < heap->first_end + SWEPT_GROWTH_MIN_BYTES)
		return;
	heap->due = true;
	if (!heap->swept)
		event_add(&heap->sweep.event, &sweep_delay);
}

#include "sim/heap.h"

#include <stdlib.h>
#include <string.h>

#define POISON 0xdb

struct block {
	struct list node;
	size_t bytes;
	max_align_t body[];
};

/* malloc() takes no context, so this cannot be an argument. */
static struct heap *current;

void *__real_malloc(size_t bytes);
void __real_free(void *memory);
void *__wrap_malloc(size_t bytes);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t bytes);
void __wrap_free(void *memory);

static void *allocate(struct heap *heap, size_t bytes, int filling)
{
	struct block *block = __real_malloc(sizeof(*block) + bytes);

	if (!block)
		abort();
	block->bytes = bytes;
	list_init(&block->node);
	if (heap)
		list_append(&heap->blocks, &block->node);
	return memset(block->body, filling, bytes);
}

static bool refuses(void)
{
	if (!current || !current->fail_in || --current->fail_in)
		return false;
	current->failures++;
	return true;
}

void *__wrap_malloc(size_t bytes)
{
	return refuses() ? NULL : allocate(current, bytes, POISON);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return refuses() ? NULL : allocate(current, count * size, 0);
}

void *__wrap_realloc(void *memory, size_t bytes)
{
	void *fresh = __wrap_malloc(bytes);

	if (fresh && memory) {
		memcpy(fresh, memory,
		       min_u64(bytes, container_of(memory, struct block, body)->bytes));
		__wrap_free(memory);
	}
	return fresh;
}

void __wrap_free(void *memory)
{
	struct block *block;

	if (!memory)
		return;
	block = container_of(memory, struct block, body);
	list_remove(&block->node);
	memset(memory, POISON, block->bytes);
	__real_free(block);
}

void heap_discard(struct heap *heap)
{
	list_for_each(node, &heap->blocks)
		__wrap_free(container_of(node, struct block, node)->body);
}

void heap_init(struct heap *heap)
{
	*heap = (struct heap){ 0 };
	list_init(&heap->blocks);
}

struct heap *heap_enter(struct heap *heap)
{
	struct heap *before = current;

	current = heap;
	return before;
}

void *heap_allocate(struct heap *heap, size_t bytes)
{
	return allocate(heap, bytes, 0);
}

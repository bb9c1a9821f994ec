/*
 * Contiguous registered memory that an app lends to its operations: one chunk, or several in a row.
 */
#ifndef CORE_MEMORY_BUFFER_H
#define CORE_MEMORY_BUFFER_H

#include "core/memory/pool.h"

struct buffer {
	uint64_t id;
	struct pool *pool; /* NULL while it holds no memory */
	uint64_t file_offset, length;
	uint32_t loans;				 /* it may not be released while there are any */
	void (*returned)(struct buffer *buffer); /* the last loan has ended */
};

/* Gives zeroed memory, at the expense of the pool's tenant. -EINPROGRESS as pool_take_row(). */
int buffer_allocate(struct buffer *buffer, struct pool *pool, uint64_t length, struct cause *cause);
/* -EINPROGRESS while its pages may still be refused, and -EDQUOT if they were. */
int buffer_check_pages(const struct buffer *buffer, struct cause *cause);
/* Claims the chunks of a saved buffer; false if it cannot have had them. */
bool buffer_restore(struct buffer *buffer, struct pool *pool, uint64_t file_offset,
		    uint64_t length);
void buffer_release(struct buffer *buffer);

/* The slab in which @file_offset of the buffer lies. */
struct slab *buffer_slab_at(const struct buffer *buffer, uint64_t file_offset);

void buffer_lend(struct buffer *buffer);
void buffer_return(struct buffer *buffer);

#endif

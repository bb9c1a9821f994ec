/*
 * Something that a client has asked for, and that ends with one result: an offer, or a fetch. It
 * may have a deadline, and may borrow a buffer. Its owner saves it, and tells the app.
 */
#ifndef CORE_CHANNEL_OPERATION_H
#define CORE_CHANNEL_OPERATION_H

#include <errno.h>

#include "core/memory/buffer.h"

/* The result of one that has done what was asked. */
#define OPERATION_SUCCEEDED ESHUTDOWN

struct operation {
	struct saved_operation saved;
	struct buffer *buffer; /* on loan, or NULL */
	struct timer deadline;
	void (*ended)(struct operation *operation);
};

/* @operation is zeroed. */
void operation_init(struct operation *operation, void (*ended)(struct operation *operation));
void operation_fini(struct operation *operation);

/* From now on it ends with ETIME at its deadline, whether or not its app is looking. */
void operation_start(struct operation *operation, struct tenant *tenant);

/* Only the first result counts: returns false if it had one. Otherwise calls ended(). */
bool operation_end(struct operation *operation, uint32_t result, int32_t status);

static inline bool operation_has_ended(const struct operation *operation)
{
	return operation->saved.result;
}

/* Borrows @buffer from @offset on, and returns the one before. NULL borrows none. */
void operation_set_buffer(struct operation *operation, struct buffer *buffer, uint64_t offset);
/* Finds the first @length bytes of what it has borrowed; false unless it has that many. */
bool operation_locate(const struct operation *operation, uint64_t length, uint64_t *file_offset);

#endif

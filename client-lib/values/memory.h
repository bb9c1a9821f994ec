/* The buffers of rp_alloc(), which are found by address. Thread-safe. */
#ifndef RP_VALUES_MEMORY_H
#define RP_VALUES_MEMORY_H

#include "client.h"

struct rp_memory;

/*
 * Finds the buffer that holds this range, and keeps it mapped until rp_memory_put(). Sets
 * buffer_slot and offset in @request. Returns 0, or -EINVAL with its text.
 */
int rp_memory_get(struct rp_client *client, const void *data, uint64_t length,
		  struct rp_request *request, struct rp_memory **memory);
/* @memory may be NULL. */
void rp_memory_put(struct rp_memory *memory);

#endif

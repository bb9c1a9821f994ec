/* The buffers of rp_alloc(), which are found by address. Thread-safe. */
#ifndef RP_VALUES_BUFFER_H
#define RP_VALUES_BUFFER_H

#include "client.h"
#include "internal/submission.h"
#include "values/detached.h"

struct rp_value_buffer;

/* Maps the buffer that the daemon has bound to the slot @index, and owns that. 0 or -ENOMEM. */
int rp_value_buffer_new(struct rp_client *client, uint32_t index, uint64_t length, void **data);

/*
 * Finds the buffer that holds this range, and keeps it mapped until rp_value_buffer_put(). Sets
 * buffer_slot and offset in @submission. Returns 0, or -EINVAL with its text.
 */
int rp_value_buffer_get(struct rp_client *client, const void *data, uint64_t length,
			struct rp_submission *submission, struct rp_value_buffer **buffer);
/* @buffer may be NULL. */
void rp_value_buffer_put(struct rp_value_buffer *buffer);

struct rp_detached *rp_value_buffer_detached(struct rp_value_buffer *buffer);
/* Those of the fetches into it: see struct rp_progress. */
_Atomic uint32_t *rp_value_buffer_setbacks(struct rp_value_buffer *buffer);

#endif

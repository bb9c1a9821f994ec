/* A buffer from rp_alloc(), as a handle. It outlives its slot for as long as it is on loan. */
#ifndef CORE_SERVICES_ALLOCATION_H
#define CORE_SERVICES_ALLOCATION_H

#include "core/channel/handle.h"
#include "core/channel/operation.h"

struct allocation {
	struct handle handle;
	struct buffer buffer;
	uint32_t error; /* only an admin or the daemon's end gives it one */
};

extern const struct handle_type allocation_type;

static inline struct allocation *allocation_of(const struct handle *handle)
{
	return container_of(handle, struct allocation, handle);
}

/* The buffer that @client holds in @slot, or NULL. */
struct buffer *allocation_in_slot(struct client *client, uint32_t slot);
/* Lends a restored operation of @client the buffer that its record names, if that still exists. */
void allocation_link_up(struct operation *operation, const struct client *client,
			const struct handle_index *index);

#endif

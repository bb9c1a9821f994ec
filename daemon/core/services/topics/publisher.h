/* The ring that a topic's app writes its records into. It has no other end: a tee reads it. */
#ifndef CORE_SERVICES_TOPICS_PUBLISHER_H
#define CORE_SERVICES_TOPICS_PUBLISHER_H

#include "core/services/topics/tee.h"

struct publisher {
	struct handle handle;
	struct saved_publisher saved;
	struct sender sender;
	struct tee_input input;
};

extern const struct handle_type publisher_type;

static inline struct publisher *publisher_of(struct handle *handle)
{
	return container_of(handle, struct publisher, handle);
}

/* The one on this node with that id, or NULL. */
struct publisher *publisher_find(struct core *core, uint64_t id);

#endif

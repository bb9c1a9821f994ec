/*
 * How the ends of a layer find and hold one another. An end may be tied to a parent, which feeds
 * it, and to a buffer; neither is freed meanwhile. The caller saves an end after tying it.
 *
 * Names have two numbers. The first is 0 or the id of a link or a port, so no two uses collide.
 */
#ifndef CORE_KIN_H
#define CORE_KIN_H

#include "core/channel.h"

void kin_init(struct channel *channel);

/* NULL unties. Whatever it was tied to before is warmed. */
void kin_set_parent(struct channel *channel, struct channel *parent);
void kin_set_buffer(struct channel *channel, struct channel *buffer);

static inline bool kin_depends_on(const struct channel *channel)
{
	return !list_empty(&channel->children) || !list_empty(&channel->borrowers);
}

static inline struct channel *kin_child(struct list *node)
{
	return container_of(node, struct channel, parent.node);
}

/* Each is harmless if repeated. */
void kin_name(struct channel *channel, uint64_t major, uint64_t minor);
void kin_unname(struct channel *channel);
/* The first end that was given that name, and the one after @channel. */
struct channel *kin_find(struct core *core, uint64_t major, uint64_t minor);
struct channel *kin_find_next(const struct channel *channel);

/* Ties a restored end to those that its record names, as far as they exist and suit it. */
void kin_restore(struct channel *channel, struct channel *parent, struct channel *buffer);
/* Unties an end that is about to be freed. */
void kin_leave(struct channel *channel);
/* The same without warming anything, and whatever depends on it. */
void kin_forget(struct channel *channel);

#endif

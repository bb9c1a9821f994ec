#include "core/kin.h"

void kin_init(struct channel *channel)
{
	list_init(&channel->parent.node);
	list_init(&channel->buffer.node);
	list_init(&channel->children);
	list_init(&channel->borrowers);
}

static void cut(struct tie *tie)
{
	list_remove(&tie->node);
	tie->to = NULL;
}

static uint64_t retie(struct tie *tie, struct channel *to, struct list *dependents)
{
	if (tie->to)
		channel_warm(tie->to);
	cut(tie);
	if (!to)
		return 0;
	tie->to = to;
	list_append(dependents, &tie->node);
	return to->saved.id;
}

void kin_set_parent(struct channel *channel, struct channel *parent)
{
	channel->saved.layer.parent_id =
		retie(&channel->parent, parent, parent ? &parent->children : NULL);
}

void kin_set_buffer(struct channel *channel, struct channel *buffer)
{
	channel->saved.layer.buffer_id =
		retie(&channel->buffer, buffer, buffer ? &buffer->borrowers : NULL);
}

void kin_name(struct channel *channel, uint64_t major, uint64_t minor)
{
	if (!channel->named)
		table_insert(&channel->core->named, &channel->by_name, major, minor);
	channel->named = true;
}

void kin_unname(struct channel *channel)
{
	if (channel->named)
		table_remove(&channel->core->named, &channel->by_name);
	channel->named = false;
}

static struct channel *channel_of(struct table_entry *entry)
{
	return entry ? container_of(entry, struct channel, by_name) : NULL;
}

struct channel *kin_find(struct core *core, uint64_t major, uint64_t minor)
{
	return channel_of(table_find_oldest(&core->named, major, minor));
}

struct channel *kin_find_next(const struct channel *channel)
{
	return channel_of(table_find_newer(&channel->core->named, &channel->by_name));
}

void kin_restore(struct channel *channel, struct channel *parent, struct channel *buffer)
{
	if (parent && channel->role->parent_roles & 1U << parent->saved.layer.role)
		kin_set_parent(channel, parent);
	if (buffer && buffer != channel && buffer->saved.layer.role == RP_ROLE_BUFFER &&
	    buffer->client == channel->client)
		kin_set_buffer(channel, buffer);
}

void kin_leave(struct channel *channel)
{
	kin_set_parent(channel, NULL);
	kin_set_buffer(channel, NULL);
}

void kin_forget(struct channel *channel)
{
	kin_unname(channel);
	cut(&channel->parent);
	cut(&channel->buffer);
	list_for_each(node, &channel->children)
		cut(container_of(node, struct tie, node));
	list_for_each(node, &channel->borrowers)
		cut(container_of(node, struct tie, node));
}

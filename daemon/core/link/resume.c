#include "core/link/resume.h"

static struct link_channel *channel_at(struct list *node)
{
	return container_of(node, struct link_channel, node);
}

void link_begin(struct link *link)
{
	link->path_sent_bytes = link->path_acked_bytes = link->path_asked_bytes = 0;
	link->path_received_bytes = 0;
	link->owe_receipt = link->needs_receipt = link->owe_farewell = false;
	link->ping_sent = link->ping_answered;
	link->pong_owed = 0;
	list_for_each(node, &link->channels) {
		link_channel_update(channel_at(node));
		list_append(&link->pending_channels, &channel_at(node)->pending_node);
	}
	link_kick(link);
}

void link_resume_if_listed(struct link *link)
{
	if (!link_is_ready(link))
		return;
	link->backoff_ns = 0;
	list_for_each(node, &link->channels) {
		link_channel_update(channel_at(node));
		link->core->link_events->resumed(channel_at(node));
	}
}

void link_break(struct link *link, const char *cause)
{
	if (!link->path || link->broken || link_is_self(link))
		return;
	link->broken = true;
	link_count_state(link);
	list_for_each(node, &link->channels)
		link_channel_update(channel_at(node));
	link_kick(link);
	if (link->leaving) {
		log_debug(link->core->log, "link-closed", "node %s: unused", link->saved.node);
		return;
	}
	link_set_error(link, cause);
	log_warning(link->core->log, "link-lost", "node %s: %s", link->saved.node, cause);
}

void link_close_path(struct link *link)
{
	struct path *path = link->path;

	/* Until this returns, the peer can still write into the chunks that it has tokens for. */
	path->ops->close(path);
	link->path = NULL;
	link_put(link);
	link_drop_queued(link);
	link->broken = link->leaving = link->listed = link->peer_listed = false;
	link_count_state(link);
	list_for_each(node, &link->channels) {
		link_channel_reset(channel_at(node));
		link_channel_update(channel_at(node));
		link->core->link_events->path_lost(channel_at(node));
	}
}

void link_reset_channels(struct link *link, enum link_reset reason)
{
	assert(!link->path);
	list_for_each(node, &link->channels)
		link->core->link_events->reset(channel_at(node), reason);
}

#include "core/link/resume.h"

struct link_channel *link_sweep_peek(const struct link *link)
{
	struct link_channel *channel;

	if (link->sweep_next == &link->channels)
		return NULL;
	channel = container_of(link->sweep_next, struct link_channel, node);
	return link->sweep == SWEEP_RESUME || channel->join_number <= link->sweep_joins ? channel
											: NULL;
}

void link_resume_channel(struct link_channel *channel)
{
	if (channel->resumed)
		return;
	channel->resumed = true;
	link_channel_update(channel);
	channel->link->core->link_events->resumed(channel);
}

static void visit(struct link *link, struct link_channel *channel)
{
	const struct link_events *events = link->core->link_events;

	core_spend(link->core, 2 * COST_STEP);
	switch (link->sweep) {
	case SWEEP_RESUME:
		link_resume_channel(channel);
		break;
	case SWEEP_UNPLUG:
		link_channel_update(channel);
		break;
	case SWEEP_LOSE:
		link_channel_reset(channel);
		link_channel_update(channel);
		events->path_lost(channel);
		break;
	default:
		events->reset(channel, link->reset_reason);
	}
}

static void sweep(struct link *link, bool may_stop)
{
	struct link_channel *channel;

	if (link->sweep == SWEEP_NONE || link->sweep == SWEEP_LIST)
		return;
	while ((channel = link_sweep_peek(link))) {
		link->sweep_next = channel->node.next;
		visit(link, channel);
		if (may_stop && core_turn_is_over(link->core) && link_sweep_peek(link)) {
			link_kick(link);
			return;
		}
	}
	/* Channels that have joined meanwhile get the whole of the time-out. */
	if (link->sweep == SWEEP_RESET && link->reset_reason == LINK_RESET_TIMED_OUT &&
	    link->channel_count)
		link->heard_ns = link->core->now_ns;
	link->sweep = SWEEP_NONE;
}

void link_sweep_some(struct link *link)
{
	sweep(link, true);
}

void link_finish_sweep(struct link *link)
{
	sweep(link, false);
}

static void begin_sweep(struct link *link, enum link_sweep kind)
{
	link->sweep = kind;
	link->sweep_next = link->channels.next;
	link->sweep_joins = link->joins;
	link_sweep_some(link);
}

void link_begin(struct link *link)
{
	link->path_sent_bytes = link->path_acked_bytes = link->path_asked_bytes = 0;
	link->path_received_bytes = 0;
	link->owe_receipt = link->needs_receipt = link->owe_farewell = false;
	link->ping_sent = link->ping_answered;
	link->pong_owed = 0;
	begin_sweep(link, SWEEP_LIST);
	link_kick(link);
}

void link_resume_if_listed(struct link *link)
{
	if (!link_is_ready(link))
		return;
	link->backoff_ns = 0;
	begin_sweep(link, SWEEP_RESUME);
}

void link_break(struct link *link, const char *cause)
{
	if (!link->path || link->broken || link_is_self(link))
		return;
	link->broken = true;
	link_count_state(link);
	begin_sweep(link, SWEEP_UNPLUG);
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

	if (!link->broken) {
		link->broken = true;
		begin_sweep(link, SWEEP_UNPLUG);
	}
	link_finish_sweep(link);
	/* Until this returns, the peer can still write into the chunks that it has tokens for. */
	path->ops->close(path);
	link->path = NULL;
	link_put(link);
	link_drop_queued(link);
	link->broken = link->leaving = link->listed = link->peer_listed = false;
	link_count_state(link);
	begin_sweep(link, SWEEP_LOSE);
}

void link_reset_channels(struct link *link, enum link_reset reason)
{
	assert(!link->path);
	link_finish_sweep(link);
	link->reset_reason = reason;
	begin_sweep(link, SWEEP_RESET);
}

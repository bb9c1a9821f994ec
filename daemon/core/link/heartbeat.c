#include "core/link/heartbeat.h"

#include <inttypes.h>

#include "core/link/dial.h"
#include "core/link/resume.h"

#define SILENCE_MIN_NS (1500 * NS_PER_MS)
#define SILENCE_MAX_NS (6 * NS_PER_S)
#define FIRST_COUNT_NS (25 * NS_PER_MS)
#define UNUSED_NS (60 * NS_PER_S)

static void watch_path(struct link *link)
{
	struct core *core = link->core;
	uint64_t patience_ns = min_u64(max_u64(core->settings.peer_timeout_ns / 2, SILENCE_MIN_NS),
				       SILENCE_MAX_NS);
	uint64_t silent_ns = core->now_ns - max_u64(link->heard_ns, link->attached_ns);

	if (link->leaving) {
		link_break(link, "unused");
	} else if (!link->channel_count && !link->ping_awaited) {
		if (core->now_ns - max_u64(link->used_ns, link->heard_ns) >= UNUSED_NS) {
			link->leaving = link->owe_farewell = true;
			link_kick(link);
		}
	} else if (silent_ns >= patience_ns) {
		link_break(link,
			   "it has stopped answering heartbeats; check the node and the network");
	} else if (silent_ns >= patience_ns / 4 && link->ping_wanted == link->ping_answered) {
		link->ping_wanted++;
		link_kick(link);
	}
}

static void give_up(struct link *link)
{
	uint64_t seconds = link->core->settings.peer_timeout_ns / NS_PER_S;

	link_break(link, "it has stopped answering; check the node and the network");
	if (link->path)
		link_close_path(link);
	if (!link->error.text[0])
		link_set_error(link, "it does not answer; check the node and the network");
	log_warning(link->core->log, "peer-timeout",
		    "node %s has been away for %" PRIu64 " s, so its %u channels fail: %s",
		    link->saved.node, seconds, link->channel_count, link->error.text);
	link_reset_channels(link, LINK_RESET_TIMED_OUT);
}

/* A daemon that keeps dying may never see a whole tick, so its first ones are short, and double. */
static void count_time_away_soon(struct link *link)
{
	struct core *core = link->core;
	uint64_t age_ns = core->now_ns - core->restored_ns;

	if (link->channel_count && !link->path && core->restored_ns && age_ns < CORE_TICK_NS)
		core->tick_ns =
			min_u64(core->tick_ns, core->now_ns + max_u64(age_ns, FIRST_COUNT_NS));
}

void links_restore_time_away(struct core *core)
{
	core->restored_ns = core->now_ns;
	list_for_each(node, &core->links) {
		struct link *link = container_of(node, struct link, node);

		if (link->channel_count)
			link->heard_ns = core->now_ns - min_u64(link->saved.away_ns, core->now_ns);
		else
			link_save_time_away(link, 0);
		count_time_away_soon(link);
	}
}

static bool link_tick(struct link *link)
{
	struct core *core = link->core;

	/* Time in which this daemon did not run says nothing about the peer. */
	link->heard_ns =
		min_u64(link->heard_ns + core->stalled_ns - link->stalled_ns, core->now_ns);
	link->stalled_ns = core->stalled_ns;
	if (link->channel_count && (link->path || !link->sweep) &&
	    core->now_ns - link->heard_ns >= core->settings.peer_timeout_ns &&
	    (!link->path || core->now_ns - link->heard_ns >= SILENCE_MIN_NS))
		give_up(link);
	if (link->path && !link->broken)
		watch_path(link);
	link_save_time_away(link,
			    link->channel_count && !link->path ? core->now_ns - link->heard_ns : 0);
	count_time_away_soon(link);
	link_need(link);
	return link->path || link->channel_count;
}

static void tick_some(struct work *work)
{
	struct core *core = container_of(work, struct core, link_ticking);

	while (!list_empty(&core->unticked_links)) {
		struct link *link = list_first(&core->unticked_links, struct link, watch_node);

		if (core_turn_is_over(core)) {
			work_queue_add(&core->work.unowned, work);
			return;
		}
		core_spend(core, COST_STEP);
		if (link_tick(link))
			list_append(&core->watched_links, &link->watch_node);
		else
			list_remove(&link->watch_node);
	}
}

void heartbeat_init(struct core *core)
{
	work_init(&core->link_ticking, tick_some);
}

bool links_tick(struct core *core, uint64_t stalled_ns)
{
	core->stalled_ns += stalled_ns;
	list_append_all(&core->unticked_links, &core->watched_links);
	tick_some(&core->link_ticking);
	return !list_empty(&core->watched_links) || !list_empty(&core->unticked_links);
}

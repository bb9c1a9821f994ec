#include "core/link/dial.h"

#include <errno.h>

#include "core/link/frame_reader.h"
#include "core/link/loopback.h"
#include "core/link/resume.h"

#define BACKOFF_MIN_NS (10 * NS_PER_MS)
/* Each costs the owner a socket and a connect(). */
#define REDIALS_PER_TURN 2

static bool is_needed(const struct link *link)
{
	return (link->channel_count || link->ping_awaited) && !link->path && !link->dialling &&
	       link->sweep != SWEEP_LOSE && !link->core->stopping;
}

/* UINT64_MAX for never. */
static void set_redial(struct link *link, uint64_t due_ns)
{
	struct core *core = link->core;

	tree_remove(&core->redials, &link->by_redial);
	link->redial_ns = due_ns;
	if (due_ns != UINT64_MAX)
		tree_insert(&core->redials, &link->by_redial, due_ns, 0);
	core->redial_ns = min_u64(core->redial_ns, due_ns);
}

static void dial_now(struct link *link)
{
	set_redial(link, UINT64_MAX);
	if (!is_needed(link))
		return;
	link->dialling = true;
	link->core->ops->dial(link->core->context, link);
}

void link_need(struct link *link)
{
	if (link->redial_ns == UINT64_MAX)
		dial_now(link);
}

void link_back_off(struct link *link)
{
	struct core *core = link->core;
	/* Nodes that lost one peer at one moment should not all return to it at another. */
	uint64_t jitter_ns = (core->settings.hash_seed ^ core->now_ns) % (link->backoff_ns / 4 + 1);

	if (!is_needed(link))
		return;
	set_redial(link, core->now_ns + link->backoff_ns - jitter_ns);
	link->backoff_ns =
		min_u64(max_u64(2 * link->backoff_ns, BACKOFF_MIN_NS), LINK_BACKOFF_MAX_NS);
}

static void take_path(struct link *link, struct path *path, const struct link_terms *terms)
{
	path->events = &link_path_events;
	path->owner = link;
	link->path = path;
	link_hold(link);
	link->terms = *terms;
}

void link_attach(struct link *link, struct path *path, const struct link_terms *terms)
{
	struct core *core = link->core;

	if (link->path)
		link_close_path(link);
	link_finish_sweep(link);
	if (terms->incarnation != link->saved.incarnation) {
		if (link->saved.incarnation)
			log_info(core->log, "peer-restarted",
				 "node %s is back without its state; its old channels are reset",
				 link->saved.node);
		/* First, since the new daemon will use the names of those channels again. */
		link_reset_channels(link, LINK_RESET_RESTARTED);
		link_finish_sweep(link);
		link->saved.incarnation = terms->incarnation;
		state_save(core->state, STATE_LINK, link->cell, &link->saved, sizeof(link->saved));
	}

	take_path(link, path, terms);
	link->last_kind = path->kind;
	link->error = (struct cause){ 0 };
	link->dialling = false;
	set_redial(link, UINT64_MAX);
	link_count_state(link);
	link->attached_ns = link->used_ns = core->now_ns;
	link_save_time_away(link, 0);
	link->counters.paths++;
	link_begin(link);
	link_watch(link);
	log_info(core->log, "link-up", "node %s over %s: %s", link->saved.node,
		 path->kind == PATH_RDMA ? "rdma" : "tcp", path->description);
}

void link_dial_failed(struct link *link, bool refused, const char *cause)
{
	link->dialling = false;
	if (link->path)
		return;
	if (strcmp(link->error.text, cause) != 0)
		log_warning(link->core->log, "link-failed", "node %s: %s", link->saved.node, cause);
	link_set_error(link, cause);
	link->ping_awaited = false;
	link->core->pings_ended++;
	if (refused) {
		link->backoff_ns = LINK_BACKOFF_MAX_NS;
		link_reset_channels(link, LINK_RESET_REFUSED);
	}
	link_back_off(link);
}

uint64_t link_ping(struct link *link)
{
	/* Nobody was listening for heartbeats while the link was unused. */
	if (!link->channel_count && !link->ping_awaited)
		link->heard_ns = link->core->now_ns;
	link->ping_wanted++;
	link->ping_awaited = true;
	link->used_ns = link->core->now_ns;
	dial_now(link);
	link_kick(link);
	return link->ping_wanted;
}

int links_init(struct core *core)
{
	static const struct link_terms own = { .version = WIRE_VERSION, .features = WIRE_FEATURES };
	struct path *path = loopback_new();

	if (!path)
		return -ENOMEM;
	if (link_new_self(core)) {
		path->ops->close(path);
		return -ENOMEM;
	}
	take_path(core->self, path, &own);
	return 0;
}

void links_start(struct core *core)
{
	link_begin(core->self);
	list_for_each(node, &core->links)
		set_redial(container_of(node, struct link, node), core->now_ns);
}

void links_redial(struct core *core)
{
	struct tree_entry *first = tree_first(&core->redials);

	for (int i = 0; i < REDIALS_PER_TURN && first && first->major <= core->now_ns; i++) {
		dial_now(container_of(first, struct link, by_redial));
		first = tree_first(&core->redials);
	}
	core->redial_ns = first ? first->major : UINT64_MAX;
}

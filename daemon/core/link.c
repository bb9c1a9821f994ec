#include "core/link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/loopback.h"
#include "core/receive.h"
#include "core/transmit.h"

#define BACKOFF_MIN_NS (10 * NS_PER_MS)
#define BACKOFF_MAX_NS NS_PER_S
#define SILENCE_MIN_NS (1500 * NS_PER_MS)
#define SILENCE_MAX_NS (6 * NS_PER_S)
#define UNUSED_NS (60 * NS_PER_S)
#define POSTINGS_MAX 8

static struct link *link_allocate(struct core *core, const struct saved_link *saved, uint32_t cell)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link)
		return NULL;
	link->core = core;
	link->saved = *saved;
	link->cell = cell;
	link->redial_ns = UINT64_MAX;
	list_init(&link->node);
	list_init(&link->busy_node);
	list_init(&link->channels);
	list_init(&link->telling);
	list_init(&link->concluding);
	list_init(&link->shares);
	list_init(&link->postings);
	if (saved->id)
		list_append(&core->links, &link->node);
	table_insert(&core->links_by_name, &link->by_name,
		     table_hash_text(&core->links_by_name, saved->node), 0);
	return link;
}

int link_new_self(struct core *core)
{
	struct saved_link saved = { 0 };

	memcpy(saved.node, core->settings.node, sizeof(saved.node));
	core->self = link_allocate(core, &saved, NO_CELL);
	if (!core->self)
		return -ENOMEM;
	loopback_init(&core->loopback);
	core->loopback.events = &receive_events;
	core->loopback.owner = core->self;
	core->self->path = &core->loopback;
	return 0;
}

int link_restore(struct core *core, uint32_t cell, const struct saved_link *saved)
{
	if (!saved->id || !memchr(saved->node, 0, sizeof(saved->node)) ||
	    link_find(core, saved->node))
		return -EBADMSG;
	return link_allocate(core, saved, cell) ? 0 : -ENOMEM;
}

struct link *link_find(struct core *core, const char *node)
{
	struct table_entry *entry =
		table_find(&core->links_by_name, table_hash_text(&core->links_by_name, node), 0);

	for (; entry; entry = table_find_next(entry)) {
		struct link *link = container_of(entry, struct link, by_name);

		if (strcmp(link->saved.node, node) == 0)
			return link;
	}
	return NULL;
}

struct link *link_get(struct core *core, const char *node)
{
	struct link *link = link_find(core, node);
	struct saved_link saved = { 0 };
	uint32_t cell;

	if (link || state_allocate(core->state, STATE_LINK, &cell))
		return link;
	saved.id = state_next_id(core->state);
	snprintf(saved.node, sizeof(saved.node), "%s", node);
	link = link_allocate(core, &saved, cell);
	if (link)
		state_save(core->state, STATE_LINK, cell, &saved);
	else
		state_erase(core->state, STATE_LINK, cell);
	return link;
}

static void drop_postings(struct link *link)
{
	list_for_each(node, &link->postings) {
		list_remove(node);
		free(container_of(node, struct posting, node));
	}
}

void link_destroy(struct link *link)
{
	drop_postings(link);
	table_remove(&link->core->links_by_name, &link->by_name);
	list_remove(&link->node);
	list_remove(&link->busy_node);
	free(link);
}

enum link_state link_state(const struct link *link)
{
	if (link->path && !link->broken)
		return LINK_UP;
	if (link->dialling)
		return LINK_CONNECTING;
	return link->error.text[0] ? LINK_DOWN : LINK_IDLE;
}

void link_kick(struct link *link)
{
	if (!list_linked(&link->busy_node))
		list_append(&link->core->busy_links, &link->busy_node);
}

static bool is_needed(const struct link *link)
{
	return (link->channel_count || link->ping_awaited) && !link->path && !link->dialling &&
	       !link->core->stopping;
}

void link_redial(struct link *link)
{
	link->redial_ns = UINT64_MAX;
	if (!is_needed(link))
		return;
	link->dialling = true;
	link->core->ops->dial(link->core->context, link);
}

void link_need(struct link *link)
{
	if (link->redial_ns == UINT64_MAX)
		link_redial(link);
}

static void back_off(struct link *link)
{
	struct core *core = link->core;
	/* Nodes that lost one peer at one moment should not all return to it at another. */
	uint64_t jitter_ns = (core->settings.hash_seed ^ core->now_ns) % (link->backoff_ns / 4 + 1);

	if (!is_needed(link))
		return;
	link->redial_ns = core->now_ns + link->backoff_ns - jitter_ns;
	core->redial_ns = min_u64(core->redial_ns, link->redial_ns);
	link->backoff_ns = min_u64(max_u64(2 * link->backoff_ns, BACKOFF_MIN_NS), BACKOFF_MAX_NS);
}

static void set_error(struct link *link, const char *cause)
{
	cause_set(&link->error, 0, "%s", cause);
	link->last_error = link->error;
}

static void close_path(struct link *link)
{
	struct path *path = link->path;

	/* Until this returns, the peer can still write into the chunks that it has tokens for. */
	path->ops->close(path);
	link->path = NULL;
	drop_postings(link);
	link->broken = link->leaving = link->listed = link->peer_listed = false;
	list_for_each(node, &link->channels)
		channel_lose_path(container_of(node, struct channel, link_node));
}

/* Fails channels of a link that has no path: those that are open, those that are not, or both. */
static void reset_channels(struct link *link, bool open, bool opening, int error)
{
	list_for_each(node, &link->channels) {
		struct channel *channel = container_of(node, struct channel, link_node);

		/* A relay asks for a topic by its id, which means nothing to another incarnation.
		 */
		bool known = channel_is(channel, CHANNEL_OPEN) ||
			     channel->saved.layer.role == ROLE_RELAY;

		if (known ? open : opening) {
			channel_finish(channel, error);
			channel_detach(channel);
		}
	}
}

void link_break(struct link *link, const char *cause)
{
	if (!link->path || link->broken || link_is_self(link))
		return;
	link->broken = true;
	link_kick(link);
	if (link->leaving) {
		log_debug(link->core->log, "link-closed", "node %s: unused", link->saved.node);
		return;
	}
	set_error(link, cause);
	log_warning(link->core->log, "link-lost", "node %s: %s", link->saved.node, cause);
}

void link_reject(struct link *link)
{
	link->core->counters.violations++;
	link->backoff_ns = BACKOFF_MAX_NS;
	link_break(link, "it sent a frame that breaks the protocol; check its version and its log");
}

void link_begin(struct link *link)
{
	link->path_sent_bytes = link->path_acked_bytes = link->path_asked_bytes = 0;
	link->path_received_bytes = 0;
	link->owe_receipt = link->needs_receipt = link->owe_farewell = false;
	link->ping_sent = link->ping_answered;
	link->pong_owed = 0;
	list_for_each(node, &link->channels)
		list_append(&link->telling,
			    &container_of(node, struct channel, link_node)->telling_node);
	link_kick(link);
}

void link_attach(struct link *link, struct path *path, uint64_t incarnation)
{
	struct core *core = link->core;

	if (link->path)
		close_path(link);
	if (incarnation != link->saved.incarnation) {
		if (link->saved.incarnation)
			log_info(core->log, "peer-restarted",
				 "node %s is back without its state; its old channels are reset",
				 link->saved.node);
		/* First, since the new daemon will use the names of those channels again. */
		reset_channels(link, true, false, ECONNRESET);
		link->saved.incarnation = incarnation;
		state_save(core->state, STATE_LINK, link->cell, &link->saved);
	}

	path->events = &receive_events;
	path->owner = link;
	link->path = path;
	link->last_kind = path->kind;
	link->error = (struct cause){ 0 };
	link->dialling = false;
	link->redial_ns = UINT64_MAX;
	link->attached_ns = link->used_ns = core->now_ns;
	link->counters.paths++;
	link_begin(link);
	core_need_tick(core);
	log_info(core->log, "link-up", "node %s over %s: %s", link->saved.node,
		 path->kind == PATH_RDMA ? "rdma" : "tcp", path->description);
}

void link_resume(struct link *link)
{
	link->backoff_ns = 0;
	list_for_each(node, &link->channels)
		channel_resume(container_of(node, struct channel, link_node));
}

void link_dial_failed(struct link *link, bool refused, const char *cause)
{
	link->dialling = false;
	if (link->path)
		return;
	if (strcmp(link->error.text, cause) != 0)
		log_warning(link->core->log, "link-failed", "node %s: %s", link->saved.node, cause);
	set_error(link, cause);
	link->ping_awaited = false;
	if (refused) {
		link->backoff_ns = BACKOFF_MAX_NS;
		reset_channels(link, false, true, EACCES);
	}
	back_off(link);
}

uint64_t link_ping(struct link *link)
{
	/* Nobody was listening for heartbeats while the link was unused. */
	if (!link->channel_count && !link->ping_awaited)
		link->heard_ns = link->core->now_ns;
	link->ping_wanted++;
	link->ping_awaited = true;
	link->used_ns = link->core->now_ns;
	link_redial(link);
	link_kick(link);
	return link->ping_wanted;
}

void link_post(struct link *link, const struct wire_entry *entry)
{
	struct posting *posting = NULL;
	size_t waiting = 0;

	list_for_each(node, &link->postings)
		waiting++;
	if (link->path && waiting < POSTINGS_MAX)
		posting = malloc(sizeof(*posting) + entry->tail_length);
	if (!posting)
		return;
	posting->entry = *entry;
	posting->entry.tail = posting->tail;
	if (entry->tail_length)
		memcpy(posting->tail, entry->tail, entry->tail_length);
	list_init(&posting->node);
	list_append(&link->postings, &posting->node);
	link_kick(link);
}

bool link_turn(struct link *link)
{
	list_remove(&link->busy_node);
	if (link->broken) {
		close_path(link);
		back_off(link);
		return true;
	}
	return link->path && transmit(link);
}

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
		close_path(link);
	if (!link->error.text[0])
		set_error(link, "it does not answer; check the node and the network");
	log_warning(link->core->log, "peer-timeout",
		    "node %s has been away for %" PRIu64 " s, so its %u channels fail: %s",
		    link->saved.node, seconds, link->channel_count, link->error.text);
	reset_channels(link, true, true, EHOSTUNREACH);
}

bool link_tick(struct link *link, uint64_t stalled_ns)
{
	struct core *core = link->core;

	/* Time in which this daemon did not run says nothing about the peer. */
	link->heard_ns = min_u64(link->heard_ns + stalled_ns, core->now_ns);
	if (link->channel_count &&
	    core->now_ns - link->heard_ns >= core->settings.peer_timeout_ns &&
	    (!link->path || core->now_ns - link->heard_ns >= SILENCE_MIN_NS))
		give_up(link);
	if (link->path && !link->broken)
		watch_path(link);
	link_need(link);
	return link->path || link->channel_count;
}

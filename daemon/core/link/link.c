#include "core/link/link.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define POSTED_ENTRIES_MAX 8

static uint64_t name_key(const struct core *core, const char *node)
{
	return table_hash_text(&core->links_by_name, node);
}

uint64_t link_label_key(const struct core *core, const char *node)
{
	/* An IPv4 address has no short form. */
	size_t length = node[strspn(node, "0123456789.")] ? strcspn(node, ".") : strlen(node);
	char label[RP_NODE_NAME_BYTES] = "";

	for (size_t i = 0; i < length && i < sizeof(label) - 1; i++)
		label[i] = (char)tolower((unsigned char)node[i]);
	return name_key(core, label);
}

static bool stays(const struct link *link)
{
	const struct core *core = link->core;

	return link->holds || !link->saved.id || !core->ops->link_is_configured ||
	       core->ops->link_is_configured(core->context, link);
}

static void stop_lingering(struct link *link)
{
	tree_remove(&link->core->lingering_links, &link->by_expiry);
	link->lingers = false;
}

/* The link whose end has come, or NULL. */
static struct link *first_expired(const struct core *core)
{
	struct tree_entry *first = tree_first(&core->lingering_links);

	if (!first ||
	    (first->major > core->now_ns && core->lingering_links.count <= LINKS_LINGERING_MAX))
		return NULL;
	return container_of(first, struct link, by_expiry);
}

static void expire_next(struct work *work)
{
	struct core *core = container_of(work, struct core, link_expiry);
	struct link *link = first_expired(core);

	if (!link)
		return;
	core_spend(core, COST_CHANGE);
	stop_lingering(link);
	if (!stays(link)) {
		log_debug(core->log, "link-forgotten", "node %s is gone, and is not under peers",
			  link->saved.node);
		core->ops->link_forget(core->context, link);
		state_erase(core->state, STATE_LINK, link->cell);
		link_destroy(link);
	}
	links_expire(core);
}

bool links_expire(struct core *core)
{
	if (first_expired(core))
		work_queue_add(&core->work.unowned, &core->link_expiry);
	return core->lingering_links.count;
}

/* Unless it stays, it is freed after @linger_ns. */
static void linger(struct link *link, uint64_t linger_ns)
{
	struct core *core = link->core;

	if (link->lingers || stays(link))
		return;
	link->lingers = true;
	tree_insert(&core->lingering_links, &link->by_expiry,
		    core->now_ns + min_u64(linger_ns, core->settings.peer_timeout_ns), 0);
	core_need_tick(core);
	links_expire(core);
}

void link_hold(struct link *link)
{
	if (link->lingers)
		stop_lingering(link);
	link->holds++;
}

void link_put(struct link *link)
{
	link->holds--;
	linger(link, LINK_LINGER_NS);
}

void links_review(struct core *core)
{
	list_for_each(node, &core->links)
		linger(container_of(node, struct link, node), 0);
}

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
	list_init(&link->watch_node);
	list_init(&link->channels);
	list_init(&link->pending_channels);
	list_init(&link->draining_channels);
	list_init(&link->shares);
	list_init(&link->posted_entries);
	list_init(&link->held_frames);
	if (saved->id)
		list_append(&core->links, &link->node);
	tree_insert(&core->links_by_id, &link->by_id, saved->id, 0);
	tree_insert(&core->links_by_label, &link->by_label, link_label_key(core, saved->node),
		    saved->id);
	table_insert(&core->links_by_name, &link->by_name, name_key(core, saved->node), 0);
	linger(link, LINK_LINGER_NS);
	return link;
}

int link_new_self(struct core *core)
{
	struct saved_link saved = { 0 };

	work_init(&core->link_expiry, expire_next);
	memcpy(saved.node, core->settings.node, sizeof(saved.node));
	core->self = link_allocate(core, &saved, NO_CELL);
	return core->self ? 0 : -ENOMEM;
}

int link_restore(struct core *core, uint32_t cell, const struct saved_link *saved)
{
	if (link_find_by_id(core, saved->id) || !memchr(saved->node, 0, sizeof(saved->node)) ||
	    link_find(core, saved->node))
		return -EBADMSG;
	return link_allocate(core, saved, cell) ? 0 : -ENOMEM;
}

struct link *link_find(struct core *core, const char *node)
{
	struct table_entry *entry = table_find(&core->links_by_name, name_key(core, node), 0);

	for (; entry; entry = table_find_next(entry)) {
		struct link *link = container_of(entry, struct link, by_name);

		if (strcmp(link->saved.node, node) == 0)
			return link;
	}
	return NULL;
}

struct link *link_find_by_id(struct core *core, uint64_t id)
{
	struct tree_entry *entry = tree_find(&core->links_by_id, id, 0);

	return entry ? container_of(entry, struct link, by_id) : NULL;
}

struct link *link_get(struct core *core, const char *node)
{
	struct link *link = link_find(core, node);
	struct saved_link saved;
	uint32_t cell;

	if (link || state_allocate(core->state, STATE_LINK, &cell))
		return link;
	saved = (struct saved_link){ .id = state_next_id(core->state) };
	snprintf(saved.node, sizeof(saved.node), "%s", node);
	link = link_allocate(core, &saved, cell);
	if (link)
		state_save(core->state, STATE_LINK, cell, &saved, sizeof(saved));
	else
		state_erase(core->state, STATE_LINK, cell);
	return link;
}

void link_destroy(struct link *link)
{
	link_drop_queued(link);
	stop_lingering(link);
	tree_remove(&link->core->links_by_id, &link->by_id);
	tree_remove(&link->core->links_by_label, &link->by_label);
	tree_remove(&link->core->redials, &link->by_redial);
	table_remove(&link->core->links_by_name, &link->by_name);
	list_remove(&link->node);
	list_remove(&link->busy_node);
	list_remove(&link->watch_node);
	free(link);
}

void link_watch(struct link *link)
{
	struct core *core = link->core;

	core_need_tick(core);
	if (link_is_self(link) || list_linked(&link->watch_node))
		return;
	link->stalled_ns = core->stalled_ns;
	list_append(&core->watched_links, &link->watch_node);
}

enum link_state link_state(const struct link *link)
{
	if (link->path && !link->broken)
		return LINK_UP;
	if (link->dialling)
		return LINK_CONNECTING;
	return link->error.text[0] ? LINK_DOWN : LINK_IDLE;
}

void link_count_state(struct link *link)
{
	bool up = link_state(link) == LINK_UP;

	link->core->links_up += (uint64_t)up - link->counted_up;
	link->counted_up = up;
}

void link_set_error(struct link *link, const char *cause)
{
	cause_set(&link->error, 0, "%s", cause);
	link->last_error = link->error;
}

void link_post(struct link *link, const struct wire_entry *entry)
{
	struct posted_entry *posted = NULL;
	size_t waiting = 0;

	list_for_each(node, &link->posted_entries)
		waiting++;
	if (link->path && waiting < POSTED_ENTRIES_MAX)
		posted = malloc(sizeof(*posted) + entry->tail_length);
	if (!posted)
		return;
	posted->entry = *entry;
	posted->entry.tail = posted->tail;
	if (entry->tail_length)
		memcpy(posted->tail, entry->tail, entry->tail_length);
	list_init(&posted->node);
	list_append(&link->posted_entries, &posted->node);
	link_kick(link);
}

void link_free_held(struct link *link, struct held_frame *held)
{
	link->held_bytes -= sizeof(*held) + held->length;
	list_remove(&held->node);
	free(held);
}

void link_drop_queued(struct link *link)
{
	list_for_each(node, &link->held_frames)
		link_free_held(link, container_of(node, struct held_frame, node));
	list_for_each(node, &link->posted_entries) {
		list_remove(node);
		free(container_of(node, struct posted_entry, node));
	}
}

void link_save_time_away(struct link *link, uint64_t away_ns)
{
	if (away_ns == link->saved.away_ns)
		return;
	link->saved.away_ns = away_ns;
	state_save(link->core->state, STATE_LINK, link->cell, &link->saved, sizeof(link->saved));
}

/* Rebuilds the core from the saved state, and finishes what a predecessor left half done. */
#include <errno.h>
#include <stdlib.h>

#include "core/elastic.h"
#include "core/holdings.h"
#include "core/kin.h"
#include "core/layers/scopes.h"
#include "core/port.h"
#include "core/slot.h"
#include "core/window.h"

#define ERRNO_MAX 4095U

union record {
	struct saved_link link;
	struct saved_client client;
	struct saved_slab slab;
	struct saved_port port;
	struct saved_channel channel;
	struct saved_scopes scopes;
};

/* Ids are looked up only here, so their index is temporary. */
struct indexed {
	struct table_entry entry;
	void *object;
	struct indexed *older;
};

struct restore {
	struct core *core;
	struct table by_id; /* (kind, id) */
	struct indexed *newest;
};

static void *index_find(const struct restore *restore, enum state_kind kind, uint64_t id)
{
	struct table_entry *entry = table_find(&restore->by_id, kind, id);

	return entry ? container_of(entry, struct indexed, entry)->object : NULL;
}

static int index_add(struct restore *restore, enum state_kind kind, uint64_t id, void *object)
{
	struct indexed *indexed;

	if (index_find(restore, kind, id))
		return -EBADMSG;
	indexed = malloc(sizeof(*indexed));
	if (!indexed)
		return -ENOMEM;
	indexed->object = object;
	indexed->older = restore->newest;
	restore->newest = indexed;
	table_insert(&restore->by_id, &indexed->entry, kind, id);
	return 0;
}

static void index_free(struct restore *restore)
{
	while (restore->newest) {
		struct indexed *indexed = restore->newest;

		restore->newest = indexed->older;
		table_remove(&restore->by_id, &indexed->entry);
		free(indexed);
	}
}

/* Each of these gives -ENOENT for a record whose client is no more. */

static int restore_link(struct restore *restore, uint32_t cell, const union record *record)
{
	int err = link_restore(restore->core, cell, &record->link);

	return err ? err
		   : index_add(restore, STATE_LINK, record->link.id,
			       link_find(restore->core, record->link.node));
}

static int restore_client(struct restore *restore, uint32_t cell, const union record *record)
{
	return client_restore(restore->core, cell, &record->client);
}

static int restore_slab(struct restore *restore, uint32_t cell, const union record *record)
{
	struct client *client = client_find(restore->core, record->slab.client_id);
	struct tenant *payer;
	int err;

	if (!client)
		return -ENOENT;
	payer = tenant_get(restore->core, &(struct credentials){ .uid = record->slab.payer_uid });
	if (!payer)
		return -ENOMEM;
	err = pool_restore_slab(client, cell, &record->slab, payer);
	tenant_put(payer);
	return err;
}

static int restore_port(struct restore *restore, uint32_t cell, const union record *record)
{
	const struct saved_port *saved = &record->port;
	struct client *client = client_find(restore->core, saved->client_id);
	int err;

	if (!client)
		return -ENOENT;
	if (!port_is_sound(saved) || port_in_slot(client, saved->slot) ||
	    port_find(restore->core, client->tenant->uid, saved->name))
		return -EBADMSG;
	err = port_new(client, cell, saved, NULL);
	return err ? err
		   : index_add(restore, STATE_PORT, saved->id, port_in_slot(client, saved->slot));
}

static int restore_scopes(struct restore *restore, uint32_t cell, const union record *record)
{
	struct port *port = index_find(restore, STATE_PORT, record->scopes.port_id);

	return port ? scopes_restore(port, cell, &record->scopes) : -ENOENT;
}

static bool ending_is_sound(const struct ending *end)
{
	return end->read_error <= ERRNO_MAX && end->write_error <= ERRNO_MAX &&
	       end->final <= STREAM_OFFSET_MAX && (end->read_error || !end->write_error);
}

static bool channel_is_sound(struct client *client, struct link *link,
			     const struct saved_channel *saved)
{
	bool opener = saved->flags & CHANNEL_OPENER, detached = saved->flags & CHANNEL_DETACHED;
	const struct role *role = role_get(saved->layer.role);

	if (!role || !memchr(saved->layer.key, 0, RP_KEY_BYTES) ||
	    saved->layer.note_slot >= RP_SLOT_COUNT || (role->wireless && !detached) ||
	    (saved->layer.role >= RP_ROLES && saved->slot != NO_SLOT))
		return false;
	if (saved->slot != NO_SLOT &&
	    (saved->slot >= RP_SLOT_COUNT || (saved->port_id && role->plain) ||
	     channel_in_slot(client, saved->slot) || port_in_slot(client, saved->slot)))
		return false;
	if (detached ? !(saved->flags & CHANNEL_FINISHED) && !role->wireless
		     : channel_on_wire(link, wire_channel_name(saved->opener_id, !opener)) != NULL)
		return false;
	return rp_port_name_valid(saved->port) && (opener || saved->flags & CHANNEL_OPEN) &&
	       saved->window_bytes <= RP_PANE_BYTES && saved->error <= ERRNO_MAX &&
	       ending_is_sound(&saved->own_end) && ending_is_sound(&saved->peer_end) &&
	       (!role->plain || !link_is_self(link) ||
		!(saved->source.home | saved->receive.home | saved->source.live.rings[0].place |
		  saved->receive.live.rings[0].place));
}

static bool offsets_are_sound(const struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;

	if (saved->receive.home &&
	    !window_covers(&saved->receive, saved->delivered, saved->consumed))
		return false;
	/* A source that nobody will read again may have been cut off behind its unsent data. */
	return !saved->source.home ||
	       (channel_is(channel, CHANNEL_FINISHED) && channel_is(channel, CHANNEL_DETACHED)) ||
	       window_covers(&saved->source, channel->out.head, saved->acked);
}

static int restore_channel(struct restore *restore, uint32_t cell, const union record *record)
{
	const struct saved_channel *saved = &record->channel;
	struct client *client = client_find(restore->core, saved->client_id);
	struct link *link = index_find(restore, STATE_LINK, saved->link_id);
	struct port *port = saved->port_id ? index_find(restore, STATE_PORT, saved->port_id) : NULL;
	struct channel *channel;
	int err;

	if (!client)
		return -ENOENT;
	if (!link || !channel_is_sound(client, link, saved) ||
	    (port && (port->client != client ||
		      port->saved.role != role_get(saved->layer.role)->port_role)))
		return -EBADMSG;
	channel = channel_new(link, saved);
	if (!channel)
		return -ENOMEM;
	err = holdings_restore(channel, client, cell);
	if (err)
		return err;
	if (!offsets_are_sound(channel))
		return -EBADMSG;
	if (saved->slot != NO_SLOT)
		slot_attach(channel);
	if (port)
		port_enqueue(port, channel);
	return channel->role->plain ? 0 : index_add(restore, STATE_CHANNEL, saved->id, channel);
}

/* Slabs are listed by their place in the arena. */
static uint64_t slab_rank(const union record *record)
{
	return record->slab.file_offset;
}

/* Backlogs, and the fetches that wait for one key, are in order of arrival. */
static uint64_t channel_rank(const union record *record)
{
	return record->channel.id;
}

struct step {
	enum state_kind kind;
	const char *name;
	int (*restore)(struct restore *restore, uint32_t cell, const union record *record);
	uint64_t (*rank)(const union record *record); /* optional: the lowest is restored first */
};

struct ranked {
	uint64_t rank;
	uint32_t cell;
};

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	return (a->cell > b->cell) - (a->cell < b->cell);
}

static int restore_cell(struct restore *restore, const struct step *step, uint32_t cell,
			struct cause *cause)
{
	struct state *state = restore->core->state;
	union record record;
	int err;

	state_load(state, step->kind, &cell, &record);
	err = step->restore(restore, cell, &record);
	if (err == -ENOENT)
		state_erase(state, step->kind, cell);
	else if (err)
		return cause_set(cause, err, "saved %s %u cannot be restored: %s", step->name, cell,
				 err == -EBADMSG ? "it is damaged" : strerror(-err));
	return 0;
}

/* Cells are reused in any order, and sorting their records into lists one by one is quadratic. */
static int restore_kind(struct restore *restore, const struct step *step, struct cause *cause)
{
	struct state *state = restore->core->state;
	struct ranked *order = calloc(state->tables[step->kind].used + 1, sizeof(*order));
	union record record;
	size_t count = 0;
	int err = 0;

	if (!order)
		return core_out_of_memory(cause);
	for (uint32_t cell = 0; state_load(state, step->kind, &cell, &record); cell++)
		order[count++] = (struct ranked){ step->rank ? step->rank(&record) : 0, cell };
	qsort(order, count, sizeof(*order), compare_ranks);
	for (size_t i = 0; i < count && !err; i++)
		err = restore_cell(restore, step, order[i].cell, cause);
	free(order);
	return err;
}

static int restore_all(struct restore *restore, struct cause *cause)
{
	static const struct step steps[] = {
		{ STATE_LINK, "link", restore_link, NULL },
		{ STATE_CLIENT, "client", restore_client, NULL },
		{ STATE_SLAB, "slab", restore_slab, slab_rank },
		{ STATE_PORT, "port", restore_port, NULL },
		{ STATE_SCOPES, "scope table", restore_scopes, NULL },
		{ STATE_CHANNEL, "channel", restore_channel, channel_rank },
	};
	int err = 0;

	for (size_t i = 0; i < array_length(steps) && !err; i++)
		err = restore_kind(restore, &steps[i], cause);
	return err;
}

static void revive_channel(struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;
	bool local = channel_is_local(channel);

	if (channel->slot && saved->own_end.write_error)
		slot_unbind(channel);
	if (saved->port_id && !channel->port)
		channel_evict(channel);
	if (local && !channel->local)
		channel_fail(channel, ECONNRESET);
	if (window_is_elastic(&saved->source) || window_is_elastic(&saved->receive))
		elastic_watch(channel);
	if (channel->slot) {
		slot_publish(channel);
		slot_sample(channel);
	}
	role_enter(channel);
	channel_warm(channel);
}

static void revive_client(struct client *client)
{
	list_for_each(node, &client->ports)
		port_publish(container_of(node, struct port, node));
	if (client->saved.gone)
		client_vacate(client);
	else
		client_rouse(client);
}

int core_restore(struct core *core, struct cause *cause)
{
	struct restore restore = { .core = core };
	int err = index_add(&restore, STATE_LINK, 0, core->self);

	err = err ? core_out_of_memory(cause) : restore_all(&restore, cause);
	list_for_each(node, &core->channels) {
		struct channel *channel = container_of(node, struct channel, node);
		const struct saved_layer *layer = &channel->saved.layer;

		kin_restore(channel, index_find(&restore, STATE_CHANNEL, layer->parent_id),
			    index_find(&restore, STATE_CHANNEL, layer->buffer_id));
	}
	index_free(&restore);
	if (err)
		return err;

	list_for_each(node, &core->clients)
		pool_restore_end(container_of(node, struct client, node));
	list_for_each(node, &core->channels)
		revive_channel(container_of(node, struct channel, node));
	list_for_each(node, &core->clients)
		revive_client(container_of(node, struct client, node));
	link_begin(core->self);
	/* The first turn dials: the owner may not be ready for that yet. */
	list_for_each(node, &core->links)
		container_of(node, struct link, node)->redial_ns = core->now_ns;
	core->redial_ns = core->now_ns;
	return 0;
}

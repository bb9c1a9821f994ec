#include "core/channel.h"

#include <errno.h>
#include <stdlib.h>

#include "core/holdings.h"
#include "core/inflow.h"
#include "core/kin.h"
#include "core/outflow.h"
#include "core/port.h"
#include "core/share.h"
#include "core/slot.h"

void channel_draft(struct saved_channel *saved, uint64_t id, const struct link *link)
{
	saved->id = id;
	saved->link_id = link->saved.id;
	saved->slot = NO_SLOT;
	saved->acked = saved->acked_consumed = RP_STREAM_ORIGIN;
	saved->delivered = saved->consumed = RP_STREAM_ORIGIN;
}

/* Its name in the entries that the other end sends. */
static uint64_t heard_name(const struct saved_channel *saved)
{
	return wire_channel_name(saved->opener_id, !(saved->flags & CHANNEL_OPENER));
}

struct channel *channel_new(struct link *link, const struct saved_channel *saved)
{
	struct channel *channel = calloc(1, sizeof(*channel));
	struct core *core = link->core;

	if (!channel)
		return NULL;
	channel->core = core;
	channel->saved = *saved;
	channel->cell = NO_CELL;
	channel->link = link;
	channel->role = role_get(saved->layer.role);
	channel->out.head = saved->layer.role == ROLE_FEED ? saved->layer.length : saved->acked;
	if (saved->own_end.read_error)
		channel->out.head = saved->own_end.final;
	kin_init(channel);
	list_init(&channel->node);
	list_init(&channel->client_node);
	list_init(&channel->link_node);
	list_init(&channel->port_node);
	list_init(&channel->hot_node);
	list_init(&channel->telling_node);
	list_init(&channel->elastic_node);
	list_init(&channel->parked_node);
	list_init(&channel->timed_node);
	list_init(&channel->out.turn_node);
	outflow_reset(channel);
	inflow_reset(channel);
	list_append(&core->channels, &channel->node);

	if (!channel_is(channel, CHANNEL_DETACHED)) {
		/* Nobody was listening for heartbeats while the link was unused. */
		if (link->channel_count++ == 0)
			link->heard_ns = core->now_ns;
		list_append(&link->channels, &channel->link_node);
		table_insert(&core->wire_names, &channel->by_wire_name, link->saved.id,
			     heard_name(saved));
		core_need_tick(core);
	}
	return channel;
}

struct channel *channel_in_slot(struct client *client, uint32_t slot)
{
	struct table_entry *entry = table_find(&client->core->slots, client->saved.id, slot);

	return entry ? container_of(entry, struct channel, by_slot) : NULL;
}

struct channel *channel_on_wire(struct link *link, uint64_t name)
{
	struct table_entry *entry = table_find(&link->core->wire_names, link->saved.id, name);

	return entry ? container_of(entry, struct channel, by_wire_name) : NULL;
}

void channel_save(struct channel *channel)
{
	if (channel->cell != NO_CELL)
		state_save(channel->core->state, STATE_CHANNEL, channel->cell, &channel->saved);
}

/* While the link is not ready nothing need be noted: channel_resume() says it all again. */
void channel_tell(struct channel *channel, uint32_t what)
{
	if (!link_ready(channel->link) || channel->finish_sent ||
	    channel_is(channel, CHANNEL_DETACHED))
		return;
	channel->tell |= what;
	if (!list_linked(&channel->telling_node))
		list_append(&channel->link->telling, &channel->telling_node);
	link_kick(channel->link);
}

void channel_warm(struct channel *channel)
{
	channel->active_ns = channel->core->now_ns;
	/* One that is listed and armed is just cooling, and its bells no longer say what it needs.
	 */
	if (list_linked(&channel->hot_node) && !channel->armed)
		return;
	list_append(&channel->core->hot_channels, &channel->hot_node);
	slot_disarm(channel);
}

void channel_park(struct channel *channel, uint64_t delay_ns)
{
	struct core *core = channel->core;

	list_append(&core->parked_channels, &channel->parked_node);
	core->unpark_ns = min_u64(core->unpark_ns, core->now_ns + delay_ns);
}

static void leave_link(struct channel *channel)
{
	struct link *link = channel->link;

	table_remove(&channel->core->wire_names, &channel->by_wire_name);
	list_remove(&channel->link_node);
	list_remove(&channel->telling_node);
	link->channel_count--;
	link->used_ns = channel->core->now_ns;
}

void channel_detach(struct channel *channel)
{
	if (channel_is(channel, CHANNEL_DETACHED))
		return;
	leave_link(channel);
	channel->saved.flags |= CHANNEL_DETACHED;
	channel_save(channel);
	outflow_reset(channel);
	inflow_reset(channel);
	channel_warm(channel);
}

/*
 * Whether the other daemon can do without a last word. It resets what a new path does not list, but
 * it repeats an open that it thinks unanswered, so the end that answered has to stay. So has one
 * whose last word says more than a reset does.
 */
static bool needs_no_farewell(const struct channel *channel)
{
	const struct link *link = channel->link;

	if (link_ready(link))
		return !channel->announced;
	if (link->path || channel->role->last_word)
		return false;
	return channel_is(channel, CHANNEL_OPENER) || channel->cell == NO_CELL;
}

void channel_finish(struct channel *channel, int error)
{
	if (channel_is(channel, CHANNEL_FINISHED))
		return;
	channel->saved.flags |= CHANNEL_FINISHED;
	channel->saved.error = (uint32_t)error;
	channel_save(channel);
	if (channel->knock)
		port_withdraw(channel);
	share_dequeue(channel);
	slot_publish_status(channel);
	channel_warm(channel);
	if (needs_no_farewell(channel))
		channel_detach(channel);
	else
		channel_tell(channel, TELL_FINISH);
}

void channel_fail(struct channel *channel, int error)
{
	struct port *port = channel->port;

	channel_finish(channel, error);
	if (port) {
		channel_evict(channel);
		port_publish(port);
	}
}

void channel_evict(struct channel *channel)
{
	port_withdraw(channel);
	channel_finish(channel, channel->role->evicted_error);
	channel->saved.port_id = 0;
	channel_save(channel);
	channel_warm(channel);
}

void channel_conclude(struct channel *channel)
{
	struct link *link = channel->link;

	if (!channel->finish_sent || !channel->finish_heard)
		return;
	if (link->path_acked_bytes >= channel->out.fence) {
		channel_detach(channel);
		return;
	}
	/* The other end's last word crossed our writes, which may not have been read yet. */
	list_append(&link->concluding, &channel->telling_node);
	link->needs_receipt = true;
	link_kick(link);
}

static bool opener_left_nothing(struct channel *channel)
{
	struct local_offsets offsets;

	if (!channel_is_local(channel))
		return channel->saved.peer_end.final == RP_STREAM_ORIGIN;
	return !holdings_inspect_local(channel, &offsets) || offsets.head[0] == RP_STREAM_ORIGIN;
}

void channel_settle(struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;

	if (!saved->peer_end.write_error || (channel->role->settles_itself && !channel->knock))
		return;
	if (channel->knock
		    ? opener_left_nothing(channel)
		    : saved->own_end.write_error || saved->delivered == saved->peer_end.final)
		channel_finish(channel, 0);
}

void channel_abandon(struct channel *channel, bool cleanly)
{
	struct ending *end = &channel->saved.own_end;

	if (!end->read_error) {
		end->final = channel->out.head;
		end->read_error = cleanly ? ESHUTDOWN : ECONNRESET;
	}
	end->write_error = cleanly ? EPIPE : ECONNRESET;
	if (channel->slot)
		slot_unbind(channel);
	else
		channel_save(channel);
	channel_tell(channel, TELL_END);
	channel_settle(channel);
	channel_warm(channel);
}

bool channel_reap(struct channel *channel)
{
	if (channel->slot || channel->port || !channel_is(channel, CHANNEL_DETACHED) ||
	    kin_depends_on(channel))
		return false;
	holdings_release(channel);
	kin_leave(channel);
	channel_destroy(channel);
	return true;
}

void channel_destroy(struct channel *channel)
{
	if (!channel_is(channel, CHANNEL_DETACHED))
		leave_link(channel);
	if (channel->slot)
		table_remove(&channel->core->slots, &channel->by_slot);
	port_withdraw(channel);
	kin_forget(channel);
	holdings_forget(channel);
	list_remove(&channel->node);
	list_remove(&channel->hot_node);
	list_remove(&channel->elastic_node);
	list_remove(&channel->parked_node);
	list_remove(&channel->timed_node);
	free(channel);
}

void channel_lose_path(struct channel *channel)
{
	channel->tell = 0;
	channel->announced = channel->finish_sent = channel->finish_heard = false;
	list_remove(&channel->telling_node);
	outflow_reset(channel);
	inflow_reset(channel);

	if (channel->role->serve)
		channel_warm(channel);

	/* An open that has had no answer will come again. */
	if (channel->cell == NO_CELL)
		channel_finish(channel, ECONNRESET);
	if (channel_is(channel, CHANNEL_FINISHED) && needs_no_farewell(channel))
		channel_detach(channel);
}

void channel_resume(struct channel *channel)
{
	bool opening = !channel_is(channel, CHANNEL_OPEN | CHANNEL_FINISHED);

	if (!channel->announced && !opening) {
		channel_finish(channel, ECONNRESET);
		channel_detach(channel);
		return;
	}
	if (channel_is(channel, CHANNEL_FINISHED)) {
		channel_tell(channel, TELL_FINISH);
		return;
	}
	if (!channel->announced)
		channel_tell(channel, TELL_OPEN);
	if (!channel_is(channel, CHANNEL_OPENER))
		channel_tell(channel, TELL_OPENED);
	if (channel->saved.own_end.read_error)
		channel_tell(channel, TELL_NOTE | TELL_END);
	channel_settle(channel);
	channel_warm(channel);
}

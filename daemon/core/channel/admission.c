#include "core/channel/admission.h"

#include <errno.h>

#include "core/channel/pending_open.h"
#include "core/channel/resources.h"

/* Setting a channel up may make a file or a slab. */
#define COST_ADMISSION (COST_CHANGE + 4 * COST_SYSTEM_CALL)
/* So many waiting opens are in a new port's backlog by the time that its app hears of it. */
#define ADMITTED_AT_ONCE 4

static struct channel *member_at(struct list *node)
{
	return container_of(node, struct channel, at_port.node);
}

static void refuse_unless_put_off(struct channel *channel, enum rp_limit limit)
{
	if (!channel->refund_wait.put_off)
		channel_refuse(channel, limit);
}

bool channel_admit(struct channel *channel, struct client *client, struct port *port)
{
	struct handle *handle = &channel->handle;
	struct cause cause = { 0 };

	if (handle_join_client(handle, client, &cause) || resources_acquire(channel, &cause)) {
		handle_leave_client(handle);
		refuse_unless_put_off(channel, cause.limit);
		return false;
	}
	handle->core->counters.channels_opened++;
	channel->saved.port_id = port ? port->saved.id : 0;
	channel_step(channel, CHANNEL_ADMIT);
	channel_save(channel);
	if (port)
		port_add_member(port, &channel->at_port);
	if (channel->at_port.counted)
		port_show(port);
	channel_owe(channel, PENDING_OPENED);
	handle->type->ops->start(handle);
	channel_stop_if_drained(channel);
	handle_wake(handle);
	return true;
}

/* Returns 0, or the positive errno value with which the open ends. */
static int refusal_of(struct port *port, struct channel *channel, const uint32_t *groups,
		      uint32_t group_count)
{
	const struct channel_type *type = channel_type_of(channel);
	uint32_t uid = channel->saved.peer_uid;

	if (!port_allows(port, uid, groups, group_count)) {
		log_info(channel->handle.core->log, "open-denied",
			 "port %s of uid %u does not allow uid %u from node %s", port->saved.name,
			 port->client->tenant->uid, uid, channel_link(channel)->saved.node);
		return EACCES;
	}
	if (type->port_role != port->saved.role)
		return EPROTOTYPE;
	return type->admit ? type->admit(channel, port) : 0;
}

static void try_port(struct port *port, struct channel *channel, const struct credentials *opener)
{
	int refusal = refusal_of(port, channel, opener->groups, opener->group_count);
	struct saved_channel *saved = &channel->saved;

	if (refusal == EINPROGRESS || (refusal == EDQUOT && channel->refund_wait.put_off))
		return;
	if (refusal) {
		channel_stop(channel, refusal);
		return;
	}
	/* The listener pays for this half in the end, so a stranger has no say in its size. */
	saved->window_bytes = port->saved.window_bytes;
	if (saved->peer_uid == port->client->tenant->uid)
		saved->window_bytes = max_u64(saved->window_bytes, saved->peer_window_bytes);
	saved->max_message_bytes = port->saved.max_message_bytes;
	channel->handle.saved.formats = port->saved.formats;
	channel_admit(channel, port->client, port);
}

/* Notes what its next attempt will need. Returns false if it has been stopped instead. */
static bool keep_waiting(struct channel *channel, uint32_t owner_uid,
			 const struct credentials *opener)
{
	channel->pending_open = pending_open_new(channel, owner_uid, channel->saved.port, opener);
	if (!channel->pending_open)
		channel_refuse(channel, RP_LIMIT_SYSTEM_MEMORY);
	return channel->pending_open;
}

/* @open may be NULL. */
static bool came_before(const struct pending_open *open, const struct channel *channel)
{
	return open && open->channel->handle.saved.id < channel->handle.saved.id;
}

static void find_port(struct channel *channel, uint32_t owner_uid, const struct credentials *opener)
{
	struct core *core = channel->handle.core;
	struct port *port = port_find(core, owner_uid, channel->saved.port);

	/* Those that came before the port go first, unless this one cannot wait. */
	if (port && !port_is_closing(port) &&
	    (!work_is_queued(&port->admission) || channel->saved.nowait ||
	     !came_before(pending_open_first(core, owner_uid, channel->saved.port), channel))) {
		try_port(port, channel, opener);
	} else if (channel->saved.nowait) {
		channel_stop(channel, ECONNREFUSED);
	} else if (keep_waiting(channel, owner_uid, opener)) {
		pending_open_list(core, channel->pending_open);
	}
}

/* Returns false if it has been refused, or put off. */
static bool charge_opener(struct channel *channel, struct tenant *payer)
{
	if (quota_check(payer, RESOURCE_CHANNELS, 1, NULL)) {
		refuse_unless_put_off(channel, RP_LIMIT_USER_CHANNELS);
		return false;
	}
	handle_charge(&channel->handle, payer);
	return true;
}

/* One user's opens reach a backlog in order, and a later one takes no refund from an earlier. */
static bool wait_behind_earlier(struct channel *channel, struct tenant *payer, uint32_t owner_uid)
{
	return !channel->refund_wait.refunds &&
	       came_before(pending_open_first_put_off(payer, owner_uid, channel->saved.port),
			   channel) &&
	       refunds_await(&payer->refunds, PROSPECT_CERTAIN);
}

static void try_open(struct channel *channel, struct tenant *payer, uint32_t owner_uid,
		     const struct credentials *opener, struct port *port)
{
	const struct channel_type *type = channel_type_of(channel);

	if (wait_behind_earlier(channel, payer, owner_uid))
		return;
	if (port) {
		try_port(port, channel, opener);
	} else if (channel->handle.core->stopping) {
		channel_stop(channel, ECONNRESET);
	} else if (channel->handle.charge.tenant || charge_opener(channel, payer)) {
		if (type->answer)
			type->answer(channel, owner_uid);
		else
			find_port(channel, owner_uid, opener);
	}
}

static void try_again(struct work *retry);

/* @port is NULL unless the open has waited for that. */
static void attempt(struct channel *channel, uint32_t owner_uid, const struct credentials *opener,
		    struct port *port)
{
	struct refund_wait *wait = &channel->refund_wait;
	struct tenant *payer = channel->handle.charge.tenant;
	struct core *core = channel->handle.core;

	payer = payer ? tenant_ref(payer) : tenant_get(core, opener);
	if (!payer) {
		channel_refuse(channel, RP_LIMIT_SYSTEM_MEMORY);
		return;
	}
	refund_wait_enter(wait, core);
	try_open(channel, payer, owner_uid, opener, port);
	if (refund_wait_leave(wait, core, channel->saved.state == CHANNEL_WAITING)) {
		wait->retry.step = try_again;
		if (keep_waiting(channel, owner_uid, opener) &&
		    channel_type_of(channel)->between_apps)
			pending_open_list_put_off(payer, channel->pending_open);
	} else {
		refund_wait_renew(wait);
	}
	tenant_put(payer);
}

static void resume(struct channel *channel, struct port *port)
{
	const struct pending_open *open = channel->pending_open;
	struct credentials opener = { .uid = channel->saved.peer_uid,
				      .group_count = open->group_count };
	uint32_t owner_uid = open->owner_uid;

	memcpy(opener.groups, open->groups, open->group_count * sizeof(open->groups[0]));
	pending_open_free(channel->handle.core, &channel->pending_open);
	core_spend(channel->handle.core, COST_ADMISSION);
	attempt(channel, owner_uid, &opener, port);
}

static void try_again(struct work *retry)
{
	resume(container_of(retry, struct channel, refund_wait.retry), NULL);
}

void admission_begin(struct channel *channel, uint32_t owner_uid, const struct credentials *opener)
{
	attempt(channel, owner_uid, opener, NULL);
}

/* Returns false if none waits. */
static bool admit_oldest(struct port *port)
{
	struct core *core = port->client->core;
	const struct pending_open *open =
		pending_open_first(core, port->client->tenant->uid, port->saved.name);

	if (!open || port_is_closing(port))
		return false;
	resume(open->channel, port);
	return true;
}

static void admit_more(struct work *work)
{
	struct port *port = container_of(work, struct port, admission);

	if (admit_oldest(port))
		work_queue_add(&port->client->tenant->work, work);
}

void port_admit_waiting(struct port *port)
{
	int admitted = 0;

	while (admitted < ADMITTED_AT_ONCE && admit_oldest(port))
		admitted++;
	if (admitted == ADMITTED_AT_ONCE) {
		port->admission.step = admit_more;
		work_queue_add(&port->client->tenant->work, &port->admission);
	}
}

int port_accept(struct port *port, uint32_t index, struct cause *cause)
{
	struct channel *oldest;
	bool strangers;
	int err;

	if (list_empty(&port->members))
		return cause_set(cause, -EAGAIN, "no channel waits on port %s; try again",
				 port->saved.name);
	oldest = member_at(port->members.next);
	strangers = oldest->handle.charge.tenant != port->client->tenant;
	err = resources_adopt(oldest, cause);
	if (err)
		return err;
	port_remove_member(&oldest->at_port);
	oldest->saved.port_id = 0;
	slot_bind(&oldest->handle, index);
	if (strangers)
		resources_share_slabs(oldest);
	port_show(port);
	return 0;
}

static void port_close(struct port *port)
{
	struct client *client = port->client;

	state_erase(client->core->state, STATE_PORT, port->cell);
	if (port->type->close)
		port->type->close(port);
	if (client->saved.gone)
		port_show(port);
	else
		atomic_store(&client->control->slots[port->saved.slot].state, RP_SLOT_FREE);
	port_destroy(port);
}

bool port_close_some(struct port *port)
{
	/* Each may wake an app. */
	core_spend(port->client->core, COST_CHANGE + COST_SYSTEM_CALL);
	port->closing = true;
	if (port->type->close_next && port->type->close_next(port))
		return false;
	if (!list_empty(&port->members)) {
		channel_evict(member_at(port->members.next));
		return false;
	}
	port_close(port);
	return true;
}

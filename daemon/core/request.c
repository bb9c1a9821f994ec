#include "core/request.h"

#include <errno.h>
#include <inttypes.h>

#include "core/holdings.h"
#include "core/layers/fetch.h"
#include "core/layers/topic.h"
#include "core/port.h"
#include "core/slot.h"

enum claim {
	CLAIM_FRESH,
	CLAIM_REPEATED
};

/* Returns what kind of claim the request has on its slot, or an error if it has none. */
static int check_claim(struct client *client, const struct rp_request *request, struct cause *cause)
{
	uint32_t state = RP_SLOT_CLAIMED;
	struct rp_slot *slot;

	if (request->slot >= RP_SLOT_COUNT || client->saved.gone)
		return cause_set(cause, -EINVAL, "the request names no slot; update libringpost");
	slot = &client->control->slots[request->slot];
	if (atomic_load(&slot->request) == request->header.number) {
		if (channel_in_slot(client, request->slot) || port_in_slot(client, request->slot))
			return CLAIM_REPEATED;
		if (atomic_compare_exchange_strong(&slot->state, &state, RP_SLOT_TAKEN))
			return CLAIM_FRESH;
		if (state == RP_SLOT_WITHDRAWN) {
			slot->status = ECANCELED;
			slot->state = state = RP_SLOT_TAKEN;
		}
		if (state == RP_SLOT_TAKEN && slot->status > 0)
			return cause_set(cause, -slot->status, "the request has been refused");
		if (state == RP_SLOT_TAKEN)
			return CLAIM_FRESH;
	}
	return cause_set(cause, -ESTALE, "the request has been answered before; ask again");
}

/* Freeing the slot first keeps a successor from granting what has been refused. */
static int conclude(struct client *client, const struct rp_request *request, int err)
{
	if (err && request->flags & RP_REQUEST_QUEUED)
		atomic_store(&client->control->slots[request->slot].status, -err);
	else if (err)
		atomic_store(&client->control->slots[request->slot].state, RP_SLOT_FREE);
	return err;
}

static int repeat(struct client *client, const struct rp_request *request, struct channel **channel,
		  struct cause *cause)
{
	struct channel *bound = channel_in_slot(client, request->slot);

	if (!bound || (channel_is_local(bound) && !bound->local))
		return cause_set(cause, -EINVAL, "the slot holds no channel; update libringpost");
	*channel = bound;
	return 0;
}

static int check_options(const struct rp_request *request, struct cause *cause)
{
	if (!rp_port_name_valid(request->port))
		return cause_set(
			cause, -EINVAL,
			"a port's name has 1 to 63 letters, digits, dots, dashes or underscores");
	if (request->window_bytes > RP_PANE_BYTES)
		return cause_set(cause, -EDQUOT,
				 "a window has %" PRIu64 " bytes at most; lower window_bytes",
				 RP_PANE_BYTES);
	return 0;
}

static int unknown_role(struct cause *cause)
{
	return cause_set(cause, -EOPNOTSUPP,
			 "the daemon does not offer this; install the same release as libringpost");
}

static uint64_t max_message_of(const struct rp_request *request)
{
	return request->max_message_bytes ? request->max_message_bytes
					  : RP_MESSAGE_DEFAULT_MAX_BYTES;
}

struct client *request_port_holder(struct client *client, const struct rp_request *request)
{
	const struct port *port =
		rp_port_name_valid(request->port)
			? port_find(client->core, client->tenant->uid, request->port)
			: NULL;

	return port ? port->client : NULL;
}

static int listen_anew(struct client *client, const struct rp_request *request, struct cause *cause)
{
	const struct client *holder = request_port_holder(client, request);
	struct saved_port saved = {
		.client_id = client->saved.id,
		.window_bytes = request->window_bytes,
		.max_message_bytes = max_message_of(request),
		.slot = request->slot,
		.allow = request->allow,
		.role = request->role,
	};
	int err = check_options(request, cause);

	if (err)
		return err;
	if (!role_has_ports(request->role))
		return unknown_role(cause);
	if (request->role == RP_ROLE_SUBSCRIPTION &&
	    !topic_for_port(client, request, &saved.topic_id))
		return cause_set(cause, -EINVAL, "the topic has no publisher; update libringpost");
	memcpy(saved.name, request->port, strlen(request->port));
	if (!port_is_sound(&saved))
		return cause_set(cause, -EINVAL,
				 "an allow list has %d entries at most; use a group", RP_ALLOW_MAX);
	if (holder)
		return cause_set(
			cause, -EADDRINUSE,
			"process %u already listens on port %s; end it, or choose another name",
			holder->saved.credentials.pid, saved.name);
	err = quota_check(client->tenant, RESOURCE_PORTS, 1, cause);
	if (err)
		return err;
	saved.id = state_next_id(client->core->state);
	return port_new(client, NO_CELL, &saved, cause);
}

int request_listen(struct client *client, const struct rp_request *request, struct cause *cause)
{
	int claim = check_claim(client, request, cause);

	if (claim != CLAIM_FRESH)
		return claim < 0 ? claim : 0;
	return conclude(client, request, listen_anew(client, request, cause));
}

int request_unlisten(struct client *client, const struct rp_request *request, struct cause *cause)
{
	struct port *port = port_in_slot(client, request->slot);

	(void)cause; /* a port that is not there has been closed before */
	if (port)
		port_close(port);
	else if (request->slot < RP_SLOT_COUNT && !channel_in_slot(client, request->slot))
		slot_free(&client->control->slots[request->slot]);
	return 0;
}

static int open_on(struct link *link, struct client *client, const struct rp_request *request,
		   struct channel **channel, struct cause *cause)
{
	uint64_t id = state_next_id(client->core->state);
	struct saved_channel saved = {
		.opener_id = id,
		.flags = CHANNEL_OPENER | (request->flags & RP_REQUEST_NOWAIT ? CHANNEL_NOWAIT : 0),
		.peer_uid =
			request->owner_uid == RP_OWN_UID ? client->tenant->uid : request->owner_uid,
		.window_bytes = request->window_bytes,
		.max_message_bytes = max_message_of(request),
		.layer.role = request->role,
	};
	struct channel *fresh;
	int err;

	memcpy(saved.port, request->port, strlen(request->port));
	if (role_get(request->role)->wireless)
		saved.flags |= CHANNEL_OPEN | CHANNEL_DETACHED;
	channel_draft(&saved, id, link);
	fresh = channel_new(link, &saved);
	if (!fresh)
		return core_out_of_memory(cause);
	err = holdings_acquire(fresh, client, cause);
	if (!err && fresh->role->start)
		err = fresh->role->start(fresh, request, cause);
	if (err) {
		holdings_release(fresh);
		channel_destroy(fresh);
		return err;
	}
	slot_bind(fresh, request->slot);
	role_enter(fresh);
	channel_tell(fresh, TELL_OPEN);
	link_need(link);
	*channel = fresh;
	return 0;
}

static int open_anew(struct client *client, const struct rp_request *request, const char *node,
		     struct channel **channel, struct cause *cause)
{
	struct core *core = client->core;
	int err = check_options(request, cause);
	struct link *link;

	if (err)
		return err;
	if (request->role >= RP_ROLES)
		return unknown_role(cause);
	if (core->stopping)
		return cause_set(cause, -ENOTCONN, "the daemon is stopping; start it again");
	if (!node)
		return cause_set(
			cause, -ENXIO,
			"node %s knows no node \"%.64s\"; check the address, or add it under "
			"\"peers\" in the configuration",
			core->settings.node, request->node);
	err = quota_check(client->tenant, RESOURCE_CHANNELS, 1, cause);
	if (err)
		return err;
	link = role_get(request->role)->wireless ? core->self : link_get(core, node);
	return link ? open_on(link, client, request, channel, cause) : core_out_of_memory(cause);
}

int request_open(struct client *client, const struct rp_request *request, const char *node,
		 struct channel **channel, struct cause *cause)
{
	int claim = check_claim(client, request, cause);

	if (claim != CLAIM_FRESH)
		return claim < 0 ? claim : repeat(client, request, channel, cause);
	return conclude(client, request, open_anew(client, request, node, channel, cause));
}

static int accept_anew(struct client *client, const struct rp_request *request,
		       struct channel **channel, struct cause *cause)
{
	struct port *port = port_in_slot(client, request->port_slot);
	struct channel *oldest;
	int err;

	if (!port || !role_get(port->saved.role)->plain)
		return cause_set(cause, -EINVAL, "the listener has been closed; listen again");
	if (list_empty(&port->backlog))
		return cause_set(cause, -EAGAIN, "no channel waits on port %s; try again",
				 port->saved.name);
	oldest = list_first(&port->backlog, struct channel, port_node);
	err = holdings_adopt(oldest, cause);
	if (err)
		return err;
	port_withdraw(oldest);
	oldest->saved.port_id = 0;
	slot_bind(oldest, request->slot);
	port_publish(port);
	*channel = oldest;
	return 0;
}

int request_accept(struct client *client, const struct rp_request *request,
		   struct channel **channel, struct cause *cause)
{
	int claim = check_claim(client, request, cause);

	if (claim != CLAIM_FRESH)
		return claim < 0 ? claim : repeat(client, request, channel, cause);
	return conclude(client, request, accept_anew(client, request, channel, cause));
}

int request_land(struct client *client, const struct rp_request *request, struct cause *cause)
{
	struct channel *fetch = role_in_slot(client, request->slot, RP_ROLE_FETCH);

	if (!fetch)
		return cause_set(cause, -EINVAL, "the slot holds no fetch; update libringpost");
	return fetch_land(fetch, request, cause);
}

#include "core/channel/request.h"

#include <errno.h>
#include <inttypes.h>

#include "core/channel/admission.h"
#include "core/channel/channel_handle.h"
#include "core/channel/control_area.h"
#include "core/channel/departure.h"
#include "core/channel/kinds.h"

#define KNOWN_FLAGS (RP_REQUEST_NOWAIT | RP_REQUEST_PRESENT | RP_REQUEST_SKIP | RP_REQUEST_QUIET)

typedef int request_function(struct client *client, const struct rp_submission *submission,
			     struct cause *cause);

enum claim {
	CLAIM_FRESH,
	CLAIM_REPEATED /* the request has bound its slot already */
};

/* The slot that has been claimed under the request's number, or NULL. */
static struct rp_slot *slot_of(struct client *client, const struct rp_submission *submission)
{
	struct rp_slot *slot = control_area_slot(client, submission->slot);

	return slot && atomic_load(&slot->request) == submission->number ? slot : NULL;
}

static bool is_bound(struct client *client, uint32_t slot)
{
	return handle_in_slot(client, slot) || port_in_slot(client, slot);
}

/* Returns what kind of claim the request has on its slot, or an error if it has none. */
static int take_slot(struct client *client, const struct rp_submission *submission,
		     struct cause *cause)
{
	struct rp_slot *slot;
	uint32_t state;
	int32_t refusal;

	if (submission->slot >= RP_SLOT_COUNT || client->saved.gone)
		return cause_set(cause, -EINVAL, "the request names no slot; update libringpost");
	slot = control_area_slot(client, submission->slot);
	/* The state comes first: a free slot may be claimed under another number at any moment. */
	state = slot ? atomic_load(&slot->state) : RP_SLOT_FREE;
	slot = slot_of(client, submission);
	if (slot && is_bound(client, submission->slot))
		return CLAIM_REPEATED;
	if (slot && state == RP_SLOT_CLAIMED &&
	    atomic_compare_exchange_strong(&slot->state, &state, RP_SLOT_TAKEN))
		return CLAIM_FRESH;
	if (!slot || (state != RP_SLOT_WITHDRAWN && state != RP_SLOT_TAKEN))
		return cause_set(cause, -ESTALE, "the request has been answered before; ask again");
	if (state == RP_SLOT_WITHDRAWN) {
		atomic_store(&slot->status, ECANCELED);
		atomic_store(&slot->state, RP_SLOT_TAKEN);
	}

	/* Otherwise a predecessor took it, and died before it had bound it or freed it. */
	refusal = atomic_load(&slot->status);
	if (refusal <= 0 || !error_is_sound((uint32_t)refusal))
		return CLAIM_FRESH;
	if (refusal == EDQUOT || refusal == ENOMEM)
		return cause_set(
			cause, -refusal,
			"a limit refused the request just before the daemon restarted; ask again to learn which");
	return cause_set(cause, -refusal, "the request has not been carried out: %s",
			 strerror(refusal));
}

/* Runs a request that binds a slot, unless it has run. */
static int bind_slot(struct client *client, const struct rp_submission *submission,
		     request_function *run, struct cause *cause)
{
	int err = take_slot(client, submission, cause);

	if (err != CLAIM_FRESH)
		return err < 0 ? err : 0;
	err = control_area_pay_for_slot(client, submission->slot, cause);
	if (!err)
		err = control_area_pay_for_slot(client, submission->note_slot, cause);
	if (!err)
		err = run(client, submission, cause);
	/* While it waits for refunds, its app may withdraw it. */
	if (err == -EDQUOT && request_is_put_off(client->core)) {
		atomic_store(&client->control->slots[submission->slot].state, RP_SLOT_CLAIMED);
		return REQUEST_UNFINISHED;
	}
	/* So that a successor does not grant what the app may have been told is refused. */
	if (err && err != REQUEST_UNFINISHED)
		atomic_store(&client->control->slots[submission->slot].status, -err);
	return err;
}

static int unknown(struct client *client, const struct rp_submission *submission,
		   struct cause *cause)
{
	(void)submission;
	return cause_set(cause, -EOPNOTSUPP,
			 "the daemon on node %.64s does not offer this; upgrade the daemon",
			 client->core->settings.node);
}

static int check_window(const struct rp_submission *submission, struct cause *cause)
{
	if (submission->window_bytes <= RP_CHUNK_MAX_BYTES)
		return 0;
	return cause_set(cause, -EDQUOT,
			 "a window has %" PRIu64 " bytes at most; lower window_bytes",
			 RP_CHUNK_MAX_BYTES);
}

static int close_port(struct port *port, struct cause *cause)
{
	struct core *core = port->client->core;

	while (!port_close_some(port))
		if (core_turn_is_over(core))
			return cause_set(cause, REQUEST_UNFINISHED, "the port is still closing");
	return 0;
}

static int check_name_is_free(struct client *client, const char *name, struct cause *cause)
{
	struct core *core = client->core;
	struct port *port = port_find(core, client->tenant->uid, name);

	if (!port)
		return 0;
	/* A server that has just been restarted may be quicker than the news of its death. */
	if (port->client != client && !port_is_closing(port) &&
	    core->ops->client_has_died(core->context, port->client))
		client_drop(port->client);
	if (port_is_closing(port))
		return close_port(port, cause);
	return cause_set(cause, -EADDRINUSE,
			 "%s already listens on port %s; end it, or choose another name",
			 process_name(&port->client->saved.credentials).text, name);
}

static int check_listen(struct client *client, const struct rp_submission *submission,
			struct cause *cause)
{
	int err = check_port_name(submission, cause);

	if (!err)
		err = check_window(submission, cause);
	if (err)
		return err;
	if (submission->role >= RP_ROLES || !client->core->kinds->ports[submission->role])
		return unknown(client, submission, cause);
	if (submission->allow.user_count + submission->allow.group_count > RP_ALLOW_MAX)
		return cause_set(cause, -EINVAL,
				 "an allow list has %d entries at most; use a group", RP_ALLOW_MAX);
	err = check_name_is_free(client, submission->port, cause);
	return err ? err : quota_check(client->tenant, RESOURCE_PORTS, 1, cause);
}

static int run_listen(struct client *client, const struct rp_submission *submission,
		      struct cause *cause)
{
	struct saved_port saved = {
		.client_id = client->saved.id,
		.window_bytes = submission->window_bytes,
		.max_message_bytes = max_message_of(submission),
		.slot = submission->slot,
		.role = submission->role,
		.formats = submission->formats,
		.allow = submission->allow,
	};
	int err = check_listen(client, submission, cause);
	struct port *port;

	if (err)
		return err;
	saved.id = state_next_id(client->core->state);
	memcpy(saved.name, submission->port, strlen(submission->port));
	port = port_new(client, &saved);
	if (!port)
		return core_out_of_memory(cause);
	err = port->type->open ? port->type->open(port, submission, cause) : 0;
	if (!err)
		err = port_save(port, cause);
	if (err) {
		port_destroy(port);
		return err;
	}
	port_show(port);
	port_admit_waiting(port);
	return 0;
}

/* A port that is not there has been closed before. */
static int run_unlisten(struct client *client, uint32_t slot, struct cause *cause)
{
	struct port *port = port_in_slot(client, slot);

	if (port)
		return close_port(port, cause);
	if (!handle_in_slot(client, slot) && control_area_slot(client, slot))
		slot_free(&client->control->slots[slot]);
	return 0;
}

static int check_open(struct client *client, const struct rp_submission *submission,
		      struct cause *cause)
{
	int err = check_window(submission, cause);

	if (err)
		return err;
	if (submission->role >= RP_ROLES)
		return unknown(client, submission, cause);
	if (client->core->stopping)
		return cause_set(cause, -ENOTCONN, "the daemon is stopping; start it again");
	return quota_check(client->tenant, RESOURCE_CHANNELS, 1, cause);
}

static int run_open(struct client *client, const struct rp_submission *submission,
		    struct cause *cause)
{
	int err = check_open(client, submission, cause);
	struct core *core = client->core;
	const struct handle_ops *ops;
	struct handle *handle;

	if (err)
		return err;
	handle = handle_new(core, core->kinds->handles[submission->role],
			    state_next_id(core->state));
	if (!handle)
		return core_out_of_memory(cause);
	ops = handle->type->ops;
	handle->saved.formats = submission->formats;
	err = handle_join_client(handle, client, cause);
	if (!err)
		err = ops->open(handle, submission, cause);
	if (err) {
		handle_free(handle);
		return err;
	}
	core->counters.channels_opened++;
	slot_bind(handle, submission->slot);
	if (ops->start)
		ops->start(handle);
	return 0;
}

static int run_accept(struct client *client, const struct rp_submission *submission,
		      struct cause *cause)
{
	struct port *port = port_in_slot(client, submission->port_slot);

	if (!port || !port->type->accepts)
		return cause_set(cause, -EINVAL, "the listener has been closed; listen again");
	return port_accept(port, submission->slot, cause);
}

/* Holds back the answer to an OPEN until it is sure that the handle has its memory. */
static int await_memory(struct client *client, uint32_t slot, struct cause *cause)
{
	struct handle *handle = handle_in_slot(client, slot);
	int err = handle && handle->type->ops->check_memory
			  ? handle->type->ops->check_memory(handle, cause)
			  : 0;

	if (err == -EINPROGRESS)
		return refunds_await(&client->tenant->refunds, PROSPECT_CERTAIN)
			       ? REQUEST_UNFINISHED
			       : 0;
	if (err)
		slot_orphan(handle);
	return err;
}

/* Says who is at the other end of what an OPEN or an ACCEPT has bound. */
static int describe_peer(struct client *client, uint32_t slot, struct request_answer *answer)
{
	struct handle *handle = handle_in_slot(client, slot);
	const struct channel *channel = handle ? handle_as_channel(handle) : NULL;

	if (!handle || (channel && channel->local && !local_end_file(channel->local)))
		return cause_set(&answer->cause, -EINVAL,
				 "the slot holds no channel; update libringpost");
	answer->uid = channel ? channel->saved.peer_uid : client->tenant->uid;
	answer->node = channel ? channel_link(channel)->saved.node : client->core->settings.node;
	answer->file = channel ? local_end_file(channel->local) : NULL;
	return 0;
}

static void run_explain(struct core *core, const struct rp_submission *submission,
			struct cause *cause)
{
	const char *node = core->ops->resolve_node(core->context, submission->node, cause);
	const struct link *link = node ? link_find(core, node) : NULL;

	if (link && (link->error.text[0] || submission->flags & RP_REQUEST_PRESENT))
		*cause = link->error;
	else if (link)
		*cause = link->last_error;
}

static int refuse_unknown(struct client *client, const struct rp_submission *submission,
			  struct cause *cause)
{
	/* Whatever the request is, it may have claimed a slot. */
	bind_slot(client, submission, unknown, NULL);
	return unknown(client, submission, cause);
}

static int dispatch(struct client *client, const struct rp_submission *submission,
		    struct request_answer *answer)
{
	const struct kinds *kinds = client->core->kinds;
	struct cause *cause = &answer->cause;
	int err;

	if (submission->flags & ~(uint32_t)KNOWN_FLAGS)
		return refuse_unknown(client, submission, cause);
	switch (submission->type) {
	case RP_REQUEST_LISTEN:
		return bind_slot(client, submission, run_listen, cause);
	case RP_REQUEST_UNLISTEN:
		return run_unlisten(client, submission->slot, cause);
	case RP_REQUEST_OPEN:
	case RP_REQUEST_ACCEPT:
		err = bind_slot(client, submission,
				submission->type == RP_REQUEST_OPEN ? run_open : run_accept, cause);
		if (!err)
			err = await_memory(client, submission->slot, cause);
		return err ? err : describe_peer(client, submission->slot, answer);
	case RP_REQUEST_EXPLAIN:
		run_explain(client->core, submission, cause);
		return 0;
	default:
		if (submission->type < REQUEST_TYPES && kinds->requests[submission->type])
			return kinds->requests[submission->type](client, submission, cause);
		return refuse_unknown(client, submission, cause);
	}
}

static void begin(struct client *client, struct request_answer *answer)
{
	core_spend(client->core, COST_CHANGE);
	answer->cause.text[0] = '\0';
	answer->uid = 0;
	answer->node = "";
	answer->file = NULL;
}

void request_run(struct client *client, const struct rp_submission *submission,
		 struct request_answer *answer)
{
	begin(client, answer);
	answer->result = dispatch(client, submission, answer);
	/* A large buffer may have been refused half-way, for any of a request's reasons. */
	if (answer->result != REQUEST_UNFINISHED)
		pool_abandon_row(&client->pool);
	client->request_count += answer->result != REQUEST_UNFINISHED;
}

void request_refuse_unknown(struct client *client, const struct rp_submission *submission,
			    struct request_answer *answer)
{
	begin(client, answer);
	answer->result = refuse_unknown(client, submission, &answer->cause);
	client->request_count++;
}

void request_ring_slot(struct client *client, const struct rp_submission *submission)
{
	struct rp_slot *slot = slot_of(client, submission);

	if (!slot)
		return;
	client_notify(client, submission->slot, &slot->in.head_bell);
	client_notify(client, submission->slot, &slot->out.tail_bell);
}

void request_free_slot(struct client *client, const struct rp_submission *submission, int result)
{
	struct rp_slot *slot = slot_of(client, submission);

	if (!slot || atomic_load(&slot->state) != RP_SLOT_TAKEN)
		return;
	atomic_store(&slot->send_error, (uint32_t)-result);
	atomic_store(&slot->recv_error, (uint32_t)-result);
	atomic_fetch_or(&slot->progress, RP_PROGRESS_QUIET);
	request_ring_slot(client, submission);
	atomic_store(&slot->state, RP_SLOT_FREE);
}

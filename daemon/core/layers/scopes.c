#include "core/layers/scopes.h"

#include <errno.h>
#include <stdlib.h>

#include "core/port.h"

/* The table, and its two saved copies. */
#define SCOPES_BYTES (3 * sizeof(struct saved_scopes))

struct scopes {
	struct saved_scopes saved;
	uint32_t cell;
	struct charge charge;
	struct port *port;
	struct list node; /* in core->new_verdicts */
};

/* The first range that does not lie below @scope. */
static uint32_t range_at(const struct saved_scopes *table, uint64_t scope)
{
	uint32_t index = 0;

	while (index < table->count && table->ranges[index].last < scope)
		index++;
	return index;
}

int scopes_verdict(const struct port *port, uint64_t scope, int32_t *status)
{
	const struct saved_scopes *table = port->scopes ? &port->scopes->saved : NULL;
	uint32_t index = table ? range_at(table, scope) : 0;

	if (!table || index == table->count || table->ranges[index].first > scope)
		return 0;
	*status = table->ranges[index].status;
	return *status ? ECONNABORTED : ESTALE;
}

void scopes_enforce(struct channel *channel)
{
	struct saved_layer *layer = &channel->saved.layer;
	int error;

	if (!channel->port || channel_is(channel, CHANNEL_FINISHED))
		return;
	error = scopes_verdict(channel->port, layer->subject, &layer->status);
	if (error)
		channel_finish(channel, error);
}

void scopes_enforce_new(struct core *core)
{
	list_for_each(node, &core->new_verdicts) {
		struct port *port = container_of(node, struct scopes, node)->port;

		list_remove(node);
		list_for_each(end, &port->backlog)
			scopes_enforce(container_of(end, struct channel, port_node));
	}
}

/* Makes one range of those at @index and after it. */
static void merge(struct saved_scopes *table, uint32_t index)
{
	struct scope_range *range = &table->ranges[index];

	range->last = range[1].last;
	table->count--;
	memmove(range + 1, range + 2, (table->count - index - 1) * sizeof(*range));
}

static void merge_if_alike(struct saved_scopes *table, uint32_t index)
{
	const struct scope_range *range = &table->ranges[index];

	if (index + 1 < table->count && range->last + 1 == range[1].first &&
	    range->status == range[1].status)
		merge(table, index);
}

/* There is always room for one more. */
static void insert(struct saved_scopes *table, uint64_t scope, int32_t status)
{
	uint32_t index = range_at(table, scope);
	struct scope_range *range = &table->ranges[index];

	memmove(range + 1, range, (table->count++ - index) * sizeof(*range));
	*range = (struct scope_range){ .first = scope, .last = scope, .status = status };
	merge_if_alike(table, index);
	if (index > 0)
		merge_if_alike(table, index - 1);
	if (table->count == SCOPE_RANGES_MAX) {
		table->ranges[0].status = 0;
		merge(table, 0);
	}
}

int scopes_restore(struct port *port, uint32_t cell, const struct saved_scopes *saved)
{
	if (port->scopes || saved->count >= SCOPE_RANGES_MAX)
		return -EBADMSG;
	port->scopes = calloc(1, sizeof(*port->scopes));
	if (!port->scopes)
		return -ENOMEM;
	port->scopes->saved = *saved;
	port->scopes->cell = cell;
	port->scopes->port = port;
	list_init(&port->scopes->node);
	charge_set(&port->scopes->charge, port->client->tenant, RESOURCE_MEMORY, SCOPES_BYTES);
	return 0;
}

/* A port has one table at most, so the limit on ports bounds them: a verdict needs no quota. */
static bool scopes_provide(struct port *port)
{
	struct state *state = port->client->core->state;
	uint32_t cell;

	if (port->scopes)
		return true;
	if (state_allocate(state, STATE_SCOPES, &cell))
		return false;
	if (scopes_restore(port, cell, &(struct saved_scopes){ .port_id = port->saved.id }))
		state_erase(state, STATE_SCOPES, cell);
	return port->scopes;
}

void scopes_erase(struct port *port)
{
	if (port->scopes)
		state_erase(port->client->core->state, STATE_SCOPES, port->scopes->cell);
}

void scopes_free(struct port *port)
{
	if (port->scopes)
		charge_release(&port->scopes->charge);
	free(port->scopes);
	port->scopes = NULL;
}

static int verdict_start(struct channel *verdict, const struct rp_request *request,
			 struct cause *cause)
{
	(void)cause;
	verdict->saved.layer.subject = request->scope;
	verdict->saved.layer.status = request->status;
	return 0;
}

const struct role verdict_role = {
	.name = "verdict",
	.hears_success = true,
	.asks = true,
	.answered_by = ROLE_JUDGE,
	.start = verdict_start,
};

/* The open itself is the request, and its refusal the reply, so repeating it is harmless. */
static int judge_admit(struct port *port, struct channel *judge)
{
	const struct saved_layer *layer = &judge->saved.layer;
	int32_t earlier;

	if (!layer->status && judge->saved.peer_uid != port->client->tenant->uid)
		return EACCES;
	if (scopes_verdict(port, layer->subject, &earlier))
		return ESHUTDOWN;
	if (!scopes_provide(port))
		return EDQUOT;
	insert(&port->scopes->saved, layer->subject, layer->status);
	state_save(judge->core->state, STATE_SCOPES, port->scopes->cell, &port->scopes->saved);
	list_append(&judge->core->new_verdicts, &port->scopes->node);
	return ESHUTDOWN;
}

const struct role judge_role = {
	.name = "judge",
	.port_role = RP_ROLE_FETCH,
	.admit = judge_admit,
};

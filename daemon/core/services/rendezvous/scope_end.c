#include "core/services/rendezvous/scope_end.h"

#include <errno.h>

#include "core/channel/channel_handle.h"
#include "core/services/rendezvous/producer.h"

/* Either end. */
struct scope_end {
	struct channel channel;
	struct saved_scope_end saved;
};

/* It stays until all entries in its scope have failed, even if nobody waits for its reply. */
struct handler {
	struct scope_end end;
	uint64_t port_id;
	struct work failing;
};

static struct saved_scope_end *terms_of(const struct channel *channel)
{
	return &container_of(channel, struct scope_end, channel)->saved;
}

static int request_open(struct channel *channel, const struct rp_submission *submission,
			struct cause *cause)
{
	(void)cause;
	terms_of(channel)->scope = submission->scope;
	terms_of(channel)->status = submission->status;
	return 0;
}

static void request_get_terms(const struct channel *channel, struct channel_terms *terms)
{
	terms->subject = terms_of(channel)->scope;
	terms->status = terms_of(channel)->status;
}

static void request_save(const struct channel *channel, struct record_writer *writer)
{
	record_put(writer, terms_of(channel), sizeof(struct saved_scope_end));
}

static bool request_load(struct channel *channel, struct record *record)
{
	record_get(record, terms_of(channel), sizeof(struct saved_scope_end));
	return true;
}

/* The names of both types are the released ones. */
const struct channel_type scope_end_request_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_SCOPE_END, "verdict", struct scope_end, false),
	.hears_success = true,
	.open = request_open,
	.save = request_save,
	.load = request_load,
	.get_terms = request_get_terms,
};

static void handler_take_terms(struct channel *channel, const struct channel_terms *terms)
{
	terms_of(channel)->scope = terms->subject;
	terms_of(channel)->status = terms->status;
}

static struct handler *handler_of(const struct channel *channel)
{
	return container_of(channel, struct handler, end.channel);
}

static struct value_entry *next_to_fail(const struct handler *handler)
{
	const struct producer *producer =
		producer_of(port_find_by_id(handler->end.channel.handle.core, handler->port_id));

	return producer ? producer_any_in_scope(producer, handler->end.saved.scope) : NULL;
}

static void fail_entries(struct work *work)
{
	struct handler *handler = container_of(work, struct handler, failing);
	struct handle *handle = &handler->end.channel.handle;
	struct value_entry *entry;

	while ((entry = next_to_fail(handler))) {
		producer_enforce_scope(entry);
		core_spend(handle->core, COST_CHANGE);
		if (core_turn_is_over(handle->core)) {
			work_queue_add(&handle->charge.tenant->work, work);
			return;
		}
	}
	channel_stop(&handler->end.channel, ESHUTDOWN);
	handle_wake(handle);
}

static void handler_init(struct channel *channel)
{
	work_init(&handler_of(channel)->failing, fail_entries);
}

static int handler_admit(struct channel *channel, struct port *port)
{
	const struct saved_scope_end *terms = terms_of(channel);
	struct tenant *payer = channel->handle.charge.tenant;
	struct handler *handler = handler_of(channel);
	struct cause cause = { 0 };

	/* Whoever may fetch may abort a scope, but only the owner may clean one up. */
	if (!terms->status && channel->saved.peer_uid != port->client->tenant->uid)
		return EACCES;
	if (producer_end_scope(producer_of(port), terms->scope, terms->status, payer, &cause)) {
		channel->saved.status = cause.limit;
		return EDQUOT;
	}
	handler->port_id = port->saved.id;
	if (!next_to_fail(handler))
		return ESHUTDOWN;
	work_queue_add(&payer->work, &handler->failing);
	return EINPROGRESS;
}

static bool handler_is_in_use(const struct channel *channel)
{
	return work_is_queued(&handler_of(channel)->failing);
}

static void handler_fini(struct channel *channel)
{
	work_cancel(&handler_of(channel)->failing);
}

const struct channel_type scope_end_handler_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_SCOPE_END_HANDLER, "judge", struct handler, false),
	.port_role = RP_ROLE_FETCH,
	.init = handler_init,
	.is_in_use = handler_is_in_use,
	.fini = handler_fini,
	.take_terms = handler_take_terms,
	.admit = handler_admit,
};

#include "core/services/rendezvous/scope_end.h"

#include <errno.h>

#include "core/channel/channel_handle.h"
#include "core/services/rendezvous/producer.h"

/* Either end. */
struct scope_end {
	struct channel channel;
	struct saved_scope_end saved;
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

static int handler_admit(struct channel *channel, struct port *port)
{
	const struct saved_scope_end *terms = terms_of(channel);

	/* Whoever may fetch may abort a scope, but only the owner may clean one up. */
	if (!terms->status && channel->saved.peer_uid != port->client->tenant->uid)
		return EACCES;
	return producer_end_scope(producer_of(port), terms->scope, terms->status) ? ESHUTDOWN
										  : EDQUOT;
}

const struct channel_type scope_end_handler_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_SCOPE_END_HANDLER, "judge", struct scope_end, false),
	.port_role = RP_ROLE_FETCH,
	.take_terms = handler_take_terms,
	.admit = handler_admit,
};

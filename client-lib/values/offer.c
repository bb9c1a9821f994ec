/* The producer's side. A producer is a listener whose port takes fetches. */
#include "arguments.h"
#include "error.h"
#include "listener.h"
#include "values/transfer.h"

int rp_producer_open(struct rp_client *client, const char *port,
		     const struct rp_listen_options *options, struct rp_producer **producer)
{
	struct rp_listener *listener = NULL;
	int err = producer ? rp_listen_as(client, RP_ROLE_FETCH, port, options, &listener)
			   : rp_fail(-EINVAL);

	if (!err)
		*producer = (struct rp_producer *)listener;
	return err;
}

uint64_t rp_producer_id(struct rp_producer *producer)
{
	struct rp_handle *port = (struct rp_handle *)producer;

	return port && !rp_client_inherited(port->client) ? atomic_load(&port->slot->answer) : 0;
}

int rp_producer_wait(struct rp_producer *producer, int timeout_ms)
{
	struct rp_listener *listener = (struct rp_listener *)producer;

	if (!producer || rp_client_inherited(listener->handle.client))
		return rp_fail(producer ? -ECHILD : -EINVAL);
	return rp_listener_await(listener, rp_time_limit(timeout_ms, 0));
}

int rp_producer_watch(struct rp_producer *producer, uint32_t events, void *context)
{
	if (events & ~(uint32_t)RP_OPENED)
		return rp_fail_with(-EINVAL, "a producer has no events %#x; use RP_OPENED or 0",
				    events);
	return rp_listener_watch((struct rp_listener *)producer, events, context);
}

void rp_producer_close(struct rp_producer *producer)
{
	rp_unlisten((struct rp_listener *)producer);
}

/* One that follows its producer's LISTEN through the queue learns the identity later. */
struct offer {
	struct rp_transfer transfer;
	struct rp_slot *port;
	uint32_t port_request; /* under which that slot was claimed */
};

static uint64_t producer_id_of(const struct offer *offer)
{
	uint64_t id = offer->transfer.producer_id;

	if (id)
		return id;
	id = atomic_load(&offer->port->answer);
	return atomic_load(&offer->port->request) == offer->port_request ? id : 0;
}

/* The daemon counts the fetches, so it alone knows whether a cancellation came in time. */
static int offer_outcome(struct rp_transfer *offer, struct rp_value *value)
{
	int outcome = rp_transfer_daemon_outcome(offer);
	const void *tail;

	rp_note_read(rp_transfer_note(offer), value, &tail);
	value->data = atomic_load(&offer->data);
	value->producer_id = producer_id_of((struct offer *)offer);
	/* All else has been checked, so this means that the port was refused. */
	return outcome == -EINVAL ? -ECONNRESET : outcome;
}

static const struct rp_transfer_ops offer_ops = {
	.size = sizeof(struct offer),
	.outcome = offer_outcome,
};

static int value_read(const struct rp_value *given, struct rp_value *value)
{
	int err = rp_value_check(given);

	if (!err)
		err = rp_options_read(given, value, sizeof(*value));
	if (err)
		return err;
	if (value->flags & ~(uint32_t)RP_VALUE_NONE || value->reserved)
		return rp_fail_with(
			-EINVAL,
			"the value has a flag that is not known; use RP_VALUE_NONE, or zero");
	if (value->rank > RP_VALUE_MAX_RANK)
		return rp_fail_with(-EINVAL, "the value has rank %u; use %d dimensions at most",
				    value->rank, RP_VALUE_MAX_RANK);
	if (value->length && (value->flags || !value->data))
		return rp_fail_with(
			-EINVAL,
			"the value has a length, but no data or RP_VALUE_NONE; give it data, or a length of 0");
	return 0;
}

static int options_read(const struct rp_offer_options *given, struct rp_offer_options *options)
{
	int err = rp_options_read(given, options, sizeof(*options));

	if (!err && options->flags & ~(uint32_t)RP_TRANSFER_ASYNC)
		return rp_fail_with(
			-EINVAL,
			"the offer has a flag that is not known; use RP_TRANSFER_ASYNC, or zero");
	return err;
}

/* Until the port is granted, an offer that may not wait follows it through the queue. Any other
 * gets its *@limit here. */
static int check_port(struct rp_listener *listener, uint32_t flags, struct rp_time_limit *limit)
{
	if (rp_client_inherited(listener->handle.client))
		return rp_fail(-ECHILD);
	if (!(flags & RP_TRANSFER_ASYNC))
		*limit = rp_daemon_limit(listener->handle.client);
	else if (!rp_listener_refused(listener))
		return 0;
	return rp_listener_await(listener, *limit);
}

int rp_offer(struct rp_producer *producer, uint64_t scope, const char *key,
	     const struct rp_value *value, const struct rp_offer_options *options,
	     struct rp_transfer **transfer)
{
	struct rp_submission submission = {
		.role = RP_ROLE_OFFER, .owner_uid = RP_OWN_UID, .node = ".", .port = "offer"
	};
	struct rp_handle *port = (struct rp_handle *)producer;
	struct rp_time_limit limit = RP_NO_WAIT;
	struct rp_offer_options terms = { 0 };
	struct rp_transfer *offer = NULL;
	struct rp_value known = { 0 };
	int err;

	if (!producer || !key || !value || !transfer)
		return rp_fail(-EINVAL);
	err = value_read(value, &known);
	if (!err)
		err = options_read(options, &terms);
	if (!err)
		err = check_port((struct rp_listener *)producer, terms.flags, &limit);
	if (!err)
		err = rp_backlog_await(port->client, rp_transfer_limit(limit, terms.deadline_ms));
	if (!err)
		err = rp_transfer_new(port->client, &offer_ops, &submission, &offer);
	if (!offer)
		return err;

	submission.port_slot = port->index;
	submission.count = terms.fetches ? terms.fetches : 1;
	rp_transfer_set_deadline(offer, terms.deadline_ms, &submission);
	offer->producer_id = rp_producer_id(producer);
	((struct offer *)offer)->port = port->slot;
	((struct offer *)offer)->port_request = atomic_load(&port->slot->request);
	atomic_store(&offer->data, (void *)known.data);
	err = rp_transfer_set_key(offer, scope, key, &submission);
	if (!err && known.length > RP_VALUE_SMALL_BYTES)
		err = rp_transfer_use_buffer(offer, known.data, known.length, limit, &submission);
	if (!err)
		rp_note_write(rp_transfer_note(offer), &known);
	return rp_transfer_start(offer, &submission, limit, err, transfer);
}

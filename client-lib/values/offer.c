/* The producer's side. A producer is a listener whose port takes fetches. */
#include "arguments.h"
#include "channel.h"
#include "error.h"
#include "values/transfer.h"

int rp_producer_open(struct rp_client *client, const char *port,
		     const struct rp_listen_options *options, struct rp_producer **producer)
{
	struct rp_listener *listener;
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

void rp_producer_close(struct rp_producer *producer)
{
	rp_unlisten((struct rp_listener *)producer);
}

/* The daemon counts the fetches, so it alone knows whether a cancellation came in time. */
static int offer_judge(struct rp_transfer *offer, struct rp_value *value)
{
	const void *tail;

	rp_note_read(rp_transfer_note(offer), value, &tail);
	value->data = atomic_load(&offer->data);
	value->producer_id = offer->producer_id;
	return rp_slot_outcome(offer->handle.slot);
}

static const struct rp_transfer_ops offer_ops = { .judge = offer_judge };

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

static int request_fill(struct rp_request *request, const struct rp_handle *port,
			const struct rp_offer_options *given)
{
	struct rp_offer_options options = { 0 };
	int err = rp_options_read(given, &options, sizeof(options));

	if (!err && options.flags)
		err = rp_fail_with(-EINVAL, "rp_offer() knows no flags; leave them zero");
	*request = (struct rp_request){ .role = RP_ROLE_OFFER,
					.owner_uid = RP_OWN_UID,
					.node = ".",
					.port = "offer",
					.port_slot = port->index,
					.count = options.fetches ? options.fetches : 1,
					.deadline_ms = options.deadline_ms };
	return err;
}

int rp_offer(struct rp_producer *producer, uint64_t scope, const char *key,
	     const struct rp_value *value, const struct rp_offer_options *options,
	     struct rp_transfer **transfer)
{
	struct rp_handle *port = (struct rp_handle *)producer;
	struct rp_query query = { 0 };
	struct rp_value known = { 0 };
	struct rp_transfer *offer;
	int err;

	if (!producer || !key || !value || !transfer)
		return rp_fail(-EINVAL);
	err = value_read(value, &known);
	if (!err)
		err = request_fill(&query.request, port, options);
	if (!err)
		err = rp_transfer_new(port->client, &offer_ops, scope, key, &query, &offer);
	if (err)
		return err;

	offer->producer_id = rp_producer_id(producer);
	atomic_store(&offer->data, (void *)known.data);
	if (known.length > RP_VALUE_SMALL_BYTES)
		err = rp_transfer_lend(offer, known.data, known.length, &query.request);
	if (!err)
		rp_note_write(rp_transfer_note(offer), &known);
	err = rp_transfer_begin(offer, &query, rp_patience(0, -1), err);
	if (!err)
		*transfer = offer;
	return err;
}

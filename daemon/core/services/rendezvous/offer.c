#include "core/services/rendezvous/offer.h"

#include "core/channel/report.h"
#include "core/channel/slot.h"
#include "core/services/allocation.h"

/* How many supplies an offer matches, or stops, before others have a turn. */
#define SUPPLIES_PER_TURN 16

static bool is_on_offer(struct producer *producer, const struct value_name *name)
{
	struct value_entry *entry = producer_find(producer, VALUE_OFFERED, name);

	if (!entry || producer_enforce_scope(entry))
		return false;
	/* The app may have withdrawn it a moment ago. */
	slot_refresh(entry->handle);
	return entry->producer;
}

static void offer_show(struct handle *handle)
{
	const struct saved_operation *operation = &offer_of(handle)->operation.saved;
	struct slot_status status = slot_status_without_peer(handle, operation->result);

	status.status = operation->status;
	slot_show(handle, &status);
}

static void on_ended(struct operation *operation)
{
	struct offer *offer = container_of(operation, struct offer, operation);

	producer_remove(&offer->entry);
	offer->saved.port_id = 0;
	handle_save(&offer->handle);
	offer_show(&offer->handle);
	handle_wake(&offer->handle);
}

static void on_entry_failed(struct value_entry *entry, uint32_t error, int32_t status)
{
	operation_end(&container_of(entry, struct offer, entry)->operation, error, status);
}

static bool end_if_all_fetched(struct offer *offer)
{
	return !offer->saved.fetches_left &&
	       operation_end(&offer->operation,
			     offer->saved.in_doubt ? EHOSTUNREACH : OPERATION_SUCCEEDED, 0);
}

void offer_add_reader(struct offer *offer, struct offer_reader *reader, bool has_fetch)
{
	reader->offer = offer;
	reader->has_fetch = has_fetch;
	offer->fetches_set_aside += has_fetch;
	list_append(&offer->readers, &reader->node);
}

void offer_settle(struct offer_reader *reader, enum fetch_outcome outcome)
{
	struct offer *offer = reader->offer;

	if (!reader->has_fetch)
		return;
	producer_enforce_scope(&offer->entry);
	reader->has_fetch = false;
	offer->fetches_set_aside--;
	handle_wake(&offer->handle);
	if (outcome == FETCH_GIVEN_BACK || !offer->saved.fetches_left)
		return;
	offer->saved.fetches_left--;
	offer->saved.last_counted_id = reader->entry->handle->saved.id;
	offer->saved.in_doubt |= outcome == FETCH_IN_DOUBT;
	/* At once, since the consumer may already have told the producer to offer it anew. */
	if (!end_if_all_fetched(offer))
		handle_save(&offer->handle);
}

void offer_remove_reader(struct offer_reader *reader)
{
	if (!reader->offer)
		return;
	offer_settle(reader, FETCH_GIVEN_BACK);
	handle_wake(&reader->offer->handle);
	list_remove(&reader->node);
	reader->offer = NULL;
}

static void offer_init(struct handle *handle)
{
	struct offer *offer = offer_of(handle);

	operation_init(&offer->operation, on_ended);
	list_init(&offer->readers);
	list_init(&offer->stopped_readers);
	offer->entry = (struct value_entry){ .handle = handle,
					     .name = &offer->saved.name,
					     .side = VALUE_OFFERED,
					     .fail = on_entry_failed };
}

static int offer_open(struct handle *handle, const struct rp_submission *submission,
		      struct cause *cause)
{
	struct producer *producer =
		producer_of(port_in_slot(handle->client, submission->port_slot));
	struct offer *offer = offer_of(handle);
	struct saved_offer *saved = &offer->saved;
	uint64_t unused;
	int err = value_read_terms(handle->client, submission, &saved->name, &offer->operation,
				   cause);

	if (err)
		return err;
	if (!producer || !submission->count)
		return cause_set(cause, -EINVAL,
				 "an offer needs a producer, and one fetch at least");
	if (submission->length && !operation_locate(&offer->operation, submission->length, &unused))
		return cause_set(cause, -EINVAL, "the value does not lie within its buffer");
	if (is_on_offer(producer, &saved->name))
		return cause_set(
			cause, -EEXIST,
			"that key is on offer in this scope already; wait for it, or withdraw it");
	saved->port_id = producer->port.saved.id;
	saved->length = submission->length;
	saved->fetches_left = submission->count;
	saved->note_slot = submission->note_slot;
	memcpy(saved->port, producer->port.saved.name, sizeof(saved->port));
	return 0;
}

static void offer_save(const struct handle *handle, struct record_writer *writer)
{
	const struct offer *offer = offer_of(handle);

	record_put(writer, &offer->operation.saved, sizeof(offer->operation.saved));
	record_put(writer, &offer->saved, sizeof(offer->saved));
}

static int offer_load(struct handle *handle, struct record *record)
{
	struct offer *offer = offer_of(handle);
	struct saved_offer *saved = &offer->saved;
	struct port *port;

	record_get(record, &offer->operation.saved, sizeof(offer->operation.saved));
	record_get(record, saved, sizeof(*saved));
	port = port_find_by_id(handle->core, saved->port_id);
	if (!value_terms_are_sound(&saved->name, saved->note_slot, &offer->operation) ||
	    !rp_port_name_valid(saved->port) || saved->length > RP_AREA_BYTES ||
	    (port && (port->client != handle->client || !producer_of(port))))
		return -EBADMSG;
	return 0;
}

static bool offer_link_up(struct handle *handle, const struct handle_index *index)
{
	allocation_link_up(&offer_of(handle)->operation, handle->client, index);
	return true;
}

static void offer_start(struct handle *handle)
{
	struct offer *offer = offer_of(handle);
	struct producer *producer =
		producer_of(port_find_by_id(handle->core, offer->saved.port_id));

	/* A predecessor may have died before it drew these conclusions. */
	end_if_all_fetched(offer);
	if (!producer || !handle->slot)
		operation_end(&offer->operation, ECONNRESET, 0);
	if (operation_has_ended(&offer->operation))
		return;
	operation_start(&offer->operation, handle->client->tenant);
	producer_add(producer, &offer->entry);
}

/* Its fetches go to the supplies that wait, oldest first. Returns whether more may remain. */
static bool match_supplies(struct offer *offer)
{
	unsigned int matched = 0;

	while (offer->saved.fetches_left > offer->fetches_set_aside) {
		struct value_entry *oldest =
			producer_find(offer->entry.producer, VALUE_WANTED, &offer->saved.name);

		if (!oldest)
			break;
		if (matched++ == SUPPLIES_PER_TURN)
			return true;
		core_spend(offer->handle.core, COST_CHANGE);
		oldest->match(oldest, &offer->entry);
	}
	return false;
}

/* Returns whether more remain. */
static bool stop_readers(struct offer *offer)
{
	for (unsigned int i = 0; i < SUPPLIES_PER_TURN && !list_empty(&offer->readers); i++) {
		struct offer_reader *reader =
			list_first(&offer->readers, struct offer_reader, node);

		list_append(&offer->stopped_readers, &reader->node);
		core_spend(offer->handle.core, COST_CHANGE);
		if (!producer_enforce_scope(reader->entry))
			handle_stop(reader->entry->handle, ECONNRESET);
	}
	return !list_empty(&offer->readers);
}

static bool has_readers(const struct offer *offer)
{
	return !list_empty(&offer->readers) || !list_empty(&offer->stopped_readers);
}

static bool offer_serve(struct handle *handle)
{
	struct offer *offer = offer_of(handle);

	producer_enforce_scope(&offer->entry);
	if (!operation_has_ended(&offer->operation))
		return match_supplies(offer);
	if (stop_readers(offer))
		return true;
	if (!has_readers(offer) && !(handle->progress & RP_PROGRESS_QUIET)) {
		operation_set_buffer(&offer->operation, NULL, 0);
		handle_save(handle);
		slot_show_progress(handle, RP_PROGRESS_QUIET);
	}
	return false;
}

static void offer_report(struct handle *handle, struct handle_report *report)
{
	report->port = offer_of(handle)->saved.port;
	report_error(report, offer_of(handle)->operation.saved.result);
}

static bool offer_stop(struct handle *handle, int error)
{
	return operation_end(&offer_of(handle)->operation, (uint32_t)error, 0);
}

static void offer_close(struct handle *handle, bool died)
{
	(void)died;
	offer_stop(handle, ECONNRESET);
}

static bool offer_is_unused(const struct handle *handle)
{
	return !has_readers(offer_of(handle));
}

static void offer_release(struct handle *handle)
{
	operation_set_buffer(&offer_of(handle)->operation, NULL, 0);
}

static void offer_fini(struct handle *handle)
{
	producer_remove(&offer_of(handle)->entry);
	operation_fini(&offer_of(handle)->operation);
}

static const struct handle_ops offer_ops = {
	.init = offer_init,
	.open = offer_open,
	.save = offer_save,
	.load = offer_load,
	.link_up = offer_link_up,
	.start = offer_start,
	.show = offer_show,
	.serve = offer_serve,
	.report = offer_report,
	.stop = offer_stop,
	.close = offer_close,
	.is_unused = offer_is_unused,
	.release = offer_release,
	.fini = offer_fini,
};

const struct handle_type offer_type = {
	.kind = KIND_OFFER,
	.name = "offer",
	.bytes = sizeof(struct offer),
	.ops = &offer_ops,
};

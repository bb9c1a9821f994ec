#include "core/services/rendezvous/supply.h"

#include "core/channel/channel_handle.h"
#include "core/channel/report.h"
#include "core/services/rendezvous/offer.h"

struct supply {
	struct channel channel;
	struct saved_supply saved;
	struct value_entry entry;
	struct offer_reader reader;
	uint64_t offered_ns; /* since when its consumer can have known of the value */
};

static struct supply *supply_of(const struct channel *channel)
{
	return container_of(channel, struct supply, channel);
}

static void on_entry_failed(struct value_entry *entry, uint32_t error, int32_t status)
{
	struct channel *channel = channel_of(entry->handle);

	channel->saved.status = status;
	channel_stop(channel, (int)error);
}

/* Lays its stream over the value; false if they do not agree. */
static bool borrow_value(struct supply *supply)
{
	struct stream *stream = &supply->channel.on_link.sender.stream;
	const struct offer *offer = supply->reader.offer;
	uint64_t length = offer->saved.length, file_offset;

	if (stream->head != RP_STREAM_ORIGIN + length)
		return false;
	if (!length)
		return true;
	if (!operation_locate(&offer->operation, length, &file_offset))
		return false;
	stream_borrow_region(stream, offer->operation.buffer, file_offset);
	return true;
}

/* Its stream ends where the value does, which its END tells the consumer. */
static void on_match(struct value_entry *entry, struct value_entry *offered)
{
	struct supply *supply = container_of(entry, struct supply, entry);
	struct offer *offer = offer_of(offered->handle);
	struct channel *channel = &supply->channel;

	producer_hide(&supply->entry);
	offer_add_reader(offer, &supply->reader, true);
	supply->saved.offer_id = offer->handle.saved.id;
	supply->saved.claims_fetch = 1;
	supply->offered_ns = channel->handle.core->now_ns;
	channel->on_link.sender.stream.head = RP_STREAM_ORIGIN + offer->saved.length;
	channel->saved.own_end.read_error = ESHUTDOWN;
	if (!borrow_value(supply)) {
		channel_stop(channel, ECONNRESET);
		return;
	}
	channel_save(channel);
	channel_owe(channel, PENDING_NOTE | PENDING_END);
	handle_wake(&channel->handle);
}

static void supply_init(struct channel *channel)
{
	struct supply *supply = supply_of(channel);

	supply->entry = (struct value_entry){ .handle = &channel->handle,
					      .name = &supply->saved.name,
					      .side = VALUE_WANTED,
					      .fail = on_entry_failed,
					      .match = on_match };
	supply->reader.entry = &supply->entry;
	list_init(&supply->reader.node);
}

static void supply_take_terms(struct channel *channel, const struct channel_terms *terms)
{
	struct value_name *name = &supply_of(channel)->saved.name;

	name->scope = terms->subject;
	memcpy(name->key, terms->key, strlen(terms->key));
}

static void supply_get_terms(const struct channel *channel, struct channel_terms *terms)
{
	terms->subject = supply_of(channel)->saved.producer_identity;
}

static int supply_admit(struct channel *channel, struct port *port)
{
	struct saved_supply *saved = &supply_of(channel)->saved;

	saved->producer_identity = port_identity(port);
	return producer_check_scope(producer_of(port), saved->name.scope, &channel->saved.status);
}

static void supply_save(const struct channel *channel, struct record_writer *writer)
{
	record_put(writer, &supply_of(channel)->saved, sizeof(struct saved_supply));
}

static bool supply_load(struct channel *channel, struct record *record)
{
	struct saved_supply *saved = &supply_of(channel)->saved;

	record_get(record, saved, sizeof(*saved));
	return value_name_is_sound(&saved->name);
}

static bool supply_link_up(struct channel *channel, const struct handle_index *index)
{
	struct supply *supply = supply_of(channel);
	const struct handle *found = handle_index_find(index, supply->saved.offer_id, KIND_OFFER);

	if (!found || found->client != channel->handle.client)
		return true;
	/* A predecessor may have counted this fetch, and died before it noted that here. */
	if (supply->saved.claims_fetch &&
	    offer_of(found)->saved.last_counted_id == channel->handle.saved.id) {
		supply->saved.claims_fetch = 0;
		handle_save(&channel->handle);
	}
	offer_add_reader(offer_of(found), &supply->reader, supply->saved.claims_fetch);
	return true;
}

static void supply_start(struct channel *channel)
{
	struct supply *supply = supply_of(channel);
	bool matched = channel->saved.own_end.read_error;

	if (channel_is_stopped(channel))
		return;
	if (!channel->at_port.port || matched != !!supply->reader.offer ||
	    (matched && !borrow_value(supply))) {
		channel_stop(channel, ECONNRESET);
		return;
	}
	if (matched || channel->saved.peer_end.read_error)
		producer_hide(&supply->entry);
	producer_add(producer_of(channel->at_port.port), &supply->entry);
}

static void supply_changed(struct channel *channel)
{
	if (channel_is_stopped(channel))
		producer_remove(&supply_of(channel)->entry);
	else if (channel->saved.peer_end.read_error)
		producer_hide(&supply_of(channel)->entry);
}

static enum fetch_outcome outcome_of(const struct channel *channel)
{
	const struct stream *stream = &channel->on_link.sender.stream;
	uint32_t said = channel->saved.peer_end.read_error;

	if (said)
		return said == ESHUTDOWN && stream->tail == stream->head ? FETCH_CONFIRMED
									 : FETCH_GIVEN_BACK;
	return channel->saved.error == FETCH_DECLINED ? FETCH_GIVEN_BACK : FETCH_IN_DOUBT;
}

static void wind_up(struct supply *supply)
{
	struct channel *channel = &supply->channel;
	bool changed = supply->saved.claims_fetch || channel->at_port.port;

	offer_settle(&supply->reader, outcome_of(channel));
	supply->saved.claims_fetch = 0;
	port_remove_member(&channel->at_port);
	channel->saved.port_id = 0;
	/* A path may read the buffer until the peer has answered for it, or the path is gone. */
	if (supply->reader.offer && !link_channel_is_being_read(&channel->on_link)) {
		stream_release(&channel->on_link.sender.stream);
		offer_remove_reader(&supply->reader);
		supply->saved.offer_id = 0;
		changed = true;
	}
	if (changed)
		handle_save(&channel->handle);
}

static bool supply_serve(struct channel *channel)
{
	if (channel->saved.peer_end.read_error)
		channel_stop(channel, 0);
	if (channel_is_stopped(channel))
		wind_up(supply_of(channel));
	return false;
}

static void supply_report(struct channel *channel, struct handle_report *report)
{
	report->stalled_on_peer =
		report->stalled_on_peer && channel->on_link.sender.sent == RP_STREAM_ORIGIN &&
		channel->handle.core->now_ns - supply_of(channel)->offered_ns >= VALUE_STALL_NS;
}

static bool supply_put_note(struct channel *channel, struct wire_writer *writer)
{
	const struct offer *offer = supply_of(channel)->reader.offer;
	struct wire_entry entry = { .type = WIRE_NOTE, .channel = channel->on_link.name };
	struct rp_note *note;

	/* The note's slot is the offer's only until the app has let go of that. */
	if (!offer || !offer->handle.slot) {
		channel_stop(channel, ECONNRESET);
		return true;
	}
	supply_of(channel)->offered_ns = channel->handle.core->now_ns;
	note = value_note(offer->handle.client, offer->saved.note_slot);
	entry.tail = note->bytes;
	entry.tail_length = min_u64(atomic_load(&note->length), RP_NOTE_MAX_BYTES);
	return wire_put(writer, &entry);
}

static void supply_release(struct channel *channel)
{
	offer_remove_reader(&supply_of(channel)->reader);
}

static void supply_fini(struct channel *channel)
{
	producer_remove(&supply_of(channel)->entry);
	list_remove(&supply_of(channel)->reader.node);
}

const struct channel_type supply_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_SUPPLY, "supply", struct supply, false),
	.sends = true,
	.stops_itself = true,
	.port_role = RP_ROLE_FETCH,
	.evicted_error = ECONNRESET,
	.init = supply_init,
	.save = supply_save,
	.load = supply_load,
	.link_up = supply_link_up,
	.start = supply_start,
	.serve = supply_serve,
	.report = supply_report,
	.release = supply_release,
	.fini = supply_fini,
	.get_terms = supply_get_terms,
	.take_terms = supply_take_terms,
	.admit = supply_admit,
	.changed = supply_changed,
	.put_note = supply_put_note,
};

#include "state/version1.h"

#include <errno.h>

#include "base/util.h"
#include "internal/layout.h"

/* The layout of version 1. Nothing here may follow a change to records.h. */

#define V1_PAGE_BYTES (64 * KIB)
#define V1_CLIENT_BYTES 1056
#define V1_LINK_BYTES 272
#define V1_SLAB_BYTES 72
#define V1_SCOPES_BYTES 3088
#define V1_TABLES 6

struct v1_header {
	uint64_t magic;
	uint32_t version, capacity;
	uint64_t incarnation, last_id;
	uint32_t restore_attempts;
	uint32_t reach[V1_TABLES];
};

struct v1_port {
	uint64_t id, client_id;
	uint64_t window_bytes, max_message_bytes;
	uint32_t slot;
	struct rp_allow allow;
	uint32_t role;
	uint64_t topic_id;
	char name[RP_PORT_NAME_BYTES];
};

enum {
	V1_OPENER = 1,
	V1_OPEN = 2,
	V1_NOWAIT = 4,
	V1_FINISHED = 8,
	V1_DETACHED = 16,
	V1_SKIPS = 32,
};

struct v1_ending {
	uint64_t final;
	uint32_t read_error, write_error;
};

/* Every kind of handle was one of these, and @role says what the fields behind it meant. */
struct v1_channel {
	uint64_t id, client_id, link_id, opener_id, port_id;
	uint32_t slot, flags, peer_uid, error;
	uint64_t window_bytes, max_message_bytes, peer_window_bytes, peer_max_message_bytes;
	struct v1_ending own_end, peer_end;
	struct window source;
	uint64_t acked, acked_consumed;
	struct window receive;
	uint64_t delivered, consumed;
	char port[RP_PORT_NAME_BYTES];

	uint32_t role, note_slot;
	uint64_t parent_id, buffer_id, subject, answer, offset, length, remaining, served_id;
	uint64_t deadline_ns;
	int32_t status;
	uint32_t in_doubt;
	char key[RP_KEY_BYTES];
};

_Static_assert(sizeof(struct v1_port) == 376 && sizeof(struct v1_channel) == 544, "as released");

union v1_record {
	struct v1_port port;
	struct v1_channel channel;
	unsigned char bytes[V1_SCOPES_BYTES];
};

/* In the order in which they lie. */
static const struct v1_table {
	enum state_kind kind;
	uint32_t record_bytes, channels_per_record;
} tables[V1_TABLES] = {
	{ STATE_CLIENT, V1_CLIENT_BYTES, 16 },
	{ STATE_PORT, sizeof(struct v1_port), 4 },
	{ STATE_LINK, V1_LINK_BYTES, 8 },
	{ STATE_SLAB, V1_SLAB_BYTES, 1 },
	{ STATE_HANDLE, sizeof(struct v1_channel), 1 },
	{ STATE_SCOPES, V1_SCOPES_BYTES, 16 },
};

#define PUT(writer, part) record_put(writer, &(part), sizeof(part))

static void put_port(struct record_writer *writer, const struct v1_port *old)
{
	struct saved_topic topic = { old->topic_id };
	struct saved_port port = {
		.id = old->id,
		.client_id = old->client_id,
		.window_bytes = old->window_bytes,
		.max_message_bytes = old->max_message_bytes,
		.slot = old->slot,
		.role = old->role,
		.formats = RP_FORMATS_FIRST_RELEASE,
		.allow = old->allow,
	};

	memcpy(port.name, old->name, sizeof(port.name));
	PUT(writer, port);
	if (old->role == RP_ROLE_SUBSCRIPTION)
		PUT(writer, topic);
}

static bool is_between_apps(const struct v1_channel *old)
{
	return old->role == KIND_CHANNEL || old->role == KIND_CALLS;
}

/* A window without a base ring lay over a lent buffer, and is worked out afresh. */
static void put_stream(struct record_writer *writer, struct saved_stream stream, bool with_rings)
{
	with_rings = with_rings && stream.window.base_ring;
	record_put(writer, &stream,
		   with_rings ? sizeof(stream) : offsetof(struct saved_stream, window));
}

/* The head of a stream that an app writes was not saved: it is read from the slot again. */
static struct saved_stream source_of(const struct v1_channel *old)
{
	uint64_t head = old->role == KIND_FEED ? old->length : old->acked;

	return (struct saved_stream){ old->own_end.read_error ? old->own_end.final : head,
				      old->acked, old->acked_consumed, old->source };
}

static struct saved_stream sink_of(const struct v1_channel *old)
{
	return (struct saved_stream){ old->delivered, old->consumed, 0, old->receive };
}

static uint8_t state_of(const struct v1_channel *old)
{
	if (old->flags & V1_FINISHED)
		return old->flags & V1_DETACHED ? CHANNEL_DETACHED : CHANNEL_STOPPED;
	return old->flags & V1_OPEN ? CHANNEL_OPEN : CHANNEL_OPENING;
}

static void put_channel(struct record_writer *writer, const struct v1_channel *old)
{
	static const struct saved_stream unused = { .head = RP_STREAM_ORIGIN,
						    .tail = RP_STREAM_ORIGIN };
	/* A subscription's ring, and the end of what comes into it, are no part of its channel. */
	bool receives = old->role != KIND_SUBSCRIPTION;
	bool sends_from_ring = is_between_apps(old) || old->role == KIND_FEED;
	bool receives_into_ring = is_between_apps(old) || old->role == KIND_RELAY;
	struct saved_channel channel = {
		.link_id = old->link_id,
		.opener_id = old->opener_id,
		.port_id = old->port_id,
		.state = state_of(old),
		.opener = !!(old->flags & V1_OPENER),
		.admitted = !!(old->flags & V1_OPEN),
		.nowait = !!(old->flags & V1_NOWAIT),
		.peer_uid = old->peer_uid,
		.peer_formats = RP_FORMATS_FIRST_RELEASE,
		.error = old->error,
		.status = old->error == ECONNABORTED ? old->status : 0,
		.window_bytes = old->window_bytes,
		.max_message_bytes = old->max_message_bytes,
		.peer_window_bytes = old->peer_window_bytes,
		.peer_max_message_bytes = old->peer_max_message_bytes,
		.own_end = { old->own_end.read_error, old->own_end.write_error },
	};

	if (receives) {
		channel.peer_end =
			(struct ending){ old->peer_end.read_error, old->peer_end.write_error };
		channel.peer_final = old->peer_end.final;
	}
	memcpy(channel.port, old->port, sizeof(channel.port));
	PUT(writer, channel);
	put_stream(writer, source_of(old), sends_from_ring);
	put_stream(writer, receives ? sink_of(old) : unused, receives_into_ring);
}

static struct value_name name_of(const struct v1_channel *old)
{
	struct value_name name = { .scope = old->subject };

	memcpy(name.key, old->key, sizeof(name.key));
	return name;
}

static void put_publisher(struct record_writer *writer, const struct v1_channel *old)
{
	struct saved_publisher publisher = { .error = old->error,
					     .end_error = old->own_end.read_error,
					     .skips = !!(old->flags & V1_SKIPS) };

	memcpy(publisher.port, old->port, sizeof(publisher.port));
	PUT(writer, publisher);
	put_stream(writer, source_of(old), true);
}

static void put_operation(struct record_writer *writer, const struct v1_channel *old)
{
	struct saved_operation operation = { old->deadline_ns, old->buffer_id, old->offset,
					     old->error, old->status };

	PUT(writer, operation);
}

static void put_offer(struct record_writer *writer, const struct v1_channel *old)
{
	struct saved_offer offer = { .port_id = old->port_id,
				     .length = old->length,
				     .fetches_left = old->remaining,
				     .last_counted_id = old->served_id,
				     .note_slot = old->note_slot,
				     .in_doubt = old->in_doubt,
				     .name = name_of(old) };

	memcpy(offer.port, old->port, sizeof(offer.port));
	put_operation(writer, old);
	PUT(writer, offer);
}

/* What follows the parts of a channel. */
static void put_service(struct record_writer *writer, const struct v1_channel *old)
{
	struct saved_subscription subscription = { old->answer, old->peer_end.read_error, 0 };
	struct saved_tee_output output = { old->parent_id, old->offset };
	struct saved_topic topic = { old->answer };
	struct saved_relay relay = { old->subject, !!(old->flags & V1_SKIPS), 0 };
	struct saved_fetch fetch = { old->answer, old->length, old->note_slot, 0, name_of(old) };
	struct saved_supply supply = { old->answer, old->parent_id, !!old->remaining, 0,
				       name_of(old) };
	struct saved_scope_end scope_end = { old->subject, old->status, 0 };

	switch (old->role) {
	case KIND_SUBSCRIPTION:
		PUT(writer, subscription);
		PUT(writer, output);
		put_stream(writer, sink_of(old), true);
		break;
	case KIND_MEMBER:
		PUT(writer, topic);
		break;
	case KIND_RELAY:
		PUT(writer, relay);
		break;
	case KIND_FEED:
		PUT(writer, relay);
		PUT(writer, output);
		break;
	case KIND_FETCH:
		put_operation(writer, old);
		PUT(writer, fetch);
		break;
	case KIND_SUPPLY:
		PUT(writer, supply);
		break;
	case KIND_SCOPE_END:
		PUT(writer, scope_end);
		break;
	default:
		break;
	}
}

static void put_handle(struct record_writer *writer, const struct v1_channel *old)
{
	bool opener_pays = is_between_apps(old) ? old->port_id : !(old->flags & V1_OPENER);
	struct saved_buffer buffer = { old->answer, old->length, old->error, 0 };
	struct saved_handle handle = {
		.id = old->id,
		.client_id = old->client_id,
		.kind = old->role,
		.slot = old->slot,
		.payer_uid = opener_pays ? old->peer_uid : RP_OWN_UID,
		.formats = RP_FORMATS_FIRST_RELEASE,
		.closed = old->role < RP_ROLES && old->own_end.write_error,
	};

	PUT(writer, handle);
	if (old->role == KIND_BUFFER) {
		PUT(writer, buffer);
	} else if (old->role == KIND_PUBLISHER) {
		put_publisher(writer, old);
	} else if (old->role == KIND_OFFER) {
		put_offer(writer, old);
	} else {
		put_channel(writer, old);
		put_service(writer, old);
	}
}

static bool convert_record(struct state *state, const struct v1_table *table, const void *stored)
{
	struct record_writer writer;
	union v1_record old;
	uint32_t cell;

	if (state_allocate(state, table->kind, &cell))
		return false;
	memcpy(&old, stored, table->record_bytes);
	writer = state_begin_save(state, table->kind, cell);
	if (table->kind == STATE_PORT)
		put_port(&writer, &old.port);
	else if (table->kind == STATE_HANDLE)
		put_handle(&writer, &old.channel);
	else
		record_put(&writer, &old, table->record_bytes);
	state_end_save(state, table->kind, cell, &writer);
	return true;
}

/* A cell is a word, which is 0 if it is empty or else picks a copy, and two copies of a record. */
static bool convert_table(struct state *state, const struct v1_table *table,
			  const unsigned char *cells, uint32_t reach)
{
	for (uint32_t index = 0; index < reach; index++) {
		uint64_t valid;

		memcpy(&valid, cells, sizeof(valid));
		cells += sizeof(valid);
		if (valid > 2 ||
		    (valid &&
		     !convert_record(state, table, cells + (valid - 1) * table->record_bytes)))
			return false;
		cells += 2 * (size_t)table->record_bytes;
	}
	return true;
}

int state_convert_version1(struct state *state, const void *memory, size_t length,
			   struct cause *cause)
{
	const struct v1_header *header = memory;
	uint64_t start = V1_PAGE_BYTES;

	if (length < V1_PAGE_BYTES || state_version(memory, length) != 1 || !header->incarnation)
		return cause_set(cause, -EBADMSG, "the header of the saved state is damaged");
	for (size_t i = 0; i < array_length(tables); i++) {
		uint64_t capacity = max_u64(header->capacity / tables[i].channels_per_record, 16);
		uint64_t bytes = capacity * (sizeof(uint64_t) + 2 * (size_t)tables[i].record_bytes);

		bytes = (bytes + V1_PAGE_BYTES - 1) / V1_PAGE_BYTES * V1_PAGE_BYTES;
		if (start + bytes > length || header->reach[i] > capacity ||
		    !convert_table(state, &tables[i], (const unsigned char *)memory + start,
				   header->reach[i]))
			return cause_set(cause, -EBADMSG, "a table of the saved state is damaged");
		start += bytes;
	}
	state_continue(state, header->incarnation, header->last_id);
	*state_restore_attempts(state) = header->restore_attempts;
	return 0;
}

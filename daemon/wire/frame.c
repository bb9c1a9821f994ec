#include "wire/frame.h"

#include <endian.h>
#include <errno.h>

#include "base/util.h"

/* The type, the flags, and the length of the tail. */
#define ENTRY_HEAD_BYTES 4U
#define FORMATS_BYTES 4U
#define FIELDS_MAX 8
/* A field of this width is an error code. */
#define ERROR_WIDTH 1

struct field {
	uint8_t offset, width;
};

#define FIELD(name, width)                                                                         \
	{                                                                                          \
		offsetof(struct wire_entry, name), width                                           \
	}

static const struct field layouts[WIRE_TYPES][FIELDS_MAX] = {
	[WIRE_DATA] = { FIELD(channel, 8), FIELD(offset, 8), FIELD(waiting, 8) },
	[WIRE_ACK] = { FIELD(channel, 8), FIELD(delivered, 8), FIELD(consumed, 8) },
	[WIRE_TOKEN] = { FIELD(channel, 8), FIELD(offset, 8), FIELD(length, 8), FIELD(address, 8),
			 FIELD(key, 4), FIELD(window_bytes, 8) },
	[WIRE_WANT] = { FIELD(channel, 8), FIELD(waiting, 8), FIELD(consumed, 8) },
	[WIRE_RECALL] = { FIELD(channel, 8) },
	[WIRE_RETURN] = { FIELD(channel, 8), FIELD(offset, 8) },
	[WIRE_OPEN] = { FIELD(channel, 8), FIELD(uid, 4), FIELD(owner_uid, 4),
			FIELD(window_bytes, 8), FIELD(max_message_bytes, 8), FIELD(role, 2),
			FIELD(subject, 8), FIELD(status, 4) },
	[WIRE_OPENED] = { FIELD(channel, 8), FIELD(window_bytes, 8), FIELD(max_message_bytes, 8),
			  FIELD(subject, 8) },
	[WIRE_NOTE] = { FIELD(channel, 8) },
	[WIRE_END] = { FIELD(channel, 8), FIELD(offset, 8), FIELD(delivered, 8), FIELD(consumed, 8),
		       FIELD(read_error, ERROR_WIDTH), FIELD(write_error, ERROR_WIDTH) },
	[WIRE_FINISH] = { FIELD(channel, 8), FIELD(delivered, 8), FIELD(consumed, 8),
			  FIELD(read_error, ERROR_WIDTH), FIELD(status, 4) },
	[WIRE_LISTING] = { FIELD(channel, 8), FIELD(delivered, 8), FIELD(consumed, 8) },
	[WIRE_FABRIC] = { FIELD(subject, 8), FIELD(uid, 4), FIELD(address, 2) },
	[WIRE_PING] = { FIELD(offset, 8) },
	[WIRE_PONG] = { FIELD(offset, 8) },
};

/* An error's code is its index here: errno values differ between architectures. */
static const uint64_t errors[] = { 0,	   ECONNRESET, ESHUTDOWN, EPIPE,      ECONNREFUSED,
				   EACCES, EDQUOT,     EPROTO,	  EPROTOTYPE, ECONNABORTED,
				   ESTALE };

static uint64_t error_encode(uint64_t error)
{
	for (size_t code = 0; code < array_length(errors); code++)
		if (errors[code] == error)
			return code;
	return 1;
}

static uint64_t error_decode(uint64_t code)
{
	return code < array_length(errors) ? errors[code] : ECONNRESET;
}

/* Each width has its own call, so that the compiler makes a plain move of it. */
static void store(unsigned char *at, uint64_t value, size_t width)
{
	uint64_t little = htole64(value);

	if (width == sizeof(little))
		memcpy(at, &little, sizeof(little));
	else
		memcpy(at, &little, width);
}

static uint64_t load(const unsigned char *at, size_t width)
{
	uint64_t little = 0;

	if (width == sizeof(little))
		memcpy(&little, at, sizeof(little));
	else
		memcpy(&little, at, width);
	return le64toh(little);
}

void wire_begin(struct wire_writer *writer, void *frame, size_t capacity)
{
	*writer = (struct wire_writer){ frame, WIRE_HEADER_BYTES, capacity, 0 };
}

/*
 * The functions that walk a layout are inlined, and their loops unrolled. So for a type that is a
 * constant they come down to a few moves. DATA and ACK come in each batch, and get the shortest
 * way.
 */
#define WALKS_LAYOUT static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

WALKS_LAYOUT size_t entry_bytes(enum wire_type type)
{
	size_t bytes = ENTRY_HEAD_BYTES;

	UNROLLED
	for (size_t i = 0; i < FIELDS_MAX; i++)
		bytes += layouts[type][i].width;
	return bytes;
}

size_t wire_entry_bytes(enum wire_type type)
{
	return entry_bytes(type);
}

static bool has_formats(enum wire_type type)
{
	return type == WIRE_OPEN || type == WIRE_OPENED;
}

static unsigned char *put_head(unsigned char *at, unsigned int type, uint8_t flags,
			       size_t tail_length)
{
	at[0] = (unsigned char)type;
	at[1] = flags;
	store(at + 2, tail_length, 2);
	return at + ENTRY_HEAD_BYTES;
}

WALKS_LAYOUT bool put_as(enum wire_type type, struct wire_writer *writer,
			 const struct wire_entry *entry)
{
	bool with_formats = has_formats(type) && writer->features & WIRE_FEATURE_OPTIONAL_ENTRIES;
	size_t bytes = entry_bytes(type) + entry->tail_length +
		       (with_formats ? ENTRY_HEAD_BYTES + FORMATS_BYTES : 0);
	unsigned char *at = writer->frame + writer->length;

	if (bytes > writer->capacity - writer->length)
		return false;
	if (with_formats) {
		at = put_head(at, WIRE_FORMATS, 0, FORMATS_BYTES);
		store(at, entry->formats, FORMATS_BYTES);
		at += FORMATS_BYTES;
	}
	at = put_head(at, type, entry->flags, entry->tail_length);
	UNROLLED
	for (size_t i = 0; i < FIELDS_MAX; i++) {
		const struct field *field = &layouts[type][i];
		uint64_t value;

		if (!field->width)
			break;
		memcpy(&value, (const char *)entry + field->offset, sizeof(value));
		store(at, field->width == ERROR_WIDTH ? error_encode(value) : value, field->width);
		at += field->width;
	}
	if (entry->tail_length)
		memcpy(at, entry->tail, entry->tail_length);
	writer->length += bytes;
	return true;
}

/* The types that are named here come in each fetch. */
OUT_OF_LINE static bool put_other(struct wire_writer *writer, const struct wire_entry *entry)
{
	switch (entry->type) {
	case WIRE_TOKEN:
		return put_as(WIRE_TOKEN, writer, entry);
	case WIRE_OPEN:
		return put_as(WIRE_OPEN, writer, entry);
	case WIRE_OPENED:
		return put_as(WIRE_OPENED, writer, entry);
	case WIRE_END:
		return put_as(WIRE_END, writer, entry);
	case WIRE_FINISH:
		return put_as(WIRE_FINISH, writer, entry);
	default:
		return put_as(entry->type, writer, entry);
	}
}

bool wire_put(struct wire_writer *writer, const struct wire_entry *entry)
{
	if (entry->type == WIRE_DATA)
		return put_as(WIRE_DATA, writer, entry);
	if (entry->type == WIRE_ACK)
		return put_as(WIRE_ACK, writer, entry);
	return put_other(writer, entry);
}

/* Byte counts are multiples of 8, which leaves their low bits for flags. */
void wire_finish(struct wire_writer *writer, const struct wire_header *header)
{
	store(writer->frame, header->sent_bytes | header->wants_receipt, 4);
	store(writer->frame + 4, header->received_bytes, 4);
}

int wire_open(struct wire_reader *reader, const void *frame, size_t length,
	      struct wire_header *header)
{
	const unsigned char *at = frame;

	if (length < WIRE_HEADER_BYTES)
		return -EBADMSG;
	header->sent_bytes = (uint32_t)load(at, 4) & ~7U;
	header->wants_receipt = at[0] & 1;
	header->received_bytes = (uint32_t)load(at + 4, 4) & ~7U;
	*reader = (struct wire_reader){ at + WIRE_HEADER_BYTES, at + length };
	return 0;
}

/* Steps over the optional entries that come next. One that is cut short stays, as nonsense. */
static void take_optional(struct wire_reader *reader, uint64_t *formats)
{
	while (reader->end - reader->next >= ENTRY_HEAD_BYTES && reader->next[0] & WIRE_OPTIONAL) {
		const unsigned char *tail = reader->next + ENTRY_HEAD_BYTES;
		size_t tail_length = load(reader->next + 2, 2);

		if (tail_length > (size_t)(reader->end - tail))
			return;
		if (reader->next[0] == WIRE_FORMATS && tail_length >= FORMATS_BYTES)
			*formats = load(tail, FORMATS_BYTES);
		reader->next = tail + tail_length;
	}
}

WALKS_LAYOUT int take_as(enum wire_type type, struct wire_reader *reader, struct wire_entry *entry)
{
	const unsigned char *at = reader->next;

	*entry =
		(struct wire_entry){ .type = type, .flags = at[1], .tail_length = load(at + 2, 2) };
	if ((size_t)(reader->end - at) < entry_bytes(type) + entry->tail_length)
		return -EBADMSG;

	at += ENTRY_HEAD_BYTES;
	UNROLLED
	for (size_t i = 0; i < FIELDS_MAX; i++) {
		const struct field *field = &layouts[type][i];
		uint64_t value;

		if (!field->width)
			break;
		value = load(at, field->width);
		if (field->width == ERROR_WIDTH)
			value = error_decode(value);
		memcpy((char *)entry + field->offset, &value, sizeof(value));
		at += field->width;
	}
	entry->tail = at;
	reader->next = at + entry->tail_length;
	return 1;
}

static int take_any(unsigned int type, struct wire_reader *reader, struct wire_entry *entry)
{
	switch (type) {
	case WIRE_TOKEN:
		return take_as(WIRE_TOKEN, reader, entry);
	case WIRE_OPEN:
		return take_as(WIRE_OPEN, reader, entry);
	case WIRE_OPENED:
		return take_as(WIRE_OPENED, reader, entry);
	case WIRE_END:
		return take_as(WIRE_END, reader, entry);
	case WIRE_FINISH:
		return take_as(WIRE_FINISH, reader, entry);
	default:
		return take_as(type, reader, entry);
	}
}

OUT_OF_LINE static int take_other(struct wire_reader *reader, struct wire_entry *entry)
{
	uint64_t formats = RP_FORMATS_FIRST_RELEASE;
	unsigned int type;
	int result;

	take_optional(reader, &formats);
	if (reader->next == reader->end)
		return 0;
	type = reader->next[0];
	if (reader->end - reader->next < ENTRY_HEAD_BYTES || type == 0 || type >= WIRE_TYPES)
		return -EBADMSG;
	result = take_any(type, reader, entry);
	entry->formats = has_formats(type) ? formats : 0;
	return result;
}

int wire_next(struct wire_reader *reader, struct wire_entry *entry)
{
	if (reader->end - reader->next < ENTRY_HEAD_BYTES)
		return reader->next == reader->end ? 0 : -EBADMSG;
	if (reader->next[0] == WIRE_DATA)
		return take_as(WIRE_DATA, reader, entry);
	if (reader->next[0] == WIRE_ACK)
		return take_as(WIRE_ACK, reader, entry);
	return take_other(reader, entry);
}

static size_t put_text(unsigned char *at, const char *text)
{
	size_t bytes = strlen(text) + 1;

	memcpy(at, text, bytes);
	return bytes;
}

size_t wire_open_tail(unsigned char tail[WIRE_OPEN_TAIL_BYTES], const char *port, const char *key,
		      const struct credentials *opener)
{
	size_t length = put_text(tail, port);

	length += put_text(tail + length, key);
	for (uint32_t i = 0; i < opener->group_count; i++, length += 4)
		store(tail + length, opener->groups[i], 4);
	return length;
}

static bool take_text(struct wire_reader *reader, char *text, size_t capacity)
{
	size_t most = min_u64((size_t)(reader->end - reader->next), capacity);
	size_t length = strnlen((const char *)reader->next, most);

	if (length == most)
		return false;
	memset(text, 0, capacity);
	memcpy(text, reader->next, length);
	reader->next += length + 1;
	return true;
}

int wire_parse_open_tail(const struct wire_entry *entry, char port[RP_PORT_NAME_BYTES],
			 char key[RP_KEY_BYTES], struct credentials *opener)
{
	const unsigned char *tail = entry->tail;
	struct wire_reader reader = { tail, tail + entry->tail_length };
	size_t group_bytes;

	if (!take_text(&reader, port, RP_PORT_NAME_BYTES) || !rp_port_name_valid(port) ||
	    !take_text(&reader, key, RP_KEY_BYTES))
		return -EBADMSG;
	group_bytes = (size_t)(reader.end - reader.next);
	if (group_bytes % 4 || group_bytes / 4 > GROUPS_MAX)
		return -EBADMSG;
	*opener = (struct credentials){ .uid = (uint32_t)entry->uid,
					.group_count = (uint32_t)(group_bytes / 4) };
	for (size_t i = 0; i < opener->group_count; i++)
		opener->groups[i] = (uint32_t)load(reader.next + 4 * i, 4);
	return 0;
}

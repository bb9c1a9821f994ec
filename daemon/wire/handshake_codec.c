#include "wire/handshake_codec.h"

#include <endian.h>
#include <string.h>

/* Walks over a body in either direction, so that each layout is written down once. */
struct cursor {
	unsigned char *out;	 /* when encoding */
	const unsigned char *in; /* when decoding */
	size_t offset, length;
	bool bad;
};

static void walk_bytes(struct cursor *cursor, void *field, size_t length)
{
	if (cursor->bad || length > cursor->length - cursor->offset) {
		cursor->bad = true;
		return;
	}
	if (cursor->out)
		memcpy(cursor->out + cursor->offset, field, length);
	else if (cursor->in)
		memcpy(field, cursor->in + cursor->offset, length);
	cursor->offset += length;
}

static void walk_u16(struct cursor *cursor, uint16_t *field)
{
	uint16_t little = htole16(*field);

	walk_bytes(cursor, &little, sizeof(little));
	*field = le16toh(little);
}

static void walk_u64(struct cursor *cursor, uint64_t *field)
{
	uint64_t little = htole64(*field);

	walk_bytes(cursor, &little, sizeof(little));
	*field = le64toh(little);
}

static void walk_endpoint(struct cursor *cursor, struct handshake_endpoint *endpoint)
{
	walk_bytes(cursor, endpoint->address, sizeof(endpoint->address));
	walk_u16(cursor, &endpoint->port);
}

/* Texts end up on terminals, so only printable ASCII passes. */
static void walk_text(struct cursor *cursor, char text[HANDSHAKE_TEXT_BYTES])
{
	uint8_t length = (uint8_t)strnlen(text, HANDSHAKE_TEXT_BYTES - 1);

	walk_bytes(cursor, &length, 1);
	walk_bytes(cursor, text, length);
	for (size_t i = 0; i < length; i++)
		if (text[i] < ' ' || text[i] > '~')
			text[i] = '?';
}

static void walk_hello(struct cursor *cursor, struct handshake_hello *hello)
{
	walk_u16(cursor, &hello->version_min);
	walk_u16(cursor, &hello->version_max);
	walk_u64(cursor, &hello->features);
	walk_u64(cursor, &hello->incarnation);
	walk_bytes(cursor, &hello->transport, 1);
	walk_bytes(cursor, &hello->flags, 1);
	walk_bytes(cursor, hello->nonce, sizeof(hello->nonce));
	walk_endpoint(cursor, &hello->local);
	walk_endpoint(cursor, &hello->remote);
	walk_text(cursor, hello->node);
	walk_text(cursor, hello->dialled);
	walk_text(cursor, hello->no_rdma);
}

static void walk_note(struct cursor *cursor, struct handshake_note *note)
{
	walk_bytes(cursor, &note->type, 1);
	walk_bytes(cursor, &note->endpoint_count, 1);
	if (note->endpoint_count > HANDSHAKE_ENDPOINTS_MAX) {
		cursor->bad = true;
		return;
	}
	for (size_t i = 0; i < note->endpoint_count; i++)
		walk_endpoint(cursor, &note->endpoints[i]);
	walk_text(cursor, note->text);
}

// NOLINTBEGIN(readability-non-const-parameter): @body is written through the cursor
size_t handshake_encode_hello(unsigned char *body, const struct handshake_hello *hello)
{
	struct cursor cursor = { .out = body, .length = HANDSHAKE_MESSAGE_BYTES };
	struct handshake_hello copy = *hello;

	walk_hello(&cursor, &copy);
	return cursor.offset;
}

size_t handshake_encode_note(unsigned char *body, const struct handshake_note *note)
{
	struct cursor cursor = { .out = body, .length = HANDSHAKE_MESSAGE_BYTES };
	struct handshake_note copy = *note;

	walk_note(&cursor, &copy);
	return cursor.offset;
}
// NOLINTEND(readability-non-const-parameter)

bool handshake_decode_hello(const unsigned char *body, size_t length, struct handshake_hello *hello)
{
	struct cursor cursor = { .in = body, .length = length };
	struct handshake_hello fresh = { 0 };

	walk_hello(&cursor, &fresh);
	if (cursor.bad || !fresh.incarnation || fresh.transport > HANDSHAKE_TRANSPORT_TCP ||
	    !fresh.node[0] || strpbrk(fresh.node, " ?/@"))
		return false;
	*hello = fresh;
	return true;
}

bool handshake_decode_note(const unsigned char *body, size_t length, struct handshake_note *note)
{
	struct cursor cursor = { .in = body, .length = length };
	struct handshake_note fresh = { 0 };

	walk_note(&cursor, &fresh);
	if (cursor.bad || fresh.type < HANDSHAKE_USE_TCP || fresh.type > HANDSHAKE_RDMA_DOWN)
		return false;
	*note = fresh;
	return true;
}

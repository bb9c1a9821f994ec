#include "values/note.h"

#include "internal/layout.h"

#include <endian.h>
#include <string.h>

#define NOTE_VERSION 1

struct header {
	uint8_t version, flags, rank, zero;
	uint32_t type;
	uint64_t length;
	uint64_t shape[RP_VALUE_MAX_RANK]; /* only @rank of them are there */
};

_Static_assert(sizeof(struct header) + RP_VALUE_SMALL_BYTES <= RP_NOTE_MAX_BYTES, "it must fit");

static size_t header_bytes(uint32_t rank)
{
	return offsetof(struct header, shape) + rank * sizeof(uint64_t);
}

void rp_note_write(struct rp_note *note, const struct rp_value *value)
{
	uint64_t body = rp_body_bytes(value->length), tail = value->length - body;
	size_t used = header_bytes(value->rank);
	struct header header = { .version = NOTE_VERSION,
				 .flags = (uint8_t)value->flags,
				 .rank = (uint8_t)value->rank,
				 .type = htole32(value->type),
				 .length = htole64(value->length) };

	for (uint32_t i = 0; i < value->rank; i++)
		header.shape[i] = htole64(value->shape[i]);
	memcpy(note->bytes, &header, used);
	if (tail)
		memcpy(note->bytes + used, (const char *)value->data + body, tail);
	atomic_store(&note->length, (uint32_t)(used + tail));
}

bool rp_note_read(const struct rp_note *note, struct rp_value *value, const void **tail)
{
	struct header header;
	uint64_t length;

	memcpy(&header, note->bytes, sizeof(header));
	length = le64toh(header.length);
	if (header.version != NOTE_VERSION || header.flags & ~RP_VALUE_NONE || header.zero ||
	    header.rank > RP_VALUE_MAX_RANK || length > (header.flags ? 0 : RP_AREA_BYTES) ||
	    atomic_load(&note->length) !=
		    header_bytes(header.rank) + length - rp_body_bytes(length))
		return false;

	value->flags = header.flags;
	value->length = length;
	value->type = le32toh(header.type);
	value->rank = header.rank;
	for (uint32_t i = 0; i < header.rank; i++)
		value->shape[i] = le64toh(header.shape[i]);
	*tail = note->bytes + header_bytes(header.rank);
	return true;
}

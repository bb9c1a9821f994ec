#include "topics/assembly.h"

#include "topics/format.h"

#include <errno.h>
#include <string.h>

struct parsed {
	uint64_t part, number, run, offset, total;
	const unsigned char *data;
	size_t length;
};

static bool parse(const struct rp_message *record, struct parsed *parsed)
{
	struct rp_topic_header header;
	size_t header_bytes = sizeof(header.label);

	if (record->length < header_bytes)
		return false;
	memcpy(&header.label, record->data, header_bytes);
	*parsed = (struct parsed){ .part = le64toh(header.label) % (1U << RP_TOPIC_PART_BITS),
				   .number = le64toh(header.label) >> RP_TOPIC_PART_BITS };
	if (parsed->part != RP_TOPIC_WHOLE) {
		header_bytes = sizeof(header);
		if (record->length < header_bytes)
			return false;
		memcpy(&header, record->data, header_bytes);
		parsed->run = le64toh(header.run);
		parsed->offset = le64toh(header.offset);
		parsed->total = le64toh(header.total);
	}
	parsed->data = (const unsigned char *)record->data + header_bytes;
	parsed->length = record->length - header_bytes;

	if (parsed->part == RP_TOPIC_WHOLE)
		return true;
	if (!parsed->run || !parsed->total || parsed->offset > parsed->total)
		return false;
	if (parsed->part == RP_TOPIC_SEAL)
		return !parsed->length && parsed->offset == parsed->total;
	return parsed->part == RP_TOPIC_PIECE && parsed->length &&
	       parsed->length <= parsed->total - parsed->offset;
}

static bool continues(const struct rp_assembly *assembly, const struct parsed *record)
{
	return assembly->run == record->run && assembly->total == record->total &&
	       assembly->filled == record->offset;
}

/* The buffer grows with what has arrived. Without one, the run is only followed to its end. */
static void gather(struct rp_assembly *assembly, const struct parsed *piece)
{
	struct rp_buffer *buffer = &assembly->buffer;

	if (!piece->offset) {
		assembly->run = piece->run;
		assembly->total = piece->total;
		assembly->filled = 0;
	} else if (!continues(assembly, piece)) {
		assembly->run = 0;
		return;
	}
	assembly->filled += piece->length;
	if (piece->total > assembly->max_message_bytes || (piece->offset && !buffer->data))
		return;
	if (rp_buffer_fit(buffer, assembly->filled, piece->total, assembly->taken_bytes))
		rp_buffer_fini(buffer);
	else
		memcpy(buffer->data + piece->offset, piece->data, piece->length);
}

static int hand_over(const struct rp_assembly *assembly, const void *data, uint64_t length,
		     uint32_t tag, struct rp_message *message)
{
	*message = (struct rp_message){ .length = length, .tag = tag };
	if (length > assembly->max_message_bytes)
		return -EMSGSIZE;
	message->data = data;
	return data ? 0 : -ENOMEM;
}

int rp_assembly_take(struct rp_assembly *assembly, const struct rp_message *record,
		     struct rp_message *message, uint64_t *missed)
{
	struct parsed parsed;
	bool whole;

	*missed = 0;
	if (!parse(record, &parsed) || parsed.number < assembly->next)
		return -EPROTO;
	if (assembly->started)
		*missed = parsed.number - assembly->next;
	else if (parsed.offset)
		assembly->early_run = parsed.run;
	assembly->started = true;
	assembly->taken_bytes += record->length;
	assembly->next = parsed.number + (parsed.part != RP_TOPIC_PIECE);
	if (*missed)
		assembly->run = 0;

	if (parsed.part == RP_TOPIC_PIECE) {
		gather(assembly, &parsed);
		return -EAGAIN;
	}
	whole = continues(assembly, &parsed);
	assembly->run = 0;
	if (parsed.part == RP_TOPIC_WHOLE)
		return hand_over(assembly, parsed.data, parsed.length, record->tag, message);
	if (whole)
		return hand_over(assembly, assembly->buffer.data, parsed.total, record->tag,
				 message);
	*missed += parsed.run != assembly->early_run;
	return -EAGAIN;
}

void rp_assembly_release(struct rp_assembly *assembly)
{
	if (!assembly->run && assembly->buffer.capacity > RP_BUFFER_SMALL_BYTES)
		rp_buffer_trim(&assembly->buffer, assembly->taken_bytes);
}

void rp_assembly_fini(struct rp_assembly *assembly)
{
	rp_buffer_fini(&assembly->buffer);
}

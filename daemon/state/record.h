/*
 * A saved record is its size and then its parts, each of which starts with its own size. Sizes are
 * 64-bit words, and multiples of 8.
 *
 * So a later release can add a field or a part and keep the version: what an older record lacks
 * reads as zero. An older reader can use the record for as long as all that it does not know is
 * zero.
 */
#ifndef STATE_RECORD_H
#define STATE_RECORD_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define RECORD_MAX_BYTES 3200U
#define RECORD_WORD_BYTES sizeof(uint64_t)

/* Writes straight into a cell: see state_begin_save(). */
struct record_writer {
	unsigned char *start, *at, *end;
};

/* A private copy, to be read part by part. */
struct record {
	size_t size, at;
	bool damaged;
	bool too_new; /* a field is set that the reader does not know */
	unsigned char bytes[RECORD_MAX_BYTES];
};

/* Adds a part, and returns where the caller must write its @bytes. */
static inline void *record_add(struct record_writer *writer, uint64_t bytes)
{
	unsigned char *part = writer->at + RECORD_WORD_BYTES;

	assert(bytes % RECORD_WORD_BYTES == 0 && part + bytes <= writer->end);
	writer->at = part + bytes;
	memcpy(part - RECORD_WORD_BYTES, &bytes, RECORD_WORD_BYTES);
	return part;
}

static inline void record_put(struct record_writer *writer, const void *part, uint64_t bytes)
{
	memcpy(record_add(writer, bytes), part, bytes);
}

/* Fills @part from the next one, whatever happens. Trouble shows in record_end(). */
void record_get(struct record *record, void *part, size_t bytes);

/* After the last known part: 0, -EBADMSG if it is @damaged, or -EPROTONOSUPPORT if @too_new. */
int record_end(struct record *record);

#endif

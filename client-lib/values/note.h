/*
 * What travels ahead of a value: its metadata, and the bytes that the daemons do not move.
 *
 * In little-endian order: version (1 byte), flags (1), rank (1), zero (1), type (4), length (8),
 * the shape (8 for each dimension), and then the tail. That is all of a small value, and the last
 * 0 to 7 bytes of any other. The rest, the body, goes from buffer to buffer.
 */
#ifndef RP_VALUES_NOTE_H
#define RP_VALUES_NOTE_H

#include "internal/layers.h"
#include "ringpost.h"

#include <stdbool.h>

static inline uint64_t rp_body_bytes(uint64_t length)
{
	return length <= RP_VALUE_SMALL_BYTES ? 0 : length - length % 8;
}

/* @value has been checked. */
void rp_note_write(struct rp_note *note, const struct rp_value *value);

/* Sets the metadata in @value and points @tail into the note; or returns false, and does neither.
 */
bool rp_note_read(const struct rp_note *note, struct rp_value *value, const void **tail);

#endif

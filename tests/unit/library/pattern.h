/* Message bodies that differ at every offset and for every seed. */
#ifndef TESTS_LIBRARY_PATTERN_H
#define TESTS_LIBRARY_PATTERN_H

#include "ringpost.h"

#include <check.h>
#include <stdlib.h>

static inline unsigned char pattern_byte(uint32_t seed, size_t offset)
{
	return (unsigned char)(((offset + seed) * 2654435761U + offset / 251) >> 11);
}

static inline void pattern_fill(void *data, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		((unsigned char *)data)[i] = pattern_byte(seed, i);
}

/* The caller frees it. */
static inline unsigned char *pattern_new(size_t length, uint32_t seed)
{
	unsigned char *data = malloc(length + 1);

	if (!data)
		abort();
	pattern_fill(data, length, seed);
	return data;
}

/* The seed is the tag. */
static inline void pattern_check(const struct rp_message *message, size_t length, uint32_t tag)
{
	const unsigned char *data = message->data;
	size_t same = 0;

	while (same < message->length && data[same] == pattern_byte(tag, same))
		same++;
	if (message->tag != tag || message->length != length || same != length)
		ck_abort_msg("expected %zu bytes with tag %u; got %zu with tag %u, right up to %zu",
			     length, tag, message->length, message->tag, same);
}

#endif

#include "ctl/bench/payload.h"

#include <endian.h>
#include <string.h>

#include "ctl/bench/random.h"

#define WORD_BYTES sizeof(uint64_t)
#define CACHE_LINE_BYTES 64

static uint64_t word_at(size_t offset, uint64_t key)
{
	return htole64(key + offset / WORD_BYTES * RANDOM_STEP);
}

void payload_fill(void *data, size_t length, uint64_t key)
{
	size_t offset = 0;
	uint64_t word;

	for (; offset + WORD_BYTES <= length; offset += WORD_BYTES) {
		word = word_at(offset, key);
		memcpy((char *)data + offset, &word, WORD_BYTES);
	}
	word = word_at(offset, key);
	memcpy((char *)data + offset, &word, length - offset);
}

size_t payload_check(const void *data, size_t length, uint64_t key)
{
	const unsigned char *bytes = data;
	size_t offset = 0;
	uint64_t word;

	for (; offset + WORD_BYTES <= length; offset += WORD_BYTES) {
		memcpy(&word, bytes + offset, WORD_BYTES);
		if (word != word_at(offset, key))
			break;
	}
	for (; offset < length; offset++)
		if (bytes[offset] !=
		    (uint8_t)(le64toh(word_at(offset, key)) >> offset % WORD_BYTES * 8))
			break;
	return offset;
}

void payload_touch(const void *data, size_t length)
{
	const volatile char *bytes = data;

	for (size_t offset = 0; offset < length; offset += CACHE_LINE_BYTES)
		(void)bytes[offset];
}

#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal/layout.h"

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
	abort();
}

uint64_t take_integer(struct input *input, size_t bytes)
{
	uint64_t value = 0;

	for (size_t i = 0; i < bytes && input->left; i++, input->left--)
		value |= (uint64_t)*input->data++ << (8 * i);
	return value;
}

uint64_t take_value(struct input *input)
{
	uint64_t first = take_integer(input, 1);

	if (first < 128)
		return first;
	if (first < 192)
		return RP_STREAM_ORIGIN + 512 * (first - 128);
	if (first < 224)
		return RP_STREAM_ORIGIN + 8 * take_integer(input, 2);
	return first < 248 ? UINT64_C(1) << (first - 224) : take_integer(input, 8);
}

void *take_block(struct input *input, size_t *length)
{
	size_t wanted = take_integer(input, 2);
	void *copy;

	*length = wanted < input->left ? wanted : input->left;
	copy = malloc(*length ? *length : 1);
	expect(copy);
	memcpy(copy, input->data, *length);
	input->data += *length;
	input->left -= *length;
	return copy;
}

/* Where slabs go in an arena, against a plain map of its units. */
#include <stdlib.h>

#include "base/util.h"
#include "core/memory/extents.h"
#include "unit/unit.h"

#define START 1024
#define UNITS 256
#define ALIGNMENT_MAX 16

static bool used[UNITS];

static bool is_free(uint64_t start, uint64_t bytes)
{
	if (start < START || start + bytes > START + UNITS)
		return false;
	for (uint64_t i = 0; i < bytes; i++)
		if (used[start - START + i])
			return false;
	return true;
}

static bool has_room(uint64_t bytes)
{
	for (uint64_t at = START; at < START + UNITS; at += min_u64(bytes, ALIGNMENT_MAX))
		if (is_free(at, bytes))
			return true;
	return false;
}

START_TEST(room_is_found_whenever_there_is_some)
{
	static const uint64_t sizes[] = { 1, 1, 2, 4, 8, 16, 32, 48 };
	struct extent taken[40];
	uint64_t lengths[array_length(taken)] = { 0 }, refusals = 0, start;
	unsigned int seed = (unsigned int)_i;
	struct extents extents;

	memset(used, 0, sizeof(used));
	extents_init(&extents, START, START + UNITS, ALIGNMENT_MAX);
	for (int step = 0; step < 3000; step++) {
		size_t i = (size_t)rand_r(&seed) % array_length(taken);
		uint64_t bytes = sizes[(size_t)rand_r(&seed) % array_length(sizes)];
		uint64_t anywhere = START - 8 + (uint64_t)rand_r(&seed) % (UNITS + 16);

		ck_assert(extents_is_free(&extents, anywhere, bytes) == is_free(anywhere, bytes));
		if (lengths[i]) {
			memset(used + taken[i].start - START, 0, lengths[i]);
			extents_remove(&extents, &taken[i]);
			lengths[i] = 0;
		} else if (extents_find_room(&extents, bytes, &start)) {
			ck_assert(is_free(start, bytes) &&
				  start % min_u64(bytes, ALIGNMENT_MAX) == 0);
			extents_add(&extents, &taken[i], start, bytes);
			memset(used + start - START, 1, lengths[i] = bytes);
		} else {
			ck_assert(!has_room(bytes));
			refusals++;
		}
	}
	ck_assert_uint_gt(refusals, 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, room_is_found_whenever_there_is_some, 0, 4);
}

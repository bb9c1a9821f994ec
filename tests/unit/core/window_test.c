#include "core/stream/window.h"
#include "unit/unit.h"

#define ORIGIN RP_STREAM_ORIGIN
#define BASE rp_chunk_id(RP_SOURCE_AREA, 4 * KIB)
#define LARGE rp_chunk_id(RP_SOURCE_AREA + MIB, 64 * KIB)
#define LARGER rp_chunk_id(RP_SOURCE_AREA + 2 * MIB, MIB)

static struct window fresh_window(void)
{
	return (struct window){ .live.rings[0] = { ORIGIN, BASE }, .base_ring = BASE };
}

static void assert_lies_at(const struct window *window, uint64_t offset, uint64_t chunk_id,
			   uint64_t within, uint64_t length)
{
	struct rp_file_range span;

	ck_assert(rp_window_locate(&window->live, offset, &span));
	ck_assert_uint_eq(span.file_offset, rp_chunk_offset(chunk_id) + within);
	ck_assert_uint_eq(span.length, length);
}

START_TEST(a_ring_rotates_across_two_to_the_32)
{
	struct window window = fresh_window();

	ck_assert_uint_lt(ORIGIN, UINT64_C(1) << 32);
	assert_lies_at(&window, ORIGIN + 4 * KIB - 8, BASE, 4 * KIB - 8, 8);
	assert_lies_at(&window, ORIGIN + 4 * KIB, BASE, 0, 4 * KIB);
	ck_assert_uint_eq(window_limit(&window, ORIGIN + 4 * KIB), ORIGIN + 8 * KIB);
}
END_TEST

START_TEST(growth_starts_where_the_room_ends_and_moves_no_byte)
{
	struct window window = fresh_window();
	uint64_t seam = ORIGIN + 5 * KIB;

	ck_assert(window_extend(&window, LARGE, ORIGIN + KIB));
	assert_lies_at(&window, seam - 8, BASE, KIB - 8, 8);
	assert_lies_at(&window, seam, LARGE, 0, 64 * KIB);
	ck_assert_uint_eq(window_limit(&window, ORIGIN + KIB), seam + 64 * KIB);

	ck_assert(!window_extend(&window, BASE, ORIGIN + KIB));
	ck_assert(!window_retire(&window, seam - 8));
	ck_assert(window_retire(&window, seam));
	ck_assert_uint_eq(window_held_bytes(&window), 68 * KIB);
}
END_TEST

START_TEST(returning_to_base_keeps_what_is_unread)
{
	struct window window = { .live.rings = { { ORIGIN, LARGE } }, .base_ring = BASE };
	uint64_t head = ORIGIN + 2 * KIB;

	ck_assert(window_extend(&window, LARGER, ORIGIN));
	ck_assert(window_return_to_base(&window, head, ORIGIN + KIB));
	assert_lies_at(&window, ORIGIN + KIB, LARGE, KIB, KIB);
	assert_lies_at(&window, head, BASE, 0, 4 * KIB);
	ck_assert_uint_eq(window_held_bytes(&window), 68 * KIB);
	ck_assert(!window_return_to_base(&window, head, ORIGIN + KIB));

	ck_assert(window_retire(&window, head));
	ck_assert(!window_is_elastic(&window));
}
END_TEST

START_TEST(a_base_ring_with_unread_data_is_not_started_again)
{
	struct window window = fresh_window();

	ck_assert(window_extend(&window, LARGE, ORIGIN));
	ck_assert(!window_return_to_base(&window, ORIGIN + 6 * KIB, ORIGIN));
	ck_assert(window_return_to_base(&window, ORIGIN + 6 * KIB, ORIGIN + 6 * KIB));
	ck_assert(!window_is_elastic(&window));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_ring_rotates_across_two_to_the_32);
	tcase_add_test(tests, growth_starts_where_the_room_ends_and_moves_no_byte);
	tcase_add_test(tests, returning_to_base_keeps_what_is_unread);
	tcase_add_test(tests, a_base_ring_with_unread_data_is_not_started_again);
}

#include "core/window.h"
#include "unit/unit.h"

#define ORIGIN RP_STREAM_ORIGIN
#define HOME rp_place(RP_SOURCE_AREA, 4 * KIB)
#define LARGE rp_place(RP_SOURCE_AREA + MIB, 64 * KIB)
#define LARGER rp_place(RP_SOURCE_AREA + 2 * MIB, MIB)

static struct saved_window fresh_window(void)
{
	return (struct saved_window){ .live.rings[0] = { ORIGIN, HOME }, .home = HOME };
}

static void assert_lies_at(const struct saved_window *window, uint64_t offset, uint64_t place,
			   uint64_t within, uint64_t length)
{
	struct rp_file_range span;

	ck_assert(rp_window_locate(&window->live, offset, &span));
	ck_assert_uint_eq(span.file_offset, rp_place_offset(place) + within);
	ck_assert_uint_eq(span.length, length);
}

START_TEST(a_ring_rotates_across_two_to_the_32)
{
	struct saved_window window = fresh_window();

	ck_assert_uint_lt(ORIGIN, UINT64_C(1) << 32);
	assert_lies_at(&window, ORIGIN + 4 * KIB - 8, HOME, 4 * KIB - 8, 8);
	assert_lies_at(&window, ORIGIN + 4 * KIB, HOME, 0, 4 * KIB);
	ck_assert_uint_eq(window_limit(&window, ORIGIN + 4 * KIB), ORIGIN + 8 * KIB);
}
END_TEST

START_TEST(growth_starts_where_the_room_ends_and_moves_no_byte)
{
	struct saved_window window = fresh_window();
	uint64_t seam = ORIGIN + 5 * KIB;

	ck_assert(window_extend(&window, LARGE, ORIGIN + KIB));
	assert_lies_at(&window, seam - 8, HOME, KIB - 8, 8);
	assert_lies_at(&window, seam, LARGE, 0, 64 * KIB);
	ck_assert_uint_eq(window_limit(&window, ORIGIN + KIB), seam + 64 * KIB);

	ck_assert(!window_extend(&window, HOME, ORIGIN + KIB));
	ck_assert(!window_retire(&window, seam - 8));
	ck_assert(window_retire(&window, seam));
	ck_assert_uint_eq(window_held_bytes(&window), 68 * KIB);
}
END_TEST

START_TEST(going_home_keeps_what_is_unread)
{
	struct saved_window window = { .live.rings = { { ORIGIN, LARGE } }, .home = HOME };
	uint64_t head = ORIGIN + 2 * KIB;

	ck_assert(window_extend(&window, LARGER, ORIGIN));
	ck_assert(window_go_home(&window, head, ORIGIN + KIB));
	assert_lies_at(&window, ORIGIN + KIB, LARGE, KIB, KIB);
	assert_lies_at(&window, head, HOME, 0, 4 * KIB);
	ck_assert_uint_eq(window_held_bytes(&window), 68 * KIB);
	ck_assert(!window_go_home(&window, head, ORIGIN + KIB));

	ck_assert(window_retire(&window, head));
	ck_assert(!window_is_elastic(&window));
}
END_TEST

START_TEST(a_home_with_unread_data_is_not_started_again)
{
	struct saved_window window = fresh_window();

	ck_assert(window_extend(&window, LARGE, ORIGIN));
	ck_assert(!window_go_home(&window, ORIGIN + 6 * KIB, ORIGIN));
	ck_assert(window_go_home(&window, ORIGIN + 6 * KIB, ORIGIN + 6 * KIB));
	ck_assert(!window_is_elastic(&window));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_ring_rotates_across_two_to_the_32);
	tcase_add_test(tests, growth_starts_where_the_room_ends_and_moves_no_byte);
	tcase_add_test(tests, going_home_keeps_what_is_unread);
	tcase_add_test(tests, a_home_with_unread_data_is_not_started_again);
}

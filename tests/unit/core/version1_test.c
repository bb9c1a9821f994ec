/* The conversion of the first release's saved state. tests/release/formats.c restores the result.
 */
#include <endian.h>
#include <sys/mman.h>

#include "fuzz/rig.h"
#include "release/sample.h"
#include "unit/unit.h"

/* In the layout of version 1. */
#define VERSION_AT 8
#define CAPACITY_AT 12
#define INCARNATION_AT 16
#define LAST_ID_AT 24
#define ATTEMPTS_AT 32
#define REACHES_AT 36
#define TABLES 6
static const size_t table_starts[TABLES] = { 0x10000, 0x20000, 0x30000, 0x40000, 0x50000, 0x70000 };

static unsigned char *released;
static struct rig rig;

static void set_up(void)
{
	released = mmap(NULL, STATE_1_SAMPLE_BYTES, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ck_assert_ptr_ne(released, MAP_FAILED);
	sample_read("state-1-services", released, STATE_1_SAMPLE_BYTES);
	rig_init(&rig);
}

static void tear_down(void)
{
	rig_fini(&rig);
	munmap(released, STATE_1_SAMPLE_BYTES);
}

static void put(size_t at, uint32_t value)
{
	memcpy(released + at, &value, sizeof(value));
}

/* A store to the source would end the test with a fault. */
static bool convert(size_t length)
{
	ck_assert_int_eq(mprotect(released, STATE_1_SAMPLE_BYTES, PROT_READ), 0);
	return rig_convert(&rig, released, length);
}

START_TEST(the_copy_goes_on_where_its_unchanged_source_ended)
{
	put(LAST_ID_AT, 1000);
	put(ATTEMPTS_AT, 2);
	state_format(rig.state_memory, RIG_STATE_CAPACITY, SAMPLE_INCARNATION + 1);
	ck_assert(convert(STATE_1_SAMPLE_BYTES));
	ck_assert_uint_eq(state_incarnation(&rig.state), SAMPLE_INCARNATION);
	ck_assert_uint_eq(state_next_id(&rig.state), 1001);
	ck_assert_uint_eq(*state_restore_attempts(&rig.state), 2);
	for (enum state_kind kind = 0; kind < STATE_KINDS; kind++)
		ck_assert_uint_gt(rig.state.tables[kind].used, 0);
}
END_TEST

static const struct {
	size_t at;
	uint32_t value;
} header_faults[] = { { 0, 0 },
		      { VERSION_AT, 2 },
		      { CAPACITY_AT, 2 * RIG_STATE_CAPACITY },
		      { CAPACITY_AT, UINT32_MAX },
		      { INCARNATION_AT, 0 } };

START_TEST(a_damaged_header_is_refused)
{
	put(header_faults[_i].at, header_faults[_i].value);
	ck_assert(!convert(STATE_1_SAMPLE_BYTES));
}
END_TEST

START_TEST(a_table_that_reaches_too_far_is_refused)
{
	put(REACHES_AT + _i * sizeof(uint32_t), RIG_STATE_CAPACITY + 1);
	ck_assert(!convert(STATE_1_SAMPLE_BYTES));
}
END_TEST

START_TEST(a_cell_that_picks_a_third_copy_is_refused)
{
	put(table_starts[_i], 3);
	ck_assert(!convert(STATE_1_SAMPLE_BYTES));
}
END_TEST

START_TEST(a_state_that_is_cut_short_is_refused)
{
	ck_assert(!convert(_i < TABLES ? table_starts[_i] - 1 : STATE_1_SAMPLE_BYTES - 1));
}
END_TEST

START_TEST(a_state_that_does_not_fit_is_refused)
{
	state_format(rig.state_memory, 16, SAMPLE_INCARNATION);
	ck_assert(!convert(STATE_1_SAMPLE_BYTES));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	/* The sample has the byte order of the machine that wrote it. */
	if (le64toh(1) != 1)
		return;
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, the_copy_goes_on_where_its_unchanged_source_ended);
	tcase_add_loop_test(tests, a_damaged_header_is_refused, 0, array_length(header_faults));
	tcase_add_loop_test(tests, a_table_that_reaches_too_far_is_refused, 0, TABLES);
	tcase_add_loop_test(tests, a_cell_that_picks_a_third_copy_is_refused, 0, TABLES);
	tcase_add_loop_test(tests, a_state_that_is_cut_short_is_refused, 0, TABLES + 1);
	tcase_add_test(tests, a_state_that_does_not_fit_is_refused);
}

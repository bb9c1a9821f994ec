#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>

#include "state/state.h"
#include "unit/unit.h"

#define CAPACITY 256
#define PIECE_BYTES 65536U

struct fixture {
	void *memory;
	struct state state;
	jmp_buf killed;
	int commits_left;
	unsigned int discards;
};

static void on_commit(void *context)
{
	struct fixture *fixture = context;

	if (fixture->commits_left-- == 0)
		longjmp(fixture->killed, 1);
}

static void on_discard(void *context, void *base, size_t length)
{
	ck_assert_uint_le(length, PIECE_BYTES);
	((struct fixture *)context)->discards++;
	memset(base, 0, length);
}

static int reopen(struct fixture *fixture, struct cause *cause)
{
	struct state_hooks hooks = { .discard = on_discard,
				     .committing = on_commit,
				     .context = fixture };

	fixture->commits_left = -1;
	return state_open(&fixture->state, fixture->memory, state_bytes(CAPACITY), &hooks, cause);
}

static void setup(struct fixture *fixture)
{
	*fixture = (struct fixture){ .memory = calloc(1, state_bytes(CAPACITY)) };
	ck_assert_ptr_nonnull(fixture->memory);
	state_format(fixture->memory, CAPACITY, 7);
	ck_assert_int_eq(reopen(fixture, NULL), 0);
}

START_TEST(a_kill_during_a_save_leaves_the_old_record_or_the_new)
{
	static struct fixture fixture;
	struct saved_handle handle = { .id = 1, .client_id = 8 };
	struct record record;
	uint32_t cell;

	setup(&fixture);
	ck_assert_int_eq(state_allocate(&fixture.state, STATE_HANDLE, &cell), 0);
	state_save(&fixture.state, STATE_HANDLE, cell, &handle, sizeof(handle));
	fixture.commits_left = _i;
	if (!setjmp(fixture.killed)) {
		state_save(&fixture.state, STATE_HANDLE, cell,
			   &(struct saved_handle){ .id = 2, .client_id = 16 }, sizeof(handle));
		ck_abort_msg("the save was not interrupted");
	}

	ck_assert_int_eq(reopen(&fixture, NULL), 0);
	cell = 0;
	ck_assert(state_load(&fixture.state, STATE_HANDLE, &cell, &record));
	record_get(&record, &handle, sizeof(handle));
	ck_assert_int_eq(record_end(&record), 0);
	ck_assert_uint_eq(handle.id, _i ? 2 : 1);
	ck_assert_uint_eq(handle.client_id, 8 * handle.id);
	free(fixture.memory);
}
END_TEST

START_TEST(a_successor_reuses_exactly_the_empty_cells)
{
	struct fixture fixture;
	uint32_t cell, found = 0;

	setup(&fixture);
	for (uint32_t i = 0; i < CAPACITY; i++) {
		ck_assert_int_eq(state_allocate(&fixture.state, STATE_HANDLE, &cell), 0);
		if (cell % 2)
			state_save(&fixture.state, STATE_HANDLE, cell,
				   &(struct saved_handle){ .id = i }, sizeof(struct saved_handle));
	}
	ck_assert_int_eq(state_allocate(&fixture.state, STATE_HANDLE, &cell), -ENOSPC);

	ck_assert_int_eq(reopen(&fixture, NULL), 0);
	for (; state_allocate(&fixture.state, STATE_HANDLE, &cell) == 0; found++)
		ck_assert_uint_eq(cell % 2, 0);
	ck_assert_uint_eq(found, CAPACITY / 2);

	free(fixture.memory);
}
END_TEST

static void save_handles(struct fixture *fixture, uint32_t count)
{
	uint32_t cell;

	for (uint32_t i = 0; i < count; i++) {
		ck_assert_int_eq(state_allocate(&fixture->state, STATE_HANDLE, &cell), 0);
		state_save(&fixture->state, STATE_HANDLE, cell,
			   &(struct saved_handle){ .id = 1 + i }, sizeof(struct saved_handle));
	}
}

/* Meanwhile the daemon restarts, and in the second case the table fills again by half. */
START_TEST(an_empty_table_gives_its_memory_back_in_pieces)
{
	const uint32_t refilled = _i * CAPACITY / 2;
	const struct state_table *table;
	struct fixture fixture;
	struct record record;
	uint32_t found = 0;

	setup(&fixture);
	table = &fixture.state.tables[STATE_HANDLE];
	save_handles(&fixture, CAPACITY);
	for (uint32_t cell = 0; cell < CAPACITY; cell++)
		state_erase(&fixture.state, STATE_HANDLE, cell);
	ck_assert_uint_eq(fixture.discards, 0);
	ck_assert_int_eq(reopen(&fixture, NULL), 0);
	save_handles(&fixture, refilled);
	for (unsigned int calls = 1; fixture.state.needs_trim; calls++) {
		state_trim(&fixture.state);
		ck_assert_uint_le(fixture.discards, calls);
	}
	ck_assert_uint_gt(fixture.discards, 1);
	for (uint32_t cell = 0; state_load(&fixture.state, STATE_HANDLE, &cell, &record); cell++)
		found += !record.damaged;
	ck_assert_uint_eq(found, refilled);
	for (size_t at = refilled ? refilled * table->cell_bytes + PIECE_BYTES : 0;
	     at < CAPACITY * table->cell_bytes; at++)
		if (table->cells[at])
			ck_abort_msg("byte %zu has not been given back", at);
	free(fixture.memory);
}
END_TEST

START_TEST(ids_never_repeat_across_restarts)
{
	struct fixture fixture;
	uint64_t id;

	setup(&fixture);
	id = state_next_id(&fixture.state);
	ck_assert_uint_ne(id, 0);
	ck_assert_int_eq(reopen(&fixture, NULL), 0);
	ck_assert_uint_gt(state_next_id(&fixture.state), id);
	ck_assert_uint_eq(state_incarnation(&fixture.state), 7);
	free(fixture.memory);
}
END_TEST

START_TEST(another_version_is_told_apart_from_damage)
{
	struct fixture fixture;
	struct cause cause;
	uint32_t *words;

	setup(&fixture);
	words = fixture.memory;
	words[2] = STATE_VERSION + 1;
	ck_assert_int_eq(reopen(&fixture, &cause), -EPROTONOSUPPORT);
	ck_assert_ptr_nonnull(strstr(cause.text, "version"));
	words[2] = STATE_VERSION;
	words[3] = 2 * CAPACITY;
	ck_assert_int_eq(reopen(&fixture, &cause), -EBADMSG);
	words[3] = CAPACITY;
	words[0]++;
	ck_assert_int_eq(reopen(&fixture, &cause), -EBADMSG);
	free(fixture.memory);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_kill_during_a_save_leaves_the_old_record_or_the_new, 0, 2);
	tcase_add_test(tests, a_successor_reuses_exactly_the_empty_cells);
	tcase_add_loop_test(tests, an_empty_table_gives_its_memory_back_in_pieces, 0, 2);
	tcase_add_test(tests, ids_never_repeat_across_restarts);
	tcase_add_test(tests, another_version_is_told_apart_from_damage);
}

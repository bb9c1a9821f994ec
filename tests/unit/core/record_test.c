/* Saved records that an earlier or a later release has written: see state/record.h. */
#include <errno.h>

#include "core/channel/report.h"
#include "fuzz/rig.h"
#include "unit/unit.h"

static struct record record_of(const uint64_t *words, size_t count)
{
	struct record record = { .size = count * RECORD_WORD_BYTES };

	memcpy(record.bytes, words, record.size);
	return record;
}

/* Each is read as two parts of two words. */
static const struct {
	size_t count;
	uint64_t words[8], read[4];
	int result;
} records[] = {
	{ 6, { 16, 1, 2, 16, 3, 4 }, { 1, 2, 3, 4 }, 0 },
	{ 5, { 8, 1, 16, 3, 4 }, { 1, 0, 3, 4 }, 0 },
	{ 4, { 0, 16, 3, 4 }, { 0, 0, 3, 4 }, 0 },
	{ 3, { 16, 1, 2 }, { 1, 2, 0, 0 }, 0 },
	{ 8, { 32, 1, 2, 0, 0, 16, 3, 4 }, { 1, 2, 3, 4 }, 0 },
	{ 8, { 16, 1, 2, 16, 3, 4, 8, 0 }, { 1, 2, 3, 4 }, 0 },

	/* A field that is set, at either end of the unknown ones; and a whole part. */
	{ 8, { 32, 1, 2, 1, 0, 16, 3, 4 }, { 1, 2, 3, 4 }, -EPROTONOSUPPORT },
	{ 8, { 16, 1, 2, 32, 3, 4, 0, UINT64_C(1) << 63 }, { 1, 2, 3, 4 }, -EPROTONOSUPPORT },
	{ 8, { 16, 1, 2, 16, 3, 4, 8, 5 }, { 1, 2, 3, 4 }, -EPROTONOSUPPORT },

	/* Sizes that cannot be. */
	{ 6, { 12, 1, 2, 16, 3, 4 }, { 0, 0, 0, 0 }, -EBADMSG },
	{ 6, { 16, 1, 2, 24, 3, 4 }, { 1, 2, 0, 0 }, -EBADMSG },
	{ 6, { UINT64_MAX - 7, 1, 2, 16, 3, 4 }, { 0, 0, 0, 0 }, -EBADMSG },
};

START_TEST(what_a_record_lacks_is_zero_and_what_it_adds_must_be)
{
	struct record record = record_of(records[_i].words, records[_i].count);
	uint64_t read[4] = { 9, 9, 9, 9 };

	record_get(&record, read, sizeof(read) / 2);
	record_get(&record, read + 2, sizeof(read) / 2);
	ck_assert_mem_eq(read, records[_i].read, sizeof(read));
	ck_assert_int_eq(record_end(&record), records[_i].result);
}
END_TEST

enum change {
	DROP_ZEROES,
	ADD_ZEROES,
	ADD_FIELD
};

/* Makes that change to the end of each part. */
static void rewrite(struct state *state, enum state_kind kind, uint32_t cell, struct record *record,
		    enum change change)
{
	struct record_writer writer = state_begin_save(state, kind, cell);

	while (record->at < record->size) {
		uint64_t part[RECORD_MAX_BYTES / RECORD_WORD_BYTES], count;

		memcpy(&count, record->bytes + record->at, sizeof(count));
		count /= RECORD_WORD_BYTES;
		record_get(record, part, sizeof(part));
		if (change != DROP_ZEROES)
			part[count++] = change == ADD_FIELD;
		while (change == DROP_ZEROES && count && !part[count - 1])
			count--;
		record_put(&writer, part, count * RECORD_WORD_BYTES);
	}
	state_end_save(state, kind, cell, &writer);
}

/* Returns how many bytes the records of that kind have gained. */
static int64_t rewrite_all(struct state *state, enum state_kind kind, enum change change)
{
	struct record record;
	int64_t gained = 0;

	for (uint32_t cell = 0; state_load(state, kind, &cell, &record); cell++) {
		gained -= (int64_t)record.size;
		rewrite(state, kind, cell, &record, change);
		ck_assert(state_load(state, kind, &cell, &record));
		gained += (int64_t)record.size;
	}
	return gained;
}

static unsigned int count_sound_handles(struct rig *rig)
{
	unsigned int count = 0;

	list_for_each(node, &rig->core->handles) {
		struct handle *handle = container_of(node, struct handle, node);
		struct handle_report report;

		handle_report(handle, &report);
		count += handle->client && !report.error;
	}
	return count;
}

START_TEST(a_core_restores_records_that_are_shorter_or_end_in_zeroes)
{
	unsigned int handles;
	struct rig rig;

	rig_init(&rig);
	rig_populate_services(&rig);
	/* Only a scope that was closed, not aborted, leaves zeroes at the end of its table. */
	rig_ask(&rig, 0, RP_REQUEST_OPEN,
		(struct rp_request){ .slot = RIG_FREE_SLOT,
				     .role = RP_ROLE_SCOPE_END,
				     .owner_uid = RIG_UID,
				     .scope = RIG_ENDED_SCOPE + 2,
				     .port = "v",
				     .node = "." });
	handles = count_sound_handles(&rig);
	rig_stop(&rig);
	for (enum state_kind kind = 0; kind < STATE_KINDS; kind++)
		ck_assert_int_gt(rewrite_all(&rig.state, kind, _i) * (_i == DROP_ZEROES ? -1 : 1),
				 0);
	ck_assert(rig_start(&rig));
	rig_resume(&rig);
	ck_assert_uint_eq(count_sound_handles(&rig), handles);
	ck_assert_uint_eq(port_find(rig.core, RIG_UID, "p")->backlog, 1);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_core_refuses_records_with_a_field_that_it_does_not_know)
{
	struct rig rig;

	rig_init(&rig);
	rig_populate_services(&rig);
	rig_stop(&rig);
	ck_assert_int_gt(rewrite_all(&rig.state, _i, ADD_FIELD), 0);
	ck_assert(!rig_start(&rig));
	rig_fini(&rig);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, what_a_record_lacks_is_zero_and_what_it_adds_must_be, 0,
			    array_length(records));
	tcase_add_loop_test(tests, a_core_restores_records_that_are_shorter_or_end_in_zeroes,
			    DROP_ZEROES, ADD_FIELD);
	tcase_add_loop_test(tests, a_core_refuses_records_with_a_field_that_it_does_not_know, 0,
			    STATE_KINDS);
}

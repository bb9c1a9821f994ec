/* What a subscriber makes of a topic's records, when some are dropped or forged. */
#include <errno.h>
#include <string.h>

#include "topics/assembly.h"
#include "topics/format.h"
#include "unit/unit.h"

#define PIECE_BYTES 8U
#define TOTAL_BYTES (UINT64_C(3) * PIECE_BYTES)

/* A record, and what must come of it. Each byte of a piece is the number of its run. */
struct step {
	uint64_t part, number, run, offset;
	int result;
	uint64_t missed;
};

#define PIECE(number, run, index, missed)                                                          \
	{                                                                                          \
		RP_TOPIC_PIECE, number, run, (uint64_t)(index)*PIECE_BYTES, -EAGAIN, missed        \
	}
#define SEAL(number, run, result, missed)                                                          \
	{                                                                                          \
		RP_TOPIC_SEAL, number, run, TOTAL_BYTES, result, missed                            \
	}
#define WHOLE(number, result, missed)                                                              \
	{                                                                                          \
		RP_TOPIC_WHOLE, number, 0, 0, result, missed                                       \
	}
#define PLAY(...)                                                                                  \
	play((const struct step[]){ __VA_ARGS__ },                                                 \
	     sizeof((const struct step[]){ __VA_ARGS__ }) / sizeof(struct step))

struct record {
	struct rp_topic_header header;
	unsigned char bytes[PIECE_BYTES];
};

static void play(const struct step *steps, size_t count)
{
	struct rp_assembly assembly = { .max_message_bytes = 100 };

	for (const struct step *step = steps; step < steps + count; step++) {
		struct record record = { .header = { rp_topic_label(step->part, step->number),
						     htole64(step->run), htole64(step->offset),
						     htole64(TOTAL_BYTES) } };
		struct rp_message in = { .data = &record, .length = sizeof(record.header) }, out;
		uint64_t missed;

		memset(record.bytes, (int)step->run, PIECE_BYTES);
		in.length += step->part == RP_TOPIC_PIECE ? PIECE_BYTES : 0;
		ck_assert_int_eq(rp_assembly_take(&assembly, &in, &out, &missed), step->result);
		ck_assert_uint_eq(missed, step->missed);
		for (size_t i = 0; step->part == RP_TOPIC_SEAL && !step->result && i < TOTAL_BYTES;
		     i++)
			ck_assert_uint_eq(((const unsigned char *)out.data)[i], step->run);
		rp_assembly_release(&assembly);
	}
	rp_assembly_fini(&assembly);
}

START_TEST(gaps_are_counted_from_the_first_record)
{
	PLAY(WHOLE(70, 0, 0), WHOLE(71, 0, 0), WHOLE(75, 0, 3), PIECE(77, 1, 0, 1),
	     PIECE(77, 1, 1, 0), PIECE(77, 1, 2, 0), SEAL(77, 1, 0, 0));
}
END_TEST

START_TEST(a_message_that_lacks_any_record_is_missed_once)
{
	PLAY(WHOLE(0, 0, 0), PIECE(1, 1, 2, 0), SEAL(1, 1, -EAGAIN, 1), WHOLE(2, 0, 0));
	PLAY(PIECE(0, 1, 0, 0), PIECE(0, 1, 2, 0), SEAL(0, 1, -EAGAIN, 1), WHOLE(1, 0, 0));
	PLAY(PIECE(0, 1, 0, 0), PIECE(0, 1, 1, 0), PIECE(0, 1, 2, 0), WHOLE(1, 0, 1));
	PLAY(WHOLE(0, 0, 0), SEAL(4, 2, -EAGAIN, 4));
}
END_TEST

START_TEST(a_message_from_before_the_subscription_is_not_missed)
{
	PLAY(PIECE(5, 3, 2, 0), SEAL(5, 3, -EAGAIN, 0), WHOLE(6, 0, 0));
	PLAY(SEAL(5, 3, -EAGAIN, 0), WHOLE(7, 0, 1));
	/* The run that it came in on failed, and the next is its own. */
	PLAY(PIECE(5, 3, 1, 0), SEAL(5, 4, -EAGAIN, 1));
}
END_TEST

START_TEST(a_failed_run_is_not_missed_or_joined_to_the_next)
{
	PLAY(PIECE(0, 1, 0, 0), WHOLE(0, 0, 0));
	PLAY(PIECE(0, 1, 0, 0), PIECE(0, 2, 0, 0), PIECE(0, 2, 1, 0), PIECE(0, 2, 2, 0),
	     SEAL(0, 2, 0, 0));
	PLAY(PIECE(0, 1, 0, 0), PIECE(0, 2, 1, 0), PIECE(0, 2, 2, 0), SEAL(0, 2, -EAGAIN, 1));
}
END_TEST

START_TEST(impossible_records_are_refused)
{
	struct record record = { .header.label = rp_topic_label(RP_TOPIC_PIECE, 0) };
	struct rp_assembly assembly = { 0 };

	PLAY(WHOLE(1, 0, 0), WHOLE(1, -EPROTO, 0));
	PLAY({ 3, 0, 1, 0, -EPROTO, 0 });
	PLAY({ RP_TOPIC_PIECE, 0, 0, 0, -EPROTO, 0 });
	PLAY({ RP_TOPIC_PIECE, 0, 1, TOTAL_BYTES - 1, -EPROTO, 0 });
	PLAY({ RP_TOPIC_PIECE, 0, 1, UINT64_MAX, -EPROTO, 0 });
	PLAY({ RP_TOPIC_SEAL, 0, 1, 0, -EPROTO, 0 });
	for (size_t length = 0; length < sizeof(record.header); length++) {
		struct rp_message in = { .data = &record, .length = length }, out;
		uint64_t missed;

		ck_assert_int_eq(rp_assembly_take(&assembly, &in, &out, &missed), -EPROTO);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, gaps_are_counted_from_the_first_record);
	tcase_add_test(tests, a_message_that_lacks_any_record_is_missed_once);
	tcase_add_test(tests, a_message_from_before_the_subscription_is_not_missed);
	tcase_add_test(tests, a_failed_run_is_not_missed_or_joined_to_the_next);
	tcase_add_test(tests, impossible_records_are_refused);
}

/* What the fabric benchmark's checks and figures rest on. */
#include "internal/fabric.h"

#include "unit/unit.h"

START_TEST(no_byte_of_a_payload_is_that_of_a_nearby_round)
{
	static unsigned char pattern[RP_PATTERN_BYTES];
	size_t same = 0;

	rp_pattern_fill(pattern);
	for (uint32_t round = 0; round < RP_PATTERN_WINDOWS; round++) {
		const unsigned char *payload = pattern + rp_pattern_offset(round);
		const unsigned char *before = pattern + rp_pattern_offset(round - 1);
		const unsigned char *answer =
			pattern + rp_pattern_offset(round + RP_PATTERN_WINDOWS / 2);

		for (size_t i = 0; i < RP_FABRIC_SIZE_MAX; i++)
			same += payload[i] == before[i] || payload[i] == answer[i];
	}
	ck_assert_uint_eq(same, 0);
}
END_TEST

START_TEST(a_step_out_of_bounds_is_refused)
{
	const struct rp_fabric_step largest = { RP_PRIMITIVES - 1, RP_FABRIC_STEP_MAX_MS,
						RP_FABRIC_SIZE_MAX };
	const struct rp_fabric_step bad[] = { { RP_PRIMITIVES, 1, 1 },
					      { 0, 0, 1 },
					      { 0, RP_FABRIC_STEP_MAX_MS + 1, 1 },
					      { 0, 1, 0 },
					      { 0, 1, RP_FABRIC_SIZE_MAX + 1 } };
	struct rp_fabric_step step;

	ck_assert(rp_fabric_step_unpack(rp_fabric_step_pack(largest), &step));
	ck_assert_mem_eq(&step, &largest, sizeof(step));
	for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++)
		ck_assert(!rp_fabric_step_unpack(rp_fabric_step_pack(bad[i]), &step));
}
END_TEST

START_TEST(samples_give_their_percentiles)
{
	struct rp_round_trips trips;
	uint64_t samples_ns[201];

	for (size_t i = 0; i < 201; i++)
		samples_ns[i] = 1000 + i * 100 % 201;
	trips = rp_summarise(samples_ns, 201);
	ck_assert_uint_eq(trips.rounds, 201);
	ck_assert_uint_eq(trips.min_ns, 1000);
	ck_assert_uint_eq(trips.p50_ns, 1100);
	ck_assert_uint_eq(trips.p99_ns, 1198);
	ck_assert_uint_eq(trips.mean_ns, 1100);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, no_byte_of_a_payload_is_that_of_a_nearby_round);
	tcase_add_test(tests, a_step_out_of_bounds_is_refused);
	tcase_add_test(tests, samples_give_their_percentiles);
}

/* The counts of processes that have left are bounded, and their users' counts are whole. */
#include "core/channel/traffic.h"
#include "unit/unit.h"

#define BEYOND 10

START_TEST(only_the_latest_departures_are_remembered)
{
	static struct core core;
	struct traffic *stays = NULL, *leaves = NULL;
	const struct traffic *user;

	core.traffic = traffic_records_new();
	traffic_begin(&core, &(struct saved_client){ .id = 1, .credentials.uid = 7 }, &stays);
	for (uint64_t i = 0; i < TRAFFIC_DEPARTED_MAX + BEYOND; i++) {
		traffic_begin(&core, &(struct saved_client){ .id = 2 + i, .credentials.uid = 7 },
			      &leaves);
		traffic_add(leaves, 8, 0);
		traffic_end(&core, &leaves);
	}
	traffic_add(stays, 0, 16);
	user = traffic_of_user(&core, 7);
	ck_assert_uint_eq(user->sent_bytes, UINT64_C(8) * (TRAFFIC_DEPARTED_MAX + BEYOND));
	ck_assert_uint_eq(user->received_bytes, 16);
	ck_assert_uint_eq(user->ended, BEYOND);
	ck_assert_uint_eq(core.traffic->by_key.count, 2 + TRAFFIC_DEPARTED_MAX);
	ck_assert_uint_eq(
		list_first(&core.traffic->departed, struct traffic, departed_node)->client_id,
		2 + BEYOND);
	ck_assert_ptr_null(traffic_of_user(&core, 8));
	traffic_records_free(core.traffic);
}
END_TEST

static void come_and_go(struct core *core, uint32_t uid)
{
	struct traffic *traffic = NULL;

	traffic_begin(core, &(struct saved_client){ .id = 1, .credentials.uid = uid }, &traffic);
	traffic_add(traffic, 8, 0);
	traffic_end(core, &traffic);
}

/* One user may own a whole range of uids. */
START_TEST(only_the_latest_users_that_have_left_are_remembered)
{
	const uint32_t users = 4 * TRAFFIC_DEPARTED_MAX, regular = users + 1;
	const uint32_t absence = 3 * TRAFFIC_DEPARTED_MAX / 2;
	struct traffic *stays = NULL;
	static struct core core;
	uint64_t visits = 0;

	core.traffic = traffic_records_new();
	traffic_begin(&core, &(struct saved_client){ .id = 2, .credentials.uid = 0 }, &stays);
	for (uint32_t uid = 0; uid < users; uid++) {
		come_and_go(&core, uid);
		if (uid % absence)
			continue;
		come_and_go(&core, regular);
		visits++;
	}
	ck_assert_uint_le(core.traffic->by_key.count, 2 + 3 * TRAFFIC_DEPARTED_MAX);
	ck_assert_ptr_null(traffic_of_user(&core, 1));
	ck_assert_uint_eq(traffic_of_user(&core, 0)->sent_bytes, 8);
	ck_assert_uint_eq(traffic_of_user(&core, regular)->sent_bytes, 8 * visits);
	traffic_records_free(core.traffic);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, only_the_latest_users_that_have_left_are_remembered);
	tcase_add_test(tests, only_the_latest_departures_are_remembered);
}

/* Links under load, at rest and in trouble. */
#include <stdlib.h>

#include "unit/rdma/on_fake.h"

static void assert_both_fail(struct rig *rig, const char *words)
{
	rig_settle(rig);
	ck_assert(rig->pair.connector.failed && rig->pair.acceptor.failed);
	assert_says(&rig->pair.connector.cause, words);
	pair_close(&rig->pair);
	rig_settle(rig);
}

static void assert_links_again(struct rig *rig)
{
	rig->endpoint_count = rdma_endpoints(rig->accepting, NULL, rig->endpoints, NULL);
	rig_link(rig, &rig->pair, "peer");
	rig_exchange(rig, &rig->pair);
}

static void send_burst(struct end *end, unsigned int frames)
{
	while (frames-- && end_room(end) >= 0)
		end_send(end, 300);
	end_flush(end);
}

static const struct {
	enum ibv_event_type type;
	const char *words;
} fatal_events[] = {
	{ IBV_EVENT_QP_FATAL, "reported" },	 { IBV_EVENT_QP_REQ_ERR, "reported" },
	{ IBV_EVENT_QP_ACCESS_ERR, "reported" }, { IBV_EVENT_CQ_ERR, "completion queue" },
	{ IBV_EVENT_PORT_ERR, "lost its port" }, { IBV_EVENT_DEVICE_FATAL, "fake0 failed" },
};

START_TEST(an_asynchronous_error_fails_the_path_and_the_next_one_works)
{
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	fake_raise(fatal_events[_i].type);
	assert_both_fail(&rig, fatal_events[_i].words);
	assert_links_again(&rig);
	rig_stop(&rig);
}
END_TEST

START_TEST(an_address_change_rebuilds_the_listeners)
{
	unsigned int ids;
	struct rig rig;

	rig_start_linked(&rig, _i);
	fake_raise_cm(RDMA_CM_EVENT_ADDR_CHANGE);
	assert_both_fail(&rig, "moved");
	ids = fake.ids_created;
	ck_assert_uint_eq(rdma_endpoints(rig.accepting, NULL, rig.endpoints, NULL), 2);
	ck_assert_uint_eq(fake.ids_created, ids + 2);
	assert_links_again(&rig);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_removed_device_lets_go_of_regions_and_its_successor_takes_them)
{
	struct region small, large;
	struct cause cause;
	struct rig rig;

	rig_start_linked(&rig, _i);
	region_init(&small, REGION_RECEIVE, 4096);
	region_init(&large, REGION_RECEIVE, MIB);
	rig_pin(&rig, &rig.pair.acceptor, &small);
	rig.jobs_held = true;
	ck_assert_int_lt(end_pin(&rig.pair.acceptor, &large), 0);
	send_burst(&rig.pair.connector, 5);

	fake_remove_device(&fake.devices[0]);
	assert_both_fail(&rig, "removed");
	rig.jobs_held = false;
	rig_settle(&rig);
	ck_assert(list_empty(&fake.contexts));
	ck_assert_uint_eq(report_of(rig.accepting).pinned_bytes, 0);
	ck_assert_uint_eq(rdma_endpoints(rig.accepting, NULL, rig.endpoints, &cause), 0);
	assert_says(&cause, "no RDMA device");

	fake_add_device(&fake.devices[0].model);
	assert_links_again(&rig);
	rig_pin(&rig, &rig.pair.acceptor, &small);
	region_fini(&rig, rig.accepting, &small);
	region_fini(&rig, rig.accepting, &large);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_chain_that_fails_midway_is_reported_later)
{
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	fake.fail_call = 3;
	send_burst(&rig.pair.connector, 5);
	ck_assert(!rig.pair.connector.failed);
	ck_assert_int_eq(end_room(&rig.pair.connector), -1);
	rig_settle(&rig);
	assert_says(&rig.pair.connector.cause, "refused to send");
	ck_assert_uint_eq(rig.pair.acceptor.received, 2);
	rig_stop(&rig);
}
END_TEST

/* The version, the kind, and each byte of the credits. */
START_TEST(a_bad_header_ends_the_path)
{
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	fake.corrupt_byte = _i;
	send_burst(&rig.pair.connector, 1);
	rig_settle(&rig);
	assert_says(&rig.pair.acceptor.cause, "makes no sense");
	ck_assert_uint_eq(rig.pair.acceptor.received, 0);
	rig_stop(&rig);
}
END_TEST

START_TEST(the_last_frames_come_before_the_disconnection)
{
	struct rig rig;

	rig_start_linked(&rig, _i);
	rig_settle(&rig);
	send_burst(&rig.pair.connector, 3);
	while (fake_step())
		continue;
	rig.pair.connector.path->ops->close(rig.pair.connector.path);
	rig.pair.connector.path = NULL;
	rig_settle(&rig);
	ck_assert(rig.pair.acceptor.failed);
	ck_assert_uint_eq(rig.pair.acceptor.received, 3);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_frame_that_comes_just_before_the_arming_is_not_missed)
{
	struct poller *poller;
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	rig_settle(&rig);
	send_burst(&rig.pair.connector, 1);
	rig_until(&rig, rig.pair.acceptor.received == 1);
	poller = list_first(&rig.host.pollers, struct poller, node);
	send_burst(&rig.pair.connector, 1);
	fake.race_arming = true;
	ck_assert(!poller->arm(poller));
	ck_assert_uint_eq(rig.pair.acceptor.received, 2);
	rig_stop(&rig);
}
END_TEST

/* Bursts, the fabric and the loop take turns at random, for long enough that the counts wrap. */
START_TEST(credits_neither_run_dry_nor_bounce)
{
	struct end *a, *b;
	unsigned int seed = 1;
	struct rig rig;

	rig_start_linked(&rig, _i);
	a = &rig.pair.connector;
	b = &rig.pair.acceptor;
	while (a->sent < 70000) {
		fake.race_arming = rand_r(&seed) % 2;
		send_burst(a, (unsigned int)rand_r(&seed) % 40);
		send_burst(b, a->sent / 1000 % 2 ? 0 : (unsigned int)rand_r(&seed) % 40);
		for (int steps = rand_r(&seed) % 64; steps; steps--)
			fake_step();
		rig_turn(&rig);
		if (rand_r(&seed) % 16)
			continue;
		rig_settle(&rig);
		ck_assert(a->received == b->sent && b->received == a->sent);
		ck_assert(end_room(a) >= 0 && end_room(b) >= 0);
	}
	rig_stop(&rig);
}
END_TEST

static unsigned int polls_of_exchanges(struct rig *rig)
{
	unsigned int before;

	rig_settle(rig);
	before = fake.polls;
	for (int i = 0; i < 64; i++)
		rig_exchange(rig, &rig->pair);
	rig_settle(rig);
	return fake.polls - before;
}

START_TEST(idle_links_cost_no_polls_and_no_timers)
{
	const size_t count = 200;
	struct pair *idle = calloc(count, sizeof(*idle));
	unsigned int alone;
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	alone = polls_of_exchanges(&rig);
	for (size_t i = 0; i < count; i++)
		rig_link(&rig, &idle[i], "idle");
	ck_assert_uint_eq(polls_of_exchanges(&rig), alone);
	ck_assert(list_empty(&rig.host.pollers));
	ck_assert_int_eq(fire_timers(&rig), 0);
	ck_assert_uint_le(report_of(rig.dialling).link_bytes / (count + 1), 192 * KIB);
	for (size_t i = 0; i < count; i++)
		pair_close(&idle[i]);
	free(idle);
	rig_stop(&rig);
}
END_TEST

/* Each closed path leaves all its requests behind, flushed, in a queue that others share. */
START_TEST(the_completions_of_closed_paths_reach_nobody)
{
	struct pair others[4];
	struct rig rig;

	rig_start_linked(&rig, _i);
	for (int round = 0; round < 20; round++) {
		for (size_t i = 0; i < array_length(others); i++)
			rig_link(&rig, &others[i], "other");
		for (size_t i = 0; i < array_length(others); i++) {
			send_burst(&others[i].connector, 100);
			pair_close(&others[i]);
		}
		rig_exchange(&rig, &rig.pair);
	}
	rig_stop(&rig);
}
END_TEST

void add_fault_tests(TCase *tests)
{
	tcase_add_loop_test(tests, an_asynchronous_error_fails_the_path_and_the_next_one_works, 0,
			    array_length(fatal_events));
	tcase_add_loop_test(tests, an_address_change_rebuilds_the_listeners, 0, VARIANTS);
	tcase_add_loop_test(tests, a_removed_device_lets_go_of_regions_and_its_successor_takes_them,
			    0, VARIANTS);
	tcase_add_test(tests, a_chain_that_fails_midway_is_reported_later);
	tcase_add_loop_test(tests, a_bad_header_ends_the_path, 1, 5);
	tcase_add_loop_test(tests, the_last_frames_come_before_the_disconnection, 0, VARIANTS);
	tcase_add_test(tests, a_frame_that_comes_just_before_the_arming_is_not_missed);
	tcase_add_loop_test(tests, credits_neither_run_dry_nor_bounce, 0, VARIANTS);
	tcase_add_test(tests, idle_links_cost_no_polls_and_no_timers);
	tcase_add_loop_test(tests, the_completions_of_closed_paths_reach_nobody, 0, VARIANTS);
}

/* How long a request waits for refunds, and what else a client's user pays for. */
#include <errno.h>

#include "core/services/allocation.h"
#include "fuzz/rig.h"
#include "unit/unit.h"

#define SLOT RIG_FREE_SLOT
#define USER 1

static const struct rp_submission allocate = {
	.type = RP_REQUEST_OPEN, .slot = SLOT, .role = RP_ROLE_BUFFER, .length = MIB
};

static struct rig rig;

static void set_up(void)
{
	rig_init(&rig);
	rig_populate(&rig);
	rig.core->settings.memory_bytes = 64 * MIB;
	rig.core->settings.peer_timeout_ns = 1000 * NS_PER_S;
}

static void tear_down(void)
{
	rig_fini(&rig);
}

/* No slab comes back meanwhile. */
static void pass_time(uint64_t ns)
{
	for (int step = 0; step < 100; step++) {
		rig.core->now_ns += ns / 100;
		for (int turn = 0; turn < 4; turn++)
			core_poll(rig.core);
	}
}

/* -EINPROGRESS if there is none yet. */
static int result_of(unsigned int client)
{
	struct rp_completion completion;

	return rig_take_completion(&rig, client, &completion) ? completion.result : -EINPROGRESS;
}

static int run(unsigned int client, struct rp_submission submission)
{
	rig_submit(&rig, client, submission);
	pass_time(100 * NS_PER_MS);
	return result_of(client);
}

static void close_slot(unsigned int client, uint32_t slot)
{
	rig.controls[client]->slots[slot].app_flags = RP_APP_CLOSED;
	if (rp_bitmap_mark(&rig.controls[client]->doorbells, slot))
		client_ring(rig.clients[client]);
	pass_time(NS_PER_MS);
}

static uint64_t memory_of(unsigned int client)
{
	return rig.clients[client]->tenant->quotas[RESOURCE_MEMORY].used;
}

static void free_and_ask_again(void)
{
	ck_assert_int_eq(run(USER, allocate), 0);
	close_slot(USER, SLOT);
	ck_assert_int_eq(run(USER, allocate), -EINPROGRESS);
	ck_assert_uint_le(memory_of(USER), 2 * MIB);
	ck_assert_uint_eq(rig.core->counters.quota_refusals, 0);
}

START_TEST(a_request_waits_for_a_slab_that_is_coming_back)
{
	free_and_ask_again();
	pass_time(RELEASE_PATIENCE_NS / 2);
	ck_assert_int_eq(result_of(USER), -EINPROGRESS);
	rig_finish_releases(&rig);
	pass_time(0);
	ck_assert_int_eq(result_of(USER), 0);
}
END_TEST

START_TEST(a_slab_that_never_comes_back_ends_the_wait)
{
	free_and_ask_again();
	pass_time(RELEASE_PATIENCE_NS);
	ck_assert_int_eq(result_of(USER), -EDQUOT);
	ck_assert_int_eq(run(USER, allocate), -EDQUOT);
	ck_assert_uint_eq(rig.core->counters.quota_refusals, 2);
}
END_TEST

START_TEST(a_request_that_waits_can_be_withdrawn)
{
	uint32_t claimed = RP_SLOT_CLAIMED;

	free_and_ask_again();
	ck_assert(atomic_compare_exchange_strong(&rig.controls[USER]->slots[SLOT].state, &claimed,
						 RP_SLOT_WITHDRAWN));
	pass_time(2 * REFUND_TICK_MAX_NS);
	ck_assert_int_eq(result_of(USER), -ECANCELED);
}
END_TEST

START_TEST(a_request_that_waits_is_answered_by_a_successor)
{
	free_and_ask_again();
	rig_stop(&rig);
	ck_assert(rig_start(&rig));
	rig_poll(&rig);
	ck_assert_int_eq(result_of(USER), 0);
}
END_TEST

START_TEST(a_closed_channel_whose_peer_never_answers_ends_the_wait)
{
	struct tenant *tenant = rig.clients[0]->tenant;
	struct rp_submission small = allocate;

	small.length = 1;
	tenant->limits.most[RESOURCE_CHANNELS] = tenant->quotas[RESOURCE_CHANNELS].used;
	close_slot(0, RIG_OPENED);
	ck_assert_int_eq(run(0, small), -EINPROGRESS);
	pass_time(CLOSING_PATIENCE_NS);
	ck_assert_int_eq(result_of(0), -EDQUOT);
	ck_assert_int_eq(run(0, small), -EDQUOT);
}
END_TEST

/* So a full queue is not refused at the pace of one wait for each request. */
START_TEST(requests_that_were_made_together_wait_together)
{
	struct rp_submission submission = allocate;

	ck_assert_int_eq(run(USER, submission), 0);
	for (int i = 0; i < 20; i++) {
		submission.slot++;
		rig_submit(&rig, USER, submission);
	}
	pass_time(10 * REFUND_TICK_NS);
	for (int i = 0; i < 20; i++)
		ck_assert_int_eq(result_of(USER), -EDQUOT);
}
END_TEST

START_TEST(a_strangers_floors_move_into_shared_slabs_once_it_is_accepted)
{
	const struct window *window =
		&rig_channel(&rig, 0, RIG_ACCEPTED)->on_link.sender.stream.window;
	const struct tenant *listener = rig.clients[0]->tenant;

	ck_assert(window_is_elastic(window));
	ck_assert_uint_gt(listener->slab_bytes[PURPOSE_RING], 0);
	pass_time(7 * NS_PER_S);
	ck_assert(!window_is_elastic(window));
}
END_TEST

static struct region *region_that_is_being_filled;

/* Does what the host does on a kernel that does not overcommit. */
static void delay_fill(struct rig *stepping)
{
	struct buffer *buffer = allocation_in_slot(stepping->clients[USER], SLOT);
	struct list *slabs = &stepping->clients[USER]->pool.slabs[REGION_RECEIVE];

	if (buffer || list_empty(slabs))
		return;
	region_that_is_being_filled = &container_of(slabs->previous, struct slab, node)->region;
	region_that_is_being_filled->fill_result = -EINPROGRESS;
}

START_TEST(a_buffer_is_granted_or_refused_once_its_pages_are_sure)
{
	uint64_t before = memory_of(USER);

	rig.at_step = delay_fill;
	ck_assert_int_eq(run(USER, allocate), -EINPROGRESS);
	rig.at_step = NULL;
	region_that_is_being_filled->fill_result = _i ? -ENOMEM : 0;
	pass_time(2 * REFUND_TICK_MAX_NS);
	rig_finish_releases(&rig);
	ck_assert_int_eq(result_of(USER) == 0, !_i);
	ck_assert_uint_eq(rig.controls[USER]->slots[SLOT].state, _i ? RP_SLOT_FREE : RP_SLOT_BOUND);
	ck_assert_uint_eq(memory_of(USER) - before, _i ? 0 : MIB);
}
END_TEST

START_TEST(a_listener_whose_slabs_do_not_come_back_pays_for_a_strangers)
{
	struct channel *queued =
		rig_channel_on_wire(&rig, wire_channel_name(RIG_PEER_QUEUED, true));
	struct tenant *stranger = tenant_ref(queued->handle.charge.tenant);
	uint64_t bytes = stranger->quotas[RESOURCE_MEMORY].used, before = memory_of(0);

	ck_assert_uint_gt(bytes, 0);
	rig.clients[0]->tenant->limits.most[RESOURCE_MEMORY] = before;
	channel_evict(queued);
	channel_detach(queued);
	pass_time(POOL_OVERDUE_NS / 2);
	ck_assert_uint_eq(stranger->refunds.releasing_bytes, bytes);
	pass_time(POOL_OVERDUE_NS);
	ck_assert_uint_eq(stranger->quotas[RESOURCE_MEMORY].used, 0);
	ck_assert_uint_eq(memory_of(0), before + bytes);
	tenant_put(stranger);

	/* No more of that may pile up. */
	rig_peer_opens(&rig, RIG_PEER_FREE_ID, "p", "", (struct wire_entry){ 0 });
	ck_assert_uint_eq(rig.sent[WIRE_FINISH].read_error, EDQUOT);
}
END_TEST

static struct channel *opened_by_peer(uint64_t id)
{
	return rig_channel_on_wire(&rig, wire_channel_name(id, true));
}

/* The later open arrives just as the room does. */
START_TEST(an_open_that_waits_for_refunds_keeps_its_place_at_its_port)
{
	const enum resource lacking = _i ? RESOURCE_MEMORY : RESOURCE_CHANNELS;
	const uint64_t first = RIG_PEER_FREE_ID, second = first + 1;
	struct tenant *opener = opened_by_peer(RIG_PEER_QUEUED)->handle.charge.tenant;
	const struct port *port = port_in_slot(rig.clients[0], RIG_PORT);

	channel_evict(opened_by_peer(RIG_PEER_QUEUED));
	rig.limits.most[RESOURCE_CHANNELS] = 10;
	rig.limits.most[lacking] = opener->quotas[lacking].used;
	rig_peer_opens(&rig, first, "p", "", (struct wire_entry){ 0 });
	ck_assert_int_eq(opened_by_peer(first)->saved.state, CHANNEL_WAITING);

	rig.limits.most[lacking] *= 5;
	rig_peer_opens(&rig, second, "p", "", (struct wire_entry){ 0 });
	pass_time(2 * REFUND_TICK_MAX_NS);
	ck_assert_ptr_eq(port->members.previous, &opened_by_peer(second)->at_port.node);
	ck_assert_ptr_eq(port->members.previous->previous, &opened_by_peer(first)->at_port.node);
}
END_TEST

START_TEST(a_slot_far_out_in_the_table_is_charged_or_refused)
{
	struct rp_submission listen = { .type = RP_REQUEST_LISTEN, .slot = 2000, .port = "near" };
	uint64_t before = memory_of(USER);

	ck_assert_int_eq(run(USER, listen), 0);
	ck_assert_uint_gt(memory_of(USER) - before, MIB);
	listen = (struct rp_submission){ .type = RP_REQUEST_LISTEN, .slot = 9000, .port = "far" };
	ck_assert_int_eq(run(USER, listen), -EDQUOT);
	ck_assert_uint_eq(rig.controls[USER]->slots[9000].state, RP_SLOT_FREE);
	ck_assert_uint_le(memory_of(USER), 2 * MIB);
}
END_TEST

START_TEST(a_long_backlog_of_submissions_is_charged)
{
	const struct rp_submission explain = { .type = RP_REQUEST_EXPLAIN,
					       .slot = RP_NO_SLOT,
					       .flags = RP_REQUEST_QUIET,
					       .node = "b" };
	uint64_t before = memory_of(USER);

	for (int i = 0; i < 3000; i++)
		rig_submit(&rig, USER, explain);
	while (rig.controls[USER]->submissions.tail != rig.controls[USER]->submissions.head)
		rig_poll(&rig);
	ck_assert_uint_gt(memory_of(USER) - before, 256 * KIB);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_request_waits_for_a_slab_that_is_coming_back);
	tcase_add_test(tests, a_slab_that_never_comes_back_ends_the_wait);
	tcase_add_test(tests, a_request_that_waits_can_be_withdrawn);
	tcase_add_test(tests, a_request_that_waits_is_answered_by_a_successor);
	tcase_add_test(tests, a_closed_channel_whose_peer_never_answers_ends_the_wait);
	tcase_add_test(tests, requests_that_were_made_together_wait_together);
	tcase_add_test(tests, a_strangers_floors_move_into_shared_slabs_once_it_is_accepted);
	tcase_add_loop_test(tests, a_buffer_is_granted_or_refused_once_its_pages_are_sure, 0, 2);
	tcase_add_test(tests, a_listener_whose_slabs_do_not_come_back_pays_for_a_strangers);
	tcase_add_loop_test(tests, an_open_that_waits_for_refunds_keeps_its_place_at_its_port, 0,
			    2);
	tcase_add_test(tests, a_slot_far_out_in_the_table_is_charged_or_refused);
	tcase_add_test(tests, a_long_backlog_of_submissions_is_charged);
}

/* The daemon's side of the queues, against what internal/submission.h promises. */
#include <errno.h>
#include <stdlib.h>

#include "fuzz/rig.h"
#include "unit/unit.h"

#define SLOT RIG_FREE_SLOT
#define FLOOD 5000

static const struct rp_submission explain = { .type = RP_REQUEST_EXPLAIN,
					      .slot = RP_NO_SLOT,
					      .node = "b" };
static const struct rp_submission open_remote = {
	.type = RP_REQUEST_OPEN, .slot = SLOT, .port = "n", .node = "b"
};
static const struct rp_submission open_local = {
	.type = RP_REQUEST_OPEN, .slot = SLOT, .port = "n", .node = "."
};
static const struct rp_submission listen_anew = { .type = RP_REQUEST_LISTEN,
						  .slot = SLOT,
						  .port = "n" };
static const struct rp_submission listen_in_use = { .type = RP_REQUEST_LISTEN,
						    .slot = SLOT,
						    .port = "p" };
static const struct rp_submission accept_queued = { .type = RP_REQUEST_ACCEPT,
						    .slot = SLOT,
						    .port_slot = RIG_PORT };

static struct rig rig;
static struct rp_slot *slot;
static uint32_t first_handle_count, first_port_count;

static void set_up(void)
{
	rig_init(&rig);
	rig_populate_services(&rig);
	slot = &rig.controls[0]->slots[SLOT];
	first_handle_count = rig.clients[0]->handle_count;
	first_port_count = rig.clients[0]->port_count;
}

static void tear_down(void)
{
	rig_fini(&rig);
}

static void restart(void)
{
	rig_stop(&rig);
	ck_assert(rig_start(&rig));
}

/* Runs the core until it would sleep, so that a wake-up that nobody owes it is missed. */
static void settle(void)
{
	for (int round = 0; round < FLOOD; round++) {
		rig_poll(&rig);
		if (core_arm(rig.core))
			return;
	}
	ck_abort_msg("the core never sleeps");
}

static struct rp_completion completion_of(unsigned int client, uint32_t number)
{
	struct rp_completion completion;

	settle();
	ck_assert(rig_take_completion(&rig, client, &completion));
	ck_assert_uint_eq(completion.number, number);
	return completion;
}

static int run(unsigned int client, struct rp_submission submission)
{
	return completion_of(client, rig_submit(&rig, client, submission)).result;
}

static void assert_no_completion(void)
{
	settle();
	ck_assert(rp_queue_is_empty(&rig.completions[0]));
}

static bool submissions_wait(void)
{
	return rig.controls[0]->submissions.tail != rig.controls[0]->submissions.head;
}

static void assert_gained(int handles, int ports)
{
	ck_assert_uint_eq(rig.clients[0]->handle_count, first_handle_count + handles);
	ck_assert_uint_eq(rig.clients[0]->port_count, first_port_count + ports);
}

static void assert_refused(uint32_t number, int error)
{
	ck_assert_int_eq(completion_of(0, number).result, -error);
	ck_assert_uint_eq(slot->state, RP_SLOT_FREE);
	ck_assert_uint_eq(slot->send_error, error);
	ck_assert_uint_eq(slot->recv_error, error);
	ck_assert(slot->progress & RP_PROGRESS_QUIET);
	assert_gained(0, 0);
}

START_TEST(nothing_is_served_before_the_client_is_confirmed)
{
	struct credentials credentials = { .uid = RIG_UID };
	uint32_t number;

	rig_fini(&rig);
	rig_init(&rig);
	ck_assert(rig_start(&rig));
	ck_assert_int_eq(
		client_new(rig.core, &credentials, rig.controls[0], &rig, &rig.clients[0], NULL),
		0);
	ck_assert(rig.controls[0]->features & RP_FEATURE_QUEUES);
	number = rig_submit(&rig, 0, listen_anew);
	assert_no_completion();
	ck_assert_ptr_null(port_find(rig.core, RIG_UID, "n"));

	client_confirm(rig.clients[0]);
	ck_assert_int_eq(completion_of(0, number).result, 0);
	ck_assert_ptr_nonnull(port_find(rig.core, RIG_UID, "n"));
}
END_TEST

START_TEST(a_completion_names_the_other_end_and_rings)
{
	struct rp_completion completion;
	unsigned int wakes = rig.futex_wakes;

	rig.controls[0]->completions.bell = RP_BELL_FUTEX;
	rig.controls[0]->events.asleep = 1;
	completion = completion_of(0, rig_submit(&rig, 0, accept_queued));
	ck_assert_int_eq(completion.result, 0);
	ck_assert_uint_eq(completion.flags, 0);
	ck_assert_uint_eq(completion.uid, RIG_UID + 2);
	ck_assert_str_eq(completion.node, "b");
	ck_assert_uint_eq(rig.futex_wakes, wakes + 1);
	ck_assert(!rig.controls[0]->completions.bell && !rig.controls[0]->events.asleep);
}
END_TEST

START_TEST(a_full_completion_queue_holds_submissions_back_and_loses_none)
{
	uint32_t first = rig.request_count + 1;

	for (int i = 0; i < FLOOD; i++)
		rig_submit(&rig, 0, i % 3 ? explain : (struct rp_submission){ .slot = RP_NO_SLOT });
	rig_submit(&rig, 0, listen_anew);
	settle();
	ck_assert(submissions_wait());
	assert_gained(0, 0);
	ck_assert_int_eq(run(1, explain), 0);
	if (_i)
		restart();

	for (uint32_t i = 0; i < FLOOD; i++)
		ck_assert_int_eq(completion_of(0, first + i).result, i % 3 ? 0 : -EOPNOTSUPP);
	ck_assert_int_eq(completion_of(0, first + FLOOD).result, 0);
	assert_no_completion();
	assert_gained(0, 1);
}
END_TEST

static struct rp_submission quietly(struct rp_submission submission)
{
	submission.flags |= RP_REQUEST_QUIET;
	return submission;
}

START_TEST(a_turn_serves_a_bounded_number_and_every_client)
{
	uint64_t before = rig.clients[0]->request_count;

	for (int i = 0; i < FLOOD; i++)
		rig_submit(&rig, 0, quietly(explain));
	rig_submit(&rig, 1, explain);
	ck_assert(core_poll(rig.core));
	ck_assert_uint_gt(rig.clients[0]->request_count, before);
	ck_assert_uint_le(rig.clients[0]->request_count, before + 64);
	ck_assert(!rp_queue_is_empty(&rig.completions[1]));
	settle();
	ck_assert_uint_eq(rig.clients[0]->request_count, before + FLOOD);
}
END_TEST

START_TEST(a_turn_makes_one_slab_for_a_client)
{
	const struct rp_submission allocate = { .type = RP_REQUEST_OPEN,
						.role = RP_ROLE_BUFFER,
						.length = 32 * KIB };
	uint32_t before = rig.clients[0]->pool.slab_count;

	for (uint32_t i = 0; i < 2; i++) {
		struct rp_submission submission = allocate;

		submission.slot = SLOT + i;
		rig_submit(&rig, 0, submission);
	}
	ck_assert(core_poll(rig.core));
	ck_assert_uint_eq(rig.clients[0]->pool.slab_count, before + 1);
	settle();
	ck_assert_uint_eq(rig.clients[0]->pool.slab_count, before + 2);
}
END_TEST

START_TEST(what_was_closed_before_a_request_makes_room_for_it)
{
	struct rp_submission allocate = {
		.type = RP_REQUEST_OPEN, .role = RP_ROLE_BUFFER, .slot = SLOT, .length = 64
	};
	struct tenant *tenant = rig.clients[0]->tenant;

	ck_assert_int_eq(run(0, allocate), 0);
	tenant->limits.most[RESOURCE_CHANNELS] = tenant->quotas[RESOURCE_CHANNELS].used;
	slot->app_flags = RP_APP_CLOSED;
	rp_bitmap_mark(&rig.controls[0]->doorbells, SLOT);
	allocate.slot = SLOT + 1;
	ck_assert_int_eq(run(0, allocate), 0);
}
END_TEST

START_TEST(an_open_that_was_closed_before_a_listen_does_not_reach_it)
{
	const struct rp_submission open = { .type = RP_REQUEST_OPEN,
					    .slot = SLOT + 1,
					    .owner_uid = RP_OWN_UID,
					    .node = ".",
					    .port = "n" };

	ck_assert_int_eq(run(0, open), 0);
	slot[1].app_flags = RP_APP_CLOSED;
	rp_bitmap_mark(&rig.controls[0]->doorbells, SLOT + 1);
	ck_assert_int_eq(run(0, listen_anew), 0);
	ck_assert_uint_eq(slot->backlog, 0);
}
END_TEST

START_TEST(a_quiet_request_that_succeeds_has_no_completion)
{
	rig_submit(&rig, 0, quietly(open_remote));
	assert_no_completion();
	ck_assert(!submissions_wait());
	ck_assert_uint_eq(slot->state, RP_SLOT_BOUND);
	assert_gained(1, 0);
}
END_TEST

START_TEST(a_quiet_request_that_fails_or_has_a_file_has_one)
{
	assert_refused(rig_submit(&rig, 0, quietly(listen_in_use)), EADDRINUSE);
	ck_assert_uint_eq(completion_of(0, rig_submit(&rig, 0, quietly(open_local))).flags,
			  RP_COMPLETION_FILE);
}
END_TEST

/* Sends @submission with a fixed part of @bytes, whose last byte is @last. */
static uint32_t submit_resized(struct rp_submission submission, uint16_t bytes, unsigned char last)
{
	unsigned char fixed[2 * RP_SUBMISSION_FIXED_BYTES] = { 0 };
	struct rp_entry usual, resized = { .size = 0 };

	rig_prepare(&rig, 0, &submission, &usual);
	memcpy(fixed, usual.bytes, RP_SUBMISSION_FIXED_BYTES);
	fixed[bytes - 1] = last;
	rp_entry_add(&resized, fixed, bytes);
	rp_entry_add(&resized, usual.bytes + RP_SUBMISSION_FIXED_BYTES,
		     usual.size - RP_SUBMISSION_FIXED_BYTES);
	rp_entry_seal(&resized, bytes);
	rig_push(&rig, 0, &resized);
	return submission.number;
}

static const struct rp_submission unknowns[] = {
	{ .type = 0 },
	{ .type = RP_REQUEST_HELLO },
	{ .type = RP_REQUEST_ADMIN },
	{ .type = RP_REQUEST_LAND + 1 },
	{ .type = UINT16_MAX, .flags = RP_REQUEST_QUIET },
	{ .type = RP_REQUEST_OPEN, .flags = 2 * RP_REQUEST_QUIET },
	{ .type = RP_REQUEST_LISTEN, .flags = 1U << 31 },
	{ .type = RP_REQUEST_OPEN, .role = RP_ROLES },
	{ .type = RP_REQUEST_OPEN, .role = KIND_RELAY },
	{ .type = RP_REQUEST_LISTEN, .role = RP_ROLE_BUFFER },
	{ .type = RP_REQUEST_OPEN, .reserved = 1 },
};

START_TEST(what_is_unknown_is_refused_and_its_slot_freed)
{
	struct rp_submission submission = unknowns[_i];

	submission.slot = SLOT;
	strcpy(submission.port, "n");
	strcpy(submission.node, "b");
	assert_refused(rig_submit(&rig, 0, submission), EOPNOTSUPP);
	ck_assert_int_eq(run(0, open_remote), 0);
}
END_TEST

START_TEST(a_later_field_is_refused_if_it_is_set)
{
	assert_refused(submit_resized(open_remote, RP_SUBMISSION_FIXED_BYTES + _i, 1), EOPNOTSUPP);
}
END_TEST

START_TEST(an_unknown_request_leaves_a_bound_slot_alone)
{
	ck_assert_int_eq(run(0, (struct rp_submission){ .type = UINT16_MAX, .slot = RIG_OPENED }),
			 -EOPNOTSUPP);
	ck_assert_uint_eq(rig.controls[0]->slots[RIG_OPENED].state, RP_SLOT_BOUND);
	ck_assert_uint_eq(rig.controls[0]->slots[RIG_OPENED].send_error, 0);
}
END_TEST

START_TEST(a_later_field_may_be_zero)
{
	ck_assert_int_eq(
		completion_of(0, submit_resized(listen_anew, RP_SUBMISSION_FIXED_BYTES + 16, 0))
			.result,
		0);
	ck_assert_ptr_nonnull(port_find(rig.core, RIG_UID, "n"));
}
END_TEST

START_TEST(a_field_that_is_missing_reads_as_zero)
{
	struct rp_submission submission = open_remote;

	submission.window_bytes = 2 * RP_CHUNK_MAX_BYTES;
	ck_assert_int_eq(run(0, submission), -EDQUOT);
	ck_assert_int_eq(
		completion_of(0, submit_resized(submission,
						offsetof(struct rp_submission, window_bytes), 0))
			.result,
		0);
	ck_assert_uint_eq(rig_channel(&rig, 0, SLOT)->saved.window_bytes, 0);
	ck_assert_str_eq(rig_channel(&rig, 0, SLOT)->saved.port, "n");
}
END_TEST

START_TEST(a_withdrawn_request_has_no_effect)
{
	const struct rp_submission *requests[] = { &open_remote, &open_local, &listen_anew,
						   &accept_queued };
	uint32_t number = rig_submit(&rig, 0, *requests[_i]);

	slot->state = RP_SLOT_WITHDRAWN;
	assert_refused(number, ECANCELED);
	ck_assert_uint_eq(rig.controls[0]->slots[RIG_PORT].backlog, 1);
	ck_assert_uint_eq(rig.files_sent, 0);
}
END_TEST

START_TEST(a_request_whose_slot_has_been_claimed_anew_is_stale)
{
	uint32_t number = rig_submit(&rig, 0, open_remote);

	slot->request = number + 1;
	ck_assert_int_eq(completion_of(0, number).result, -ESTALE);
	ck_assert_uint_eq(slot->state, RP_SLOT_CLAIMED);
	assert_gained(0, 0);
}
END_TEST

enum nonsense {
	SIZE_ZERO,
	SIZE_UNALIGNED,
	SIZE_BEYOND_HEAD,
	SIZE_TOO_LARGE,
	JUMP_TO_NOTHING,
	HEAD_BEHIND_TAIL,
	FIXED_PART_TOO_SHORT,
	FIXED_PART_BEYOND_SIZE,
	NAME_WITHOUT_END,
	NO_ALLOW_LIST,
	NONSENSES
};

static void spoil(enum nonsense nonsense, struct rp_submission *queued, struct rp_queue *queue)
{
	if (nonsense == SIZE_ZERO)
		queued->size = 0;
	else if (nonsense == SIZE_UNALIGNED)
		queued->size--;
	else if (nonsense == SIZE_BEYOND_HEAD)
		queued->size += RP_QUEUE_ALIGN;
	else if (nonsense == SIZE_TOO_LARGE)
		queue->head = queued->size = RP_ENTRY_MAX_BYTES + RP_QUEUE_ALIGN;
	else if (nonsense == JUMP_TO_NOTHING)
		queued->size = RP_QUEUE_JUMP;
	else if (nonsense == HEAD_BEHIND_TAIL)
		queue->head = queue->tail - RP_QUEUE_ALIGN;
	else if (nonsense == FIXED_PART_TOO_SHORT)
		queued->fixed_bytes = offsetof(struct rp_submission, number);
	else if (nonsense == FIXED_PART_BEYOND_SIZE)
		queued->fixed_bytes = queued->size + 1;
	else if (nonsense == NAME_WITHOUT_END)
		memset(queued->port, 'x', queued->size - RP_SUBMISSION_FIXED_BYTES);
	else
		queued->type = RP_REQUEST_LISTEN;
}

START_TEST(nonsense_drops_that_client_alone)
{
	struct rp_control_area *control = rig.controls[1];

	rig_submit(&rig, 1, open_remote);
	spoil(_i, (struct rp_submission *)(void *)control->submission_banks, &control->submissions);
	settle();
	ck_assert(control->gone && rp_queue_is_empty(&rig.completions[1]));
	ck_assert_uint_eq(rig.hang_ups[1], 1);
	ck_assert_uint_eq(rig.core->counters.violations, 1);

	ck_assert(!rig.controls[0]->gone && !rig.hang_ups[0] && rig.attached);
	ck_assert_uint_eq(rig.controls[0]->slots[RIG_OPENED].send_error, 0);
	ck_assert_int_eq(run(0, open_remote), 0);
}
END_TEST

START_TEST(a_file_that_cannot_be_sent_stalls_its_client_and_is_sent_again)
{
	struct rp_completion completion;
	uint32_t number;

	rig.socket_is_full = true;
	number = rig_submit(&rig, 0, open_local);
	rig_submit(&rig, 0, explain);
	assert_no_completion();
	ck_assert_int_eq(run(1, explain), 0);
	client_ring(rig.clients[0]);
	assert_no_completion();

	rig.socket_is_full = false;
	if (_i)
		restart();
	else
		client_ring(rig.clients[0]);
	completion = completion_of(0, number);
	ck_assert_int_eq(completion.result, 0);
	ck_assert_uint_eq(completion.flags, RP_COMPLETION_FILE);
	ck_assert_uint_eq(rig.files_sent, 1);
	ck_assert_uint_eq(rig.file_number, number);
	ck_assert_int_eq(completion_of(0, number + 1).result, 0);
	assert_gained(1, 0);
}
END_TEST

/* What a kill would have left behind. The core runs on, and is then put back to this. */
static struct {
	int steps_left;
	unsigned char *state;
	unsigned char controls[RIG_CLIENTS][offsetof(struct rp_control_area, slots[RIG_SLOTS])];
} remains;

static void keep_remains(struct rig *dying)
{
	if (remains.steps_left--)
		return;
	remains.state = malloc(dying->state_bytes);
	ck_assert_ptr_nonnull(remains.state);
	memcpy(remains.state, dying->state_memory, dying->state_bytes);
	for (int i = 0; i < RIG_CLIENTS; i++)
		memcpy(remains.controls[i], dying->controls[i], sizeof(remains.controls[i]));
}

/* Returns false if there are not that many steps: it has then died just before it took it off. */
static bool serve_and_die(int step)
{
	uint64_t tail = rig.controls[0]->submissions.tail;

	remains.steps_left = step;
	rig.at_step = keep_remains;
	/* These make steps of the moments after the completion, and before the slot is freed. */
	rig.controls[0]->completions.bell = slot->in.head_bell = RP_BELL_FUTEX;
	settle();
	rig.at_step = NULL;
	rig_stop(&rig);
	if (remains.steps_left >= 0) {
		rig.controls[0]->submissions.tail = tail;
		return false;
	}
	memcpy(rig.state_memory, remains.state, rig.state_bytes);
	free(remains.state);
	for (int i = 0; i < RIG_CLIENTS; i++)
		memcpy(rig.controls[i], remains.controls[i], sizeof(remains.controls[i]));
	return true;
}

static const struct mortal {
	struct rp_submission submission;
	int result, handles, ports;
	uint32_t slot_state, backlog;
} mortals[] = {
	{ { .type = RP_REQUEST_LISTEN, .slot = SLOT, .port = "n" }, 0, 0, 1, RP_SLOT_BOUND, 1 },
	{ { .type = RP_REQUEST_LISTEN, .slot = SLOT, .port = "p" },
	  -EADDRINUSE,
	  0,
	  0,
	  RP_SLOT_FREE,
	  1 },
	{ { .type = RP_REQUEST_UNLISTEN, .slot = RIG_PORT }, 0, 0, -1, RP_SLOT_FREE, 1 },
	{ { .type = RP_REQUEST_ACCEPT, .slot = SLOT, .port_slot = RIG_PORT },
	  0,
	  0,
	  0,
	  RP_SLOT_BOUND,
	  0 },
	{ { .type = RP_REQUEST_OPEN,
	    .slot = SLOT,
	    .port = "n",
	    .node = "b",
	    .window_bytes = 256 * KIB },
	  0,
	  1,
	  0,
	  RP_SLOT_BOUND,
	  1 },
	{ { .type = RP_REQUEST_OPEN, .slot = SLOT, .owner_uid = RIG_UID, .port = "p", .node = "." },
	  0,
	  2,
	  0,
	  RP_SLOT_BOUND,
	  2 },
	{ { .type = RP_REQUEST_OPEN, .slot = SLOT, .port = "n", .node = "x" },
	  -ENXIO,
	  0,
	  0,
	  RP_SLOT_FREE,
	  1 },
	{ { .type = RP_REQUEST_OPEN, .slot = SLOT, .role = RP_ROLE_PUBLISHER, .port = "n" },
	  0,
	  1,
	  0,
	  RP_SLOT_BOUND,
	  1 },
	{ { .type = RP_REQUEST_OPEN,
	    .slot = SLOT,
	    .role = RP_ROLE_SUBSCRIPTION,
	    .owner_uid = RIG_UID,
	    .port = "t",
	    .node = "." },
	  0,
	  2,
	  0,
	  RP_SLOT_BOUND,
	  1 },
	{ { .type = RP_REQUEST_OPEN, .slot = SLOT, .role = RP_ROLE_BUFFER, .length = 64 * KIB },
	  0,
	  1,
	  0,
	  RP_SLOT_BOUND,
	  1 },
	{ { .type = RP_REQUEST_OPEN,
	    .slot = SLOT,
	    .role = RP_ROLE_OFFER,
	    .port_slot = RIG_PRODUCER,
	    .buffer_slot = RIG_BUFFER,
	    .note_slot = SLOT + 1,
	    .count = 1,
	    .key = "w" },
	  0,
	  1,
	  0,
	  RP_SLOT_BOUND,
	  1 },
	{ { .type = RP_REQUEST_OPEN,
	    .slot = SLOT,
	    .role = RP_ROLE_FETCH,
	    .owner_uid = RIG_UID,
	    .buffer_slot = RIG_BUFFER,
	    .note_slot = SLOT + 1,
	    .offset = 4096,
	    .port = "v",
	    .node = ".",
	    .key = "k" },
	  0,
	  2,
	  0,
	  RP_SLOT_BOUND,
	  1 },
	{ { .type = UINT16_MAX, .slot = SLOT }, -EOPNOTSUPP, 0, 0, RP_SLOT_FREE, 1 },
};

/* A successor may answer again: alike, or with -ESTALE once a refusal has freed its slot. */
static void assert_done_once(const struct mortal *mortal, uint32_t number)
{
	const struct rp_slot *slots = rig.controls[0]->slots;
	struct rp_completion first = completion_of(0, number), again;

	ck_assert_int_eq(first.result, mortal->result);
	if (rig_take_completion(&rig, 0, &again)) {
		ck_assert_uint_eq(again.number, number);
		ck_assert(again.result == first.result ||
			  (first.result && again.result == -ESTALE));
		ck_assert_uint_eq(again.flags, first.flags);
	}
	assert_no_completion();
	ck_assert(!submissions_wait());
	assert_gained(mortal->handles, mortal->ports);
	ck_assert_uint_eq(slots[mortal->submission.slot].state, mortal->slot_state);
	ck_assert_uint_eq(slots[mortal->submission.slot].send_error, -mortal->result);
	if (slots[RIG_PORT].state == RP_SLOT_BOUND)
		ck_assert_uint_eq(slots[RIG_PORT].backlog, mortal->backlog);
}

START_TEST(a_death_at_any_step_of_a_request_loses_and_repeats_nothing)
{
	int step = 0;

	for (bool more = true; more; step++) {
		uint32_t number = rig_submit(&rig, 0, mortals[_i].submission);

		more = serve_and_die(step);
		ck_assert(rig_start(&rig));
		assert_done_once(&mortals[_i], number);
		tear_down();
		set_up();
	}
	ck_assert_int_gt(step, 2);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, nothing_is_served_before_the_client_is_confirmed);
	tcase_add_test(tests, a_completion_names_the_other_end_and_rings);
	tcase_add_loop_test(tests, a_full_completion_queue_holds_submissions_back_and_loses_none, 0,
			    2);
	tcase_add_test(tests, a_turn_serves_a_bounded_number_and_every_client);
	tcase_add_test(tests, a_turn_makes_one_slab_for_a_client);
	tcase_add_test(tests, what_was_closed_before_a_request_makes_room_for_it);
	tcase_add_test(tests, an_open_that_was_closed_before_a_listen_does_not_reach_it);
	tcase_add_test(tests, a_quiet_request_that_succeeds_has_no_completion);
	tcase_add_test(tests, a_quiet_request_that_fails_or_has_a_file_has_one);
	tcase_add_loop_test(tests, what_is_unknown_is_refused_and_its_slot_freed, 0,
			    array_length(unknowns));
	tcase_add_loop_test(tests, a_later_field_is_refused_if_it_is_set, 1, 10);
	tcase_add_test(tests, an_unknown_request_leaves_a_bound_slot_alone);
	tcase_add_test(tests, a_later_field_may_be_zero);
	tcase_add_test(tests, a_field_that_is_missing_reads_as_zero);
	tcase_add_loop_test(tests, a_withdrawn_request_has_no_effect, 0, 4);
	tcase_add_test(tests, a_request_whose_slot_has_been_claimed_anew_is_stale);
	tcase_add_loop_test(tests, nonsense_drops_that_client_alone, 0, NONSENSES);
	tcase_add_loop_test(tests, a_file_that_cannot_be_sent_stalls_its_client_and_is_sent_again,
			    0, 2);
	tcase_add_loop_test(tests, a_death_at_any_step_of_a_request_loses_and_repeats_nothing, 0,
			    array_length(mortals));
}

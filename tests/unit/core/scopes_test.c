/* The scopes that end at a producer: what is remembered, who pays, and how a crowd fails. */
#include <errno.h>
#include <stdlib.h>

#include "core/services/rendezvous/producer.h"
#include "core/services/rendezvous/scopes.h"
#include "fuzz/rig.h"
#include "unit/unit.h"

#define PORT_SLOT (RIG_OPENING + 1)
#define OFFER_SLOT (PORT_SLOT + 1)
#define STRANGER (RIG_UID + 7)
#define SCOPES 700
#define LIVE (-1)
#define STATUS 5
#define CROWD_ID 100

static struct rig rig;

static void set_up(void)
{
	rig_init(&rig);
	rig.limits.most[RESOURCE_CHANNELS] = RIG_STATE_CAPACITY;
	rig_populate(&rig);
	rig_ask(&rig, 0, RP_REQUEST_LISTEN,
		(struct rp_request){ .slot = PORT_SLOT,
				     .role = RP_ROLE_FETCH,
				     .port = "n",
				     .allow.everyone = 1 });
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

static struct producer *producer(void)
{
	return producer_of(port_in_slot(rig.clients[0], PORT_SLOT));
}

static struct tenant *user(uint32_t uid)
{
	return tenant_get(rig.core, &(struct credentials){ .uid = uid });
}

static int end_as(uint32_t uid, uint64_t scope, int32_t status)
{
	struct tenant *payer = user(uid);
	int err = producer_end_scope(producer(), scope, status, payer, NULL);

	tenant_put(payer);
	return err;
}

static uint64_t pages_of(uint32_t uid)
{
	struct tenant *payer = user(uid);
	uint64_t bytes = payer->scope_bytes;

	ck_assert_uint_ge(payer->quotas[RESOURCE_MEMORY].used, bytes);
	tenant_put(payer);
	return bytes / scopes_page_bytes();
}

static int32_t status_of(uint64_t scope)
{
	int32_t status = 0;

	return producer_check_scope(producer(), scope, &status) ? status : LIVE;
}

/* The saved state, as a kill at each step of one call would have left it. */
static struct {
	unsigned char *states[8];
	size_t count;
} remains;

static void keep_remains(struct rig *dying)
{
	ck_assert_uint_lt(remains.count, array_length(remains.states));
	remains.states[remains.count] = malloc(dying->state_bytes);
	memcpy(remains.states[remains.count++], dying->state_memory, dying->state_bytes);
}

static void assert_all_but(const int32_t *statuses, uint64_t in_doubt)
{
	for (uint64_t scope = 0; scope < SCOPES; scope++)
		if (scope != in_doubt && status_of(scope) != statuses[scope])
			ck_abort_msg("scope %d has status %d", (int)scope, status_of(scope));
}

/* Tries each successor, and goes on from one of them. */
static void end_and_be_killed(int32_t *statuses, uint32_t uid, uint64_t scope, int32_t status)
{
	rig.at_step = keep_remains;
	ck_assert_int_eq(end_as(uid, scope, status), 0);
	rig.at_step = NULL;
	for (size_t i = 0; i < remains.count; i++) {
		rig_stop(&rig);
		memcpy(rig.state_memory, remains.states[(i + scope) % remains.count],
		       rig.state_bytes);
		ck_assert(rig_start(&rig));
		restart();
		assert_all_but(statuses, scope);
	}
	while (remains.count)
		free(remains.states[--remains.count]);
	ck_assert_int_eq(end_as(uid, scope, status), 0);
}

START_TEST(a_kill_at_any_step_ends_no_scope_and_revives_none)
{
	int32_t statuses[SCOPES];

	for (size_t i = 0; i < SCOPES; i++)
		statuses[i] = LIVE;
	/* The even ones first, so that the odd ones merge ranges across pages and payers. */
	for (uint64_t turn = 0; turn < SCOPES; turn++) {
		uint64_t scope = turn * 101 % (SCOPES / 2) * 2 + (turn >= SCOPES / 2);
		uint32_t uid = turn % 5 ? RIG_UID : STRANGER;
		int32_t status = scope % 97 ? STATUS : 0;

		if (turn % (turn < SCOPES / 2 ? 64 : 8))
			ck_assert_int_eq(end_as(uid, scope, status), 0);
		else
			end_and_be_killed(statuses, uid, scope, status);
		statuses[scope] = status;
		assert_all_but(statuses, SCOPES);
	}
	ck_assert_uint_le(pages_of(RIG_UID) + pages_of(STRANGER), 2);
}
END_TEST

START_TEST(the_lowest_and_the_highest_scope_are_no_neighbours)
{
	ck_assert_int_eq(end_as(RIG_UID, UINT64_MAX, 0), 0);
	ck_assert_int_eq(end_as(RIG_UID, 0, 0), 0);
	ck_assert_int_eq(end_as(RIG_UID, UINT64_MAX - 1, 0), 0);
	restart();
	ck_assert_int_eq(status_of(0), 0);
	ck_assert_int_eq(status_of(1), LIVE);
	ck_assert_int_eq(status_of(UINT64_MAX - 2), LIVE);
	ck_assert_int_eq(status_of(UINT64_MAX - 1), 0);
	ck_assert_int_eq(status_of(UINT64_MAX), 0);
}
END_TEST

/* Returns how many it ended. */
static uint64_t end_until_refused(uint32_t uid, uint64_t first)
{
	uint64_t count = 0;
	int err;

	while (!(err = end_as(uid, first + 2 * count, STATUS)))
		ck_assert_uint_lt(++count, 100000);
	ck_assert_int_eq(err, -EDQUOT);
	ck_assert_int_eq(status_of(first + 2 * count), LIVE);
	return count;
}

START_TEST(whoever_ends_a_scope_pays_until_it_merges_or_the_port_closes)
{
	uint64_t count;

	rig.limits.most[RESOURCE_MEMORY] = 3 * scopes_page_bytes();
	count = end_until_refused(STRANGER, 0);
	ck_assert_uint_eq(count, 3 * SCOPE_RANGES_MAX);
	restart();
	ck_assert_uint_eq(pages_of(STRANGER), 3);
	ck_assert_uint_eq(pages_of(RIG_UID), 0);

	/* At the limit, what needs no new range still works, and makes room. */
	for (uint64_t i = 0; i < SCOPE_RANGES_MAX; i++)
		ck_assert_int_eq(end_as(STRANGER, 2 * i + 1, STATUS), 0);
	ck_assert_uint_eq(pages_of(STRANGER), 2);
	ck_assert_uint_eq(end_until_refused(STRANGER, 2 * count), SCOPE_RANGES_MAX);

	rig_ask(&rig, 0, RP_REQUEST_UNLISTEN, (struct rp_request){ .slot = PORT_SLOT });
	ck_assert_uint_eq(pages_of(STRANGER), 0);
	ck_assert_uint_eq(rig.state.tables[STATE_SCOPES].used, 0);
}
END_TEST

START_TEST(an_owner_at_its_limit_can_still_close_scopes_in_turn)
{
	rig.limits.most[RESOURCE_MEMORY] = rig.clients[0]->tenant->limits.most[RESOURCE_MEMORY] = 0;
	for (uint64_t scope = 0; scope < SCOPES; scope++)
		ck_assert_int_eq(end_as(RIG_UID, scope, 0), 0);
	ck_assert_uint_eq(end_until_refused(RIG_UID, SCOPES + 1), SCOPE_RANGES_MAX - 1);
}
END_TEST

START_TEST(no_user_takes_all_the_records_of_scopes)
{
	end_until_refused(STRANGER, 0);
	ck_assert_uint_eq(pages_of(STRANGER), rig.state.tables[STATE_SCOPES].capacity / 2);
	ck_assert_uint_gt(end_until_refused(STRANGER + 1, UINT32_MAX), 0);
}
END_TEST

static struct channel *opened_by_peer(uint64_t id)
{
	return rig_channel_on_wire(&rig, wire_channel_name(id, true));
}

/* Gives the core no turn. */
static void peer_aborts(uint64_t id)
{
	unsigned char tail[WIRE_OPEN_TAIL_BYTES];

	rig_receive_entry(
		&rig, &(struct wire_entry){ .type = WIRE_OPEN,
					    .channel = wire_channel_name(id, true),
					    .role = RP_ROLE_SCOPE_END,
					    .status = STATUS,
					    .uid = STRANGER,
					    .owner_uid = RIG_UID,
					    .tail = tail,
					    .tail_length = wire_open_tail(
						    tail, "n", "", &(struct credentials){ 0 }) });
}

static uint64_t count_aborted(uint64_t crowd)
{
	uint64_t count = 0;

	for (uint64_t i = 0; i < crowd; i++)
		count += opened_by_peer(CROWD_ID + i)->saved.error == ECONNABORTED;
	return count;
}

static void offer_to(uint64_t fetches)
{
	rig_ask(&rig, 0, RP_REQUEST_OPEN,
		(struct rp_request){ .slot = OFFER_SLOT,
				     .role = RP_ROLE_OFFER,
				     .port_slot = PORT_SLOT,
				     .buffer_slot = RP_NO_SLOT,
				     .note_slot = RIG_SLOTS,
				     .count = fetches,
				     .port = "n",
				     .node = "." });
}

enum meanwhile {
	NOTHING,
	ASKER_GIVES_UP,
	PORT_CLOSES,
	MEANWHILES
};

START_TEST(a_crowd_fails_over_several_turns_with_its_status_and_before_the_reply)
{
	const uint64_t crowd = 50, asker = CROWD_ID + crowd;
	const struct rp_slot *offer = &rig.controls[0]->slots[OFFER_SLOT];

	for (uint64_t i = 0; i < crowd; i++)
		rig_peer_opens(&rig, CROWD_ID + i, "n", "",
			       (struct wire_entry){ .role = RP_ROLE_FETCH });
	offer_to(10);
	peer_aborts(asker);
	core_poll(rig.core);
	ck_assert_uint_lt(count_aborted(crowd), crowd);
	ck_assert(!channel_is_stopped(opened_by_peer(asker)));

	if (_i == ASKER_GIVES_UP)
		rig_receive_entry(
			&rig, &(struct wire_entry){ .type = WIRE_FINISH,
						    .channel = wire_channel_name(asker, true) });
	if (_i == PORT_CLOSES)
		rig_submit(
			&rig, 0,
			(struct rp_submission){ .type = RP_REQUEST_UNLISTEN, .slot = PORT_SLOT });
	while (core_poll(rig.core))
		;
	ck_assert_uint_eq(count_aborted(crowd), crowd);
	ck_assert_uint_eq(offer->recv_error, ECONNABORTED);
	if (_i != ASKER_GIVES_UP)
		ck_assert_uint_eq(opened_by_peer(asker)->saved.error, ESHUTDOWN);
}
END_TEST

START_TEST(an_offer_that_waits_to_fail_counts_no_fetch)
{
	rig_peer_opens(&rig, CROWD_ID, "n", "", (struct wire_entry){ .role = RP_ROLE_FETCH });
	offer_to(1);
	ck_assert_int_eq(end_as(STRANGER, 0, STATUS), 0);
	handle_reset(&opened_by_peer(CROWD_ID)->handle);
	rig_poll(&rig);
	ck_assert_uint_eq(rig.controls[0]->slots[OFFER_SLOT].recv_error, ECONNABORTED);
}
END_TEST

static int refuse_memory(void *context, void *base, size_t length)
{
	(void)context;
	(void)base;
	(void)length;
	return -ENOMEM;
}

START_TEST(a_record_that_gets_no_memory_blames_that_and_no_table)
{
	uint64_t id = CROWD_ID;
	struct cause cause = { 0 };
	const struct channel *channel;

	rig.state.hooks.populate = refuse_memory;
	ck_assert(producer_end_scope(producer(), 9, 0, rig.clients[0]->tenant, &cause));
	ck_assert_int_eq(cause.limit, RP_LIMIT_SYSTEM_MEMORY);
	do {
		ck_assert_uint_lt(id, CROWD_ID + 16);
		rig_peer_opens(&rig, id, "n", "", (struct wire_entry){ .role = RP_ROLE_FETCH });
		channel = opened_by_peer(id++);
	} while (!channel->saved.error);
	ck_assert_uint_eq(channel->saved.error, EDQUOT);
	ck_assert_int_eq(channel->saved.status, RP_LIMIT_SYSTEM_MEMORY);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_kill_at_any_step_ends_no_scope_and_revives_none);
	tcase_add_test(tests, the_lowest_and_the_highest_scope_are_no_neighbours);
	tcase_add_test(tests, whoever_ends_a_scope_pays_until_it_merges_or_the_port_closes);
	tcase_add_test(tests, an_owner_at_its_limit_can_still_close_scopes_in_turn);
	tcase_add_test(tests, no_user_takes_all_the_records_of_scopes);
	tcase_add_loop_test(tests,
			    a_crowd_fails_over_several_turns_with_its_status_and_before_the_reply,
			    0, MEANWHILES);
	tcase_add_test(tests, a_record_that_gets_no_memory_blames_that_and_no_table);
	tcase_add_test(tests, an_offer_that_waits_to_fail_counts_no_fetch);
}

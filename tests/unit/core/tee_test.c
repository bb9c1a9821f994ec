/*
 * One user's crowd of subscriptions beside another user's single one. What the daemon does is
 * counted in the slots, so these tests do not depend on what it says that its steps cost.
 */
#include <errno.h>
#include <stdlib.h>

#include "core/channel/departure.h"
#include "core/restore.h"
#include "fuzz/rig.h"
#include "internal/record.h"
#include "unit/unit.h"

#define CROWD 2000U
/* How many of the crowd one call of core_poll() may serve. */
#define FEW 100U
#define LENGTH 4000U
#define RECORD_BYTES rp_record_size(LENGTH)
#define FIRST_SLOT 100U
#define REMOTE_PUBLISHER_ID 500
#define POLLS_MAX 1000000

enum {
	SINGLE, /* also publishes */
	FLOODER
};

static struct rig rig;
static void *small_memory;
static uint64_t relay_name, published;

static struct rp_slot *slot_of(unsigned int client, uint32_t index)
{
	return &rig.controls[client]->slots[FIRST_SLOT + index];
}

static void set_up(void)
{
	const uint32_t capacity = 4 * CROWD;

	rig_init(&rig);
	small_memory = rig.state_memory;
	rig.state_bytes = state_bytes(capacity);
	rig.state_memory = calloc(1, rig.state_bytes);
	state_format(rig.state_memory, capacity, 42);
	rig.limits = (struct tenant_limits){ .most = { GIB, capacity, 10, 2 }, .weight = 1 };
	rig.memory_bytes = GIB;
	rig_populate(&rig);
	relay_name = 0;
	published = RP_STREAM_ORIGIN;
}

static void tear_down(void)
{
	rig_stop(&rig);
	free(rig.state_memory);
	rig.state_memory = small_memory;
	rig_fini(&rig);
}

static void poll_once(void)
{
	rig.core->now_ns += 50 * NS_PER_US;
	core_poll(rig.core);
	rig_finish_releases(&rig);
}

static void settle(void)
{
	for (int polls = 0; !core_arm(rig.core); polls++) {
		ck_assert_int_lt(polls, POLLS_MAX);
		core_poll(rig.core);
		rig_finish_releases(&rig);
	}
}

static void ring(unsigned int client, uint32_t slot)
{
	rp_bitmap_mark(&rig.controls[client]->doorbells, slot);
	client_ring(rig.clients[client]);
}

static void create_topic(uint32_t flags)
{
	rig_ask(&rig, SINGLE, RP_REQUEST_OPEN,
		(struct rp_request){ .slot = RIG_PUBLISHER,
				     .role = RP_ROLE_PUBLISHER,
				     .flags = flags,
				     .window_bytes = rig.core->settings.max_window_bytes,
				     .port = "t",
				     .node = "." });
	rig_ask(&rig, SINGLE, RP_REQUEST_LISTEN,
		(struct rp_request){ .slot = RIG_TOPIC,
				     .role = RP_ROLE_SUBSCRIPTION,
				     .port_slot = RIG_PUBLISHER,
				     .port = "t",
				     .allow.everyone = 1 });
}

static void subscribe(unsigned int client, uint32_t index, bool remote, uint64_t window_bytes)
{
	rig_ask(&rig, client, RP_REQUEST_OPEN,
		(struct rp_request){ .slot = FIRST_SLOT + index,
				     .role = RP_ROLE_SUBSCRIPTION,
				     .owner_uid = RIG_UID,
				     .window_bytes = window_bytes,
				     .port = "t",
				     .node = { remote ? 'b' : '.' } });
	settle();
	if (remote)
		rig_peer_admits(&rig, (struct wire_entry){ .subject = REMOTE_PUBLISHER_ID });
	settle();
	if (remote && !relay_name)
		relay_name = rig_peer_admits(&rig, (struct wire_entry){ 0 });
	settle();
	ck_assert(slot_of(client, index)->progress & RP_PROGRESS_READY);
}

/* The crowd comes first, so a relay is made for it and the single one is last in every list. */
static void gather(bool remote)
{
	if (!remote)
		create_topic(0);
	for (uint32_t i = 0; i < CROWD; i++)
		subscribe(FLOODER, i, remote, 0);
	subscribe(SINGLE, 0, remote, 0);
}

/* Returns false if the ring is full. */
static bool publish(void)
{
	uint64_t header =
		rp_record_encode((struct rp_record){ .length = LENGTH, .kind = RP_KIND_MESSAGE });
	struct handle *handle =
		relay_name ? NULL : handle_in_slot(rig.clients[SINGLE], RIG_PUBLISHER);
	struct stream *stream =
		handle ? &handle->app_writes->stream
		       : &rig_channel_on_wire(&rig, relay_name)->on_link.receiver.stream;

	if (published + RECORD_BYTES > stream_limit(stream))
		return false;
	stream_write(stream, published, &header, sizeof(header));
	published += RECORD_BYTES;
	if (handle) {
		handle->slot->out.head = published;
		ring(SINGLE, RIG_PUBLISHER);
	} else {
		rig_receive_entry(&rig, &(struct wire_entry){ .type = WIRE_DATA,
							      .channel = relay_name,
							      .offset = published,
							      .waiting = published });
	}
	return true;
}

static bool has_all(const struct rp_slot *slot)
{
	return slot->in.head == published;
}

static bool has_ended(const struct rp_slot *slot)
{
	return slot->recv_error;
}

static uint32_t count_in_crowd(bool (*holds)(const struct rp_slot *slot))
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < CROWD; i++)
		count += holds(slot_of(FLOODER, i));
	return count;
}

/* Runs until the news has reached all. The single one hears early, and no step is long. */
static void expect_fair_spread(bool (*has_heard)(const struct rp_slot *slot))
{
	uint32_t heard = 0;

	for (int polls = 0; heard < CROWD; polls++) {
		uint32_t before = heard;

		ck_assert_int_lt(polls, POLLS_MAX);
		poll_once();
		heard = count_in_crowd(has_heard);
		ck_assert_uint_le(heard - before, FEW);
		ck_assert(heard <= 2 * FEW || has_heard(slot_of(SINGLE, 0)));
	}
}

START_TEST(a_crowd_delays_no_other_users_message)
{
	gather(_i);
	for (int i = 0; i < 2; i++) {
		ck_assert(publish());
		expect_fair_spread(has_all);
	}
}
END_TEST

START_TEST(the_end_reaches_a_crowd_in_steps)
{
	gather(_i);
	if (relay_name)
		rig_receive_entry(&rig, &(struct wire_entry){ .type = WIRE_FINISH,
							      .channel = relay_name,
							      .delivered = RP_STREAM_ORIGIN,
							      .consumed = RP_STREAM_ORIGIN,
							      .read_error = ECONNRESET });
	else
		handle_reset(handle_in_slot(rig.clients[SINGLE], RIG_PUBLISHER));
	expect_fair_spread(has_ended);
	ck_assert_uint_eq(slot_of(SINGLE, 0)->recv_error, ECONNRESET);
}
END_TEST

START_TEST(a_relay_that_several_users_share_takes_the_turns_of_none)
{
	struct client *keeper;

	subscribe(FLOODER, 0, true, 0);
	keeper = rig_channel_on_wire(&rig, relay_name)->handle.client;
	ck_assert_ptr_eq(client_work_queue(keeper), &rig.clients[FLOODER]->tenant->work);
	subscribe(SINGLE, 0, true, 0);
	ck_assert_ptr_eq(client_work_queue(keeper), &rig.core->work.unowned);
	client_gone(rig.clients[FLOODER]);
	settle();
	ck_assert_ptr_eq(client_work_queue(keeper), &rig.clients[SINGLE]->tenant->work);
}
END_TEST

START_TEST(relays_leave_records_for_apps)
{
	const struct credentials newcomer = { .uid = RIG_UID + 5, .pid = 5 };
	struct client *client;
	uint32_t count = 0;

	do {
		ck_assert_uint_lt(++count, CROWD);
		rig_ask(&rig, FLOODER, RP_REQUEST_OPEN,
			(struct rp_request){ .slot = FIRST_SLOT + count,
					     .role = RP_ROLE_SUBSCRIPTION,
					     .port = "t",
					     .node = "b" });
		rig_peer_admits(&rig, (struct wire_entry){ .subject = count });
		settle();
	} while (!has_ended(slot_of(FLOODER, count)));
	ck_assert_uint_eq(slot_of(FLOODER, count)->recv_error, EDQUOT);
	ck_assert_uint_gt(count, rig.limits.most[RESOURCE_CLIENTS]);
	ck_assert_int_eq(
		client_new(rig.core, &newcomer, rig.controls[RIG_CLIENTS], &rig, &client, NULL), 0);
}
END_TEST

static void read_all(unsigned int client, uint32_t index)
{
	struct rp_slot *slot = slot_of(client, index);

	if (slot->in.tail == slot->in.head)
		return;
	slot->in.tail = slot->in.head;
	ring(client, FIRST_SLOT + index);
}

/* The crowd reads at once, so it always has room, and lacks only the daemon's time. */
START_TEST(a_crowd_that_cannot_keep_up_holds_no_skipping_topic_back)
{
	const uint32_t crowd = 500;
	const uint64_t end = RP_STREAM_ORIGIN + 8 * MIB;
	uint64_t crowd_bytes = 0;

	create_topic(RP_REQUEST_SKIP);
	for (uint32_t i = 0; i < crowd; i++)
		subscribe(FLOODER, i, false, 64 * KIB);
	subscribe(SINGLE, 0, false, 256 * KIB);
	for (int polls = 0; published < end || !has_all(slot_of(SINGLE, 0)); polls++) {
		ck_assert_int_lt(polls, 5000);
		while (published < end && publish())
			;
		poll_once();
		read_all(SINGLE, 0);
		for (uint32_t i = 0; i < crowd; i++)
			read_all(FLOODER, i);
	}
	for (uint32_t i = 0; i < crowd; i++) {
		/* Each has the first record, from which it counts what it has missed. */
		ck_assert_uint_gt(slot_of(FLOODER, i)->in.head, RP_STREAM_ORIGIN);
		crowd_bytes += slot_of(FLOODER, i)->in.head - RP_STREAM_ORIGIN;
	}
	ck_assert_uint_lt(crowd_bytes, crowd * (end - RP_STREAM_ORIGIN) / 20);
}
END_TEST

START_TEST(a_burst_skips_none_of_a_few_that_have_room)
{
	const uint32_t few = 8;

	create_topic(RP_REQUEST_SKIP);
	for (uint32_t i = 0; i < few; i++)
		subscribe(FLOODER, i, false, 256 * KIB);
	while (publish())
		;
	for (int polls = 0; polls < 1000; polls++)
		poll_once();
	for (uint32_t i = 0; i < few; i++)
		ck_assert(has_all(slot_of(FLOODER, i)));
}
END_TEST

/* If it is not 0, calloc() counts it down, and fails as it gets there. */
static unsigned int callocs_left;

void *__real_calloc(size_t count, size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);

void *__wrap_calloc(size_t count, size_t bytes)
{
	return callocs_left && !--callocs_left ? NULL : __real_calloc(count, bytes);
}

/* Returns false if the restore needs fewer allocations than @failing. */
static bool restore_with_a_failure(unsigned int failing)
{
	const struct core_settings settings = rig.core->settings;
	const struct core_ops *ops = rig.core->ops;
	struct cause cause = { 0 };
	bool has_failed;

	rig_stop(&rig);
	ck_assert(!core_new(&settings, ops, &rig, &rig.state, &rig.log, NS_PER_S, &rig.core));
	callocs_left = failing;
	if (!core_restore(rig.core, &cause)) {
		has_failed = !callocs_left;
		callocs_left = 0;
		settle();
		return has_failed;
	}
	rig_stop(&rig);
	ck_assert(rig_start(&rig));
	return true;
}

START_TEST(a_restore_that_is_short_of_memory_loses_no_subscriber)
{
	unsigned int failing = 1;

	if (!_i)
		create_topic(0);
	subscribe(SINGLE, 0, _i, 0);
	while (restore_with_a_failure(failing++))
		ck_assert_uint_eq(slot_of(SINGLE, 0)->recv_error, 0);
	ck_assert_uint_gt(failing, 2);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_loop_test(tests, a_crowd_delays_no_other_users_message, 0, 2);
	tcase_add_loop_test(tests, the_end_reaches_a_crowd_in_steps, 0, 2);
	tcase_add_test(tests, a_relay_that_several_users_share_takes_the_turns_of_none);
	tcase_add_test(tests, a_crowd_that_cannot_keep_up_holds_no_skipping_topic_back);
	tcase_add_loop_test(tests, a_restore_that_is_short_of_memory_loses_no_subscriber, 0, 2);
	tcase_add_test(tests, relays_leave_records_for_apps);
	tcase_add_test(tests, a_burst_skips_none_of_a_few_that_have_room);
}

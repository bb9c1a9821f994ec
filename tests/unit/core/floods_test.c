/*
 * One user floods a real core, and another asks for something before each turn. The tests count
 * what a turn saves and wakes, and not what the core says that it has spent.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "core/channel/departure.h"
#include "core/channel/port.h"
#include "core/link/dial.h"
#include "fuzz/rig.h"
#include "unit/unit.h"

#define MANY 2000
#define CAPACITY (4 * MANY)
/* The rig counts two steps for each save. A turn that saves every object makes 4,000. */
#define STEPS_PER_TURN_MAX 400
#define CHANNELS_PER_TURN_MAX 200
#define HUGE_SLABS 128
#define SLABS_PER_TURN_MAX 32
#define TURNS_MAX (50 * MANY)
#define PORT_SLOT MANY
#define SPARE_SLOT (MANY + 1)

enum {
	FLOODER,
	BYSTANDER
};

static struct rig rig;
static unsigned int steps;

static void count_step(struct rig *unused)
{
	(void)unused;
	steps++;
}

static void *map_zeroes(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	ck_assert(memory != MAP_FAILED);
	return memory;
}

static struct client *connect_as(uint32_t uid, uint32_t pid, struct rp_control_area *control)
{
	const struct credentials who = { .uid = uid, .pid = pid, .group_count = 1 };
	struct client *client;

	ck_assert_int_eq(client_new(rig.core, &who, control, NULL, &client, NULL), 0);
	client_confirm(client);
	return client;
}

static void set_up(void)
{
	rig_init(&rig);
	munmap(rig.state_memory, rig.state_bytes);
	rig.state_bytes = state_bytes(CAPACITY);
	rig.state_memory = map_zeroes(rig.state_bytes);
	state_format(rig.state_memory, CAPACITY, 1);
	rig.memory_bytes = GIB;
	for (enum resource resource = 0; resource < RESOURCES; resource++)
		rig.limits.most[resource] = GIB;
	rig.at_step = count_step;
	ck_assert(rig_start(&rig));
	for (uint32_t i = 0; i < RIG_CLIENTS; i++)
		rig.clients[i] = connect_as(RIG_UID + i, i, rig.controls[i]);
	rig_poll(&rig);
}

static void tear_down(void)
{
	rig_fini(&rig);
}

static int count_flowing(void)
{
	const struct link *link = link_find(rig.core, "b");
	int count = 0;

	if (link)
		list_for_each(node, &link->channels)
			count += link_channel_is_flowing(
				container_of(node, struct link_channel, node));
	return count;
}

/* The bystander is answered in this turn, or in the next if the flooder's last step was a long one.
 */
static void turn(void)
{
	struct rp_completion completion;
	bool answered = false;

	rig_submit(&rig, BYSTANDER,
		   (struct rp_submission){ .type = RP_REQUEST_EXPLAIN, .node = "." });
	for (int i = 0; i < 2 && !answered; i++) {
		steps = 0;
		core_poll(rig.core);
		if (steps > STEPS_PER_TURN_MAX)
			ck_abort_msg("a turn makes %u steps", steps);
		rig_finish_releases(&rig);
		answered = rig_take_completion(&rig, BYSTANDER, &completion);
	}
	if (!answered)
		ck_abort_msg("the bystander has had no turn");
}

#define TURN_UNTIL(condition)                                                                      \
	for (int turns = 0; !(condition); turns++)                                                 \
		if (turn(), turns == TURNS_MAX)                                                    \
	ck_abort_msg("never: %s", #condition)

static int ask(struct rp_submission submission)
{
	struct rp_completion completion;

	rig_submit(&rig, FLOODER, submission);
	TURN_UNTIL(rig_take_completion(&rig, FLOODER, &completion));
	return completion.result;
}

static void listen_as(enum rp_role role)
{
	ck_assert_int_eq(ask((struct rp_submission){ .type = RP_REQUEST_LISTEN,
						     .slot = PORT_SLOT,
						     .role = role,
						     .allow.everyone = 1,
						     .port = "p" }),
			 0);
}

static void open_many(struct rp_submission submission, const char *node)
{
	submission.type = RP_REQUEST_OPEN;
	submission.owner_uid = RP_OWN_UID;
	submission.buffer_slot = RP_NO_SLOT;
	submission.note_slot = SPARE_SLOT;
	strcpy(submission.port, "p");
	snprintf(submission.node, sizeof(submission.node), "%s", node);
	for (submission.slot = 0; submission.slot < MANY; submission.slot++) {
		if (submission.role != RP_ROLE_CHANNEL)
			snprintf(submission.key, sizeof(submission.key), "%u", submission.slot);
		ck_assert_int_eq(ask(submission), 0);
	}
}

static void open_channels(const char *node)
{
	open_many((struct rp_submission){ .role = RP_ROLE_CHANNEL }, node);
}

static uint32_t error_in(uint32_t slot)
{
	return rig.controls[FLOODER]->slots[slot].recv_error;
}

static uint32_t backlog(void)
{
	return rig.controls[FLOODER]->slots[PORT_SLOT].backlog;
}

static void close_all(void)
{
	for (uint32_t slot = 0; slot < MANY; slot++) {
		rig.controls[FLOODER]->slots[slot].app_flags = RP_APP_CLOSED;
		rp_bitmap_mark(&rig.controls[FLOODER]->doorbells, slot);
	}
	rig_ring(&rig, FLOODER);
}

START_TEST(closing_everything_at_once)
{
	listen_as(RP_ROLE_FETCH);
	open_many((struct rp_submission){ .role = RP_ROLE_FETCH }, ".");
	close_all();
	TURN_UNTIL(list_empty(&rig.core->handles));
}
END_TEST

START_TEST(all_that_was_closed_is_gone_before_the_next_request)
{
	open_channels(".");
	close_all();
	listen_as(RP_ROLE_CHANNEL);
	ck_assert_uint_eq(backlog(), 0);
	ck_assert_uint_eq(rig.core->counters.channels_opened, MANY);
}
END_TEST

START_TEST(a_death_with_many_handles)
{
	listen_as(RP_ROLE_CHANNEL);
	open_channels(".");
	steps = 0;
	client_gone(rig.clients[FLOODER]);
	ck_assert_uint_le(steps, STEPS_PER_TURN_MAX);
	TURN_UNTIL(!rig.clients[FLOODER]);
	ck_assert(list_empty(&rig.core->handles));
}
END_TEST

START_TEST(a_port_that_closes_with_a_long_backlog)
{
	open_channels(".");
	listen_as(RP_ROLE_CHANNEL);
	TURN_UNTIL(backlog() == MANY);
	ck_assert_int_eq(
		ask((struct rp_submission){ .type = RP_REQUEST_UNLISTEN, .slot = PORT_SLOT }), 0);
	ck_assert_ptr_null(port_find(rig.core, RIG_UID, "p"));
	TURN_UNTIL(error_in(MANY - 1) == ECONNRESET);
}
END_TEST

START_TEST(a_successor_gets_the_port_of_a_client_that_is_still_being_cleared_away)
{
	struct rp_control_area *control = map_zeroes(sizeof(*control));
	struct client *dead;

	listen_as(RP_ROLE_CHANNEL);
	open_channels(".");
	dead = rig.clients[FLOODER];
	rig.controls[FLOODER] = control;
	rig.submissions[FLOODER] = rp_submissions_end(control, 0);
	rig.completions[FLOODER] = rp_completions_end(control, 0);
	rig.clients[FLOODER] = connect_as(RIG_UID, FLOODER, control);
	client_gone(dead);
	listen_as(RP_ROLE_CHANNEL);
	ck_assert_ptr_eq(port_find(rig.core, RIG_UID, "p")->client, rig.clients[FLOODER]);
	ck_assert_uint_eq(backlog(), 0);
}
END_TEST

START_TEST(deadlines_that_come_at_once)
{
	listen_as(RP_ROLE_FETCH);
	open_many((struct rp_submission){ .role = RP_ROLE_FETCH, .deadline_ms = 100 }, ".");
	rig.core->now_ns += 101 * NS_PER_MS;
	TURN_UNTIL(error_in(MANY - 1) == ETIME);
	for (uint32_t slot = 0; slot < MANY; slot++)
		ck_assert_uint_eq(error_in(slot), ETIME);
}
END_TEST

START_TEST(many_clients_share_one_turn)
{
	enum {
		CLIENTS = 200,
		EACH = 8
	};
	struct client *clients[CLIENTS];
	uint64_t served = 0;

	for (int i = 0; i < CLIENTS; i++) {
		struct rp_control_area *control = map_zeroes(sizeof(*control));
		struct rp_queue_end queue = rp_submissions_end(control, 0);
		struct rp_entry entry;

		clients[i] = connect_as(RIG_UID, RIG_CLIENTS, control);
		rp_submission_encode(
			&(struct rp_submission){ .type = RP_REQUEST_EXPLAIN, .node = "." }, &entry);
		for (int request = 0; request < EACH; request++)
			ck_assert(rp_queue_push(&queue, entry.bytes, entry.size));
	}
	turn();
	for (int i = 0; i < CLIENTS; i++)
		served += clients[i]->request_count;
	ck_assert_uint_le(served, 64);
	TURN_UNTIL(clients[CLIENTS - 1]->request_count == EACH);
}
END_TEST

/* Frames that are full of OPENs, as a path brings them that cannot pause. */
static void peer_opens_many(void)
{
	const struct credentials opener = { .uid = RIG_UID, .group_count = 1 };
	unsigned char frame[PATH_FRAME_MAX_BYTES], tail[WIRE_OPEN_TAIL_BYTES];
	struct wire_entry entry = { .type = WIRE_OPEN,
				    .channel = wire_channel_name(1, true),
				    .uid = RIG_UID,
				    .owner_uid = RIG_UID,
				    .max_message_bytes = MIB,
				    .tail = tail,
				    .tail_length = wire_open_tail(tail, "p", "", &opener) };

	listen_as(RP_ROLE_CHANNEL);
	rig_resume(&rig);
	steps = 0;
	for (uint64_t id = 1; id <= MANY;) {
		struct wire_writer writer;

		wire_begin(&writer, frame, sizeof(frame));
		while (id <= MANY && wire_put(&writer, &entry))
			entry.channel = wire_channel_name(++id, true);
		wire_finish(&writer, &(struct wire_header){ 0 });
		rig_receive(&rig, frame, writer.length);
	}
	ck_assert_uint_le(steps, STEPS_PER_TURN_MAX);
}

START_TEST(frames_full_of_opens)
{
	uint64_t id = 0;

	peer_opens_many();
	ck_assert(rig.path.paused);
	TURN_UNTIL(backlog() == MANY);
	ck_assert(!rig.path.paused);
	list_for_each(node, &port_find(rig.core, RIG_UID, "p")->members)
		ck_assert_uint_eq(container_of(node, struct channel, at_port.node)->saved.opener_id,
				  ++id);
}
END_TEST

START_TEST(what_came_before_a_path_failed_is_not_lost)
{
	peer_opens_many();
	rig.path.events->failed(rig.path.owner, "cut");
	ck_assert_uint_eq(backlog(), MANY);
}
END_TEST

static void turn_until_flowing(int from, int to)
{
	for (int turns = 0; turns < TURNS_MAX; turns++) {
		int flowing = count_flowing();

		ck_assert_int_le(abs(flowing - from), CHANNELS_PER_TURN_MAX);
		if (flowing == to)
			return;
		from = flowing;
		turn();
	}
	ck_abort_msg("%d channels flow, and not %d", from, to);
}

START_TEST(a_link_that_is_lost_and_resumed)
{
	struct link *link;

	peer_opens_many();
	TURN_UNTIL(backlog() == MANY);
	link = link_find(rig.core, "b");
	rig.path.events->failed(rig.path.owner, "cut");
	turn_until_flowing(MANY, 0);
	TURN_UNTIL(link->dialling || link->redial_ns != UINT64_MAX);
	rig_attach(&rig, PATH_RDMA, 0);
	for (uint64_t id = 1; id <= MANY; id++)
		rig_receive_entry(&rig,
				  &(struct wire_entry){ .type = WIRE_LISTING,
							.channel = wire_channel_name(id, true),
							.delivered = RP_STREAM_ORIGIN,
							.consumed = RP_STREAM_ORIGIN });
	rig_receive_entry(&rig, &(struct wire_entry){ .type = WIRE_LISTED });
	turn_until_flowing(0, MANY);
}
END_TEST

START_TEST(a_peer_that_times_out_spares_an_open_that_comes_meanwhile)
{
	open_channels("b");
	while (!error_in(0)) {
		rig.core->now_ns += CORE_TICK_NS;
		turn();
	}
	ck_assert_int_eq(
		ask((struct rp_submission){
			.type = RP_REQUEST_OPEN, .slot = SPARE_SLOT, .node = "b", .port = "p" }),
		0);
	ck_assert_uint_eq(error_in(MANY - 1), 0);
	TURN_UNTIL(error_in(MANY - 1) == EHOSTUNREACH);
	rig.core->now_ns += CORE_TICK_NS;
	turn();
	ck_assert_uint_eq(error_in(SPARE_SLOT), 0);
}
END_TEST

static void run_until_asleep(void)
{
	for (int turns = 0; core_poll(rig.core) || !core_arm(rig.core); turns++) {
		ck_assert_int_lt(turns, TURNS_MAX);
		rig.core->now_ns += 50 * NS_PER_US;
	}
}

/* All channels but the last owe an entry that has become needless by the time of their frame. */
static void owe_nothing_and_then_an_end(struct link *link)
{
	struct channel *last = container_of(link->channels.previous, struct channel, on_link.node);

	list_for_each(node, &link->channels)
		link_channel_owe(container_of(node, struct link_channel, node), PENDING_ACK);
	run_until_asleep();
	list_for_each(node, &link->channels)
		link_channel_owe(container_of(node, struct link_channel, node), PENDING_ACK);
	ck_assert(channel_shutdown(last));
	run_until_asleep();
}

START_TEST(needless_entries_strand_no_others_within_the_node)
{
	listen_as(RP_ROLE_CHANNEL);
	open_channels(".");
	owe_nothing_and_then_an_end(rig.core->self);
	ck_assert_uint_eq(rig_channel(&rig, FLOODER, MANY - 1)->saved.peer_end.read_error,
			  ESHUTDOWN);
}
END_TEST

START_TEST(needless_entries_strand_no_others_on_a_link)
{
	peer_opens_many();
	run_until_asleep();
	owe_nothing_and_then_an_end(link_find(rig.core, "b"));
	ck_assert_uint_eq(rig.sent[WIRE_END].channel, wire_channel_name(MANY, false));
}
END_TEST

START_TEST(a_large_value_within_the_node)
{
	enum {
		SOURCE,
		TARGET,
		OFFER,
		FETCH
	};
	const uint64_t *sent = &rig.core->self->counters.sent_bytes, length = 4 * MIB;
	struct rp_submission submission = { .type = RP_REQUEST_OPEN,
					    .role = RP_ROLE_BUFFER,
					    .length = length,
					    .port_slot = PORT_SLOT,
					    .owner_uid = RP_OWN_UID,
					    .count = 1,
					    .node = ".",
					    .port = "p",
					    .key = "k" };

	rig.core->settings.inflight_bytes = 2 * MIB;
	listen_as(RP_ROLE_FETCH);
	for (submission.slot = SOURCE; submission.slot <= FETCH; submission.slot++) {
		if (submission.slot >= OFFER) {
			submission.role = submission.slot == OFFER ? RP_ROLE_OFFER : RP_ROLE_FETCH;
			submission.buffer_slot = submission.slot == OFFER ? SOURCE : TARGET;
			submission.note_slot = MANY + submission.slot;
		}
		ck_assert_int_eq(ask(submission), 0);
	}
	ck_assert_uint_lt(*sent, length);
	for (int turns = 0; *sent < length; turns++) {
		uint64_t before = *sent;

		ck_assert_int_lt(turns, TURNS_MAX);
		core_poll(rig.core);
		ck_assert_uint_le(*sent - before, 256 * KIB);
	}
}
END_TEST

static const struct rp_submission huge_buffer = { .type = RP_REQUEST_OPEN,
						  .role = RP_ROLE_BUFFER,
						  .length = HUGE_SLABS * RP_CHUNK_MAX_BYTES };

/* The flooder's limit has room for that buffer and no second one. */
static struct tenant *begin_huge_buffer(void)
{
	struct tenant *tenant = rig.clients[FLOODER]->tenant;

	rig.fakes_large_regions = true;
	rig.core->settings.memory_bytes = 64 * huge_buffer.length;
	tenant->limits.most[RESOURCE_MEMORY] = huge_buffer.length + RP_CHUNK_MAX_BYTES;
	rig_submit(&rig, FLOODER, huge_buffer);
	TURN_UNTIL(rig.core->slab_count);
	ck_assert_uint_le(rig.core->slab_count, SLABS_PER_TURN_MAX);
	ck_assert_uint_ge(tenant->quotas[RESOURCE_MEMORY].used, huge_buffer.length);
	return tenant;
}

static void turn_until_slabs(int to)
{
	for (int turns = 0; (int)rig.core->slab_count != to; turns++) {
		int from = (int)rig.core->slab_count;

		ck_assert_int_lt(turns, TURNS_MAX);
		turn();
		ck_assert_int_le(abs((int)rig.core->slab_count - from), SLABS_PER_TURN_MAX);
	}
}

static int await_answer(void)
{
	struct rp_completion completion;

	TURN_UNTIL(rig_take_completion(&rig, FLOODER, &completion));
	return completion.result;
}

static void close_huge_buffer(void)
{
	rig.controls[FLOODER]->slots[huge_buffer.slot].app_flags = RP_APP_CLOSED;
	rp_bitmap_mark(&rig.controls[FLOODER]->doorbells, huge_buffer.slot);
	rig_ring(&rig, FLOODER);
}

START_TEST(a_huge_buffer_comes_and_goes_in_steps)
{
	begin_huge_buffer();
	turn_until_slabs(HUGE_SLABS);
	ck_assert_int_eq(await_answer(), 0);
	close_huge_buffer();
	turn_until_slabs(0);
	ck_assert_uint_eq(rig.core->memory_used_bytes, 0);
	ck_assert_uint_eq(rig.core->releasing_bytes, 0);
}
END_TEST

START_TEST(a_huge_buffer_can_be_had_again_at_once)
{
	struct rp_submission again = huge_buffer;

	begin_huge_buffer();
	ck_assert_int_eq(await_answer(), 0);
	close_huge_buffer();
	again.slot++;
	ck_assert_int_eq(ask(again), 0);
	turn_until_slabs(HUGE_SLABS);
}
END_TEST

START_TEST(nothing_takes_the_place_of_a_half_made_buffer)
{
	struct pool *pool = &rig.clients[FLOODER]->pool;
	const struct chunk_request ring = { .use = REGION_RECEIVE,
					    .bytes = RP_CHUNK_MAX_BYTES / 2,
					    .payer = begin_huge_buffer() };
	uint64_t chunk_id;

	ck_assert_int_eq(pool_take(pool, &ring, &chunk_id, NULL), 0);
	ck_assert_int_eq(await_answer(), 0);
	ck_assert_uint_eq(rp_chunk_offset(chunk_id), RP_RECEIVE_AREA + huge_buffer.length);
}
END_TEST

START_TEST(a_half_made_buffer_goes_with_its_request)
{
	struct tenant *tenant = begin_huge_buffer();

	turn_until_slabs(HUGE_SLABS / 2);
	if (_i) {
		client_gone(rig.clients[FLOODER]);
	} else {
		tenant->limits.most[RESOURCE_CHANNELS] = 0;
		TURN_UNTIL((rig.core->now_ns += REFUND_TICK_NS, rig.core->releasing_bytes));
		ck_assert_int_eq(await_answer(), -EDQUOT);
	}
	turn_until_slabs(0);
	ck_assert_uint_eq(rig.core->memory_used_bytes, 0);
	ck_assert_uint_eq(rig.core->releasing_bytes, 0);
}
END_TEST

START_TEST(a_successor_makes_a_half_made_buffer_anew)
{
	begin_huge_buffer();
	turn_until_slabs(HUGE_SLABS / 2);
	rig.memory_bytes = rig.core->settings.memory_bytes;
	rig.limits = rig.clients[FLOODER]->tenant->limits;
	rig_stop(&rig);
	ck_assert(rig_start(&rig));
	rig_finish_releases(&rig);
	ck_assert_int_eq(await_answer(), 0);
	ck_assert_uint_eq(rig.core->memory_used_bytes, huge_buffer.length);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, closing_everything_at_once);
	tcase_add_test(tests, all_that_was_closed_is_gone_before_the_next_request);
	tcase_add_test(tests, a_death_with_many_handles);
	tcase_add_test(tests, a_port_that_closes_with_a_long_backlog);
	tcase_add_test(tests,
		       a_successor_gets_the_port_of_a_client_that_is_still_being_cleared_away);
	tcase_add_test(tests, deadlines_that_come_at_once);
	tcase_add_test(tests, many_clients_share_one_turn);
	tcase_add_test(tests, frames_full_of_opens);
	tcase_add_test(tests, what_came_before_a_path_failed_is_not_lost);
	tcase_add_test(tests, a_link_that_is_lost_and_resumed);
	tcase_add_test(tests, a_peer_that_times_out_spares_an_open_that_comes_meanwhile);
	tcase_add_test(tests, needless_entries_strand_no_others_within_the_node);
	tcase_add_test(tests, needless_entries_strand_no_others_on_a_link);
	tcase_add_test(tests, a_large_value_within_the_node);
	tcase_add_test(tests, a_huge_buffer_comes_and_goes_in_steps);
	tcase_add_test(tests, a_huge_buffer_can_be_had_again_at_once);
	tcase_add_test(tests, nothing_takes_the_place_of_a_half_made_buffer);
	tcase_add_loop_test(tests, a_half_made_buffer_goes_with_its_request, 0, 2);
	tcase_add_test(tests, a_successor_makes_a_half_made_buffer_anew);
}

/* What holds on any device. The loop index picks the kind of fake. */
#include <string.h>

#include "unit/rdma/rig.h"

static void fill_window(struct end *end, uint32_t total)
{
	if (!end->writable)
		return;
	while (end->sent < total && end_room(end) >= 0)
		end_send(end, 1 + end->sent * 97 % end->path->frame_bytes);
	end->writable = false;
	end_flush(end);
}

/* Each side sends again only after writable(), so a lost wake-up hangs the test. */
static void stream(struct rig *rig, uint32_t forward, uint32_t back)
{
	struct end *a = &rig->pair.connector, *b = &rig->pair.acceptor;

	a->writable = b->writable = true;
	while (b->received < forward || a->received < back) {
		fill_window(a, forward);
		fill_window(b, back);
		rig_turn(rig);
		if (a->failed || b->failed)
			ck_abort_msg("%s %s", a->cause.text, b->cause.text);
	}
}

START_TEST(frames_arrive_in_order_one_way_and_both_ways)
{
	struct rig rig;

	rig_start_linked(&rig, _i);
	ck_assert_int_eq(rig.pair.connector.path->kind, PATH_RDMA);
	ck_assert_uint_ge(rig.pair.connector.path->frame_bytes, PATH_FRAME_MIN_BYTES);
	stream(&rig, 700, 0);
	stream(&rig, 700, 700);
	stream(&rig, 2000, 2000);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_frame_follows_the_writes_before_it)
{
	struct region source, target;
	struct region_key key;
	struct end *sender;
	uint64_t offset = 0;
	struct rig rig;

	rig_start_linked(&rig, _i);
	sender = &rig.pair.connector;
	region_init(&source, REGION_SOURCE, MIB);
	region_init(&target, REGION_RECEIVE, MIB);
	rig_pin(&rig, sender, &source);
	key = rig_pin(&rig, &rig.pair.acceptor, &target);
	rig.pair.acceptor.expected = &source;
	rig.pair.acceptor.actual = &target;

	for (uint32_t i = 0; offset < MIB; i++) {
		uint64_t length = min_u64(i % 50 ? 1 + i % 300 : 50000, MIB - offset);

		if (end_room(sender) < 1)
			end_flush(sender);
		rig_until(&rig, end_room(sender) >= 1);
		length = min_u64(length, sender->path->write_max_bytes);
		end_write(sender, &source, key, offset, (uint32_t)length);
		offset += length;
	}
	rig_exchange(&rig, &rig.pair);
	region_fini(&rig, rig.dialling, &source);
	region_fini(&rig, rig.accepting, &target);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_lone_message_costs_two_requests_and_one_doorbell)
{
	const uint64_t rounds = 64;
	struct path_counters before, *after;
	struct region source, target;
	struct region_key key;
	struct rig rig;

	rig_start_linked(&rig, _i);
	region_init(&source, REGION_SOURCE, 4096);
	region_init(&target, REGION_RECEIVE, 4096);
	rig_pin(&rig, &rig.pair.connector, &source);
	key = rig_pin(&rig, &rig.pair.acceptor, &target);
	after = &rig.pair.connector.path->counters;
	before = *after;
	for (uint64_t i = 0; i < rounds; i++) {
		rig_until(&rig, end_room(&rig.pair.connector) >= 1);
		end_write(&rig.pair.connector, &source, key, 0, 1024);
		rig_exchange(&rig, &rig.pair);
	}
	ck_assert_uint_eq(after->work_requests - before.work_requests, 2 * rounds);
	ck_assert_uint_eq(after->doorbells - before.doorbells, rounds);
	/* One for each answer, and at most one for each message. */
	ck_assert_uint_le(after->completions - before.completions, 2 * rounds);
	region_fini(&rig, rig.dialling, &source);
	region_fini(&rig, rig.accepting, &target);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_source_region_cannot_be_written)
{
	struct region source, victim;
	struct region_key key;
	struct rig rig;

	rig_start_linked(&rig, _i);
	region_init(&source, REGION_SOURCE, 4096);
	region_init(&victim, REGION_SOURCE, 4096);
	memset(victim.base, 0, victim.length);
	rig_pin(&rig, &rig.pair.connector, &source);
	key = rig_pin(&rig, &rig.pair.acceptor, &victim);
	end_write(&rig.pair.connector, &source, key, 0, 4096);
	end_send(&rig.pair.connector, 8);
	end_flush(&rig.pair.connector);

	rig_until(&rig, rig.pair.connector.failed);
	ck_assert_int_eq(end_room(&rig.pair.connector), -1);
	ck_assert_uint_eq(rig.pair.acceptor.received, 0);
	ck_assert_ptr_null(memchr(victim.base, 1, victim.length));
	pair_close(&rig.pair);
	region_fini(&rig, rig.dialling, &source);
	region_fini(&rig, rig.accepting, &victim);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_close_is_noticed_and_registrations_outlive_it)
{
	struct region_key before, after;
	struct region target;
	struct rig rig;

	rig_start_linked(&rig, _i);
	region_init(&target, REGION_RECEIVE, 4096);
	before = rig_pin(&rig, &rig.pair.acceptor, &target);
	rig.pair.connector.path->ops->close(rig.pair.connector.path);
	rig.pair.connector.path = NULL;
	rig_until(&rig, rig.pair.acceptor.failed);
	assert_says(&rig.pair.acceptor.cause, "closed");
	pair_close(&rig.pair);
	rig_settle(&rig);

	rig_link(&rig, &rig.pair, "peer");
	after = rig_pin(&rig, &rig.pair.acceptor, &target);
	ck_assert_uint_eq(after.key, before.key);
	rig_exchange(&rig, &rig.pair);
	region_fini(&rig, rig.accepting, &target);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_wrong_ticket_is_refused_and_a_right_one_works_once)
{
	struct rdma_tickets wrong;
	struct end stranger;
	struct rig rig;

	rig_start(&rig, _i);
	wrong = rig.tickets;
	wrong.connector[RDMA_TICKET_BYTES - 1] ^= 1;
	rig_expect(&rig, &rig.pair.acceptor, "peer", &rig.tickets);
	rig_dial(&rig, &stranger, "peer", &wrong);
	while (!stranger.attempt_over) {
		rig_turn(&rig);
		if (report_of(rig.accepting).domains)
			ck_abort_msg("the stranger was given a domain");
	}
	ck_assert_ptr_null(stranger.path);
	assert_says(&stranger.cause, "refused");

	rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
	rig_await(&rig, &rig.pair);
	rig_dial(&rig, &stranger, "peer", &rig.tickets);
	rig_until(&rig, stranger.attempt_over);
	ck_assert_ptr_null(stranger.path);
	rig_exchange(&rig, &rig.pair);
	rig_stop(&rig);
}
END_TEST

START_TEST(every_endpoint_works_and_a_closed_port_is_passed_over)
{
	struct sockaddr_storage offered[RDMA_ENDPOINTS_MAX], others[RDMA_ENDPOINTS_MAX];
	struct rdma *gone;
	struct rig rig;
	size_t count;

	rig_start(&rig, _i);
	count = rdma_endpoints(rig.accepting, NULL, offered, NULL);
	ck_assert_uint_eq(count, rig.endpoint_count);
	ck_assert_mem_eq(offered, rig.endpoints, count * sizeof(offered[0]));
	ck_assert_int_eq(rdma_new(&rig.host, &(struct rdma_settings){ .device = "" }, &gone, NULL),
			 0);
	ck_assert_uint_eq(rdma_endpoints(gone, NULL, others, NULL), count);
	rdma_free(gone);

	for (size_t i = 0; i < count; i++) {
		rig.endpoints[0] = others[i];
		rig.endpoints[1] = offered[i];
		rig.endpoint_count = 2;
		rig_link(&rig, &rig.pair, "peer");
		rig_exchange(&rig, &rig.pair);
		pair_close(&rig.pair);
	}
	rig_stop(&rig);
}
END_TEST

START_TEST(an_attempt_can_be_cancelled_at_any_step)
{
	bool finished = false;
	struct rig rig;

	rig_start(&rig, _i);
	for (int turns = 0; !finished; turns += 1 + turns / 16) {
		rig.tickets.connector[0]++;
		rig_expect(&rig, &rig.pair.acceptor, "peer", &rig.tickets);
		rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
		for (int i = 0; i < turns; i++)
			rig_turn(&rig);
		finished = rig.pair.acceptor.path != NULL;
		pair_close(&rig.pair);
		rig_until(&rig, !report_of(rig.dialling).queue_pairs);
	}
	rig_stop(&rig);
}
END_TEST

void add_path_tests(TCase *tests, int variants)
{
	const TTest *all[] = {
		frames_arrive_in_order_one_way_and_both_ways,
		a_frame_follows_the_writes_before_it,
		a_lone_message_costs_two_requests_and_one_doorbell,
		a_source_region_cannot_be_written,
		a_close_is_noticed_and_registrations_outlive_it,
		a_wrong_ticket_is_refused_and_a_right_one_works_once,
		every_endpoint_works_and_a_closed_port_is_passed_over,
		an_attempt_can_be_cancelled_at_any_step,
	};

	for (size_t i = 0; i < array_length(all); i++)
		tcase_add_loop_test(tests, all[i], 0, variants);
}

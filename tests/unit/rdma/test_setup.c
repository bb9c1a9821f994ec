/* Devices, endpoints and attempts. */
#include <errno.h>

#include "rdma/private_data.h"
#include "unit/rdma/fake_parts.h"
#include "unit/rdma/on_fake.h"

static void assert_cannot_start(struct rig *rig, const char *device, const char *words)
{
	struct cause cause;

	ck_assert_int_lt(rdma_new(&rig->host, &(struct rdma_settings){ .device = device },
				  &rig->dialling, &cause),
			 0);
	assert_says(&cause, words);
}

START_TEST(each_reason_not_to_start_has_its_remedy)
{
	struct rig rig;

	rig_init(&rig);
	assert_cannot_start(&rig, "", "no RDMA device; load its driver");
	fabric_start(&rig, ROCE);
	assert_cannot_start(&rig, "other0", "no RDMA device other0");
	fake.fail_call = 1;
	assert_cannot_start(&rig, "", "/dev/infiniband/");
	fake.memlock = (struct rlimit){ 64 * KIB, 512 * KIB };
	assert_cannot_start(&rig, "", "limit is 512 KiB");
	assert_cannot_start(&rig, "", "LimitMEMLOCK=");
	fake.devices[0].device.transport_type = IBV_TRANSPORT_UNSPECIFIED;
	assert_cannot_start(&rig, "", "no reliable connections");
	rig_stop(&rig);
}
END_TEST

START_TEST(endpoints_follow_the_devices_without_new_ids)
{
	struct sockaddr_storage preferred, found[RDMA_ENDPOINTS_MAX];
	struct fake_device *second;
	struct address first;
	struct cause cause;
	unsigned int ids;
	struct rig rig;

	rig_start(&rig, ROCE);
	address_to_socket(&(struct address){ .host = IN6ADDR_LOOPBACK_INIT }, &preferred);
	ck_assert_uint_eq(rdma_endpoints(rig.accepting, &preferred, found, NULL), 2);
	ids = fake.ids_created;
	ck_assert_uint_eq(rdma_endpoints(rig.accepting, &preferred, found, NULL), 2);
	ck_assert_uint_eq(fake.ids_created, ids);

	second = fake_add_device(&fake.devices[0].model);
	address_to_socket(&second->addresses[1], &preferred);
	ck_assert_uint_eq(rdma_endpoints(rig.accepting, &preferred, rig.endpoints, NULL), 4);
	ck_assert(address_from_socket(&first, &rig.endpoints[0]));
	ck_assert(address_same_host(&first, &second->addresses[1]));
	rig_link(&rig, &rig.pair, "peer");
	ck_assert_str_eq(report_of(rig.dialling).devices, "fake0,fake1");

	second->addresses[0].host.s6_addr[15] = 77;
	ids = fake.objects;
	ck_assert_uint_eq(rdma_endpoints(rig.accepting, NULL, found, NULL), 4);
	ck_assert_uint_eq(fake.objects, ids);
	fake.devices[0].port_down = second->port_down = true;
	ck_assert_uint_eq(rdma_endpoints(rig.accepting, NULL, found, &cause), 0);
	assert_says(&cause, "is down");
	rig_stop(&rig);
}
END_TEST

START_TEST(the_settings_choose_the_device_and_the_tos)
{
	struct rig rig;

	rig_init(&rig);
	fabric_start(&rig, ROCE);
	fake_add_device(&fake.devices[0].model);
	rig_add_nodes(&rig, &(struct rdma_settings){ .device = "fake1", .tos = 106 });
	ck_assert_uint_eq(rig.endpoint_count, 2);
	fake.tos = 0;
	rig_link(&rig, &rig.pair, "peer");
	ck_assert_uint_eq(fake.tos, 106);
	pair_close(&rig.pair);

	address_to_socket(&fake.devices[0].addresses[0], &rig.endpoints[0]);
	rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
	rig_settle(&rig);
	assert_says(&rig.pair.connector.cause, "the configuration names fake1");
	rig_stop(&rig);
}
END_TEST

START_TEST(an_unproven_acceptor_never_faces_registered_memory)
{
	struct rdma_tickets guessed;
	struct rig rig;

	rig_start(&rig, _i);
	guessed = rig.tickets;
	guessed.acceptor[0] ^= 1;
	rig_expect(&rig, &rig.pair.acceptor, "peer", &guessed);
	rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
	rig_settle(&rig);
	assert_says(&rig.pair.connector.cause, "did not show the peer's ticket");
	ck_assert_uint_eq(fake.exposures, 0);
	pair_close(&rig.pair);

	rig_link(&rig, &rig.pair, "peer");
	ck_assert_uint_eq(fake.exposures, 1);
	rig_stop(&rig);
}
END_TEST

START_TEST(an_offer_holds_only_unchanged_and_at_its_endpoint)
{
	struct private_data private_data = { .slots = 32,
					     .slot_bytes = 2048,
					     .write_max_bytes = MIB },
			    decoded;
	const unsigned char ticket[RDMA_TICKET_BYTES] = "a ticket";
	struct address here = { .port = 1 }, there = { .port = 2 };
	unsigned char bytes[PRIVATE_DATA_BYTES];

	private_data_encode(bytes, &private_data, ticket, &here);
	ck_assert_mem_eq(bytes, "RPCM\1\0\40\0\40\0\0\10\0\0\20\0", 16);
	ck_assert_int_eq(private_data_decode(bytes, &decoded, ticket, &here), 0);
	ck_assert_int_eq(private_data_decode(bytes, &decoded, ticket, &there), -EACCES);
	for (size_t i = 0; i < PRIVATE_DATA_BYTES; i++) {
		bytes[i] ^= 1;
		ck_assert_int_lt(private_data_decode(bytes, &decoded, ticket, &here), 0);
		bytes[i] ^= 1;
	}
	private_data.slot_bytes = 100;
	private_data_encode(bytes, &private_data, ticket, &here);
	ck_assert_int_eq(private_data_decode(bytes, &decoded, ticket, &here), -EPROTO);
}
END_TEST

START_TEST(silence_ends_both_attempts_by_their_timers)
{
	struct rig rig;

	rig_start(&rig, _i);
	fake.silent = true;
	rig_expect(&rig, &rig.pair.acceptor, "peer", &rig.tickets);
	rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
	rig_settle(&rig);
	ck_assert_int_eq(fire_timers(&rig), 2);
	assert_says(&rig.pair.acceptor.cause, "no RDMA connection came from peer");
	ck_assert(!rig.pair.connector.attempt_over);
	ck_assert_int_eq(fire_timers(&rig), 1);
	assert_says(&rig.pair.connector.cause, "no answer");
	fake_time_out_requests();
	rig_stop(&rig);
}
END_TEST

START_TEST(a_node_can_be_freed_while_a_request_hangs)
{
	struct rig rig;

	rig_start(&rig, IWARP);
	rig.jobs_held = true;
	rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
	rig_until(&rig, !list_empty(&rig.jobs));
	pair_close(&rig.pair);
	rdma_free(rig.dialling);
	rig.dialling = NULL;
	rig.jobs_held = false;
	rig_stop(&rig);
}
END_TEST

START_TEST(data_may_overtake_the_end_of_the_set_up)
{
	struct rig rig;

	rig_start(&rig, ROCE);
	fake.lose_confirm = true;
	rig_link(&rig, &rig.pair, "peer");
	rig_exchange(&rig, &rig.pair);
	ck_assert_uint_eq(fake.notifications, 1);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_first_send_that_is_overlooked_is_repeated)
{
	struct rig rig;

	rig_start(&rig, IWARP);
	fake.strand_first = true;
	rig_link(&rig, &rig.pair, "peer");
	rig_exchange(&rig, &rig.pair);
	ck_assert_int_eq(fire_timers(&rig), 0);
	rig_stop(&rig);
}
END_TEST

/* Runs the next request, and lets it be answered. The caller says when the job is over. */
static struct job *run_request(struct rig *rig)
{
	struct job *job;

	rig_until(rig, !list_empty(&rig->jobs));
	job = list_first(&rig->jobs, struct job, node);
	list_remove(&job->node);
	rig->in_job = true;
	job->run(job);
	rig->in_job = false;
	rig_settle(rig);
	return job;
}

START_TEST(an_acceptor_that_sends_first_gets_no_path)
{
	static const unsigned char no_credits[] = { 1, 0, 0, 0 };
	struct ibv_sge part = { (uintptr_t)no_credits, sizeof(no_credits), 0 };
	struct ibv_send_wr *bad, send = {
		.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE
	};
	struct fake_qp *acceptor;
	struct job *job;
	struct rig rig;

	rig_start(&rig, IWARP);
	rig.jobs_held = true;
	rig.endpoint_count = 1;
	rig_expect(&rig, &rig.pair.acceptor, "peer", &rig.tickets);
	rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
	job = run_request(&rig); /* the verify-only one */
	job->done(job);
	job = run_request(&rig);

	acceptor = container_of(fake.qps.previous, struct fake_qp, node);
	acceptor->must_wait = false;
	ck_assert_int_eq(ibv_post_send(&acceptor->qp, &send, &bad), 0);
	rig_settle(&rig);
	job->done(job);
	ck_assert_ptr_null(rig.pair.connector.path);
	assert_says(&rig.pair.connector.cause, "makes no sense");
	rig_stop(&rig);
}
END_TEST

/* Fails each call of a link's life in turn. The fixture finds what leaks. */
START_TEST(any_call_may_fail)
{
	bool reached = true;
	struct rig rig;

	rig_start(&rig, _i);
	for (int call = 1; reached; call++) {
		fake.fail_call = call;
		rig_expect(&rig, &rig.pair.acceptor, "peer", &rig.tickets);
		rig_dial(&rig, &rig.pair.connector, "peer", &rig.tickets);
		rig_settle(&rig);
		while (fire_timers(&rig))
			continue;
		ck_assert(rig.pair.connector.attempt_over && rig.pair.acceptor.attempt_over);
		reached = !fake.fail_call;
		fake.fail_call = 0;
		pair_close(&rig.pair);
		rig_settle(&rig);
		ck_assert_uint_eq(report_of(rig.dialling).link_bytes, 0);
		ck_assert_uint_eq(report_of(rig.accepting).link_bytes, 0);
	}
	rig_link(&rig, &rig.pair, "peer");
	rig_stop(&rig);
}
END_TEST

void add_setup_tests(TCase *tests)
{
	tcase_add_test(tests, each_reason_not_to_start_has_its_remedy);
	tcase_add_test(tests, endpoints_follow_the_devices_without_new_ids);
	tcase_add_test(tests, the_settings_choose_the_device_and_the_tos);
	tcase_add_loop_test(tests, an_unproven_acceptor_never_faces_registered_memory, 0, VARIANTS);
	tcase_add_test(tests, an_offer_holds_only_unchanged_and_at_its_endpoint);
	tcase_add_loop_test(tests, silence_ends_both_attempts_by_their_timers, 0, VARIANTS);
	tcase_add_test(tests, a_node_can_be_freed_while_a_request_hangs);
	tcase_add_test(tests, data_may_overtake_the_end_of_the_set_up);
	tcase_add_test(tests, a_first_send_that_is_overlooked_is_repeated);
	tcase_add_test(tests, an_acceptor_that_sends_first_gets_no_path);
	tcase_add_loop_test(tests, any_call_may_fail, 0, VARIANTS);
}

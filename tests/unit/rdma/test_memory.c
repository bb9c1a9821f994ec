/* Registrations, domains and the memlock limit. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "unit/rdma/on_fake.h"

START_TEST(small_regions_register_at_once_and_large_ones_in_a_job)
{
	struct region small, large;
	unsigned int tried;
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	region_init(&small, REGION_SOURCE, 256 * KIB);
	region_init(&large, REGION_SOURCE, 512 * KIB);
	tried = fake.registrations_tried;
	for (int i = 0; i < 3; i++) {
		ck_assert_int_eq(end_pin(&rig.pair.connector, &small), 0);
		ck_assert_int_eq(end_pin(&rig.pair.connector, &large), -EINPROGRESS);
	}
	ck_assert_uint_eq(report_of(rig.dialling).pinned_bytes, 768 * KIB);
	rig_pin(&rig, &rig.pair.connector, &large);
	ck_assert_uint_eq(fake.registrations_tried, tried + 2);
	region_fini(&rig, rig.dialling, &small);
	region_fini(&rig, rig.dialling, &large);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_region_may_go_before_its_registration_has_run)
{
	struct region region, copy;
	unsigned int objects;
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	rig_settle(&rig);
	objects = fake.objects;
	region_init(&region, REGION_RECEIVE, MIB);
	ck_assert_int_eq(end_pin(&rig.pair.acceptor, &region), -EINPROGRESS);
	rdma_unpin(rig.accepting, &region);
	copy = region;
	memset(&region, 0xff, sizeof(region));
	/* Two jobs, both queued by now: a third, submitted later, would find the region free. */
	ck_assert_ptr_eq(rig.jobs.next->next, rig.jobs.previous);
	rig_settle(&rig);
	ck_assert_uint_eq(fake.objects, objects);
	munmap(copy.base, copy.length);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_failed_registration_is_remembered_for_a_while)
{
	struct region region;
	unsigned int tried;
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	rig_settle(&rig);
	region_init(&region, REGION_RECEIVE, _i ? MIB : 4096);
	tried = fake.registrations_tried;
	fake.fail_call = 1;
	rig_until(&rig, end_pin(&rig.pair.acceptor, &region) != -EINPROGRESS);
	rig.host.now_ns += NS_PER_S;
	ck_assert_int_eq(end_pin(&rig.pair.acceptor, &region), -ENOMEM);
	ck_assert_uint_eq(fake.registrations_tried, tried + 1);
	ck_assert_uint_eq(report_of(rig.accepting).pinned_bytes, 0);
	rig.host.now_ns += 60 * NS_PER_S;
	rig_pin(&rig, &rig.pair.acceptor, &region);
	region_fini(&rig, rig.accepting, &region);
	rig_stop(&rig);
}
END_TEST

/* Returns how many of @pairs it used, with the one that was refused. */
static size_t link_until_refused(struct rig *rig, struct pair *pairs, size_t count)
{
	size_t used = 0;

	do {
		rig_expect(rig, &pairs[used].acceptor, "more", &rig->tickets);
		rig_dial(rig, &pairs[used].connector, "more", &rig->tickets);
		rig_settle(rig);
	} while (pairs[used++].connector.path && used < count);
	assert_says(&pairs[used - 1].connector.cause, "no room for another RDMA link");
	return used;
}

START_TEST(regions_leave_room_for_links_under_the_default_limit)
{
	struct region regions[32];
	struct pair more[16];
	size_t pinned = 0, links;
	uint64_t used, limit;
	struct rig rig;

	fake.memlock = (struct rlimit){ 64 * KIB, 8 * MIB };
	rig_start_linked(&rig, ROCE);
	ck_assert_uint_eq(fake.memlock.rlim_cur, 8 * MIB);
	for (size_t i = 0; i < array_length(regions); i++) {
		region_init(&regions[i], REGION_RECEIVE, 256 * KIB);
		pinned += end_pin(&rig.pair.connector, &regions[i]) == 0;
	}
	rig.pair.connector.path->ops->pin_budget(rig.pair.connector.path, &used, &limit);
	ck_assert(used == pinned * 256 * KIB && used >= 6 * MIB && limit - used < 256 * KIB);

	links = link_until_refused(&rig, more, array_length(more));
	ck_assert_uint_gt(links, 5);
	while (links)
		pair_close(&more[--links]);

	region_fini(&rig, rig.dialling, &regions[0]);
	ck_assert_int_eq(end_pin(&rig.pair.connector, &regions[pinned]), 0);
	for (size_t i = 1; i < array_length(regions); i++)
		region_fini(&rig, rig.dialling, &regions[i]);
	rig_stop(&rig);
}
END_TEST

/* A link is of no use if no channel on it can have a ring. */
START_TEST(links_leave_room_for_regions_under_any_limit)
{
	const uint64_t limit_bytes = (1 + (uint64_t)_i) * MIB;
	struct pair more[64];
	struct region region;
	size_t links;
	struct rig rig;

	fake.memlock = (struct rlimit){ limit_bytes, limit_bytes };
	rig_start_linked(&rig, _i % VARIANTS);
	links = link_until_refused(&rig, more, array_length(more));
	region_init(&region, REGION_RECEIVE, limit_bytes / 4);
	rig_pin(&rig, &rig.pair.connector, &region);
	region_fini(&rig, rig.dialling, &region);
	while (links)
		pair_close(&more[--links]);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_limit_that_the_device_waives_does_not_count)
{
	struct rig rig;

	fake.memlock = (struct rlimit){ 64 * KIB, 64 * KIB };
	fake.memlock_waived = true;
	rig_start_linked(&rig, ROCE);
	ck_assert_uint_eq(report_of(rig.dialling).pin_limit_bytes, UINT64_MAX);
	ck_assert_uint_eq(fake.memlock.rlim_cur, 64 * KIB);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_domain_per_peer_keeps_one_peer_from_the_keys_of_another)
{
	struct region source, target;
	struct region_key key;
	struct pair other;
	struct rig rig;

	rig_init(&rig);
	fabric_start(&rig, _i);
	rig_add_nodes(&rig, &(struct rdma_settings){ .device = "", .domain_per_peer = true });
	rig_link(&rig, &rig.pair, "peer");
	rig_link(&rig, &other, "other");
	region_init(&source, REGION_SOURCE, 4096);
	region_init(&target, REGION_RECEIVE, 4096);
	key = rig_pin(&rig, &rig.pair.acceptor, &target);
	rig_pin(&rig, &rig.pair.connector, &source);
	rig_pin(&rig, &other.connector, &source);
	ck_assert_uint_eq(report_of(rig.dialling).regions, 2);

	end_write(&other.connector, &source, key, 0, 4096);
	end_flush(&other.connector);
	rig_settle(&rig);
	assert_says(&other.connector.cause, "remote access error");
	pair_close(&other);
	rig_settle(&rig);
	ck_assert_uint_eq(report_of(rig.dialling).regions, 1);
	ck_assert_uint_eq(report_of(rig.dialling).domains, 1);

	end_write(&rig.pair.connector, &source, key, 0, 4096);
	rig_exchange(&rig, &rig.pair);
	ck_assert_mem_eq(source.base, target.base, 4096);
	region_fini(&rig, rig.dialling, &source);
	region_fini(&rig, rig.accepting, &target);
	rig_stop(&rig);
}
END_TEST

START_TEST(a_region_outlives_the_domains_of_its_peers_in_any_order)
{
	static const char *const names[] = { "first", "second", "third" };
	struct pair peers[array_length(names)];
	struct region region;
	struct rig rig;

	rig_init(&rig);
	fabric_start(&rig, ROCE);
	rig_add_nodes(&rig, &(struct rdma_settings){ .device = "", .domain_per_peer = true });
	region_init(&region, REGION_SOURCE, 4096);
	for (size_t i = 0; i < array_length(peers); i++) {
		rig_link(&rig, &peers[i], names[i]);
		rig_pin(&rig, &peers[i].connector, &region);
	}
	pair_close(&peers[_i]);
	rig_settle(&rig);
	ck_assert_uint_eq(report_of(rig.dialling).regions, 2);
	rig_link(&rig, &peers[_i], "again");
	for (size_t i = 0; i < array_length(peers); i++)
		rig_pin(&rig, &peers[i].connector, &region);
	ck_assert_uint_eq(report_of(rig.dialling).regions, 3);
	for (size_t i = 0; i < array_length(peers); i++)
		pair_close(&peers[i]);
	rig_settle(&rig);
	region_fini(&rig, rig.dialling, &region);
	rig_stop(&rig);
}
END_TEST

static unsigned int jobs_of_callback, most_jobs_of_callback;

static void begin_callback(struct host *host, bool descriptor_ready)
{
	(void)host;
	(void)descriptor_ready;
	jobs_of_callback = 0;
}

static void count_job(struct host *host, enum job_lane lane, struct job *job)
{
	(void)lane;
	list_append(&container_of(host, struct rig, host)->jobs, &job->node);
	most_jobs_of_callback = max_u64(most_jobs_of_callback, ++jobs_of_callback);
}

START_TEST(a_lost_peers_registrations_go_a_few_at_a_time)
{
	static struct region regions[300];
	struct rig rig;

	rig_init(&rig);
	fabric_start(&rig, ROCE);
	rig_add_nodes(&rig, &(struct rdma_settings){ .device = "", .domain_per_peer = true });
	rig_link(&rig, &rig.pair, "peer");
	for (size_t i = 0; i < array_length(regions); i++) {
		region_init(&regions[i], REGION_SOURCE, 4096);
		rig_pin(&rig, &rig.pair.connector, &regions[i]);
	}
	rig.host.before_callback = begin_callback;
	rig.host.submit = count_job;
	pair_close(&rig.pair);
	rig_until(&rig, !report_of(rig.dialling).domains);
	ck_assert_uint_le(most_jobs_of_callback, 64);
	ck_assert_uint_eq(report_of(rig.dialling).regions, 0);
	for (size_t i = 0; i < array_length(regions); i++)
		region_fini(&rig, rig.dialling, &regions[i]);
	rig_stop(&rig);
}
END_TEST

START_TEST(optional_regions_leave_a_quarter_of_the_limit)
{
	struct region buffer, more, floor;
	struct rig rig;

	fake.memlock = (struct rlimit){ 8 * MIB, 8 * MIB };
	rig_start_linked(&rig, ROCE);
	region_init(&buffer, REGION_RECEIVE, 4 * MIB);
	region_init(&more, REGION_RECEIVE, 2 * MIB);
	region_init(&floor, REGION_RECEIVE, 2 * MIB);
	buffer.optional = more.optional = true;
	rig_pin(&rig, &rig.pair.connector, &buffer);
	ck_assert_int_eq(end_pin(&rig.pair.connector, &more), -ENOMEM);
	rig_pin(&rig, &rig.pair.connector, &floor);
	region_fini(&rig, rig.dialling, &buffer);
	region_fini(&rig, rig.dialling, &more);
	region_fini(&rig, rig.dialling, &floor);
	rig_stop(&rig);
}
END_TEST

START_TEST(freeing_a_node_frees_the_registrations_that_remain)
{
	struct region region;
	struct rig rig;

	rig_start_linked(&rig, ROCE);
	region_init(&region, REGION_SOURCE, 4096);
	rig_pin(&rig, &rig.pair.connector, &region);
	pair_close(&rig.pair);
	rdma_free(rig.dialling);
	rig.dialling = NULL;
	ck_assert(list_empty(&fake.mrs));
	munmap(region.base, region.length);
	rig_stop(&rig);
}
END_TEST

void add_memory_tests(TCase *tests)
{
	tcase_add_test(tests, small_regions_register_at_once_and_large_ones_in_a_job);
	tcase_add_test(tests, a_lost_peers_registrations_go_a_few_at_a_time);
	tcase_add_test(tests, a_region_may_go_before_its_registration_has_run);
	tcase_add_loop_test(tests, a_failed_registration_is_remembered_for_a_while, 0, 2);
	tcase_add_test(tests, regions_leave_room_for_links_under_the_default_limit);
	tcase_add_loop_test(tests, links_leave_room_for_regions_under_any_limit, 0, 8);
	tcase_add_test(tests, a_limit_that_the_device_waives_does_not_count);
	tcase_add_loop_test(tests, a_domain_per_peer_keeps_one_peer_from_the_keys_of_another, 0,
			    VARIANTS);
	tcase_add_loop_test(tests, a_region_outlives_the_domains_of_its_peers_in_any_order, 0, 3);
	tcase_add_test(tests, optional_regions_leave_a_quarter_of_the_limit);
	tcase_add_test(tests, freeing_a_node_frees_the_registrations_that_remain);
}

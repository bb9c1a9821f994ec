#include <sys/stat.h>
#include <unistd.h>

#include "engine/locals.h"
#include "internal/local.h"
#include "unit/unit.h"

static struct store store;
static struct locals locals;
static struct local *local;
static struct list jobs;

static void submit(struct host *host, enum job_lane lane, struct job *job)
{
	(void)host;
	ck_assert_int_eq(lane, job == &local->close ? JOB_CLOSE : JOB_LOCAL);
	list_init(&job->node);
	list_append(&jobs, &job->node);
}

/* Every job counts as started. */
static bool withdraw(struct host *host, enum job_lane lane, struct job *job)
{
	(void)host;
	(void)lane;
	(void)job;
	return false;
}

static void work(void)
{
	while (!list_empty(&jobs)) {
		struct job *job = list_first(&jobs, struct job, node);

		list_remove(&job->node);
		job->run(job);
		job->done(job);
	}
}

static void start(void)
{
	static struct host host = { .submit = submit, .withdraw = withdraw };
	struct cause cause;
	void *file;

	list_init(&jobs);
	locals_init(&locals, &host, &store);
	ck_assert_int_eq(local_create(&locals, 1, 0, 0, 0, &file, &cause), 0);
	local = file;
}

static void stop(void)
{
	local_release(&locals, 1, local);
	work();
}

static long long blocks(void)
{
	struct stat status;

	ck_assert_int_eq(fstat(local->fd, &status), 0);
	return status.st_blocks;
}

static void put(uint64_t value, size_t offset)
{
	ck_assert_int_eq(pwrite(local->fd, &value, sizeof(value), (off_t)offset), sizeof(value));
}

static bool reclaim(void)
{
	return local_reclaim(&locals, local, false);
}

START_TEST(holes_are_punched_off_the_loop)
{
	long long idle = blocks();

	put(1, RP_LOCAL_LARGE_MAX_BYTES);
	ck_assert(!reclaim());
	ck_assert(!reclaim());
	ck_assert_int_gt(blocks(), idle);
	work();
	ck_assert_int_eq(blocks(), idle);
	ck_assert(reclaim());
}
END_TEST

START_TEST(a_reclaim_that_met_a_writer_is_repeated)
{
	put(RP_HEAD_WRITING, offsetof(struct rp_local_file, sides[0].claim));
	ck_assert(!reclaim());
	work();
	ck_assert(!reclaim());
}
END_TEST

START_TEST(traffic_outdates_a_reclaim)
{
	ck_assert(!reclaim());
	work();
	put(RP_STREAM_ORIGIN + MIB, offsetof(struct rp_local_file, sides[1].stream.head));
	ck_assert(!reclaim());
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, stop);
	tcase_add_test(tests, holes_are_punched_off_the_loop);
	tcase_add_test(tests, a_reclaim_that_met_a_writer_is_repeated);
	tcase_add_test(tests, traffic_outdates_a_reclaim);
}

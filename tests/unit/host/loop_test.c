/* The loop, its workers, and the memory that they handle. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "engine/loop.h"
#include "engine/regions.h"
#include "shm/pages.h"
#include "unit/unit.h"

#define PAUSE_NS (200 * NS_PER_MS)

struct rig {
	struct loop loop;
	struct log log;
	uint64_t deadline_ns, fired_ns;
	unsigned int arms;
};

static void rig_set_time(void *context, uint64_t now_ns)
{
	ck_assert_uint_eq(((struct rig *)context)->log.now_ns, now_ns);
}

static bool rig_poll(void *context)
{
	struct rig *rig = context;

	if (rig->loop.host.now_ns >= rig->deadline_ns)
		loop_leave(&rig->loop);
	return false;
}

static bool rig_arm(void *context)
{
	((struct rig *)context)->arms++;
	return true;
}

static bool rig_arm_too_late(void *context)
{
	((struct rig *)context)->deadline_ns = 1;
	return rig_arm(context);
}

static uint64_t rig_deadline_ns(void *context)
{
	return ((struct rig *)context)->deadline_ns;
}

static void rig_init(struct rig *rig)
{
	static const struct loop_ops ops = { rig_set_time, rig_poll, rig_arm, rig_deadline_ns,
					     NULL };

	*rig = (struct rig){ .deadline_ns = UINT64_MAX };
	ck_assert_int_eq(loop_init(&rig->loop, &rig->log, &ops, rig, NULL), 0);
}

static void rig_run_for(struct rig *rig, uint64_t ns)
{
	rig->deadline_ns = rig->loop.host.now_ns + ns;
	loop_run(&rig->loop);
}

START_TEST(an_idle_loop_sleeps_until_its_deadline)
{
	struct rig rig;

	rig_init(&rig);
	rig_run_for(&rig, PAUSE_NS);
	ck_assert_uint_le(rig.arms, 2);
	loop_fini(&rig.loop);
}
END_TEST

START_TEST(busy_polling_never_arms)
{
	struct rig rig;

	rig_init(&rig);
	rig.loop.busy_poll = true;
	rig_run_for(&rig, 5 * NS_PER_MS);
	ck_assert_uint_eq(rig.arms, 0);
	loop_fini(&rig.loop);
}
END_TEST

static void on_event(evutil_socket_t fd, short what, void *context)
{
	struct rig *rig = context;

	(void)fd;
	(void)what;
	rig->fired_ns = rig->loop.host.now_ns;
	loop_leave(&rig->loop);
}

/* The first is woken by a timer, and the second by a descriptor. */
START_TEST(a_callback_after_a_sleep_sees_the_new_time)
{
	const struct itimerspec alarm = { .it_value.tv_nsec = PAUSE_NS };
	const struct timeval pause = { .tv_usec = PAUSE_NS / NS_PER_US };
	int fd = timerfd_create(CLOCK_MONOTONIC, 0);
	struct host_event event;
	uint64_t start_ns;
	struct rig rig;

	rig_init(&rig);
	start_ns = rig.loop.host.now_ns;
	host_event_init(&event, &rig.loop.host, fd, EV_READ, on_event, &rig);
	if (_i)
		ck_assert_int_eq(timerfd_settime(fd, 0, &alarm, NULL), 0);
	ck_assert_int_eq(event_add(&event.event, _i ? NULL : &pause), 0);
	loop_run(&rig.loop);
	ck_assert_uint_ge(rig.fired_ns - start_ns, PAUSE_NS - NS_PER_US);
	ck_assert_uint_le(rig.arms, 1);
	loop_fini(&rig.loop);
	close(fd);
}
END_TEST

START_TEST(a_deadline_that_has_passed_prevents_the_sleep)
{
	static const struct loop_ops ops = { rig_set_time, rig_poll, rig_arm_too_late,
					     rig_deadline_ns, NULL };
	struct rig rig;

	rig_init(&rig);
	rig.loop.ops = &ops;
	loop_run(&rig.loop);
	ck_assert_uint_eq(rig.arms, 1);
	loop_fini(&rig.loop);
}
END_TEST

struct source {
	struct poller poller;
	struct rig *rig;
	unsigned int work, late_work;
};

static bool source_poll(struct poller *poller)
{
	struct source *source = container_of(poller, struct source, poller);

	return source->work && source->work--;
}

static bool source_arm(struct poller *poller)
{
	struct source *source = container_of(poller, struct source, poller);

	ck_assert_uint_eq(source->work, 0);
	source->work = source->late_work;
	source->late_work = 0;
	if (!source->work)
		source->rig->deadline_ns = 0;
	return !source->work;
}

/* The first is armed before a sleep, and the second for having been quiet. */
START_TEST(a_poller_stays_until_it_agrees_to_be_armed)
{
	struct rig rig;
	struct source source = {
		{ .poll = source_poll, .arm = source_arm }, &rig, _i ? 0 : 100, 5
	};

	rig_init(&rig);
	list_init(&source.poller.node);
	list_append(&rig.loop.host.pollers, &source.poller.node);
	loop_run(&rig.loop);
	ck_assert_uint_eq(source.work + source.late_work, 0);
	ck_assert(list_empty(&rig.loop.host.pollers));
	loop_fini(&rig.loop);
}
END_TEST

struct counted_job {
	struct job job;
	struct rig *rig;
	unsigned int *counter, rank;
};

static void counted_job_run(struct job *job)
{
	struct counted_job *counted = container_of(job, struct counted_job, job);

	counted->rank = (*counted->counter)++;
}

static void job_hang(struct job *job)
{
	(void)job;
	for (;;)
		pause();
}

static void counted_job_done(struct job *job)
{
	loop_leave(&container_of(job, struct counted_job, job)->rig->loop);
}

START_TEST(memory_jobs_run_in_order)
{
	struct counted_job jobs[500];
	unsigned int counter = 0;
	struct rig rig;

	rig_init(&rig);
	for (size_t i = 0; i < array_length(jobs); i++) {
		jobs[i] = (struct counted_job){
			{ .run = counted_job_run, .done = counted_job_done }, &rig, &counter, 0
		};
		rig.loop.host.submit(&rig.loop.host, JOB_MEMORY, &jobs[i].job);
	}
	loop_fini(&rig.loop);
	for (size_t i = 0; i < array_length(jobs); i++)
		ck_assert_uint_eq(jobs[i].rank, i);
}
END_TEST

START_TEST(hung_lookups_hold_up_neither_others_nor_the_end)
{
	static struct job hung[8];
	unsigned int counter = 0;
	struct rig rig;
	struct counted_job counted = {
		{ .run = counted_job_run, .done = counted_job_done }, &rig, &counter, 0
	};

	rig_init(&rig);
	for (size_t i = 0; i < array_length(hung); i++) {
		hung[i].run = job_hang;
		rig.loop.host.submit(&rig.loop.host, JOB_LOOKUP, &hung[i]);
	}
	rig.loop.host.submit(&rig.loop.host, JOB_LOOKUP, &counted.job);
	loop_run(&rig.loop);
	ck_assert_uint_eq(counter, 1);
	loop_fini(&rig.loop);
}
END_TEST

/* Stays in its first piece until its gate opens, and then asks for @pieces - 1 more. */
struct gated_job {
	struct job job;
	struct rig *rig;
	_Atomic bool open, done;
	_Atomic unsigned int runs;
	unsigned int pieces;
};

static void gated_job_run(struct job *job)
{
	struct gated_job *gated = container_of(job, struct gated_job, job);

	job->again = ++gated->runs < gated->pieces;
	while (!gated->open)
		usleep(100);
}

static void gated_job_done(struct job *job)
{
	struct gated_job *gated = container_of(job, struct gated_job, job);

	gated->done = true;
	loop_leave(&gated->rig->loop);
}

static void gated_submit(struct rig *rig, struct gated_job *gated, uint32_t uid, bool open,
			 unsigned int pieces)
{
	*gated = (struct gated_job){
		.job = { .run = gated_job_run, .done = gated_job_done, .uid = uid },
		.rig = rig,
		.open = open,
		.pieces = pieces,
	};
	rig->loop.host.submit(&rig->loop.host, JOB_MEMORY, &gated->job);
}

static bool gated_withdraw(struct gated_job *gated)
{
	struct host *host = &gated->rig->loop.host;

	return host->withdraw(host, JOB_MEMORY, &gated->job);
}

START_TEST(a_job_that_blocks_holds_up_its_own_user_alone)
{
	struct gated_job blocked, behind, other;
	struct rig rig;

	rig_init(&rig);
	gated_submit(&rig, &blocked, 1, false, 1);
	gated_submit(&rig, &behind, 1, true, 1);
	gated_submit(&rig, &other, 2, true, 3);
	loop_run(&rig.loop);
	ck_assert(other.done && other.runs == 3 && !behind.runs);
	blocked.open = true;
	loop_fini(&rig.loop);
	ck_assert(blocked.done && behind.done);
}
END_TEST

/* No thread is left for the last user, unless the others give way between their pieces. */
START_TEST(endless_jobs_of_more_users_than_threads_leave_a_turn_for_another)
{
	struct gated_job endless[80], other;
	struct rig rig;

	rig_init(&rig);
	for (uint32_t i = 0; i < array_length(endless); i++)
		gated_submit(&rig, &endless[i], i + 1, false, UINT_MAX);
	gated_submit(&rig, &other, 0, true, 1);
	ck_assert_uint_eq(other.runs + endless[array_length(endless) - 1].runs, 0);
	for (size_t i = 0; i < array_length(endless); i++)
		endless[i].open = true;
	loop_run(&rig.loop);
	ck_assert(other.done);
	for (size_t i = 0; i < array_length(endless); i++)
		gated_withdraw(&endless[i]);
	loop_fini(&rig.loop);
}
END_TEST

START_TEST(a_job_that_is_withdrawn_runs_no_further_piece)
{
	struct gated_job started, waiting, last;
	struct rig rig;

	rig_init(&rig);
	gated_submit(&rig, &started, 1, false, 5);
	gated_submit(&rig, &waiting, 1, true, 1);
	gated_submit(&rig, &last, 1, true, 1);
	while (!started.runs)
		usleep(100);
	ck_assert(!gated_withdraw(&started) && gated_withdraw(&waiting));
	started.open = true;
	loop_fini(&rig.loop);
	ck_assert(started.done && started.runs == 1 && last.done);
	ck_assert(!waiting.done && !waiting.runs);
}
END_TEST

static uint64_t resident_bytes(const struct arena *arena)
{
	struct stat status;

	ck_assert_int_eq(fstat(arena->fd, &status), 0);
	return (uint64_t)status.st_blocks * 512;
}

static void mark_released(struct region *region)
{
	region->pins = region;
}

START_TEST(a_region_gets_memory_and_gives_back_all_but_what_is_kept)
{
	const uint64_t offset = RP_RECEIVE_AREA + 8 * MIB, kept = 64 * KIB;
	struct region region = { .length = 4 * MIB };
	struct regions regions;
	struct arena arena;
	uint64_t before;
	struct rig rig;

	rig_init(&rig);
	regions_init(&regions, &rig.loop.host, NULL, false, mark_released);
	regions.strict = _i;
	ck_assert_int_eq(arena_create(&arena), 0);
	before = resident_bytes(&arena);

	ck_assert_int_eq(region_map(&regions, &arena, &region, offset, true), 0);
	workers_drain(rig.loop.workers);
	ck_assert_uint_eq(resident_bytes(&arena), before + region.length);
	memset(region.base, 'x', region.length);

	region_release(&regions, &arena, &region, offset, MIB, kept);
	ck_assert_ptr_null(region.pins);
	workers_drain(rig.loop.workers);
	ck_assert_ptr_nonnull(region.pins);
	ck_assert_uint_eq(resident_bytes(&arena), before + kept);
	ck_assert_int_eq(((char *)region.base)[MIB + kept - 1], 'x');

	region_release(&regions, &arena, &region, offset, 0, 0);
	loop_fini(&rig.loop);
	ck_assert_uint_eq(resident_bytes(&arena), before);
	ck_assert(list_empty(&arena.mappings));
	arena_fini(&arena);
}
END_TEST

START_TEST(a_region_that_goes_while_it_is_being_filled_leaves_no_page)
{
	struct region region = { .length = RP_CHUNK_MAX_BYTES };
	struct regions regions;
	struct arena arena;
	uint64_t before;
	struct rig rig;

	rig_init(&rig);
	regions_init(&regions, &rig.loop.host, NULL, false, mark_released);
	ck_assert_int_eq(arena_create(&arena), 0);
	before = resident_bytes(&arena);
	ck_assert_int_eq(region_map(&regions, &arena, &region, RP_RECEIVE_AREA, true), 0);
	while (resident_bytes(&arena) < before + (uint64_t)_i * MIB)
		sched_yield();
	region_release(&regions, &arena, &region, RP_RECEIVE_AREA, 0, 0);
	loop_fini(&rig.loop);
	ck_assert_ptr_nonnull(region.pins);
	ck_assert_uint_eq(resident_bytes(&arena), before);
	arena_fini(&arena);
}
END_TEST

START_TEST(without_overcommit_a_buffer_is_filled_off_the_loop_and_awaited)
{
	struct region region = { .length = 4 * MIB, .fill_is_awaited = true };
	struct regions regions;
	struct arena arena;
	struct rig rig;

	rig_init(&rig);
	regions_init(&regions, &rig.loop.host, NULL, false, mark_released);
	regions.strict = true;
	ck_assert_int_eq(arena_create(&arena), 0);
	ck_assert_int_eq(region_map(&regions, &arena, &region, RP_RECEIVE_AREA, true), 0);
	ck_assert_int_eq(region.fill_result, -EINPROGRESS);
	loop_fini(&rig.loop);
	ck_assert_int_eq(region.fill_result, 0);
	ck_assert_uint_ge(resident_bytes(&arena), region.length);
	arena_fini(&arena);
}
END_TEST

/* Linux before 5.14 cannot populate with madvise(), and fallocate() waits for the file's lock. */
static void act_as_an_old_kernel_with_locked_files(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDEADLK),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { .len = array_length(filter), .filter = filter };

	ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	ck_assert_int_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

START_TEST(an_old_kernel_fills_a_ring_without_the_lock_of_its_file)
{
	struct region region = { .length = MIB };
	struct regions regions;
	struct arena arena;
	uint64_t before;
	struct rig rig;
	char byte = 0;

	ck_assert_int_eq(arena_create(&arena), 0);
	before = resident_bytes(&arena);
	ck_assert_int_eq(pwrite(arena.fd, "x", 1, RP_RECEIVE_AREA), 1);
	act_as_an_old_kernel_with_locked_files();
	rig_init(&rig);
	regions_init(&regions, &rig.loop.host, NULL, false, mark_released);
	regions.strict = _i;
	ck_assert_int_eq(region_map(&regions, &arena, &region, RP_RECEIVE_AREA, true), 0);
	loop_fini(&rig.loop);
	ck_assert_uint_ge(resident_bytes(&arena), before + region.length);
	/* The app may write while a worker fills. */
	ck_assert_int_eq(pread(arena.fd, &byte, 1, RP_RECEIVE_AREA), 1);
	ck_assert_int_eq(byte, 'x');
	arena_fini(&arena);
}
END_TEST

START_TEST(an_old_kernel_gives_an_error_for_a_page_that_cannot_be_had)
{
	int empty = memfd_create("empty", 0);
	void *beyond_the_end = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, empty, 0);

	ck_assert_ptr_ne(beyond_the_end, MAP_FAILED);
	act_as_an_old_kernel_with_locked_files();
	ck_assert_int_eq(pages_fault_in(beyond_the_end, MIB), -ENOMEM);
	close(empty);
}
END_TEST

START_TEST(an_arena_is_sealed_and_maps_only_what_a_chunk_can_be)
{
	const struct placement anywhere = { .numa_node = -1 };
	struct arena arena;
	void *base;

	ck_assert_int_eq(arena_create(&arena), 0);
	ck_assert_int_eq(fcntl(arena.fd, F_GET_SEALS), F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
	ck_assert_int_eq(arena_map(&arena, 0, MIB, &anywhere, &base), -EINVAL);
	ck_assert_int_eq(arena_map(&arena, RP_ARENA_BYTES, MIB, &anywhere, &base), -EINVAL);
	ck_assert_int_eq(arena_map(&arena, RP_RECEIVE_AREA - MIB, 2 * MIB, &anywhere, &base),
			 -EINVAL);
	arena_fini(&arena);
	ck_assert_int_eq(arena_open(&arena, memfd_create("short", 0)), -EBADMSG);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, an_idle_loop_sleeps_until_its_deadline);
	tcase_add_test(tests, busy_polling_never_arms);
	tcase_add_loop_test(tests, a_callback_after_a_sleep_sees_the_new_time, 0, 2);
	tcase_add_test(tests, a_deadline_that_has_passed_prevents_the_sleep);
	tcase_add_loop_test(tests, a_poller_stays_until_it_agrees_to_be_armed, 0, 2);
	tcase_add_test(tests, memory_jobs_run_in_order);
	tcase_add_test(tests, a_job_that_blocks_holds_up_its_own_user_alone);
	tcase_add_test(tests, endless_jobs_of_more_users_than_threads_leave_a_turn_for_another);
	tcase_add_test(tests, a_job_that_is_withdrawn_runs_no_further_piece);
	tcase_add_loop_test(tests, a_region_that_goes_while_it_is_being_filled_leaves_no_page, 0,
			    4);
	tcase_add_test(tests, hung_lookups_hold_up_neither_others_nor_the_end);
	tcase_add_loop_test(tests, a_region_gets_memory_and_gives_back_all_but_what_is_kept, 0, 2);
	tcase_add_test(tests, without_overcommit_a_buffer_is_filled_off_the_loop_and_awaited);
	tcase_add_loop_test(tests, an_old_kernel_fills_a_ring_without_the_lock_of_its_file, 0, 2);
	tcase_add_test(tests, an_old_kernel_gives_an_error_for_a_page_that_cannot_be_had);
	tcase_add_test(tests, an_arena_is_sealed_and_maps_only_what_a_chunk_can_be);
}

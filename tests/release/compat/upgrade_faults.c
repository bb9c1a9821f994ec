/* The new daemon takes over from a released one that had no chance to tidy up. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "release/compat/scene.h"
#include "release/compat/traffic.h"

/* No node gives the other up, however long a test holds it still. */
#define SETTINGS SCENE_SETTINGS "peer_timeout_s: 300\n"
#define STOPS_MAX 10000

/* PTRACE_GET_SYSCALL_INFO and the start of what it gives, which glibc 2.28 does not declare. */
#define GET_SYSCALL_INFO 0x420e
#define SYSCALL_ENTRY 1
struct syscall_info {
	uint8_t op;
	uint32_t architecture;
	uint64_t instruction, stack, number;
};

static void kill_into_new(struct daemon *daemon, const char *before)
{
	daemon_install(daemon, NEW);
	daemon_kill(daemon);
	expect_successor(daemon, before);
}

TEST(a_kill_under_traffic_serves_as_an_upgrade, ON_LINKS)
{
	struct daemon *nodes[] = { rig->a, rig->b };
	struct traffic traffic;
	struct cast *cast;

	nodes_start(rig, RELEASED, RELEASED, SETTINGS);
	cast = cast_begin(rig->b, rig->a, NULL);
	traffic_start(&traffic, rig->a, rig->b);
	for (size_t i = 0; i < array_length(nodes); i++) {
		kill_into_new(nodes[i], incarnation(nodes[i]));
		traffic_await_progress(&traffic);
	}
	traffic_finish(&traffic);
	cast_end(cast);
	await_empty(rig->a);
	await_empty(rig->b);
}

TEST(what_the_peer_never_heard_is_sent_again, ON_LINKS)
{
	struct pair full, closed, aborted;
	struct rp_channel *opening;
	const char *before;
	uint32_t count;

	nodes_start(rig, RELEASED, RELEASED, SETTINGS);
	before = incarnation(rig->b);
	full = pair_open(rig);
	closed = pair_another(&full);
	aborted = pair_another(&full);
	freeze(daemon_worker(rig->b));
	count = fill(full.near, 700, MOMENT_MS);
	send_series(closed.near, 3, 100);
	rp_close(closed.near);
	rp_abort(aborted.near);
	opening =
		must_open(full.near_client, full.address, CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));
	send_numbered(opening, 1, 100);

	daemon_upgrade(rig->a);
	kill_into_new(rig->b, before);

	expect_series(full.far, count, 700);
	pair_exchange(&full);
	EXPECT_NUMBER(drain(closed.far, 100, -ESHUTDOWN), ==, 3);
	EXPECT_RESULT(next_result(aborted.far, PATIENCE_MS), -ECONNRESET);
	expect_numbered(must_accept(full.listener), 1, 100);
}

TEST(requests_and_deaths_that_the_released_never_saw_are_dealt_with, ON_TCP)
{
	struct app *dying, *asking;
	struct rp_channel *channel;
	const char *before;

	nodes_start(rig, RELEASED, RELEASED, SETTINGS);
	before = incarnation(rig->a);
	IN_APP(dying, rig, NULL) {
		channel = open_to(rig, "dying");
		app_announce(dying, 1);
		app_await(dying, 2);
		send_series(channel, 3, 100);
	}
	IN_APP(asking, rig, NULL) {
		struct rp_client *client = rig_connect(rig->a);

		app_announce(asking, 1);
		app_await(asking, 2);
		app_announce(asking, 3);
		channel = must_open(client, "b/asking", NULL);
		send_numbered(channel, 1, 100);
		EXPECT_OK(rp_flush(channel, RP_CONSUMED, PATIENCE_MS));
	}
	channel = accept_on(rig, "dying");
	app_await(dying, 1);
	app_await(asking, 1);
	freeze(daemon_worker(rig->a));
	app_announce(dying, 2);
	app_join(dying);
	app_announce(asking, 2);
	app_await_sleep(asking, 3);

	kill_into_new(rig->a, before);

	EXPECT_NUMBER(drain(channel, 100, -ECONNRESET), ==, 3);
	expect_numbered(accept_on(rig, "asking"), 1, 100);
	app_join(asking);
}

static int await_stop(pid_t pid)
{
	int status;

	EXPECT_SYSCALL(waitpid(pid, &status, __WALL));
	EXPECT_THAT(WIFSTOPPED(status), "process %d has ended, with status %#x", pid, status);
	return status;
}

/* Kills @worker. Returns its successor, which is traced, and has not yet run. */
static pid_t catch_successor(const struct daemon *daemon, pid_t worker)
{
	unsigned long successor;

	EXPECT_SYSCALL(ptrace(PTRACE_SEIZE, daemon->pid, NULL, (long)PTRACE_O_TRACEFORK));
	EXPECT_SYSCALL(kill(worker, SIGKILL));
	/* The supervisor hears of a traced process's death only after the tracer. */
	waitpid(worker, NULL, __WALL);
	EXPECT_NUMBER(await_stop(daemon->pid) >> 16, ==, PTRACE_EVENT_FORK);
	EXPECT_SYSCALL(ptrace(PTRACE_GETEVENTMSG, daemon->pid, NULL, &successor));
	EXPECT_SYSCALL(ptrace(PTRACE_DETACH, daemon->pid, NULL, NULL));
	await_stop((pid_t)successor);
	return (pid_t)successor;
}

/* Whether that system call can change what a later process finds. */
static bool leaves_a_mark(uint64_t number)
{
	static const uint64_t marking[] = { SYS_memfd_create, SYS_ftruncate, SYS_fallocate,
					    SYS_madvise,      SYS_munmap,    SYS_write,
					    SYS_pwrite64,     SYS_sendmsg,   SYS_sendto,
					    SYS_recvmsg };

	for (size_t i = 0; i < array_length(marking); i++)
		if (number == marking[i])
			return true;
	return false;
}

/* Runs @worker until it next enters or leaves such a call. */
static void run_to_mark(pid_t worker, uint64_t *number)
{
	struct syscall_info call;

	do {
		EXPECT_SYSCALL(ptrace(PTRACE_SYSCALL, worker, NULL, NULL));
		await_stop(worker);
		EXPECT_SYSCALL(ptrace(GET_SYSCALL_INFO, worker, sizeof(call), &call));
		if (call.op == SYSCALL_ENTRY)
			*number = call.number;
	} while (!leaves_a_mark(*number));
}

/* Returns false if @worker says that it is ready within so many stops. */
static bool is_starting_after(const struct daemon *daemon, pid_t worker, size_t stops)
{
	size_t earlier = file_count(daemon->log, " ready: ");
	uint64_t number = UINT64_MAX;

	EXPECT_SYSCALL(ptrace(PTRACE_SETOPTIONS, worker, NULL, (long)PTRACE_O_TRACESYSGOOD));
	for (size_t i = 0; i < stops; i++) {
		run_to_mark(worker, &number);
		if (file_count(daemon->log, " ready: ") > earlier)
			return false;
	}
	return true;
}

/* Each successor gets one stop further than the last, until one has taken up the state. */
TEST(a_kill_at_any_point_of_the_takeover_costs_nothing, ON_TCP)
{
	const char *before;
	struct ways ways;
	size_t stops = 0;
	pid_t worker;

	nodes_start(rig, RELEASED, RELEASED, SETTINGS);
	before = incarnation(rig->a);
	ways = ways_begin(rig->a, rig->b, NULL);
	worker = daemon_worker(rig->a);
	daemon_install(rig->a, NEW);
	do {
		EXPECT_NUMBER(++stops, <, STOPS_MAX);
		worker = catch_successor(rig->a, worker);
	} while (is_starting_after(rig->a, worker, stops));
	EXPECT_SYSCALL(ptrace(PTRACE_DETACH, worker, NULL, NULL));
	dprintf(STDOUT_FILENO, "note %s: %zu kills\n", rig->name, stops);
	expect_successor(rig->a, before);
	ways_end(&ways);
	await_empty(rig->a);
	await_empty(rig->b);
}

/* It cannot read the converted state, but it must not throw that away. */
TEST(the_released_daemon_put_back_by_mistake_keeps_the_state, ON_TCP)
{
	const char *before;
	struct cast *cast;

	nodes_start(rig, RELEASED, RELEASED, SETTINGS);
	cast = cast_begin(rig->b, rig->a, NULL);
	daemon_upgrade(rig->a);
	before = incarnation(rig->a);
	daemon_install(rig->a, RELEASED);
	daemon_kill(rig->a);
	daemon_await_log(rig->a, "state-kept");
	daemon_install(rig->a, NEW);
	expect_successor(rig->a, before);
	/* The harness would take the refusals to start for crashes. */
	EXPECT_SYSCALL(truncate(rig->a->log, 0));
	cast_end(cast);
}

/* A daemon is killed, replaced or stopped. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "system/harness/holdings.h"
#include "system/harness/storm.h"

static const char *incarnation(const struct daemon *daemon)
{
	return text_field(ctl_json(daemon, NULL, "status"), "incarnation");
}

TEST(nothing_is_lost_through_kills, ON_ALL)
{
	const uint64_t kills = setting("RINGPOST_TEST_KILLS", sized(rig, 40, 6));
	struct holdings start;
	struct storm storm;
	const char *before;

	rig_start_supervised(rig, "");
	start = holdings_at_start(rig);
	before = incarnation(rig->a);
	storm_start(rig, &storm);
	for (uint64_t i = 0; i < kills; i++) {
		storm_pause(rig, &storm, i);
		daemon_kill(scramble(~i) % 2 ? rig->a : rig->b);
	}
	storm_finish(rig, &storm);
	EXPECT_TEXT(incarnation(rig->a), before);
	holdings_await(rig, &start);
}

TEST(kills_during_a_restore_never_cost_the_state, ON_ALL)
{
	struct pair pairs[50];

	rig_start_supervised(rig, "");
	pairs[0] = pair_open(rig);
	for (uint32_t i = 0; i < array_length(pairs); i++) {
		pairs[i] = pair_another(&pairs[0]);
		send_numbered(pairs[i].near, i, 100);
	}
	for (uint64_t i = 0; i < sized(rig, 60, 12); i++) {
		daemon_kill(rig->b);
		sleep_us(scramble(i) % sized(rig, 5000, 200000));
	}
	for (uint32_t i = 0; i < array_length(pairs); i++) {
		expect_numbered(pairs[i].far, i, 100);
		pair_exchange(&pairs[i]);
	}
}

TEST(ports_backlogs_waiting_opens_and_ends_carry_on, ON_ALL)
{
	struct rp_channel *queued, *waiting, *accepted;
	struct rp_listener *listener;
	struct rp_message held;
	struct pair pair;
	uint32_t count;

	rig_start_supervised(rig, "");
	pair = pair_open(rig);
	send_numbered(pair.near, 1, 500);
	EXPECT_OK(rp_recv(pair.far, &held, PATIENCE_MS));
	queued = must_open(pair.near_client, pair.address, NULL);
	count = fill(queued, 700, MOMENT_MS);
	rp_close(queued);
	waiting = must_open(pair.near_client, address_of(rig, NULL, "late"),
			    CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));

	daemon_kill(rig->a);
	daemon_kill(rig->b);

	EXPECT_RESULT(rp_listen(rig_connect(rig->b), "pair", NULL, &listener), -EADDRINUSE);
	pattern_check(&held, 1, 500);
	EXPECT_NUMBER(drain(must_accept(pair.listener), 700, -ESHUTDOWN), ==, count);
	accepted = accept_on(rig, "late");
	send_numbered(waiting, 2, 10);
	expect_numbered(accepted, 2, 10);
	pair_exchange(&pair);
}

TEST(a_death_while_no_daemon_runs_is_noticed, ON_ALL)
{
	struct rp_channel *channel;
	struct app *sender;

	rig_start_supervised(rig, "");
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		app_await(sender, 1);
		send_series(channel, 3, 100);
	}
	channel = accept_on(rig, "port");
	WAIT_UNTIL(find_row(ctl_json(rig->a, NULL, "channels"), "role", "opener"));
	freeze(daemon_worker(rig->a));
	app_announce(sender, 1);
	app_join(sender);
	daemon_kill(rig->a);
	EXPECT_NUMBER(drain(channel, 100, -ECONNRESET), ==, 3);
}

TEST(local_channels_do_not_even_pause, ON_SHM)
{
	struct flow flow = { 0 };
	pid_t worker;

	rig_start_supervised(rig, "");
	flow_start(rig, &flow);
	flow_await_progress(&flow);
	worker = daemon_worker(rig->a);
	freeze(rig->a->pid);
	EXPECT_SYSCALL(kill(worker, SIGKILL));
	WAIT_UNTIL(process_state(worker) == 'Z');
	for (uint64_t mark = flow.sender->count + 20000; flow.receiver->count < mark;)
		flow_await_progress(&flow);
	thaw(rig->a->pid);
	bystander_finish(&flow);
}

/* As a package manager does: a new file takes the old one's name. Returns its inode. */
static ino_t install_daemon(struct rig *rig, const char *path)
{
	size_t length = 0;
	const char *program = rig_keep(rig, file_read("../bin/ringpostd", &length));
	struct stat status;

	file_write("ringpostd.new", program, length, 0755);
	EXPECT_SYSCALL(rename("ringpostd.new", path));
	EXPECT_SYSCALL(stat(path, &status));
	return status.st_ino;
}

TEST(an_upgrade_runs_the_new_binary_and_loses_nothing, ON_ALL)
{
	const char *path = text(rig, "%s/ringpostd", rig->directory);
	struct daemon *nodes[] = { rig->a, rig->b };
	struct storm storm;

	install_daemon(rig, path);
	rig->a->program = rig->b->program = path;
	rig_start_supervised(rig, "");
	storm_start(rig, &storm);
	for (size_t i = 0; i < 2; i++) {
		ino_t installed = install_daemon(rig, path);
		struct stat running;

		ctl(nodes[i], "upgrade");
		EXPECT_SYSCALL(stat(text(rig, "/proc/%d/exe", daemon_worker(nodes[i])), &running));
		EXPECT_NUMBER(running.st_ino, ==, installed);
		storm_await_progress(&storm);
	}
	storm_finish(rig, &storm);
}

TEST(an_upgrade_without_a_supervisor_is_refused, ON_SHM)
{
	struct command upgrade = { 0 };
	struct pair pair = pair_start(rig);

	command_expect_refusal(rig, &upgrade, ctl_line(rig->a, "upgrade"), "--supervise");
	pair_exchange(&pair);
}

static int open_state(struct rig *rig, pid_t pid)
{
	for (int fd = 3; fd < 256; fd++) {
		const char *path = text(rig, "/proc/%d/fd/%d", pid, fd);
		char target[64] = "";

		if (readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "memfd:") &&
		    strstr(target, "state"))
			return open(path, O_RDWR | O_CLOEXEC);
	}
	FAIL("the daemon has no saved state");
}

TEST(state_that_is_not_understood_gives_a_clean_start, ON_HOST)
{
	const char *before;
	char rubbish[64];
	struct pair pair;
	int state;

	rig_start_supervised(rig, "");
	pair = pair_open(rig);
	before = incarnation(rig->b);
	freeze(daemon_worker(rig->b));
	state = open_state(rig, daemon_worker(rig->b));
	pattern_fill(rubbish, sizeof(rubbish), 1);
	EXPECT_SYSCALL(pwrite(state, rubbish, sizeof(rubbish), 0));
	close(state);
	daemon_kill(rig->b);
	EXPECT_RESULT(next_result(pair.far, PATIENCE_MS), -ENOTCONN);
	daemon_await_log(rig->b, "state");
	EXPECT(strcmp(incarnation(rig->b), before) != 0);
	pair = pair_open(rig);
	pair_exchange(&pair);
}

enum call {
	CALL_RECV,
	CALL_SEND,
	CALL_FLUSH,
	CALL_ACCEPT,
	CALL_OPEN,
	CALL_POLL,
	CALLS
};

static int block_in(struct rig *rig, struct app *app, enum call call)
{
	struct rp_client *client = rig_connect(rig->a);
	struct rp_listener *listener = must_listen(client, text(rig, "port%d", call), NULL);
	struct rp_channel *channel = must_open(client, address_of(rig, NULL, "deaf"), NULL);
	struct rp_event event;
	int err;

	send_numbered(channel, 0, KIB);
	EXPECT_OK(rp_watch(channel, RP_IN | RP_END, NULL));
	app_announce(app, 1);
	switch (call) {
	case CALL_RECV:
		return next_result(channel, -1);
	case CALL_SEND:
		return send_until_error(channel);
	case CALL_FLUSH:
		return rp_flush(channel, RP_CONSUMED, -1);
	case CALL_ACCEPT:
		return rp_accept(listener, -1, &channel);
	case CALL_OPEN:
		return rp_open(client, address_of(rig, NULL, "nobody"), NULL, -1, &channel);
	default:
		err = rp_poll(client, &event, 1, -1);
		return err == 1 ? next_result(channel, 0) : err;
	}
}

static void expect_every_call_to_return(struct rig *rig, void (*end)(struct daemon *daemon))
{
	struct app *apps[CALLS];

	must_listen(rig_connect(rig->b), "deaf", NULL);
	for (enum call call = 0; call < CALLS; call++) {
		IN_APP(apps[call], rig, NULL)
			EXPECT_RESULT(block_in(rig, apps[call], call), -ENOTCONN);
	}
	for (enum call call = 0; call < CALLS; call++)
		app_await_sleep(apps[call], 1);
	end(rig->a);
	for (enum call call = 0; call < CALLS; call++)
		app_join(apps[call]);
}

TEST(without_a_supervisor_a_kill_ends_every_blocked_call, ON_ALL)
{
	rig_start(rig, "");
	expect_every_call_to_return(rig, daemon_kill);
}

TEST(a_real_stop_ends_every_blocked_call, ON_ALL)
{
	rig_start_supervised(rig, "drain_timeout_s: 1\n");
	expect_every_call_to_return(rig, daemon_stop);
}

TEST(sigterm_drains_what_was_sent, ON_LINKS)
{
	struct pair pair, idle;
	uint32_t count;

	rig_start(rig, "drain_timeout_s: 50\n");
	pair = pair_open_with(rig, CHANNEL_OPTIONS(.window_bytes = MIB), NULL);
	idle = pair_another(&pair);
	count = fill(pair.near, 1000, MOMENT_MS);
	EXPECT_OK(rp_shutdown(pair.near));
	EXPECT_RESULT(rp_flush(pair.near, RP_DELIVERED, 0), -EAGAIN);
	EXPECT_SYSCALL(kill(rig->a->pid, SIGTERM));
	sleep_us(MOMENT_MS * 1000);
	EXPECT_NUMBER(drain(pair.far, 1000, -ESHUTDOWN), ==, count);
	EXPECT_NUMBER(reap(rig->a->pid), ==, 0);
	rig->a->pid = 0;
	EXPECT_RESULT(next_result(idle.far, PATIENCE_MS), -ECONNRESET);
	EXPECT_RESULT(next_result(idle.near, PATIENCE_MS), -ENOTCONN);
}

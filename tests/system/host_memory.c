/*
 * The kernel's own limits on memory. These tests change the whole machine, so they run where it is
 * a lab guest that runs one test at a time.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/stat.h>

#include "internal/layout.h"
#include "system/harness/stream.h"

#define SLICE "/sys/fs/cgroup/ringpost-test"

static void set(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	EXPECT_THAT(fd >= 0 && write(fd, value, strlen(value)) > 0, "%s: %s", path,
		    strerror(errno));
	close(fd);
}

static void use_tcp(struct rig *rig)
{
	rig->a->transport = rig->b->transport = "tcp";
}

/* The limit is that of the group above the daemon's own. */
static void confine(struct daemon *daemon, const char *limit)
{
	static const char script[] =
		"#!/bin/sh\necho $$ >" SLICE "/job/cgroup.procs && exec ringpostd \"$@\"\n";

	set("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	must_run(daemon->rig, NULL, "mkdir -p " SLICE "/job");
	set(SLICE "/memory.max", limit);
	daemon->program = "./confined";
	file_write(daemon->program, script, strlen(script), 0755);
}

TEST(a_daemon_refuses_what_its_cgroup_cannot_hold, ON_SYSTEMD)
{
	struct rp_client *client;
	struct command doctor = { 0 };
	json_t *status;
	void *buffer;
	int err;

	use_tcp(rig);
	confine(rig->a, "64M");
	daemon_start(rig->a);
	status = ctl_json(rig->a, NULL, "status");
	EXPECT_NUMBER(number_field(status, "memory_budget_bytes"), ==, 24 * MIB);
	EXPECT_TEXT(text_field(status, "memory_budget_source"), "cgroup");
	EXPECT_TEXT(ctl(rig->a, "doctor --peers 0"), SLICE "/memory.max");

	/* Between them, these users fill the budget. */
	for (uid_t uid = ALICE->uid; uid < ALICE->uid + 6; uid++) {
		client = rig_connect_as(rig->a, &(struct user){ uid, uid, 0 });
		EXPECT_RESULT(rp_alloc(client, 128 * MIB, &buffer), -EDQUOT);
		while (!(err = rp_alloc(client, 2 * MIB, &buffer)))
			memset(buffer, 1, 2 * MIB);
		EXPECT_RESULT(err, -EDQUOT);
	}
	EXPECT_NUMBER(ctl_number(rig->a, "status", "memory_used_bytes"), >=, 12 * MIB);
	EXPECT_NUMBER(
		number_field(json_array_get(field(ctl_json(rig->a, NULL, "memory"), "tenants"), 0),
			     "limits.channels"),
		==, 3072);
	EXPECT(file_count(SLICE "/memory.events", "oom_kill 0"));

	set(SLICE "/memory.high", "56M");
	ctl(rig->a, "reload");
	EXPECT_NUMBER(ctl_number(rig->a, "status", "memory_budget_bytes"), ==, 20 * MIB);

	rig->a->settings = "memory: {budget: 1G}\n";
	daemon_configure(rig->a);
	ctl(rig->a, "reload");
	daemon_await_log(rig->a, "budget-too-large:");
	EXPECT_NUMBER(command_run(rig, &doctor, ctl_line(rig->a, "doctor --strict --peers 0")), ==,
		      1);
	EXPECT_TEXT(doctor.output, "the cgroup allows the whole daemon 56M");
}

/* Frees the pages of the control area of this process's one arena, or else of its receive area. */
static void punch_own_pages(bool control)
{
	for (int fd = 0; fd < FD_SETSIZE; fd++) {
		struct stat status;

		if (fstat(fd, &status) || (uint64_t)status.st_size != RP_ARENA_BYTES)
			continue;
		EXPECT_SYSCALL(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					 control ? 0 : RP_RECEIVE_AREA, RP_AREA_BYTES));
		return;
	}
	FAIL("this process has no arena");
}

static off_t file_bytes(const char *path)
{
	struct stat status;

	return stat(path, &status) ? -1 : status.st_size;
}

/* Sends @length bytes to an app that has punched its arena, while the kernel fills no hole. */
static void send_into_holes(struct rig *rig, bool control, size_t length)
{
	struct rp_channel *channel;
	struct pair bystanders;
	struct app *victim;
	uint64_t end_ms;
	off_t logged;

	use_tcp(rig);
	rig_start(rig, "");
	IN_APP(victim, rig, NULL) {
		channel = must_open(rig_connect(rig->a), address_of(rig, NULL, "holes"),
				    CHANNEL_OPTIONS(.window_bytes = 256 * KIB));
		expect_numbered(channel, 0, 1);
		app_announce(victim, 1);
		app_await(victim, 2);
		punch_own_pages(control);
		app_announce(victim, 3);
		app_linger();
	}
	channel = must_accept(must_listen(rig_connect(rig->b), "holes",
					  LISTEN_OPTIONS(.window_bytes = 256 * KIB)));
	send_numbered(channel, 0, 1);
	app_await(victim, 1);
	bystanders = pair_open(rig);
	pair_exchange(&bystanders);
	freeze(rig->a->pid);
	send_numbered(channel, 1, length);
	app_announce(victim, 2);
	app_await(victim, 3);

	/* From here on the kernel promises nothing, to anyone, so this allocates nothing. */
	logged = file_bytes(rig->a->log);
	end_ms = now_ms() + PATIENCE_MS;
	set("/proc/sys/vm/overcommit_kbytes", "4");
	set("/proc/sys/vm/overcommit_memory", "2");
	kill(rig->a->pid, SIGCONT);
	while (file_bytes(rig->a->log) == logged && now_ms() < end_ms)
		sleep_us(10000);
	set("/proc/sys/vm/overcommit_memory", "0");
	set("/proc/sys/vm/overcommit_ratio", "50");
	daemon_await_log(rig->a, "the kernel has no memory for a page");
	/* A slot that has been punched holds impossible offsets. */
	EXPECT_RESULT(next_result(channel, PATIENCE_MS), control ? -EPROTO : -ECONNRESET);
	pair_exchange(&bystanders);
}

TEST(a_hole_that_the_kernel_will_not_fill_ends_one_client_and_not_the_daemon, ON_SYSTEMD)
{
	send_into_holes(rig, true, 1);
}

TEST(so_does_a_hole_that_a_socket_is_read_into, ON_SYSTEMD)
{
	send_into_holes(rig, false, 128 * KIB);
}

TEST(huge_pages_are_used_where_the_status_says_so, ON_SYSTEMD)
{
	static const char modes[] = "/sys/kernel/mm/transparent_hugepage/shmem_enabled";
	const char *rollup;
	void *buffer;

	use_tcp(rig);
	set(modes, "never");
	rig->a->settings = "memory: {huge_pages: true}\n";
	daemon_start(rig->a);
	daemon_await_log(rig->a, "no-huge-pages:");

	set(modes, "advise");
	ctl(rig->a, "reload");
	EXPECT(json_is_true(field(ctl_json(rig->a, NULL, "status"), "huge_pages")));
	EXPECT_OK(rp_alloc(rig_connect(rig->a), 8 * MIB, &buffer));
	rollup = text(rig, "/proc/%d/smaps_rollup", rig->a->pid);
	WAIT_UNTIL(!file_count(rollup, "ShmemPmdMapped:        0 kB"));
	set(modes, "never");
}

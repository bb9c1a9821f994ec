/* The shipped units, under real systemd in a lab guest, whose files are thrown away. */
#include "system/harness/fabric.h"
#include "system/harness/storm.h"

#define INSTALLED_DAEMON "/usr/local/sbin/ringpostd"

static void install(struct rig *rig, const char *from, const char *to)
{
	must_run(rig, NULL, text(rig, "install -D %s %s", from, to));
}

/* Makes node a the service. */
static void service_start(struct rig *rig)
{
	const char *log = text(rig, "[Service]\nStandardError=append:%s\n", rig->a->log);

	install(rig, "../bin/ringpostd", INSTALLED_DAEMON);
	install(rig, "../systemd/ringpostd.socket", "/etc/systemd/system/ringpostd.socket");
	install(rig, "../systemd/ringpostd.service.in", "/etc/systemd/system/ringpostd.service");
	must_run(rig, NULL,
		 "sed -i s|@sbindir@|/usr/local/sbin| /etc/systemd/system/ringpostd.service");
	must_run(rig, NULL,
		 text(rig, "systemd-sysusers %s/../systemd/sysusers.d/ringpost.conf",
		      rig->directory));

	must_run(rig, NULL, "mkdir -p /etc/ringpost");
	rig->a->socket = "/run/ringpost/socket";
	rig->a->config = "/etc/ringpost/ringpost.yaml";
	rig->a->key_file = "/etc/ringpost/cluster.key";
	daemon_configure(rig->a);
	must_run(rig, NULL, "chown ringpost /etc/ringpost/cluster.key");
	file_write("log.conf", log, strlen(log), 0644);
	install(rig, "log.conf", "/etc/systemd/system/ringpostd.service.d/log.conf");
	must_run(rig, NULL, "systemctl daemon-reload");
	must_run(rig, NULL, "systemctl start ringpostd");
	rig->a->external = true;
}

static void expect_successor(struct rig *rig, struct storm *storm, const char *line)
{
	json_t *before = ctl_json(rig->a, NULL, "status"), *after;

	must_run(rig, NULL, line);
	WAIT_UNTIL(!process_state((pid_t)number_field(before, "pid")));
	storm_await_progress(storm);
	after = ctl_json(rig->a, NULL, "status");
	EXPECT_TEXT(text_field(after, "supervisor"), "systemd");
	EXPECT_TEXT(text_field(after, "incarnation"), text_field(before, "incarnation"));
	EXPECT(link_is_up(rig->a, rig->b, "rdma"));
}

TEST(nothing_is_lost_through_a_kill_a_restart_and_an_upgrade, ON_SYSTEMD)
{
	struct command status = { 0 };
	struct storm storm;
	struct pair pair;

#ifndef HAVE_SYSTEMD
	test_skip("ringpostd was built without libsystemd");
#endif
	service_start(rig);
	daemon_start(rig->b);
	pair = pair_open_as(rig, ALICE);
	storm_start(rig, &storm);
	expect_successor(rig, &storm, "systemctl kill --signal=KILL ringpostd");
	expect_successor(rig, &storm, "systemctl restart ringpostd");
	install(rig, "../bin/ringpostd", INSTALLED_DAEMON);
	expect_successor(rig, &storm, ctl_line(rig->a, "upgrade"));

	/* Only systemd may write to the socket's directory, and the advice is to let it. */
	EXPECT_SYSCALL(unlink(rig->a->socket));
	daemon_await_log(rig->a, "run \"systemctl restart ringpostd.socket\"");
	command_expect_refusal(rig, &status, ctl_line(rig->a, "status"), "ringpostd.socket");
	must_run(rig, NULL, "systemctl restart ringpostd.socket");
	storm_await_progress(&storm);
	ctl(rig->a, "status");
	storm_finish(rig, &storm);
	pair_exchange(&pair);

	/* Both roles work in the sandbox. This shares the test, since a boot takes long. */
	fabric_expect_figures(rig->a, rig->b, NULL);
	fabric_expect_figures(rig->b, rig->a, NULL);

	must_run(rig, NULL, "systemctl stop ringpostd.socket ringpostd");
	EXPECT_RESULT(next_result(pair.near, PATIENCE_MS), -ENOTCONN);
}

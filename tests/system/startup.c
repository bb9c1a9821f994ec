/* Starting a daemon, and the sentence for each thing that can be wrong. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "system/harness/flow.h"

static const char *daemon_line(struct daemon *daemon, const char *option)
{
	return text(daemon->rig, "ringpostd -c %s%s", daemon->config, option);
}

static void expect_no_start(struct daemon *daemon, const char *option, const char *part)
{
	struct command command = { .user = daemon->user };

	command_expect_refusal(daemon->rig, &command, daemon_line(daemon, option), part);
}

TEST(a_missing_daemon_is_explained, ON_SHM)
{
	struct command command = { 0 };
	struct rp_client *client;

	EXPECT_NUMBER(rp_connect(rig->a->socket, &client), <, 0);
	EXPECT_TEXT(rp_last_error(), rig->a->socket);
	EXPECT_TEXT(rp_last_error(), "ringpostd");
	command_expect_refusal(rig, &command, ctl_line(rig->a, "status"), rig->a->socket);
	command_expect_refusal(rig, &command, ctl_line(rig->a, "send b/port"), "ringpostd");
}

TEST(check_validates_and_starts_nothing, ON_TCP)
{
	daemon_configure(rig->a);
	must_run(rig, NULL, daemon_line(rig->a, " --check"));
	EXPECT(access(rig->a->socket, F_OK) != 0);

	rig->a->settings = "peer_timeuot_s: 5\n";
	daemon_configure(rig->a);
	expect_no_start(rig->a, " --check", "ringpost.yaml:5");
	expect_no_start(rig->a, "", "peer_timeout_s");
	expect_no_start(rig->a, " --supervise", "peer_timeout_s");
	EXPECT_SYSCALL(unlink(rig->a->config));
	expect_no_start(rig->a, "", rig->a->config);
}

TEST(a_bad_key_file_is_explained, ON_TCP)
{
	daemon_configure(rig->a);
	EXPECT_SYSCALL(chmod(rig->a->key_file, 0644));
	expect_no_start(rig->a, "", "chmod");
	EXPECT_SYSCALL(unlink(rig->a->key_file));
	expect_no_start(rig->a, "", "keygen");
	file_write(rig->a->key_file, "short", 5, 0600);
	expect_no_start(rig->a, "", "32");
}

TEST(a_second_daemon_leaves_the_first_alone, ON_TCP)
{
	const char *own_socket = rig->b->socket;
	uint16_t own_port = rig->b->port;
	struct pair pair;

	daemon_start(rig->a);
	rig->b->socket = rig->a->socket;
	daemon_configure(rig->b);
	expect_no_start(rig->b, "", rig->a->socket);

	rig->b->socket = own_socket;
	rig->b->port = rig->a->port;
	daemon_configure(rig->b);
	expect_no_start(rig->b, "", text(rig, "%u", rig->a->port));

	rig->b->port = own_port;
	daemon_start(rig->b);
	pair = pair_open(rig);
	pair_exchange(&pair);
}

TEST(a_stale_socket_does_not_stop_a_start, ON_HOST)
{
	struct rp_client *client;

	daemon_start(rig->a);
	daemon_kill(rig->a);
	EXPECT_NUMBER(rp_connect(rig->a->socket, &client), <, 0);
	EXPECT_TEXT(rp_last_error(), "ringpostd");
	daemon_start(rig->a);
}

TEST(a_missing_device_is_explained, ON_LINKS)
{
	rig->a->transport = "rdma";
	rig->a->settings = "rdma: {device: absent0}\n";
	daemon_configure(rig->a);
	expect_no_start(rig->a, "", "device");

	rig->a->transport = "auto";
	daemon_start(rig->a);
	EXPECT_TEXT(text_field(ctl_json(rig->a, NULL, "status"), "rdma_error"), "device");
}

TEST(a_low_memlock_limit_is_explained, ON_RDMA | AS_ROOT)
{
	rig->a->user = SERVICE;
	rig->a->memlock_bytes = 16 * KIB;
	daemon_configure(rig->a);
	daemon_spawn(rig->a);
	EXPECT_NUMBER(reap(rig->a->pid), ==, EX_CONFIG);
	rig->a->pid = 0;
	/* libibverbs prints a warning of its own as well. */
	EXPECT_NUMBER(file_count(rig->a->log, " error "), ==, 1);
	EXPECT_NUMBER(file_count(rig->a->log, "memlock limit is 16 KiB"), ==, 1);
	EXPECT_NUMBER(file_count(rig->a->log, "ulimit -l"), ==, 1);
}

TEST(without_configuration_it_serves_its_own_node, ON_SHM | AS_ROOT)
{
	struct command daemon = { 0 };
	struct flow flow = { .count = 100 };
	char host[256] = "";

	/* The default paths, in namespaces of this test's own. */
	if (unshare(CLONE_NEWNS | CLONE_NEWNET))
		test_skip("this machine allows no namespaces");
	EXPECT_SYSCALL(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	EXPECT_SYSCALL(mount("tmpfs", "/run", "tmpfs", 0, "mode=755"));
	if (!access("/etc/ringpost", F_OK))
		EXPECT_SYSCALL(mount("tmpfs", "/etc/ringpost", "tmpfs", 0, "mode=755"));
	command_start(rig, &daemon, "ringpostd");
	rig->a->pid = daemon.pid;
	rig->a->socket = NULL;
	rig->a->name = ".";
	daemon_await(rig->a);
	flow.user = ALICE;
	flow_start(rig, &flow);
	flow_finish(&flow);
	EXPECT_SYSCALL(gethostname(host, sizeof(host) - 1));
	host[strcspn(host, ".")] = '\0';
	EXPECT_TEXT(must_run(rig, NULL, "ringpostctl status"), host);
}

TEST(neither_daemons_nor_apps_need_privileges, ON_ALL | AS_ROOT)
{
	struct flow flow = { .user = ALICE, .count = sized(rig, 20000, 500) };
	const struct rlimit none = { 0, 0 };

	rig->a->user = rig->b->user = SERVICE;
	rig->a->memlock_bytes = rig->b->memlock_bytes = rig->route->place == ON_RDMA ? 64 * MIB : 1;
	rig_start(rig, "");
	EXPECT_SYSCALL(setrlimit(RLIMIT_MEMLOCK, &none));
	flow_start(rig, &flow);
	flow_finish(&flow);
}

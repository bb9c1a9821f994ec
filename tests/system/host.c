/* The daemon on a host that is not as it expects: names, files, namespaces and limits. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "system/harness/stream.h"

#define KEY "a key for tests, and for nothing else"
#define THP "/sys/kernel/mm/transparent_hugepage"

static const char *check_line(const struct daemon *daemon)
{
	return text(daemon->rig, "ringpostd --check -c %s", daemon->config);
}

/* What the doctor warns of, or worse. */
static const char *complaints(const struct daemon *daemon)
{
	struct command command = { 0 };

	command_run(daemon->rig, &command,
		    ctl_line(daemon, text(daemon->rig, "doctor --strict --quiet --peers 0 -c %s",
					  daemon->config)));
	return command.output;
}

/* The daemon is running. */
static void expect_warning(struct daemon *daemon, const char *name, const char *part)
{
	daemon_await_log(daemon, text(daemon->rig, "%s: ", name));
	EXPECT(file_count(daemon->log, part));
	EXPECT_TEXT(text_field(field(ctl_json(daemon, NULL, "status"), "warnings"), name), part);
	EXPECT_TEXT(ctl(daemon, "status"), part);
	EXPECT_TEXT(complaints(daemon), part);
}

static void expect_no_warning(struct daemon *daemon)
{
	EXPECT_NUMBER(json_object_size(field(ctl_json(daemon, NULL, "status"), "warnings")), ==, 0);
	EXPECT(!strstr(must_run(daemon->rig, NULL, check_line(daemon)), "Warning"));
	EXPECT_THAT(!*complaints(daemon), "%s", complaints(daemon));
}

static void own_mounts(int more)
{
	if (unshare(CLONE_NEWNS | more))
		test_skip("this machine allows no namespaces");
	EXPECT_SYSCALL(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

static void write_hosts(const char *lines)
{
	FILE *file = fopen("hosts", "we");

	EXPECT(file && fprintf(file, "127.0.0.1 localhost\n%s", lines) > 0 && !fclose(file));
}

/* A network of the test's own, in which this machine is 198.51.100.1. */
static void own_network(struct rig *rig, const char *hosts)
{
	own_mounts(CLONE_NEWNET);
	write_hosts(hosts);
	EXPECT_SYSCALL(mount("hosts", "/etc/hosts", NULL, MS_BIND, NULL));
	must_run(rig, NULL, "ip link set lo up");
	must_run(rig, NULL, "ip address add 198.51.100.1/32 dev lo");
	rig->a->key = KEY;
}

TEST(a_name_that_means_loopback_is_reported_until_it_is_corrected, ON_TCP | AS_ROOT)
{
	own_network(rig, "127.0.1.1 own-name\n");
	rig->b->peers = text(rig, "  a: 198.51.100.1:%u\n", rig->a->port);
	rig->a->host = "own-name";
	rig->a->supervised = true;
	daemon_configure(rig->a);
	EXPECT_TEXT(must_run(rig, NULL, check_line(rig->a)), "loopback address 127.0.1.1");
	EXPECT_TEXT(complaints(rig->a), "loopback address 127.0.1.1");
	daemon_start(rig->a);
	expect_warning(rig->a, "listen-loopback", "loopback address 127.0.1.1");

	/* The successor inherits a listener on the old address, and the name now has two. */
	write_hosts("127.0.1.1 own-name\n198.51.100.1 own-name\n");
	EXPECT_TEXT(ctl(rig->a, "reload"), "warnings");
	ctl(rig->a, "upgrade");
	expect_no_warning(rig->a);
	daemon_start(rig->b);
	ctl(rig->b, "ping a -c 1");
}

TEST(a_loopback_address_is_reported_only_beside_distant_peers, ON_SHM | AS_ROOT)
{
	own_network(rig, "127.0.0.3 d\n");
	rig->a->peers = "  a:\n  b: 127.0.0.2\n  c: localhost:7000\n  d:\n  e: ::1\n";
	daemon_start(rig->a);
	expect_no_warning(rig->a);
	rig->a->peers = "  b: 127.0.0.2\n  far: 198.51.100.2\n";
	daemon_configure(rig->a);
	ctl(rig->a, "reload");
	expect_warning(rig->a, "listen-loopback", "node far cannot reach");
}

TEST(a_peer_whose_name_means_loopback_is_reported, ON_SHM | AS_ROOT)
{
	own_network(rig, "127.0.1.1 a.example a b\n");
	rig->a->host = "0.0.0.0";
	rig->a->port = 7471;
	rig->a->peers = "  a:\n  b: 7000\n";
	daemon_start(rig->a);
	expect_no_warning(rig->a);
	rig->a->peers = "  a b\n";
	daemon_configure(rig->a);
	EXPECT_TEXT(must_run(rig, NULL, check_line(rig->a)), "b resolves to a loopback address");
	ctl(rig->a, "reload");
	expect_warning(rig->a, "peer-loopback", "b resolves to a loopback address");
}

TEST(an_address_without_a_name_fails_the_check_and_stops_no_daemon, ON_TCP)
{
	struct command check = { 0 };
	struct pair pair;

	rig->a->peers = text(rig, "  b: %s\n  127.0.0.9:\n", daemon_endpoint(rig->b));
	rig_start_supervised(rig, "");
	command_expect_refusal(rig, &check, check_line(rig->a), "write \"NAME: 127.0.0.9\"");
	expect_warning(rig->a, "peer-unnamed", "\"127.0.0.9\" is an address");
	pair = pair_open(rig);
	ctl(rig->a, "reload");
	ctl(rig->a, "upgrade");
	pair_exchange(&pair);
}

TEST(nodes_that_are_named_by_their_addresses_link, ON_TCP)
{
	rig->a->name = rig->a->host = "127.0.0.1";
	rig->b->name = rig->b->host = "127.0.0.2";
	rig->a->peers = text(rig, "  127.0.0.2: %u\n", rig->b->port);
	rig_start(rig, "");
	expect_no_warning(rig->a);
	ctl(rig->a, "ping 127.0.0.2 -c 1");
}

TEST(a_deleted_socket_comes_back_and_outlives_a_restart, ON_SHM)
{
	struct pair pair;
	struct stat before, after;

	rig_start_supervised(rig, "");
	pair = pair_open(rig);
	must_run(rig, NULL, "rm -r a/run");
	EXPECT_THAT(!*complaints(rig->a), "%s", complaints(rig->a));
	daemon_await_log(rig->a, "socket-restored:");
	EXPECT_SYSCALL(stat(rig->a->socket, &before));
	EXPECT_NUMBER(before.st_mode & 0777, ==, 0666);

	/* The supervisor holds the new listener, so nobody is refused meanwhile. */
	daemon_kill(rig->a);
	rig_connect(rig->a);
	pair_exchange(&pair);
	EXPECT_SYSCALL(stat(rig->a->socket, &after));
	EXPECT_NUMBER(after.st_ino, ==, before.st_ino);
	EXPECT_NUMBER(file_count(rig->a->log, " socket-"), ==, 1);
}

TEST(a_daemon_leaves_the_socket_to_another_that_took_its_place, ON_TCP)
{
	daemon_start(rig->a);
	freeze(rig->a->pid);
	EXPECT_SYSCALL(unlink(rig->a->socket));
	rig->b->socket = rig->a->socket;
	daemon_start(rig->b);
	thaw(rig->a->pid);
	daemon_await_log(rig->a, "another daemon is listening");
	EXPECT(!strcmp(text_field(ctl_json(rig->a, NULL, "status"), "node"), "b"));

	daemon_kill(rig->b);
	daemon_await(rig->a);
	EXPECT(!strcmp(text_field(ctl_json(rig->a, NULL, "status"), "node"), "a"));
}

TEST(a_socket_that_cannot_come_back_is_not_taken_for_a_missing_daemon, ON_SHM | AS_ROOT)
{
	struct command command = { 0 };

	rig->a->user = SERVICE;
	daemon_start(rig->a);
	EXPECT_SYSCALL(chmod("a/run", 0555));
	EXPECT_SYSCALL(unlink(rig->a->socket));
	command_expect_refusal(rig, &command, ctl_line(rig->a, "status"), "a daemon is running");
	EXPECT_NUMBER(command_run(rig, &command, ctl_line(rig->a, "doctor --wait 0.1")), ==, 1);
	EXPECT_TEXT(command.output, "has been deleted");
	EXPECT(!strstr(command.output, "start ringpostd"));
	daemon_await_log(rig->a, "socket-lost:");
	EXPECT_SYSCALL(chmod("a/run", 0755));
	daemon_await(rig->a);
}

TEST(a_process_outside_the_pid_namespace_has_no_number, ON_SHM | AS_ROOT)
{
	int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
	struct rp_listener *listener;
	struct rp_client *client;
	struct app *holder;
	json_t *row;

	daemon_configure(rig->a);
	if (own < 0 || unshare(CLONE_NEWPID))
		test_skip("this machine allows no namespaces");
	daemon_spawn(rig->a);
	EXPECT_SYSCALL(setns(own, CLONE_NEWPID));
	close(own);
	daemon_await(rig->a);
	IN_APP(holder, rig, NULL) {
		EXPECT_OK(rp_listen(rig_connect(rig->a), "port", NULL, &listener));
		app_announce(holder, 1);
		app_linger();
	}
	app_await(holder, 1);
	client = rig_connect(rig->a);
	EXPECT_RESULT(rp_listen(client, "port", NULL, &listener), -EADDRINUSE);
	EXPECT_TEXT(rp_last_error(), "a process outside the daemon's pid namespace");
	row = json_array_get(ctl_json(rig->a, NULL, "clients"), 0);
	EXPECT(json_is_null(field(row, "pid")));

	app_kill(holder);
	EXPECT_OK(rp_listen(client, "port", NULL, &listener));
}

static void run_under(struct daemon *daemon, const char *limit)
{
	const char *script =
		text(daemon->rig, "#!/bin/sh\nulimit %s\nexec ringpostd \"$@\"\n", limit);

	daemon->program = "./limited";
	file_write(daemon->program, script, strlen(script), 0755);
}

TEST(a_soft_limit_on_file_size_hinders_neither_daemon_nor_app, ON_HOST)
{
	struct rlimit limit;
	struct pair pair;

	EXPECT_SYSCALL(getrlimit(RLIMIT_FSIZE, &limit));
	limit.rlim_cur = 64 * KIB;
	EXPECT_SYSCALL(setrlimit(RLIMIT_FSIZE, &limit));
	rig_start(rig, "");
	pair = pair_open(rig);
	pair_exchange(&pair);
	expect_no_warning(rig->a);
}

TEST(a_hard_limit_on_file_size_is_named, ON_SHM)
{
	struct command command = { 0 };
	struct rp_client *client;

	run_under(rig->a, "-f 1000");
	daemon_configure(rig->a);
	command_expect_refusal(rig, &command, text(rig, "./limited -c %s", rig->a->config),
			       "ulimit -f");

	/* Enough for the saved state, in blocks of either size, and not for a client. */
	run_under(rig->a, "-f 100000000");
	EXPECT_TEXT(must_run(rig, NULL, text(rig, "./limited --check -c %s", rig->a->config)),
		    "ulimit -f");
	daemon_spawn(rig->a);
	daemon_await_log(rig->a, " ready: ");
	EXPECT_RESULT(rp_connect(rig->a->socket, &client), -EFBIG);
	EXPECT_TEXT(rp_last_error(), "ulimit -f unlimited");
	expect_warning(rig->a, "file-size-limit", "limit on file size");
	EXPECT_TEXT(complaints(rig->a), "failure");
}

static void set_shmem_enabled(const char *modes)
{
	file_write(THP "/shmem_enabled", modes, strlen(modes), 0644);
}

TEST(huge_pages_that_the_kernel_will_not_give_are_reported, ON_SHM | AS_ROOT)
{
	own_mounts(0);
	EXPECT_SYSCALL(mount("tmpfs", "/sys/kernel", "tmpfs", 0, "mode=755"));
	prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
	rig_start(rig, "memory: {huge_pages: true}\n");
	expect_warning(rig->a, "no-huge-pages", "no transparent huge pages");

	must_run(rig, NULL, "mkdir -p " THP);
	set_shmem_enabled("always within_size advise [never] deny force\n");
	ctl(rig->a, "reload");
	expect_warning(rig->a, "no-huge-pages", "shmem_enabled is \"never\"");
	EXPECT(json_is_false(field(ctl_json(rig->a, NULL, "status"), "huge_pages")));

	set_shmem_enabled("always within_size [advise] never deny force\n");
	ctl(rig->a, "reload");
	expect_no_warning(rig->a);
	EXPECT(json_is_true(field(ctl_json(rig->a, NULL, "status"), "huge_pages")));
}

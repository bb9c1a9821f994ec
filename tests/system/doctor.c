/* ringpostctl doctor: on real daemons and devices, and on made-up trees for what they cannot show.
 */
#include <sys/stat.h>

#include "system/harness/stream.h"

#define KEY "a key for tests, and for nothing else"

/* A sound RoCE adapter. Its interface is loopback, which has an address everywhere. */
#define SOUND_TREE                                                                                 \
	"rm -rf root; mkdir root; cd root\n"                                                       \
	"put() { mkdir -p \"${1%/*}\"; echo \"$2\" >\"$1\"; }\n"                                   \
	"d=sys/class/infiniband/mlx5_0 p=sys/class/infiniband/mlx5_0/ports/1\n"                    \
	"put $d/node_type '1: CA'; mkdir $d/device; ln -s ../drivers/mlx5_core $d/device/driver\n" \
	"put $p/state '4: ACTIVE'; put $p/phys_state '5: LinkUp'; put $p/link_layer Ethernet\n"    \
	"put $p/rate '100 Gb/sec'; put $p/gids/0 fe80::1; put $p/gids/1 ::ffff:7f00:1\n"           \
	"put $p/gid_attrs/ndevs/0 lo; put $p/gid_attrs/ndevs/1 lo\n"                               \
	"put $p/gid_attrs/types/1 'RoCE v2'; put sys/class/net/lo/mtu 9000\n"                      \
	"put sys/class/infiniband_verbs/uverbs0/ibdev mlx5_0; put sys/class/misc/rdma_cm/dev 1\n"  \
	"put dev/infiniband/uverbs0; put dev/infiniband/rdma_cm\n"                                 \
	"put etc/libibverbs.d/mlx5.driver 'driver mlx5'\n"
#define INFINIBAND "put $p/link_layer InfiniBand; "

static void make_tree(struct rig *rig, const char *change)
{
	const char *script = text(rig, "%s%s\n", SOUND_TREE, change);

	file_write("tree.sh", script, strlen(script), 0644);
	must_run(rig, NULL, "sh -e tree.sh");
}

/* Its findings. The exit status must agree with them, and each that is not ok have a remedy. */
static json_t *examine_as(const struct daemon *daemon, const struct user *user, const char *options)
{
	struct rig *rig = daemon->rig;
	struct command command = { .user = user };
	int status =
		command_run(rig, &command, ctl_line(daemon, text(rig, "doctor --json%s", options)));
	json_t *report = json_loads(command.output, 0, NULL), *findings;

	EXPECT_THAT(report && !*command.errors, "it printed: %s%s", command.output, command.errors);
	json_array_append_new(rig->reports, report);
	findings = field(report, "findings");
	EXPECT_NUMBER(status, ==, find_row(findings, "level", "failure") != NULL);
	EXPECT_NUMBER(json_is_true(field(report, "healthy")), ==, !status);
	for (size_t i = 0; i < json_array_size(findings); i++)
		EXPECT_NUMBER(!*text_field(json_array_get(findings, i), "remedy"), ==,
			      !strcmp(text_field(json_array_get(findings, i), "level"), "ok"));
	return findings;
}

static json_t *examine(const struct daemon *daemon, const char *options)
{
	return examine_as(daemon, NULL, options);
}

static const char *with_config(const struct daemon *daemon, const char *more)
{
	return text(daemon->rig, " -c %s%s", daemon->config, more);
}

/* @part may be in the finding or in its remedy. */
static void expect_finding(json_t *findings, const char *level, const char *check, const char *part)
{
	for (size_t i = 0; i < json_array_size(findings); i++) {
		json_t *row = json_array_get(findings, i);

		if (!strcmp(text_field(row, "level"), level) &&
		    !strcmp(text_field(row, "check"), check) &&
		    (strstr(text_field(row, "finding"), part) ||
		     strstr(text_field(row, "remedy"), part)))
			return;
	}
	FAIL("no %s of %s with \"%s\" in %.3000s", level, check, part, json_dumps(findings, 0));
}

static size_t count_level(json_t *findings, const char *level)
{
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(findings); i++)
		count += !strcmp(text_field(json_array_get(findings, i), "level"), level);
	return count;
}

static const struct {
	const char *change, *level, *check, *part;
} faults[] = {
	{ ":", "ok", "address", "RoCE v2 GID for 127.0.0.1, on lo" },
	{ "rm -r $d", "failure", "device", "rdma link add" },
	{ "rm -r $d; put sys/bus/pci/drivers/mlx5_core/0000:01:00.0/a", "failure", "device",
	  "mlx5_ib" },
	{ "put $d/node_type '7: unspecified'", "failure", "device", "EFA" },
	{ "rm -r sys/class/infiniband_verbs", "failure", "module", "modprobe ib_uverbs" },
	{ "rm -r sys/class/misc", "failure", "module", "modprobe rdma_ucm" },
	{ "rm dev/infiniband/uverbs0", "failure", "access", "/dev/infiniband/uverbs0" },
	{ "rm etc/libibverbs.d/*", "failure", "provider", "ibverbs-providers" },
	{ "put $p/state '1: DOWN'", "failure", "port", "cable" },
	{ "put $d/ports/2/state '1: DOWN'", "note", "port", "port 2 is DOWN" },
	{ "put $p/gids/1 ::", "failure", "address", "ip address add ADDRESS/BITS dev lo" },
	{ "put $p/gid_attrs/types/1 'IB/RoCE v1'", "note", "address", "router" },
	{ "put sys/class/net/lo/mtu 1500", "note", "mtu", "carry 1024 bytes" },
	{ "put sys/class/net/lo/mtu 1000", "warning", "mtu", "carry 512 bytes" },
	{ INFINIBAND "put $p/state '2: INIT'", "failure", "port", "subnet manager" },
	{ INFINIBAND, "failure", "address", "ib_ipoib" },
	{ INFINIBAND "put $d/device/net/absent/a", "failure", "address", "dev absent" },
	{ INFINIBAND "put $d/device/net/lo/a", "ok", "address", "IPoIB for 127.0.0.1" },
	{ "put $d/node_type '4: RNIC'; put $p/gid_attrs/ndevs/0 absent", "failure", "address",
	  "dev absent" },
	{ "put $p/rate \"$(printf 'a\\033[2J\\377')\"", "ok", "port", "at a?[2J?" },
};

TEST(each_fault_of_a_device_gets_its_remedy_with_the_daemon_down, ON_SHM)
{
	rig->a->key = KEY;
	rig->a->transport = "rdma";
	daemon_configure(rig->a);
	for (size_t i = 0; i < array_length(faults); i++) {
		json_t *findings;

		make_tree(rig, faults[i].change);
		findings = examine(rig->a, with_config(rig->a, " --root root"));
		expect_finding(findings, "failure", "daemon", "start ringpostd");
		expect_finding(findings, faults[i].level, faults[i].check, faults[i].part);
		/* This machine's memlock limit may be a failure of its own. */
		EXPECT_NUMBER(
			count_level(findings, "failure") -
				!strcmp(text_field(find_row(findings, "check", "memlock"), "level"),
					"failure"),
			==, 1 + !strcmp(faults[i].level, "failure"));
	}
}

TEST(the_transport_decides_how_bad_it_is_to_lack_rdma, ON_SHM)
{
	const char *options = with_config(rig->a, " --root root");

	make_tree(rig, "");
	rig->a->key = KEY;
	rig->a->transport = "auto";
	rig->a->settings = "rdma: {device: other0}\n";
	daemon_configure(rig->a);
	expect_finding(examine(rig->a, options), "warning", "device", "names other0");
	rig->a->transport = "tcp";
	daemon_configure(rig->a);
	expect_finding(examine(rig->a, options), "ok", "device", "none is needed");
}

TEST(a_low_memlock_limit_is_found_with_the_daemon_down, ON_SHM)
{
	rig->a->key = KEY;
	rig->a->transport = "rdma";
	daemon_configure(rig->a);
	EXPECT_SYSCALL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 64 * KIB, 64 * KIB }));
	expect_finding(examine(rig->a, with_config(rig->a, "")), "failure", "memlock", "64.0K");
}

TEST(bad_files_and_keys_are_found_with_the_daemon_down, ON_TCP)
{
	const char *options = with_config(rig->a, "");
	struct command command = { 0 };

	daemon_configure(rig->a);
	expect_finding(examine(rig->a, options), "ok", "key", rig->a->key_file);
	EXPECT_SYSCALL(chmod(rig->a->key_file, 0644));
	expect_finding(examine(rig->a, options), "failure", "key", "chmod 600");
	EXPECT_SYSCALL(truncate(rig->a->key_file, 5));
	expect_finding(examine(rig->a, options), "failure", "key", "32 bytes");
	EXPECT_SYSCALL(unlink(rig->a->key_file));
	expect_finding(examine(rig->a, options), "failure", "key", "keygen");
	expect_finding(examine(rig->a, " -c absent.yaml"), "failure", "config", "absent.yaml");

	/* Without -s, the file names the socket. */
	EXPECT_NUMBER(command_run(rig, &command, text(rig, "ringpostctl doctor%s", options)), ==,
		      1);
	EXPECT_TEXT(command.output, rig->a->socket);
	rig->a->settings = "log_levle: info\n";
	daemon_configure(rig->a);
	expect_finding(examine(rig->a, options), "failure", "config", "ringpost.yaml:5");
}

TEST(a_key_is_judged_for_the_daemons_user_whoever_asks, ON_TCP | AS_ROOT)
{
	rig->a->user = SERVICE;
	rig_start(rig, "");
	expect_finding(examine_as(rig->a, ALICE, ""), "ok", "key", "user 61009 can read");
	EXPECT_SYSCALL(chown(rig->a->key_file, 0, 0));
	expect_finding(examine(rig->a, ""), "warning", "key", "chown 61009");
}

TEST(a_newer_installed_daemon_is_noticed, ON_SHM)
{
	static const char newer[] = "#!/bin/sh\necho '{\"version\": \"99.0\"}'\n";
	struct command command = { 0 };

	rig_start(rig, "");
	expect_finding(examine(rig->a, ""), "ok", "version", PACKAGE_VERSION);
	must_run(rig, NULL, "cp ../bin/ringpostctl .");
	file_write("ringpostd", newer, strlen(newer), 0755);
	EXPECT_NUMBER(command_run(rig, &command, text(rig, "./%s", ctl_line(rig->a, "doctor"))), ==,
		      0);
	EXPECT_TEXT(command.output,
		    "but 99.0 is installed\n           remedy: run \"ringpostctl upgrade\"");
}

TEST(a_sound_node_passes_with_a_round_trip_over_its_transport, ON_LINKS)
{
	static const char *const checks[] = { "module", "device",  "provider",
					      "port",	"address", "memlock" };
	json_t *findings;

	rig_start(rig, "");
	findings = examine(rig->a, "");
	EXPECT_NUMBER(count_level(findings, "failure") + count_level(findings, "warning"), ==, 0);
	expect_finding(findings, "ok", "config", rig->a->config);
	expect_finding(findings, "ok", "peer",
		       text(rig, "b answers over %s", rig->route->transport));
	if (rig->route->place != ON_RDMA)
		return;
	daemon_stop(rig->a);
	findings = examine(rig->a, with_config(rig->a, ""));
	EXPECT_NUMBER(count_level(findings, "failure"), ==, 1);
	for (size_t i = 0; i < array_length(checks); i++)
		expect_finding(findings, "ok", checks[i], "");
	expect_finding(findings, "ok", "address", rig->a->host);
}

TEST(one_absent_peer_is_a_warning_and_all_a_failure, ON_TCP)
{
	struct daemon *c = rig_add(rig, "c", rig->b->host);
	struct command strict = { 0 };
	json_t *findings;

	daemon_start(rig->a);
	expect_finding(examine(rig->a, ""), "failure", "peer", "no peer answers, of 2");
	expect_finding(examine(rig->a, " --peers 1"), "failure", "peer", "no peer answers, of 1");
	EXPECT(!find_row(examine(rig->a, " --peers 0"), "check", "peer"));

	daemon_start(rig->b);
	findings = examine(rig->a, "");
	expect_finding(findings, "ok", "peer", "b answers");
	expect_finding(findings, "warning", "peer", "cannot reach c");
	EXPECT(!*ctl(rig->a, "doctor --quiet"));
	EXPECT_NUMBER(command_run(rig, &strict, ctl_line(rig->a, "doctor -q --strict")), ==, 1);
	EXPECT(!strncmp(strict.output, "warning  peer      cannot reach c", 33));

	c->key = "another key, which no other node has";
	daemon_start(c);
	expect_finding(examine(rig->a, ""), "warning", "peer", "cannot reach c");
	EXPECT_TEXT(text_field(find_row(examine(rig->a, ""), "level", "warning"), "finding"),
		    "key");
}

TEST(a_stopped_daemon_fails_within_the_wait, ON_SHM)
{
	rig_start(rig, "");
	freeze(rig->a->pid);
	expect_finding(examine(rig->a, with_config(rig->a, " -W 0.1")), "failure", "daemon",
		       "no answer");
	thaw(rig->a->pid);
}

TEST(a_link_on_tcp_despite_a_device_is_a_warning, ON_RDMA)
{
	rig->a->transport = "auto";
	rig->b->transport = "tcp";
	rig_start(rig, "");
	expect_finding(examine(rig->a, ""), "warning", "peer", "not over RDMA: TCP with");
}

TEST(a_refusal_by_the_other_nodes_memlock_limit_is_named, ON_RDMA | AS_ROOT)
{
	const struct rp_listen_options *large = LISTEN_OPTIONS(.window_bytes = 8 * MIB);
	struct rp_channel *channel;

	rig->b->user = SERVICE;
	rig->b->memlock_bytes = 4 * MIB;
	rig_start(rig, "");
	must_listen(rig_connect(rig->b), "port", large);
	EXPECT_RESULT(rp_open(rig_connect(rig->a), "b/port", NULL, PATIENCE_MS, &channel), -EDQUOT);
	EXPECT_TEXT(rp_last_error(), "memlock");
	daemon_await_log(rig->b, "memlock limit");
	expect_finding(examine(rig->b, " --peers 0"), "warning", "memlock", "refused 1 request");
}

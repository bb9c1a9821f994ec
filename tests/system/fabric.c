/* "ringpostctl bench fabric". No test here depends on how fast anything is. */
#include <signal.h>

#include "system/harness/fabric.h"
#include "system/harness/flow.h"
#include "system/harness/holdings.h"

#define LONG_RUN "bench fabric --time 2 --sizes 1,2,3,4,5,6,7,8 "

static void expect_refusal(struct daemon *daemon, const struct user *user, const char *arguments,
			   const char *part)
{
	struct command command = { .user = user };

	command_expect_refusal(daemon->rig, &command,
			       ctl_line(daemon, text(daemon->rig, "bench fabric %s", arguments)),
			       part);
	EXPECT_NUMBER(command.output_bytes, ==, 0);
}

TEST(bad_arguments_and_a_node_without_rdma_are_explained, ON_TCP)
{
	static const char *const sizes[] = { "0", "65537", "65K", "8,", "-1", "1x", "8,,9" };

	rig_start(rig, "");
	for (size_t i = 0; i < array_length(sizes); i++)
		expect_refusal(rig->a, NULL, text(rig, "--sizes %s b", sizes[i]), "from 1 to 64K");
	expect_refusal(rig->a, NULL, "--time 3 b", "to 2 seconds");
	expect_refusal(rig->a, NULL, "--time 0 b", "at least");
	expect_refusal(rig->a, NULL, "--csv --json b", "not both");
	expect_refusal(rig->a, NULL, "", "needs NODE");
	expect_refusal(rig->a, NULL, "nowhere", "no node");
	expect_refusal(rig->a, NULL, "a", "this node");
	expect_refusal(rig->a, NULL, "b",
		       "no verbs to time: the configuration says transport: tcp");
}

TEST(it_is_for_admins, ON_TCP | AS_ROOT)
{
	rig_start(rig, text(rig, "admin_group: %u\n", STAFF_GID));
	expect_refusal(rig->a, ALICE, "b", "permission denied");
	expect_refusal(rig->a, CAROL, "b", "no verbs to time");
}

TEST(the_echo_uses_up_none_of_the_clients_of_the_daemons_user, ON_RDMA)
{
	rig->b->settings = "limits: {default: {clients: 1}}\n";
	rig_start(rig, "");
	rig_connect(rig->b);
	fabric_expect_figures(rig->a, rig->b, NULL);
}

TEST(a_peer_on_tcp_or_away_is_explained, ON_RDMA)
{
	rig->a->transport = "auto";
	rig->b->transport = "tcp";
	rig_start(rig, "");
	expect_refusal(rig->a, NULL, "b", "the link to b is on TCP");
	daemon_stop(rig->b);
	WAIT_UNTIL(!link_is_up(rig->a, rig->b, "tcp"));
	expect_refusal(rig->a, NULL, "b", "cannot reach b");
}

TEST(every_primitive_is_timed_beside_a_stream, ON_RDMA | AS_ROOT)
{
	struct holdings start;
	struct flow bystander;
	const char *output;

	rig->a->user = rig->b->user = SERVICE;
	rig->a->memlock_bytes = rig->b->memlock_bytes = 4 * MIB;
	rig_start(rig, text(rig, "admin_group: %u\n", STAFF_GID));
	start = holdings_at_start(rig);
	bystander = bystander_start(rig, ALICE);
	fabric_expect_figures(rig->a, rig->b, CAROL);
	flow_await_progress(&bystander);

	output = ctl(rig->a, "bench fabric --time 0.001 --sizes 8K b");
	EXPECT_TEXT(output, "\nRingpost, app to app ");
	EXPECT_TEXT(output, "\nSEND on UD: ");
	output = ctl(rig->a, "bench fabric --time 0.001 --sizes 8K --csv b");
	EXPECT_TEXT(output,
		    "primitive,bytes,rounds,min_ns,p50_ns,p99_ns,mean_ns,late,wrong,lack\n");
	EXPECT_TEXT(output, "\nsend_ud,8192,,,,,,,,\"");

	bystander_finish(&bystander);
	EXPECT_NUMBER(number_field(ctl_peer(rig->a, rig->b), "reconnects"), ==, 0);
	holdings_await(rig, &start);
}

/* The channel to the echo is opened once the two probes have met. */
static void start_long_run(struct rig *rig, struct command *run)
{
	WAIT_UNTIL(!ctl_number(rig->a, "status", "channels"));
	*run = (struct command){ 0 };
	command_start(rig, run, ctl_line(rig->a, LONG_RUN "b"));
	WAIT_UNTIL(ctl_number(rig->a, "status", "channels"));
}

TEST(one_runs_at_a_time_and_ends_with_its_admin, ON_RDMA)
{
	struct daemon *c = rig_add(rig, "c", rig->b->host);
	struct holdings start;
	long long link_bytes;
	struct command run;

	rig_start(rig, "");
	ctl(c, "ping -c 1 b");
	start = holdings_at_start(rig);
	link_bytes = ctl_number(rig->b, "memory", "link_bytes");
	start_long_run(rig, &run);
	EXPECT_NUMBER(ctl_number(rig->b, "memory", "link_bytes"), >, link_bytes);
	expect_refusal(rig->a, NULL, "b", "with b is running already");
	expect_refusal(c, NULL, "b", "on node b, a fabric benchmark with a is running already");

	EXPECT_SYSCALL(kill(run.pid, SIGKILL));
	EXPECT_NUMBER(command_wait(&run), ==, 128 + SIGKILL);
	holdings_await(rig, &start);
	WAIT_UNTIL(ctl_number(rig->b, "memory", "link_bytes") == link_bytes);
	ctl(rig->b, "bench fabric --time 0.001 --sizes 1 a");
}

static void expect_failure(struct command *run)
{
	EXPECT_NUMBER(command_wait(run), ==, 1);
	EXPECT_NUMBER(run->output_bytes, ==, 0);
	EXPECT_NUMBER(file_count(run->errors_file, "\n"), ==, 1);
}

TEST(it_ends_with_either_daemon, ON_RDMA)
{
	struct command run;

	rig->b->supervised = true;
	rig_start(rig, "");
	start_long_run(rig, &run);
	daemon_kill(rig->b);
	expect_failure(&run);

	start_long_run(rig, &run);
	ctl(rig->b, "upgrade");
	expect_failure(&run);

	start_long_run(rig, &run);
	daemon_stop(rig->a);
	expect_failure(&run);
	WAIT_UNTIL(!ctl_number(rig->b, "status", "clients"));
}

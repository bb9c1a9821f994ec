/*
 * Faults of a real wire, between two lab guests or two machines. Each test runs on both at once:
 * the first is node a, and the second is b.
 */
#include <fcntl.h>

#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/fabric.h"
#include "system/harness/storm.h"
#include "system/harness/values.h"

#define NO_GATEWAY "192.0.2.99"

static struct daemon *own(struct rig *rig)
{
	return &rig->daemons[rig->route->side];
}

static struct daemon *other(struct rig *rig)
{
	return &rig->daemons[!rig->route->side];
}

/* Opening the directory makes a network file system forget that the name was missing. */
static bool is_in(const char *directory, const char *name)
{
	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool found;

	EXPECT_SYSCALL(fd);
	found = !faccessat(fd, name, F_OK, 0);
	close(fd);
	return found;
}

/* Waits until the other machine has got to the same @point of this test. */
static void meet(struct rig *rig, const char *point)
{
	const char *shared = rig->route->shared, *stem = text(rig, "%s.%s", rig->name, point);
	const char *ours = text(rig, "%s.%s", stem, own(rig)->name);
	const char *theirs = text(rig, "%s.%s", stem, other(rig)->name);

	EXPECT_THAT(!is_in(shared, ours), "%s holds the marks of an earlier run: empty it", shared);
	file_write(text(rig, "%s/%s", shared, ours), "", 0, 0644);
	WAIT_UNTIL(is_in(shared, theirs));
}

static void need_cuts(struct rig *rig)
{
	if (!rig->route->cut)
		test_skip("needs RINGPOST_TEST_CUT and RINGPOST_TEST_MEND");
}

static void need_lab(struct rig *rig)
{
	if (!rig->route->emulated)
		test_skip("changes routes or power, so it runs only in the lab");
}

static void mend(struct rig *rig)
{
	if (rig->route->mend)
		must_run(rig, NULL, rig->route->mend);
}

/*
 * Sends all but the daemons' own TCP port to a gateway that does not exist, which on either
 * provider is to block RDMA. Soft-RoCE names its interface, and so would ignore a blackhole route.
 */
static void block_rdma(struct rig *rig, bool blocked)
{
	const char *rules[] = {
		text(rig, "pref 10 ipproto tcp sport %u lookup main", own(rig)->port),
		text(rig, "pref 11 ipproto tcp dport %u lookup main", other(rig)->port),
		text(rig, "pref 12 to %s lookup 12", other(rig)->host),
	};

	must_run(rig, NULL,
		 "ip neighbour replace " NO_GATEWAY " lladdr 52:54:00:00:00:99 dev eth0");
	must_run(rig, NULL, "ip route replace default via " NO_GATEWAY " dev eth0 table 12");
	for (size_t i = 0; i < array_length(rules); i++)
		must_run(rig, NULL, text(rig, "ip rule %s %s", blocked ? "add" : "del", rules[i]));
}

static void start(struct rig *rig, const char *settings)
{
	struct command stale_rule = { 0 };

	/* A test that failed may have left the wire cut. */
	mend(rig);
	if (rig->route->emulated)
		command_run(rig, &stale_rule, "ip rule del pref 12");
	own(rig)->settings = settings;
	daemon_start(own(rig));
	meet(rig, "started");
}

static bool is_up(struct rig *rig, const char *transport)
{
	return link_is_up(own(rig), other(rig), transport);
}

static void cut_until_down(struct rig *rig)
{
	must_run(rig, NULL, rig->route->cut);
	WAIT_UNTIL(!is_up(rig, "rdma"));
	mend(rig);
}

static void finish(struct rig *rig, struct storm *storm)
{
	storm_await_progress(storm);
	WAIT_UNTIL(is_up(rig, "rdma"));
	meet(rig, "ending");
	storm_end(rig, storm);
	meet(rig, "ended");
}

TEST(the_fabric_is_timed_from_either_end, ON_WIRE)
{
	start(rig, "");
	for (int side = 0; side < 2; side++) {
		if (side == rig->route->side)
			fabric_expect_figures(own(rig), other(rig), NULL);
		meet(rig, text(rig, "timed-%d", side));
	}
}

TEST(nothing_is_lost_through_packet_loss_and_kills, ON_WIRE)
{
	struct storm storm;

	own(rig)->supervised = true;
	start(rig, "");
	storm_start(rig, &storm);
	/* A physical NIC's RDMA traffic does not pass the kernel's queues. */
	if (rig->route->emulated)
		must_run(rig, NULL, "tc qdisc replace dev eth0 root netem loss 3%");
	for (uint64_t i = 0; i < 2; i++) {
		storm_await_progress(&storm);
		meet(rig, text(rig, "kill%d", (int)i));
		if ((int)i == rig->route->side)
			daemon_kill(own(rig));
	}
	storm_await_progress(&storm);
	mend(rig);
	finish(rig, &storm);
}

static long long paths(struct rig *rig)
{
	return number_field(ctl_peer(own(rig), other(rig)), "counters.paths");
}

TEST(nothing_is_lost_through_black_holes, ON_WIRE)
{
	const uint64_t cuts = setting("RINGPOST_TEST_CUTS", 2);
	struct storm storm;

	need_cuts(rig);
	start(rig, "");
	storm_start(rig, &storm);
	for (uint64_t i = 0; i < cuts; i++) {
		long long before = paths(rig);

		meet(rig, text(rig, "cut%d", (int)i));
		if ((int)i % 2 == rig->route->side)
			cut_until_down(rig);
		WAIT_UNTIL(paths(rig) > before);
		storm_await_progress(&storm);
	}
	finish(rig, &storm);
}

/* Loses all packets until the link is down, and waits for the next path. */
static void black_hole(struct rig *rig)
{
	long long before = paths(rig);

	meet(rig, "flowing");
	if (own(rig) == rig->a)
		cut_until_down(rig);
	WAIT_UNTIL(paths(rig) > before);
}

TEST(a_topic_loses_nothing_through_a_black_hole, ON_WIRE)
{
	struct broadcast broadcast = { .port = "topic" };

	need_cuts(rig);
	start(rig, "memory: {max_window: 128K}\n");
	broadcast_start(rig, &broadcast);
	black_hole(rig);
	broadcast_await_progress(&broadcast);
	meet(rig, "ending");
	broadcast_finish(&broadcast);
	meet(rig, "ended");
}

TEST(each_fetch_counts_once_through_a_black_hole, ON_WIRE)
{
	struct steps steps;

	need_cuts(rig);
	start(rig, "");
	steps_start(rig, &steps);
	black_hole(rig);
	steps_await_progress(&steps);
	meet(rig, "ending");
	steps_finish(&steps);
	meet(rig, "ended");
}

TEST(each_call_runs_once_through_a_black_hole, ON_WIRE)
{
	struct dialogue dialogue;

	need_cuts(rig);
	start(rig, "memory: {max_window: 128K}\n");
	dialogue_start(rig, &dialogue);
	black_hole(rig);
	dialogue_await_progress(&dialogue);
	meet(rig, "ending");
	dialogue_finish(&dialogue);
	meet(rig, "ended");
}

TEST(auto_falls_over_to_tcp_and_returns, ON_WIRE)
{
	struct storm storm;

	need_lab(rig);
	own(rig)->transport = "auto";
	start(rig, "");
	storm_start(rig, &storm);
	EXPECT(is_up(rig, "rdma"));
	meet(rig, "on-rdma");
	block_rdma(rig, true);
	WAIT_UNTIL(is_up(rig, "tcp"));
	storm_await_progress(&storm);
	meet(rig, "on-tcp");
	block_rdma(rig, false);
	WAIT_UNTIL(is_up(rig, "rdma"));
	finish(rig, &storm);
}

TEST(auto_takes_up_a_device_that_appears_later, ON_WIRE)
{
	const char *provider = access("/sys/module/siw", F_OK) ? "rxe" : "siw";
	struct storm storm;

	must_run(rig, NULL, "rdma link del lab0");
	own(rig)->transport = "auto";
	start(rig, "");
	storm_start(rig, &storm);
	EXPECT(is_up(rig, "tcp"));
	meet(rig, "on-tcp");
	must_run(rig, NULL, text(rig, "rdma link add lab0 type %s netdev eth0", provider));
	WAIT_UNTIL(is_up(rig, "rdma"));
	EXPECT_TEXT(text_field(ctl_json(own(rig), NULL, "status"), "rdma_devices"), "lab0");
	finish(rig, &storm);
}

/* Each end sends three messages, and knows that they have been delivered. */
static struct rp_channel *exchange_unread(struct rig *rig)
{
	struct rp_channel *channel;

	start(rig, "peer_timeout_s: 5\n");
	channel = own(rig) == rig->a ? open_to(rig, "port") : accept_on(rig, "port");
	send_series(channel, 3, 100);
	EXPECT_OK(rp_flush(channel, RP_DELIVERED, PATIENCE_MS));
	EXPECT(is_up(rig, "rdma"));
	meet(rig, "delivered");
	return channel;
}

TEST(both_ends_time_out_behind_a_lasting_cut, ON_WIRE)
{
	struct rp_channel *channel;

	need_cuts(rig);
	channel = exchange_unread(rig);
	must_run(rig, NULL, rig->route->cut);
	EXPECT_NUMBER(drain(channel, 100, -EHOSTUNREACH), ==, 3);
	meet(rig, "failed");
	mend(rig);
}

TEST(what_was_delivered_outlives_a_power_cut, ON_WIRE | LAST)
{
	struct rp_channel *channel;

	need_lab(rig);
	channel = exchange_unread(rig);
	if (own(rig) == rig->b) {
		must_run(rig, NULL, "sh /usr/sbin/lab-poweroff");
		FAIL("the guest is still running");
	}
	EXPECT_RESULT(send_until_error(channel), -EHOSTUNREACH);
	EXPECT_NUMBER(drain(channel, 100, -EHOSTUNREACH), ==, 3);
}

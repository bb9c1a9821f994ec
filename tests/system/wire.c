/*
 * Faults of a real wire, between two lab guests. Each test runs on both at once: the first guest
 * is node a, and the second is b.
 */
#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/fabric.h"
#include "system/harness/storm.h"
#include "system/harness/values.h"

#define SHARED_DIRECTORY "/run/lab"
#define NO_GATEWAY "192.0.2.99"

static struct daemon *own(struct rig *rig)
{
	return &rig->daemons[rig->route->side];
}

static struct daemon *other(struct rig *rig)
{
	return &rig->daemons[!rig->route->side];
}

/* Waits until the other guest has got to the same @point of this test. */
static void meet(struct rig *rig, const char *point)
{
	const char *stem = text(rig, SHARED_DIRECTORY "/%s.%s", rig->name, point);
	const char *theirs = text(rig, "%s.%s", stem, other(rig)->name);

	file_write(text(rig, "%s.%s", stem, own(rig)->name), "", 0, 0644);
	WAIT_UNTIL(!access(theirs, F_OK));
}

static void lose_packets(struct rig *rig, const char *share)
{
	must_run(rig, NULL, text(rig, "tc qdisc replace dev eth0 root netem loss %s", share));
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
	lose_packets(rig, "0%");
	command_run(rig, &stale_rule, "ip rule del pref 12");
	own(rig)->settings = settings;
	daemon_start(own(rig));
	meet(rig, "started");
}

static bool is_up(struct rig *rig, const char *transport)
{
	return link_is_up(own(rig), other(rig), transport);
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
	lose_packets(rig, "3%");
	for (uint64_t i = 0; i < 2; i++) {
		storm_await_progress(&storm);
		meet(rig, text(rig, "kill%d", (int)i));
		if ((int)i == rig->route->side)
			daemon_kill(own(rig));
	}
	storm_await_progress(&storm);
	lose_packets(rig, "0%");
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

	start(rig, "");
	storm_start(rig, &storm);
	for (uint64_t i = 0; i < cuts; i++) {
		long long before = paths(rig);

		meet(rig, text(rig, "cut%d", (int)i));
		if ((int)i % 2 == rig->route->side) {
			lose_packets(rig, "100%");
			WAIT_UNTIL(!is_up(rig, "rdma"));
			lose_packets(rig, "0%");
		}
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
	if (own(rig) == rig->a) {
		lose_packets(rig, "100%");
		WAIT_UNTIL(!is_up(rig, "rdma"));
		lose_packets(rig, "0%");
	}
	WAIT_UNTIL(paths(rig) > before);
}

TEST(a_topic_loses_nothing_through_a_black_hole, ON_WIRE)
{
	struct broadcast broadcast = { .port = "topic" };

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
	long long before;

	start(rig, "memory: {max_window: 128K}\n");
	dialogue_start(rig, &dialogue);
	before = paths(rig);
	meet(rig, "flowing");
	if (own(rig) == rig->a) {
		lose_packets(rig, "100%");
		WAIT_UNTIL(!is_up(rig, "rdma"));
		lose_packets(rig, "0%");
	}
	WAIT_UNTIL(paths(rig) > before);
	dialogue_await_progress(&dialogue);
	meet(rig, "ending");
	dialogue_finish(&dialogue);
	meet(rig, "ended");
}

TEST(auto_falls_over_to_tcp_and_returns, ON_WIRE)
{
	struct storm storm;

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
	struct rp_channel *channel = exchange_unread(rig);

	lose_packets(rig, "100%");
	EXPECT_NUMBER(drain(channel, 100, -EHOSTUNREACH), ==, 3);
	meet(rig, "failed");
}

TEST(what_was_delivered_outlives_a_power_cut, ON_WIRE | LAST)
{
	struct rp_channel *channel = exchange_unread(rig);

	if (own(rig) == rig->b) {
		must_run(rig, NULL, "sh /usr/sbin/lab-poweroff");
		FAIL("the guest is still running");
	}
	EXPECT_RESULT(send_until_error(channel), -EHOSTUNREACH);
	EXPECT_NUMBER(drain(channel, 100, -EHOSTUNREACH), ==, 3);
}

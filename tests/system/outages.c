/* A link breaks, or a peer goes away. The tests that need a real wire are in wire.c. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "internal/syscalls.h"
#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/holdings.h"
#include "system/harness/storm.h"
#include "system/harness/values.h"

/* Shuts down the daemon's established TCP connections, under its feet. Returns whether any. */
static bool cut(struct daemon *daemon)
{
	int process = (int)syscall(SYS_pidfd_open, daemon->pid, 0);
	bool found = false;

	EXPECT_SYSCALL(process);
	for (int fd = 3; fd < 256; fd++) {
		int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
		struct tcp_info info = { 0 };
		socklen_t length = sizeof(info);

		if (copy < 0) {
			EXPECT_THAT(errno == EBADF, "pidfd_getfd: %s", strerror(errno));
			continue;
		}
		if (!getsockopt(copy, IPPROTO_TCP, TCP_INFO, &info, &length) &&
		    info.tcpi_state == TCP_ESTABLISHED && !shutdown(copy, SHUT_RDWR))
			found = true;
		close(copy);
	}
	close(process);
	return found;
}

static void need_cuts(void)
{
	if (syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno != EBADF)
		test_skip("this machine does not offer pidfd_getfd");
}

TEST(nothing_is_lost_through_cuts, ON_TCP)
{
	const uint64_t cuts = setting("RINGPOST_TEST_CUTS", 40);
	struct holdings start;
	struct storm storm;

	need_cuts();
	rig_start(rig, "");
	start = holdings_at_start(rig);
	storm_start(rig, &storm);
	for (uint64_t i = 0; i < cuts; i++) {
		storm_pause(rig, &storm, i);
		WAIT_UNTIL(cut(scramble(~i) % 2 ? rig->a : rig->b));
	}
	storm_finish(rig, &storm);
	/* The other cuts may have hit a handshake. */
	EXPECT_NUMBER(number_field(ctl_peer(rig->a, rig->b), "reconnects"), >=, cuts / 2);
	holdings_await(rig, &start);
}

TEST(a_topic_loses_nothing_through_cuts, ON_TCP)
{
	struct broadcast broadcast = { .port = "topic" };

	need_cuts();
	rig_start(rig, "memory: {max_window: 128K}\n");
	broadcast_start(rig, &broadcast);
	for (uint64_t i = 0; i < setting("RINGPOST_TEST_CUTS", 10); i++) {
		WAIT_UNTIL(cut(i % 2 ? rig->a : rig->b));
		broadcast_await_progress(&broadcast);
	}
	broadcast_finish(&broadcast);
	EXPECT_NUMBER(number_field(ctl_peer(rig->a, rig->b), "reconnects"), >, 0);
}

static void must_cut(struct daemon *daemon)
{
	WAIT_UNTIL(cut(daemon));
}

TEST(each_fetch_counts_once_through_cuts, ON_TCP)
{
	need_cuts();
	rig_start(rig, "");
	steps_through(rig, setting("RINGPOST_TEST_CUTS", 10), must_cut);
}

TEST(each_call_runs_once_through_cuts, ON_TCP)
{
	struct dialogue dialogue;

	need_cuts();
	rig_start(rig, "memory: {max_window: 128K}\n");
	dialogue_start(rig, &dialogue);
	for (uint64_t i = 0; i < setting("RINGPOST_TEST_CUTS", 10); i++) {
		WAIT_UNTIL(cut(i % 2 ? rig->a : rig->b));
		dialogue_await_progress(&dialogue);
	}
	dialogue_finish(&dialogue);
	EXPECT_NUMBER(number_field(ctl_peer(rig->a, rig->b), "reconnects"), >, 0);
}

TEST(a_silent_peer_is_found_and_waited_for, ON_LINKS)
{
	struct flow flow = { 0 };

	rig_start(rig, "");
	flow_start(rig, &flow);
	flow_await_progress(&flow);
	freeze(rig->b->pid);
	WAIT_UNTIL(!link_is_up(rig->a, rig->b, rig->route->transport));
	thaw(rig->b->pid);
	bystander_finish(&flow);
}

TEST(after_the_peer_timeout_channels_fail_and_new_ones_work, ON_LINKS)
{
	struct pair pair;
	uint64_t start_ms;
	int err;

	rig_start(rig, "peer_timeout_s: 4\n");
	pair = pair_open(rig);
	send_series(pair.far, 3, 100);
	EXPECT_OK(rp_flush(pair.far, RP_DELIVERED, PATIENCE_MS));
	start_ms = now_ms();
	send_numbered(pair.near, 0, 100);
	EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
	freeze(rig->b->pid);
	EXPECT_NUMBER(drain(pair.near, 100, -EHOSTUNREACH), ==, 3);
	EXPECT_NUMBER(now_ms() - start_ms, >=, 3900);
	EXPECT_TEXT(rp_last_error(), "heartbeats");
	EXPECT_RESULT(try_numbered(pair.near, 0, 1, 0), -EHOSTUNREACH);
	EXPECT_TEXT(rp_last_error(), "node b is unreachable");

	/* This end was not running, so it may hear of the loss before it times out itself. */
	thaw(rig->b->pid);
	expect_numbered(pair.far, 0, 100);
	err = next_result(pair.far, PATIENCE_MS);
	EXPECT_RESULT(err, err == -ECONNRESET ? err : -EHOSTUNREACH);
	pair = pair_another(&pair);
	pair_exchange(&pair);
}

TEST(an_open_to_an_absent_node_fails_with_the_cause, ON_LINKS)
{
	struct rp_channel *channel;

	rig->a->settings = "peer_timeout_s: 2\n";
	daemon_start(rig->a);
	EXPECT_RESULT(rp_open(rig_connect(rig->a), "b/port", NULL, -1, &channel), -EHOSTUNREACH);
	EXPECT_TEXT(rp_last_error(), "refused");
}

TEST(a_call_with_no_time_is_told_the_cause_too, ON_LINKS)
{
	struct rp_channel *channel;
	struct rp_client *client;
	struct rp_caller *caller;
	struct rp_result result;

	rig->a->settings = "peer_timeout_s: 1\n";
	daemon_start(rig->a);
	client = rig_connect(rig->a);
	channel = must_open(client, "b/port", CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));
	caller = must_reach(client, "b/calls", NULL);
	EXPECT_OK(rp_call_start(caller, DO_ECHO, NULL, 0, NULL));

	WAIT_UNTIL(next_result(channel, 0) == -EHOSTUNREACH);
	EXPECT_TEXT(rp_last_error(), "refused");
	EXPECT_RESULT(rp_shutdown(channel), -EHOSTUNREACH);
	EXPECT_TEXT(rp_last_error(), "refused");
	WAIT_UNTIL(!rp_call_next(caller, RP_ANY_GROUP, &result, 0));
	EXPECT_RESULT(result.error, -EHOSTUNREACH);
	EXPECT_TEXT(rp_last_error(), "refused");
}

/* Kills node b, after three messages from it have been delivered. */
static struct pair lose_the_senders_node(struct rig *rig, unsigned int timeout_s)
{
	struct pair pair;

	rig_start(rig, text(rig, "peer_timeout_s: %u\n", timeout_s));
	pair = pair_open(rig);
	send_series(pair.far, 3, 100);
	EXPECT_OK(rp_flush(pair.far, RP_DELIVERED, PATIENCE_MS));
	daemon_kill(rig->b);
	return pair;
}

TEST(delivered_messages_outlive_the_senders_node, ON_LINKS)
{
	EXPECT_NUMBER(drain(lose_the_senders_node(rig, 5).near, 100, -EHOSTUNREACH), ==, 3);
}

TEST(a_peer_back_without_its_state_resets_old_channels, ON_LINKS)
{
	struct pair pair = lose_the_senders_node(rig, 3600);

	daemon_start(rig->b);
	EXPECT_NUMBER(drain(pair.near, 100, -ECONNRESET), ==, 3);
	EXPECT_RESULT(next_result(pair.far, PATIENCE_MS), -ENOTCONN);
	pair = pair_open(rig);
	pair_exchange(&pair);
}

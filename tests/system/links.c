/* How two daemons find each other, and whom they refuse. */
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "system/harness/flow.h"

static void expect_working_link(struct rig *rig)
{
	struct pair pair = pair_open(rig);

	pair_exchange(&pair);
	EXPECT(link_is_up(rig->a, rig->b, rig->route->transport));
	EXPECT(link_is_up(rig->b, rig->a, rig->route->transport));
}

TEST(a_link_is_dialled_on_first_use, ON_LINKS)
{
	rig_start(rig, "");
	EXPECT_TEXT(text_field(ctl_peer(rig->a, rig->b), "state"), "idle");
	expect_working_link(rig);
}

TEST(bulk_data_goes_by_one_sided_writes, ON_RDMA)
{
	const size_t bytes = sized(rig, 256 * MIB, 8 * MIB);
	struct pair pair = pair_start(rig);
	json_t *link;

	pair_pump(&pair, bytes);
	link = ctl_peer(rig->a, rig->b);
	EXPECT_TEXT(text_field(link, "transport"), "rdma");
	EXPECT_NUMBER(number_field(link, "counters.sent_bytes"), >=, bytes);
	EXPECT_NUMBER(number_field(link, "counters.copied_bytes"), <, bytes / 10);
	EXPECT_NUMBER(ctl_number(rig->b, "memory", "queue_pairs"), ==, 1);
	EXPECT_NUMBER(process_status(rig->b->pid, "VmPin:"), >, 0);
}

TEST(auto_says_what_it_chose_and_why, ON_LINKS)
{
	json_t *link;

	rig->a->transport = "auto";
	if (rig->route->place == ON_RDMA)
		rig->b->transport = "auto";
	rig_start(rig, "");
	expect_working_link(rig);
	link = ctl_peer(rig->a, rig->b);
	EXPECT(*text_field(link, "reason"));
	daemon_await_log(rig->a, text_field(link, "reason"));
}

TEST(rdma_never_falls_back, ON_RDMA)
{
	struct command ping = { 0 };
	struct rp_channel *channel;

	rig->b->transport = "tcp";
	rig_start(rig, "");
	must_listen(rig_connect(rig->b), "port", NULL);
	EXPECT_RESULT(rp_open(rig_connect(rig->a), "b/port", NULL, PATIENCE_MS, &channel), -EACCES);
	EXPECT_TEXT(rp_last_error(), "transport");
	command_expect_refusal(rig, &ping, ctl_line(rig->b, "ping a"), "transport");
}

TEST(ipv6_carries_a_link, ON_TCP)
{
	const struct sockaddr_in6 loopback = { AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (probe < 0 || bind(probe, (const struct sockaddr *)&loopback, sizeof(loopback)))
		test_skip("this machine has no IPv6 loopback address");
	rig->b = rig_add(rig, "c", "::1");
	rig_start(rig, "");
	expect_working_link(rig);
}

TEST(a_host_name_is_resolved, ON_TCP)
{
	rig->a->peers = text(rig, "  b: localhost:%u\n", rig->b->port);
	rig_start(rig, "");
	expect_working_link(rig);
}

TEST(an_open_waits_for_its_node_to_start, ON_LINKS)
{
	struct rp_channel *channel, *accepted;

	daemon_start(rig->a);
	channel = must_open(rig_connect(rig->a), "b/port", CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));
	WAIT_UNTIL(*text_field(ctl_peer(rig->a, rig->b), "error"));
	daemon_start(rig->b);
	accepted = accept_on(rig, "port");
	send_numbered(channel, 1, 10);
	expect_numbered(accepted, 1, 10);
}

TEST(three_nodes_all_talk, ON_LINKS)
{
	struct flow flows[3];

	rig_add(rig, "c", rig->b->host);
	rig_start(rig, "");
	for (size_t i = 0; i < 3; i++) {
		flows[i] = (struct flow){ .from = &rig->daemons[i],
					  .to = &rig->daemons[(i + 1) % 3],
					  .count = sized(rig, 5000, 200) };
		flow_start(rig, &flows[i]);
	}
	for (size_t i = 0; i < 3; i++)
		flow_finish(&flows[i]);
	for (size_t i = 0; i < 3; i++)
		EXPECT_NUMBER(ctl_number(&rig->daemons[i], "status", "links_up"), ==, 2);
}

/* Each dials while the other is stopped, so that both attempts are under way before either ends. */
static void dial_both_ways(struct rig *rig)
{
	const struct rp_channel_options *async = CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC);
	struct rp_client *on_a = rig_connect(rig->a), *on_b = rig_connect(rig->b);
	struct pair there = { .listener = must_listen(on_b, "port", NULL) };
	struct pair back = { .listener = must_listen(on_a, "port", NULL) };
	struct app *waker;

	freeze(rig->b->pid);
	there.near = must_open(on_a, "b/port", async);
	freeze(rig->a->pid);
	thaw(rig->b->pid);
	back.near = must_open(on_b, "a/port", async);
	IN_APP(waker, rig, NULL)
		thaw(rig->a->pid);
	there.far = must_accept(there.listener);
	back.far = must_accept(back.listener);
	pair_exchange(&there);
	pair_exchange(&back);
	app_join(waker);
	rig_disconnect(rig, on_a);
	rig_disconnect(rig, on_b);
}

TEST(simultaneous_dialling_leaves_one_link, ON_LINKS)
{
	for (size_t round = 0; round < sized(rig, 10, 2); round++) {
		size_t sockets;

		rig_start(rig, "");
		WAIT_UNTIL(ctl_number(rig->a, "status", "clients") == 0);
		sockets = process_descriptors(rig->a->pid, "socket:", NULL);
		dial_both_ways(rig);
		EXPECT(link_is_up(rig->a, rig->b, rig->route->transport));
		WAIT_UNTIL(process_descriptors(rig->a->pid, "socket:", NULL) <= sockets + 1);
		WAIT_UNTIL(ctl_number(rig->b, "memory", "queue_pairs") ==
			   (rig->route->place == ON_RDMA));
		daemon_stop(rig->a);
		daemon_stop(rig->b);
	}
}

static void expect_refusal_on_both_nodes(struct rig *rig, struct daemon *dialled, const char *cause)
{
	struct command ping = { 0 };
	struct rp_channel *channel;

	EXPECT_RESULT(rp_open(rig_connect(rig->a), "b/port", NULL, PATIENCE_MS, &channel), -EACCES);
	EXPECT_TEXT(rp_last_error(), cause);
	command_expect_refusal(rig, &ping, ctl_line(rig->a, "ping b"), cause);
	EXPECT_TEXT(text_field(ctl_peer(rig->a, rig->b), "error"), cause);
	daemon_await_log(rig->a, cause);
	daemon_await_log(dialled, cause);
	EXPECT_NUMBER(ctl_number(dialled, "status", "links_up"), ==, 0);
	EXPECT_NUMBER(ctl_number(dialled, "memory", "queue_pairs"), ==, 0);
}

TEST(a_wrong_key_is_refused_on_both_nodes, ON_LINKS)
{
	rig->b->key = "another key, just as long as the first";
	rig_start(rig, "");
	expect_refusal_on_both_nodes(rig, rig->b, "same cluster key");
}

TEST(a_wrong_name_is_refused_on_both_nodes, ON_LINKS)
{
	struct daemon *other = rig_add(rig, "other", rig->b->host);

	rig->a->peers = text(rig, "  b: \"%s\"\n", daemon_endpoint(other));
	rig_start(rig, "");
	expect_refusal_on_both_nodes(rig, other, "node other answered");
}

static void expect_hang_up(int fd)
{
	struct pollfd wait = { .fd = fd, .events = POLLRDHUP };

	EXPECT_NUMBER(poll(&wait, 1, PATIENCE_MS), ==, 1);
	close(fd);
}

TEST(rubbish_on_the_peer_port_is_hung_up_on, ON_LINKS)
{
	struct pair pair = pair_start(rig);
	char rubbish[8192];

	for (uint32_t i = 0; i < sized(rig, 500, 60); i++) {
		int fd = daemon_dial(rig->b);

		pattern_fill(rubbish, sizeof(rubbish), i);
		send(fd, rubbish, 1 + scramble(i) % sizeof(rubbish), MSG_NOSIGNAL);
		shutdown(fd, SHUT_WR);
		expect_hang_up(fd);
	}
	pair_exchange(&pair);
	EXPECT_NUMBER(number_field(ctl_peer(rig->b, rig->a), "reconnects"), ==, 0);
	EXPECT_NUMBER(file_count(rig->b->log, "\n"), <, 100);
}

TEST(silent_connections_are_dropped_and_keep_no_peer_out, ON_LINKS)
{
	struct rlimit descriptors;
	int silent[1500];

	EXPECT_SYSCALL(getrlimit(RLIMIT_NOFILE, &descriptors));
	descriptors.rlim_cur = descriptors.rlim_max;
	EXPECT_SYSCALL(setrlimit(RLIMIT_NOFILE, &descriptors));
	rig_start(rig, "");
	for (size_t i = 0; i < array_length(silent); i++)
		silent[i] = daemon_dial(rig->b);
	expect_working_link(rig);
	EXPECT_NUMBER(process_descriptors(rig->b->pid, "socket:", NULL), <, array_length(silent));
	for (size_t i = 0; i < array_length(silent); i++)
		expect_hang_up(silent[i]);
}

static long wake_ups(pid_t pid)
{
	return process_status(pid, "\nvoluntary_ctxt_switches:");
}

/* One quiet second is enough: load delays wake-ups, but adds none. */
static bool sleeps_for_a_second(pid_t pid)
{
	long before = wake_ups(pid);

	sleep_us(1000000);
	return process_state(pid) == 'S' && wake_ups(pid) - before < 10;
}

static bool spins_for_a_second(pid_t pid)
{
	long before = wake_ups(pid);

	sleep_us(1000000);
	return process_state(pid) == 'R' && wake_ups(pid) == before;
}

TEST(an_idle_daemon_sleeps_unless_it_busy_polls, ON_ALL)
{
	struct pair pair = pair_start(rig);

	pair_exchange(&pair);
	if (daemons_busy_poll())
		WAIT_UNTIL(spins_for_a_second(rig->a->pid));
	else
		WAIT_UNTIL(sleeps_for_a_second(rig->a->pid));
	pair_exchange(&pair);
}

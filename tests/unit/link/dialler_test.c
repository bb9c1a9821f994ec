#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/link/resume.h"
#include "engine/dial_attempt.h"
#include "engine/dialler.h"
#include "unit/link/cluster.h"
#include "unit/unit.h"
#include "wire/frame.h"

#define assert_says(text, part) ck_assert_msg(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)

static void await_answer(struct node *node, uint64_t serial)
{
	struct link *link = node_link(node);

	while (link->ping_answered < serial) {
		ck_assert_msg(link_state(link) != LINK_DOWN, "%s", link->error.text);
		cluster_turn(node->cluster);
	}
}

static void ping(struct node *node)
{
	await_answer(node, link_ping(node_link(node)));
}

static const char *await_failure(struct node *node)
{
	struct link *link = node_link(node);

	while (link_state(link) != LINK_DOWN) {
		ck_assert_ptr_null(link->path);
		cluster_turn(node->cluster);
	}
	return link->error.text;
}

static const char *failed_ping(struct node *node)
{
	link_ping(node_link(node));
	return await_failure(node);
}

static bool is_settled(const struct node *node)
{
	list_for_each(each, &node->dialler->peers) {
		const struct dial_peer *peer = container_of(each, struct dial_peer, node);

		if (peer->current || peer->parked || peer->dial_requested)
			return false;
	}
	return !node->dialler->stranger_count;
}

static void settle(struct cluster *cluster)
{
	do
		cluster_turn(cluster);
	while (!is_settled(&cluster->a) || !is_settled(&cluster->b));
}

/* Both ends are on their @paths-th path, and it is one and the same. */
static void assert_linked(struct cluster *cluster, enum path_kind kind, uint64_t paths)
{
	struct node *nodes[] = { &cluster->a, &cluster->b };

	settle(cluster);
	for (size_t i = 0; i < array_length(nodes); i++) {
		ping(nodes[i]);
		ck_assert_int_eq(node_link(nodes[i])->path->kind, kind);
		ck_assert_uint_eq(node_link(nodes[i])->counters.paths, paths);
	}
}

static void start_with_rdma(struct cluster *cluster, enum fabric_mode mode)
{
	cluster->a.has_rdma = true;
	cluster->b.has_rdma = true;
	cluster->rdma.mode = mode;
	cluster_start(cluster);
}

START_TEST(names_are_resolved_and_mapped_to_one_link)
{
	struct cluster cluster;

	cluster_init(&cluster);
	snprintf(cluster.a.settings.core.node, RP_NODE_NAME_BYTES, "A.example.org");
	snprintf(cluster.a.peer.endpoint.host, RP_NODE_NAME_BYTES, "localhost");
	cluster_start(&cluster);
	ping(&cluster.a);
	assert_linked(&cluster, PATH_TCP, 1);
	ck_assert_ptr_null(link_find(cluster.b.core, "A.example.org"));
	assert_says(node_link(&cluster.b)->path->description, "has no RDMA (no device)");
	cluster_fini(&cluster);
}
END_TEST

START_TEST(an_ipv6_listener_takes_ipv4_peers)
{
	struct cluster cluster;
	int listener;

	cluster_init(&cluster);
	snprintf(cluster.b.settings.listen.host, RP_NODE_NAME_BYTES, "::ffff:127.0.0.1");
	listener = dialler_listen(&cluster.b.settings, NULL);
	if (listener == -EAFNOSUPPORT) {
		fprintf(stderr, "SKIPPED: this kernel has no IPv6\n");
	} else {
		close(cluster.b.listener);
		cluster.b.listener = listener;
		cluster.a.peer.endpoint.port = rig_port(listener);
		cluster_start(&cluster);
		ping(&cluster.a);
		assert_says(node_link(&cluster.b)->path->description, "TCP with 127.0.0.1:");
	}
	cluster_fini(&cluster);
}
END_TEST

/* Every head start, for either node, with and without the RDMA stage. */
START_TEST(simultaneous_dials_leave_one_path)
{
	for (int lead = 0; lead < 14; lead++) {
		struct cluster cluster;
		struct node *first = _i & 1 ? &cluster.a : &cluster.b;
		struct node *second = _i & 1 ? &cluster.b : &cluster.a;
		uint64_t serial;

		cluster_init(&cluster);
		if (_i < 2)
			cluster_start(&cluster);
		else
			start_with_rdma(&cluster, _i < 4 ? FABRIC_WORKS : FABRIC_ACCEPT_FAILS);
		serial = link_ping(node_link(first));
		for (int turn = 0; turn < lead; turn++)
			cluster_turn(&cluster);
		ping(second);
		await_answer(first, serial);
		assert_linked(&cluster, _i / 2 == 1 ? PATH_RDMA : PATH_TCP, 1);
		cluster_fini(&cluster);
	}
}
END_TEST

START_TEST(a_stuck_dial_does_not_keep_the_peer_out)
{
	struct cluster cluster;
	uint64_t serial;
	int silent;

	cluster_init(&cluster);
	silent = dialler_listen(&cluster.a.settings, NULL);
	cluster.a.peer.endpoint.port = rig_port(silent);
	cluster.rig.jobs_hang = true;
	if (_i)
		snprintf(cluster.a.peer.endpoint.host, RP_NODE_NAME_BYTES, "localhost");
	cluster_start(&cluster);
	serial = link_ping(node_link(&cluster.a));
	ping(&cluster.b);
	await_answer(&cluster.a, serial);
	assert_linked(&cluster, PATH_TCP, 1);
	close(silent);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_restarted_peer_replaces_a_path_that_looks_alive)
{
	struct cluster cluster;
	struct node *reborn = _i ? &cluster.a : &cluster.b, *other = _i ? &cluster.b : &cluster.a;
	struct node ghost;

	cluster_init(&cluster);
	cluster_start(&cluster);
	ping(other);
	ghost = *reborn;
	dialler_free(ghost.dialler);
	ghost.dialler = NULL;
	node_start(reborn);
	ping(reborn);
	ck_assert_uint_eq(node_link(other)->counters.paths, 2);
	ck_assert_uint_eq(node_link(other)->saved.incarnation, cluster.incarnations);
	ghost.core->state = &ghost.state;
	node_stop(&ghost);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_refusal_reaches_both_nodes)
{
	static const char *const causes[] = { "same cluster key", "but node c answered",
					      "node b has transport: tcp", "node b has no RDMA" };
	struct cluster cluster;

	cluster_init(&cluster);
	cluster.b.settings.keys[0].bytes[0] = _i == 0;
	cluster.b.settings.core.node[0] = _i == 1 ? 'c' : 'b';
	cluster.b.settings.transport = _i == 2 ? TRANSPORT_TCP : TRANSPORT_AUTO;
	cluster.a.settings.transport = _i >= 2 ? TRANSPORT_RDMA : TRANSPORT_AUTO;
	cluster.a.has_rdma = true;
	cluster_start(&cluster);
	assert_says(failed_ping(&cluster.a), causes[_i]);
	assert_says(node_link(&cluster.b)->error.text, causes[_i]);
	assert_says(cluster.rig.lines, "link-failed: node a");
	assert_says(cluster.rig.lines, "link-failed: node b");
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_namesake_gets_no_link)
{
	struct cluster cluster;

	cluster_init(&cluster);
	cluster.a.settings.core.node[0] = 'b';
	snprintf(cluster.a.peer.node, RP_NODE_NAME_BYTES, "b.example.org");
	cluster_start(&cluster);
	assert_says(failed_ping(&cluster.a), "own name");
	ck_assert(list_empty(&cluster.b.core->links));
	cluster_fini(&cluster);
}
END_TEST

/* Plays a connector called @name against node b, until b hangs up. */
static void visit(struct cluster *cluster, const char *name, unsigned char key, uint16_t version)
{
	struct handshake_hello hello = { version, version, .incarnation = 99, .dialled = "b" };
	int fd = rig_connect(NULL, rig_port(cluster->b.listener));
	const struct cluster_key cluster_key = { { key } };
	struct sockaddr_storage local = { 0 };
	struct handshake_note note;
	struct handshake handshake;
	unsigned char byte;
	ssize_t got;

	getsockname(fd, (struct sockaddr *)&local, &(socklen_t){ sizeof(local) });
	hello.local = hello.remote = dial_address_pack(&local);
	hello.remote.port = rig_port(cluster->b.listener);
	snprintf(hello.node, sizeof(hello.node), "%s", name);
	handshake_init(&handshake, HANDSHAKE_CONNECTOR, &hello, &cluster_key, 1);
	while ((got = recv(fd, &byte, 1, MSG_DONTWAIT))) {
		if (got > 0) {
			handshake_feed(&handshake, &byte, 1, &note);
			continue;
		}
		send(fd, handshake.output, handshake.output_length, MSG_NOSIGNAL);
		handshake.output_length = 0;
		cluster_turn(cluster);
	}
	close(fd);
}

START_TEST(another_version_is_refused)
{
	struct cluster cluster;

	cluster_init(&cluster);
	cluster_start(&cluster);
	visit(&cluster, "a", 0, WIRE_VERSION + 1);
	assert_says(node_link(&cluster.b)->error.text, "upgrade the older daemon");
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_stranger_makes_no_link_and_breaks_none)
{
	struct cluster cluster;

	cluster_init(&cluster);
	cluster_start(&cluster);
	ping(&cluster.a);
	visit(&cluster, "a", 1, WIRE_VERSION);
	visit(&cluster, "z", 1, WIRE_VERSION);
	ck_assert_ptr_null(link_find(cluster.b.core, "z"));
	ck_assert_str_eq(node_link(&cluster.b)->error.text, "");
	assert_linked(&cluster, PATH_TCP, 1);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_stranger_cannot_put_off_a_redial)
{
	struct cluster cluster;
	struct link *link;
	uint64_t due_ns;

	cluster_init(&cluster);
	node_start(&cluster.b);
	shutdown(cluster.a.listener, SHUT_RD);
	link = node_link(&cluster.b);
	link->channel_count = 1;
	link_need(link);
	while (link->redial_ns == UINT64_MAX || link->redial_ns <= link->core->now_ns)
		cluster_turn(&cluster);
	due_ns = link->redial_ns;
	visit(&cluster, "a", 1, WIRE_VERSION);
	ck_assert_uint_eq(link->redial_ns, due_ns);
	assert_says(cluster.rig.lines, "handshake-refused");
	cluster_fini(&cluster);
}
END_TEST

START_TEST(an_unlisted_key_holder_is_accepted_but_not_dialled)
{
	struct cluster cluster;

	cluster_init(&cluster);
	cluster.b.settings.peer_count = 0;
	cluster_start(&cluster);
	assert_says(failed_ping(&cluster.b), "not under peers");
	ping(&cluster.a);
	assert_linked(&cluster, PATH_TCP, 1);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_dial_that_gets_nowhere_ends_with_the_cause)
{
	struct cluster cluster;

	cluster_init(&cluster);
	node_start(&cluster.a);
	if (_i)
		shutdown(cluster.b.listener, SHUT_RD);
	assert_says(failed_ping(&cluster.a), _i ? "start ringpostd there" : "did not answer");
	cluster_fini(&cluster);
}
END_TEST

static void limit_files(rlim_t count)
{
	struct rlimit files;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
	files.rlim_cur = count;
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
}

static bool is_open(int fd)
{
	return recv(fd, &(char){ 0 }, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

START_TEST(a_crowd_pushes_out_only_its_own)
{
	struct cluster cluster;
	int crowd[100], lone;

	limit_files(256);
	cluster_init(&cluster);
	cluster_start(&cluster);
	lone = rig_connect(NULL, rig_port(cluster.b.listener));
	for (size_t i = 0; i < array_length(crowd); i++) {
		crowd[i] = rig_connect("127.0.0.2", rig_port(cluster.b.listener));
		cluster_turn(&cluster);
	}
	ping(&cluster.a);
	ck_assert_uint_le(cluster.b.dialler->stranger_count, 64);
	ck_assert(is_open(lone) && !is_open(crowd[0]) && is_open(crowd[99]));

	ck_assert_int_eq(write(lone, "GET / HTTP/1.1\r\n", 16), 16);
	settle(&cluster);
	ck_assert(!is_open(lone) && !is_open(crowd[99]));
	cluster_fini(&cluster);
}
END_TEST

START_TEST(strangers_yield_the_last_descriptors)
{
	struct cluster cluster;
	int last = -1, fd;

	limit_files(64);
	cluster_init(&cluster);
	cluster_start(&cluster);
	for (int i = 0; i < _i; i++)
		rig_connect(NULL, rig_port(cluster.b.listener));
	while (cluster.b.dialler->stranger_count < (size_t)_i)
		cluster_turn(&cluster);
	while ((fd = dup(STDERR_FILENO)) >= 0)
		last = fd;
	close(last--); /* for a's socket */
	link_ping(node_link(&cluster.a));
	if (_i == 0) { /* nobody can yield: the listener pauses, and tries again */
		while (!strstr(cluster.rig.lines, "accept-failed"))
			cluster_turn(&cluster);
		close(last);
	}
	await_answer(&cluster.a, 1);
	limit_files(256);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(auto_settles_for_tcp_and_says_why)
{
	struct cluster cluster;

	cluster_init(&cluster);
	start_with_rdma(&cluster, _i);
	ping(&cluster.a);
	assert_linked(&cluster, PATH_TCP, 1);
	assert_says(node_link(&cluster.a)->path->description, "RDMA failed on node");
	assert_says(node_link(&cluster.b)->path->description, "RDMA failed on node");
	cluster_fini(&cluster);
}
END_TEST

START_TEST(rdma_never_falls_back)
{
	struct cluster cluster;

	cluster_init(&cluster);
	cluster.b.settings.transport = TRANSPORT_RDMA;
	start_with_rdma(&cluster, _i);
	assert_says(failed_ping(&cluster.a), "the fabric is down");
	assert_says(await_failure(&cluster.b), "the fabric is down");
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_link_leaves_failed_rdma_and_returns_when_it_works)
{
	struct cluster cluster;
	struct link *link;

	cluster_init(&cluster);
	start_with_rdma(&cluster, FABRIC_WORKS);
	ping(&cluster.a);
	assert_linked(&cluster, PATH_RDMA, 1);

	link = node_link(&cluster.a);
	link_break(link, "the test cut it");
	while (link->path || node_link(&cluster.b)->path)
		cluster_turn(&cluster);
	ping(&cluster.a);
	assert_linked(&cluster, PATH_TCP, 2);
	ck_assert_uint_eq(cluster.rdma.dials, 1);

	cluster.rdma.mode = FABRIC_ACCEPT_FAILS;
	link->channel_count = node_link(&cluster.b)->channel_count = 1;
	while (cluster.rdma.dials < 2)
		cluster_turn(&cluster);
	assert_linked(&cluster, PATH_TCP, 2);

	cluster.rdma.mode = FABRIC_WORKS;
	while (link->last_kind != PATH_RDMA)
		cluster_turn(&cluster);
	assert_linked(&cluster, PATH_RDMA, 3);
	link->channel_count = node_link(&cluster.b)->channel_count = 0;
	cluster_fini(&cluster);
}
END_TEST

static struct dial_peer *peer_of(const struct node *node)
{
	return list_first(&node->dialler->peers, struct dial_peer, node);
}

/* Answers the hello on @fd as node b would, and never the proof. */
static void greet_and_stall(struct cluster *cluster, int fd)
{
	const struct handshake_hello hello = { WIRE_VERSION, WIRE_VERSION, .node = "b",
					       .incarnation = cluster->incarnations };
	struct handshake_note note;
	struct handshake handshake;
	unsigned char byte;

	handshake_init(&handshake, HANDSHAKE_ACCEPTOR, &hello, cluster->b.settings.keys, 1);
	while (!handshake.output_length) {
		if (recv(fd, &byte, 1, MSG_DONTWAIT) > 0)
			handshake_feed(&handshake, &byte, 1, &note);
		else
			cluster_turn(cluster);
	}
	ck_assert_int_gt(send(fd, handshake.output, handshake.output_length, MSG_NOSIGNAL), 0);
	while (peer_of(&cluster->a)->current->handshake.stage != HANDSHAKE_AWAIT_PROOF)
		cluster_turn(cluster);
}

START_TEST(a_dial_ends_when_the_attempt_that_waited_behind_it_is_declined)
{
	struct cluster cluster;
	int listener, stalled;

	cluster_init(&cluster);
	listener = dialler_listen(&cluster.a.settings, NULL);
	cluster.a.peer.endpoint.port = rig_port(listener);
	cluster.a.settings.transport = TRANSPORT_RDMA;
	start_with_rdma(&cluster, FABRIC_NO_ENDPOINTS);
	link_ping(node_link(&cluster.a));
	while ((stalled = accept(listener, NULL, NULL)) < 0)
		cluster_turn(&cluster);
	greet_and_stall(&cluster, stalled);
	link_ping(node_link(&cluster.b));
	while (!peer_of(&cluster.a)->parked)
		cluster_turn(&cluster);

	close(stalled);
	assert_says(await_failure(&cluster.b), "the fabric is down");
	ck_assert(is_settled(&cluster.a));
	assert_says(await_failure(&cluster.a), "the fabric is down");
	close(listener);
	cluster_fini(&cluster);
}
END_TEST

#define TWO_ADDRESSES "two-addresses.invalid"

/* The ports on 127.0.0.1 for which that name stands. */
static uint16_t two_ports[2];

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
typeof(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;

int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
		       struct addrinfo **found)
{
	if (strcmp(host, TWO_ADDRESSES) != 0 || (hints->ai_flags & AI_NUMERICHOST))
		return __real_getaddrinfo(host, port, hints, found);
	for (size_t i = 0; i < array_length(two_ports); i++, found = &(*found)->ai_next) {
		ck_assert_int_eq(__real_getaddrinfo("127.0.0.1", port, hints, found), 0);
		((struct sockaddr_in *)(*found)->ai_addr)->sin_port = htons(two_ports[i]);
	}
	return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void start_with_two_addresses(struct cluster *cluster, int first, int second)
{
	two_ports[0] = rig_port(first);
	two_ports[1] = rig_port(second);
	snprintf(cluster->a.peer.endpoint.host, RP_NODE_NAME_BYTES, TWO_ADDRESSES);
	cluster_start(cluster);
}

/* At the first address nobody listens, nobody answers, or the wrong node does. */
START_TEST(a_name_is_dialled_at_its_next_address)
{
	struct cluster cluster;
	int useless;

	cluster_init(&cluster);
	useless = dialler_listen(&cluster.a.settings, NULL);
	start_with_two_addresses(&cluster, _i == 2 ? cluster.a.listener : useless,
				 cluster.b.listener);
	if (_i == 0)
		shutdown(useless, SHUT_RD);
	ping(&cluster.a);
	assert_linked(&cluster, PATH_TCP, 1);
	close(useless);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_refusal_at_one_address_outweighs_silence_at_the_next)
{
	struct cluster cluster;

	cluster_init(&cluster);
	start_with_two_addresses(&cluster, cluster.a.listener, cluster.b.listener);
	node_stop(&cluster.b);
	shutdown(cluster.b.listener, SHUT_RD);
	assert_says(failed_ping(&cluster.a), "but node a answered");
	cluster_fini(&cluster);
}
END_TEST

static void fall_back(struct cluster *cluster, uint64_t paths, uint64_t delay_s)
{
	link_break(node_link(&cluster->a), "the test cut it");
	while (node_link(&cluster->a)->path || node_link(&cluster->b)->path)
		cluster_turn(cluster);
	ping(&cluster->a);
	assert_linked(cluster, PATH_TCP, paths);
	ck_assert_uint_eq(peer_of(&cluster->a)->upgrade_delay_ns, delay_s * NS_PER_S);
	ck_assert_uint_eq(peer_of(&cluster->b)->upgrade_delay_ns, delay_s * NS_PER_S);
}

/* Cuts the wait short. Only a link with channels is upgraded, so it has one for that turn. */
static void upgrade_now(struct node *node)
{
	struct dial_peer *peer = peer_of(node);

	ck_assert(evtimer_pending(&peer->upgrade.event, NULL));
	peer->link->channel_count = 1;
	event_active(&peer->upgrade.event, EV_TIMEOUT, 0);
	while (!peer->current)
		rig_turn(&node->cluster->rig);
	peer->link->channel_count = 0;
	settle(node->cluster);
}

START_TEST(rdma_that_keeps_failing_is_tried_ever_more_rarely)
{
	static const uint64_t delays_s[] = { 2, 4, 8, 16, 32, 60, 60 };
	struct cluster cluster;
	uint64_t paths = 1;

	cluster_init(&cluster);
	start_with_rdma(&cluster, FABRIC_WORKS);
	ping(&cluster.a);
	for (size_t i = 0; i < array_length(delays_s); i++) {
		fall_back(&cluster, ++paths, delays_s[i]);
		upgrade_now(i % 2 ? &cluster.a : &cluster.b);
		assert_linked(&cluster, PATH_RDMA, ++paths);
	}

	peer_of(&cluster.a)->attached_ns -= 20 * NS_PER_S;
	peer_of(&cluster.b)->attached_ns -= 20 * NS_PER_S;
	fall_back(&cluster, ++paths, delays_s[0]);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(a_link_moves_to_rdma_when_the_second_node_gains_it)
{
	struct cluster cluster;
	struct node *first = _i ? &cluster.a : &cluster.b, *second = _i ? &cluster.b : &cluster.a;

	cluster_init(&cluster);
	cluster_start(&cluster);
	ping(&cluster.a);
	assert_linked(&cluster, PATH_TCP, 1);

	dialler_gain_rdma(first->dialler, &cluster.rdma);
	upgrade_now(first);
	assert_linked(&cluster, PATH_TCP, 1);
	ck_assert(!evtimer_pending(&peer_of(first)->upgrade.event, NULL));
	ck_assert(!evtimer_pending(&peer_of(second)->upgrade.event, NULL));

	dialler_gain_rdma(second->dialler, &cluster.rdma);
	upgrade_now(second);
	assert_linked(&cluster, PATH_RDMA, 2);
	cluster_fini(&cluster);
}
END_TEST

START_TEST(rdma_may_be_gained_at_any_step_of_a_handshake)
{
	for (int turns = 0; turns < 14; turns++) {
		struct cluster cluster;
		uint64_t serial;

		cluster_init(&cluster);
		cluster.b.has_rdma = _i;
		cluster_start(&cluster);
		serial = link_ping(node_link(&cluster.a));
		for (int turn = 0; turn < turns; turn++)
			cluster_turn(&cluster);
		dialler_gain_rdma(cluster.a.dialler, &cluster.rdma);
		if (!cluster.b.has_rdma)
			dialler_gain_rdma(cluster.b.dialler, &cluster.rdma);
		await_answer(&cluster.a, serial);
		settle(&cluster);
		if (node_link(&cluster.a)->last_kind == PATH_TCP)
			upgrade_now(&cluster.a);
		assert_linked(&cluster, PATH_RDMA, node_link(&cluster.a)->counters.paths);
		cluster_fini(&cluster);
	}
}
END_TEST

static void note_frame(void *owner, const void *frame, size_t length)
{
	*(char *)mempcpy(strchr(owner, 0), frame, length) = 0;
}

static void note_failure(void *owner, const char *cause)
{
	note_frame(owner, cause, strlen(cause));
}

START_TEST(a_held_path_loses_nothing)
{
	const struct path_events events = { .received = note_frame, .failed = note_failure };
	struct path path = { 0 };
	struct pending_path pending;
	char heard[32] = "";

	pending_path_init(&pending, &path);
	path.events->received(path.owner, "one ", 4);
	path.events->received(path.owner, "two ", 4);
	path.events->failed(path.owner, "cut");
	path.events = &events;
	path.owner = heard;
	pending_path_replay(&pending);
	ck_assert_str_eq(heard, "one two cut");
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, names_are_resolved_and_mapped_to_one_link);
	tcase_add_test(tests, an_ipv6_listener_takes_ipv4_peers);
	tcase_add_loop_test(tests, simultaneous_dials_leave_one_path, 0, 6);
	tcase_add_loop_test(tests, a_stuck_dial_does_not_keep_the_peer_out, 0, 2);
	tcase_add_loop_test(tests, a_restarted_peer_replaces_a_path_that_looks_alive, 0, 2);
	tcase_add_loop_test(tests, a_refusal_reaches_both_nodes, 0, 4);
	tcase_add_test(tests, a_namesake_gets_no_link);
	tcase_add_test(tests, another_version_is_refused);
	tcase_add_test(tests, a_stranger_makes_no_link_and_breaks_none);
	tcase_add_test(tests, a_stranger_cannot_put_off_a_redial);
	tcase_add_test(tests, an_unlisted_key_holder_is_accepted_but_not_dialled);
	tcase_add_loop_test(tests, a_dial_that_gets_nowhere_ends_with_the_cause, 0, 2);
	tcase_add_test(tests, a_crowd_pushes_out_only_its_own);
	tcase_add_loop_test(tests, strangers_yield_the_last_descriptors, 0, 2);
	tcase_add_loop_test(tests, auto_settles_for_tcp_and_says_why, FABRIC_NO_ENDPOINTS,
			    FABRIC_HANGS + 1);
	tcase_add_loop_test(tests, rdma_never_falls_back, FABRIC_NO_ENDPOINTS, FABRIC_HANGS);
	tcase_add_test(tests, a_link_leaves_failed_rdma_and_returns_when_it_works);
	tcase_add_test(tests, a_dial_ends_when_the_attempt_that_waited_behind_it_is_declined);
	tcase_add_loop_test(tests, a_name_is_dialled_at_its_next_address, 0, 3);
	tcase_add_test(tests, a_refusal_at_one_address_outweighs_silence_at_the_next);
	tcase_add_test(tests, rdma_that_keeps_failing_is_tried_ever_more_rarely);
	tcase_add_loop_test(tests, a_link_moves_to_rdma_when_the_second_node_gains_it, 0, 2);
	tcase_add_loop_test(tests, rdma_may_be_gained_at_any_step_of_a_handshake, 0, 2);
	tcase_add_test(tests, a_held_path_loses_nothing);
}

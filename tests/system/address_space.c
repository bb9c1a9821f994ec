/* What the library maps, and what it does when the process may map no more. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "system/harness/calling.h"

/* Enough for the heap to grow, and too little for the ring of a large message. */
#define LITTLE_BYTES (400 * KIB)
#define LARGE_BYTES MIB
#define LARGE_WINDOW_BYTES (4 * MIB)

/* Of all that this process shares. */
static size_t mapped_bytes(size_t *count)
{
	static struct mapping mappings[8192];
	size_t found = own_mappings(mappings, array_length(mappings)), bytes = 0;

	for (size_t i = 0; i < found; i++)
		bytes += mappings[i].length;
	if (count)
		*count = found;
	return bytes;
}

static void need_limits(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	test_skip("a sanitizer cannot run short of address space");
#endif
}

static void set_limit(rlim_t bytes)
{
	EXPECT_SYSCALL(setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, RLIM_INFINITY }));
}

static void leave_room_for(size_t bytes)
{
	set_limit((rlim_t)process_status(getpid(), "VmSize:") * KIB + bytes);
}

static void expect_shortage(int result)
{
	EXPECT_RESULT(result, -ENOMEM);
	EXPECT_TEXT(rp_last_error(), "ulimit -v");
}

TEST(a_thousand_channels_fit_under_a_modest_limit, ON_HOST)
{
	size_t before, after;
	struct pair pair;

	need_limits();
	rig_start(rig, "limits: {default: {channels: 4000}}\n");
	leave_room_for(64 * MIB);
	pair = pair_open(rig);
	mapped_bytes(&before);
	for (int i = 0; i < 1000; i++) {
		pair = pair_another(&pair);
		send_numbered(pair.near, 0, 64);
		expect_numbered(pair.far, 0, 64);
	}
	/* These lie furthest into a local channel's file. */
	send_numbered(pair.far, 1, 3000);
	expect_numbered(pair.near, 1, 3000);
	pair_pump(&(struct pair){ .near = pair.far, .far = pair.near }, 8 * MIB);
	mapped_bytes(&after);
	EXPECT_NUMBER(after - before, <=, rig->a == rig->b ? 2020 : 60);
	set_limit(RLIM_INFINITY);
}

static bool shrunk_to(const struct pair *pair, size_t bytes)
{
	pair_exchange(pair);
	return mapped_bytes(NULL) <= bytes;
}

TEST(mappings_grow_and_shrink_with_the_rings, ON_HOST)
{
	struct pair pair = pair_start(rig), grown;
	size_t idle;

	pair_exchange(&pair);
	idle = mapped_bytes(NULL);
	grown = pair_another(&pair);
	pair_exchange(&grown);
	EXPECT_NUMBER(mapped_bytes(NULL) - idle, <=, 128 * KIB);

	idle = mapped_bytes(NULL);
	for (int i = 0; i < 2; i++) {
		struct pair *pumped = i ? &pair : &grown;
		void *room;

		EXPECT_OK(rp_reserve(pumped->near, LARGE_BYTES, &room, PATIENCE_MS));
		EXPECT_OK(rp_commit(pumped->near, 0, 0));
		expect_numbered(pumped->far, 0, 0);
		EXPECT_NUMBER(mapped_bytes(NULL) - idle, >=, LARGE_BYTES);
		EXPECT_NUMBER(mapped_bytes(NULL) - idle, <=, 16 * LARGE_BYTES);
	}
	rp_close(grown.near);
	rp_close(grown.far);
	WAIT_UNTIL(shrunk_to(&pair, idle));
}

TEST(a_held_message_outlasts_the_growth_of_its_ring, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct rp_message held;
	uint32_t number = 0;

	for (size_t length = 100; length <= LARGE_BYTES; length *= 10, number += 2) {
		send_numbered(pair.near, number, length);
		EXPECT_OK(rp_recv(pair.far, &held, PATIENCE_MS));
		send_numbered(pair.near, number + 1, 3 * length);
		pattern_check(&held, number, length);
		expect_numbered(pair.far, number + 1, 3 * length);
	}
}

TEST(an_accept_without_room_is_told_and_loses_nothing, ON_SHM)
{
	struct rp_channel *near, *far;
	struct pair pair;

	need_limits();
	pair = pair_start(rig);
	near = must_open(pair.near_client, pair.address, NULL);
	send_numbered(near, 0, 100);
	leave_room_for(0);
	for (int i = 0; i < 3; i++)
		expect_shortage(rp_accept(pair.listener, PATIENCE_MS, &far));
	set_limit(RLIM_INFINITY);
	expect_numbered(must_accept(pair.listener), 0, 100);
}

TEST(growth_without_room_is_told_at_either_end_and_loses_nothing, ON_HOST)
{
	static unsigned char data[LARGE_BYTES];
	struct rp_message message;
	struct pair pair;

	need_limits();
	rig_start(rig, "");
	pair = pair_open_with(rig, CHANNEL_OPTIONS(.window_bytes = LARGE_WINDOW_BYTES),
			      LISTEN_OPTIONS(.window_bytes = LARGE_WINDOW_BYTES));
	pattern_fill(data, sizeof(data), 0);
	leave_room_for(64 * KIB);
	for (int timeout_ms = -1; timeout_ms <= 0; timeout_ms++)
		expect_shortage(rp_send(pair.near, 0, data, sizeof(data), timeout_ms));
	set_limit(RLIM_INFINITY);
	EXPECT_OK(rp_send(pair.near, 0, data, sizeof(data), PATIENCE_MS));

	leave_room_for(LITTLE_BYTES);
	for (int i = 0; i < 2; i++)
		expect_shortage(rp_recv(pair.far, &message, PATIENCE_MS));
	set_limit(RLIM_INFINITY);
	expect_numbered(pair.far, 0, sizeof(data));
	pair_exchange(&pair);
}

TEST(a_client_maps_more_slots_as_it_needs_them, ON_SHM)
{
	const struct rp_listen_options *options = LISTEN_OPTIONS(.flags = RP_LISTEN_NONBLOCK);
	struct rp_listener *listener;
	struct rp_client *client;
	int ports = 0, err = 0;
	char port[16];

	need_limits();
	rig_start(rig, "limits: {default: {ports: 10000}}\n");
	client = rig_connect(rig->b);
	for (; !err && ports < 9000; ports += !err) {
		if (ports == 4000) {
			EXPECT_NUMBER(mapped_bytes(NULL), <=, 10 * MIB);
			leave_room_for(LITTLE_BYTES);
		}
		snprintf(port, sizeof(port), "port%d", ports);
		err = rp_listen(client, port, options, &listener);
	}
	expect_shortage(err);
	set_limit(RLIM_INFINITY);
	listener = must_listen(client, port, NULL);
	send_numbered(open_to(rig, port), 0, 100);
	expect_numbered(must_accept(listener), 0, 100);
}

static int32_t reply_at_length(void *context, struct rp_incoming *request)
{
	EXPECT_OK(rp_reply(request, 0, context, 20 * KIB));
	return 0;
}

static int next_news(struct rp_server *server)
{
	int result;

	WAIT_UNTIL((result = rp_dispatch(server, PATIENCE_MS)));
	return result;
}

static void call_with(struct rp_caller *caller, size_t length)
{
	static unsigned char data[LARGE_BYTES];
	struct rp_result result;

	EXPECT_OK(rp_call(caller, 1, data, length, NULL, &result, PATIENCE_MS));
	check_reply(&result, 0, 20 * KIB);
}

TEST(a_server_without_room_is_told_and_resets_nobody, ON_SHM)
{
	static unsigned char reply[20 * KIB];
	struct rp_server *server;
	struct app *app;

	need_limits();
	rig_start(rig, "");
	server = must_serve(rig_connect(rig->b), NULL);
	pattern_fill(reply, sizeof(reply), 0);
	EXPECT_OK(rp_handle(server, 1, reply_at_length, reply));
	IN_APP(app, rig, NULL) {
		struct rp_caller *caller = reach(rig);

		call_with(caller, 8);
		app_announce(app, 1);
		app_await(app, 2);
		call_with(caller, LARGE_BYTES);
	}

	/* No room for the caller's channel; then none for the ring of the reply. */
	leave_room_for(0);
	expect_shortage(next_news(server));
	set_limit(RLIM_INFINITY);
	leave_room_for(100 * KIB);
	EXPECT_RESULT(next_news(server), 1);
	for (int i = 0; i < 2; i++)
		expect_shortage(next_news(server));
	set_limit(RLIM_INFINITY);
	WAIT_UNTIL((rp_dispatch(server, 0), app->step == 1));

	/* And none for that of the request. */
	leave_room_for(LITTLE_BYTES);
	app_announce(app, 2);
	for (int i = 0; i < 2; i++)
		expect_shortage(next_news(server));
	set_limit(RLIM_INFINITY);
	EXPECT_RESULT(next_news(server), 1);
	app_join(app);
}

TEST(another_user_cannot_end_a_plain_loop_by_using_up_its_room, ON_SHM | AS_ROOT)
{
	static unsigned char reply[20 * KIB];
	struct rp_server *server;
	struct app *app;

	need_limits();
	rig_start(rig, "");
	pattern_fill(reply, sizeof(reply), 0);
	for (int asks = 0; asks < 2; asks++) {
		const char *address = address_of(rig, ALICE, "calls");

		server = must_serve(
			rig_connect_as(rig->b, ALICE),
			SERVER_OPTIONS(.allow = "*", .flags = asks ? RP_SERVE_REPORT_SHORTAGE : 0));
		EXPECT_OK(rp_handle(server, 1, reply_at_length, reply));
		IN_APP(app, rig, BOB)
			call_with(must_reach(rig_connect(rig->a), address, NULL), LARGE_BYTES);

		leave_room_for(LITTLE_BYTES);
		if (asks)
			expect_shortage(next_news(server));
		while (!strstr(rp_last_error(), "ulimit -v"))
			EXPECT_RESULT(rp_dispatch(server, PATIENCE_MS), 0);
		set_limit(RLIM_INFINITY);
		EXPECT_RESULT(next_news(server), 1);
		app_join(app);
		EXPECT_OK(rp_unserve(server, PATIENCE_MS));
	}
}

TEST(a_server_drops_half_a_request_whose_caller_has_left, ON_HOST)
{
	struct rp_server *server;
	struct app *app;

	need_limits();
	rig_start(rig, "");
	server = must_serve(rig_connect(rig->b), NULL);
	IN_APP(app, rig, NULL) {
		struct rp_caller *caller = reach(rig);
		void *data = calloc(1, 256 * MIB);
		struct rp_result result;

		EXPECT_OK(rp_call_start(caller, 1, data, 256 * MIB,
					CALL_OPTIONS(.flags = RP_CALL_BORROW)));
		while (app->step != 1)
			EXPECT_RESULT(rp_call_next(caller, 0, &result, MOMENT_MS), -ETIMEDOUT);
		rp_caller_close(caller);
		free(data);
	}
	leave_room_for(24 * MIB);
	expect_shortage(next_news(server));
	app_announce(app, 1);
	app_join(app);
	/* Longer than the pause between two tries. */
	WAIT_UNTIL(rp_dispatch(server, 250) == -ETIMEDOUT);
	set_limit(RLIM_INFINITY);
}

TEST(a_server_takes_back_the_room_of_its_idle_callers, ON_SHM)
{
	static unsigned char reply[20 * KIB];
	const int callers = 20;
	struct rp_server *server;
	struct app *app;

	need_limits();
	rig_start(rig, "");
	server = must_serve(rig_connect(rig->b), NULL);
	pattern_fill(reply, sizeof(reply), 0);
	EXPECT_OK(rp_handle(server, 1, reply_at_length, reply));
	IN_APP(app, rig, NULL) {
		struct rp_client *client = rig_connect(rig->a);
		struct rp_caller *first = must_reach(client, "./calls", NULL);

		call_with(first, LARGE_BYTES);
		for (int i = 1; i < callers; i++)
			call_with(must_reach(client, "./calls", NULL), LARGE_BYTES);
		call_with(first, LARGE_BYTES);
		app_announce(app, 1);
	}
	leave_room_for(12 * LARGE_BYTES);
	while (app->step != 1) {
		int result = rp_dispatch(server, MOMENT_MS);

		EXPECT_THAT(result >= 0 || result == -ETIMEDOUT, "%s", rp_last_error());
	}
	set_limit(RLIM_INFINITY);
	app_join(app);
}

TEST(a_caller_without_room_is_told_and_gets_its_reply_later, ON_SHM)
{
	struct rp_caller *caller;
	struct rp_result result;

	need_limits();
	rig_start(rig, "");
	serve_on(rig->b, "calls", NULL, NULL);
	caller = reach(rig);
	expect_echo(caller, 0, 8);
	start_numbered(caller, DO_ECHO, 1, LARGE_BYTES, NULL);
	leave_room_for(LITTLE_BYTES);
	expect_shortage(rp_call_next(caller, 0, &result, PATIENCE_MS));
	expect_shortage(rp_call_wait(caller, 0, PATIENCE_MS));
	set_limit(RLIM_INFINITY);
	result = next_of(caller, 0);
	check_reply(&result, 1, LARGE_BYTES);
	expect_echo(caller, 2, 8);
}

TEST(a_reply_without_room_holds_up_no_other_address, ON_SHM)
{
	struct rp_caller *caller;
	struct rp_result result;

	need_limits();
	rig_start(rig, "");
	serve_on(rig->b, "calls1", NULL, NULL);
	serve_on(rig->b, "calls2", NULL, NULL);
	caller = must_reach(rig_connect(rig->a), "./calls[1-2]", NULL);
	expect_echo(caller, 0, 8);
	start_numbered(caller, DO_ECHO, 1, LARGE_BYTES, NULL);
	leave_room_for(LITTLE_BYTES);
	expect_failure(caller, -ENOMEM, 0);
	EXPECT_OK(
		rp_call(caller, DO_ECHO, NULL, 0, CALL_OPTIONS(.target = 1), &result, PATIENCE_MS));
	set_limit(RLIM_INFINITY);
}

/* As Valgrind does, it refuses an mremap() whose old size is 0. */
static void refuse_to_copy_mappings(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { array_length(rules), rules };

	EXPECT_SYSCALL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EXPECT_SYSCALL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

TEST(local_rings_grow_where_a_mapping_cannot_be_copied, ON_SHM)
{
	struct rp_channel *channel;
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL) {
		refuse_to_copy_mappings();
		channel = accept_on(rig, "port");
		expect_series(channel, 8, LARGE_BYTES);
		send_series(channel, 8, LARGE_BYTES);
		rp_close(channel);
	}
	channel = open_to(rig, "port");
	send_series(channel, 8, LARGE_BYTES);
	expect_series(channel, 8, LARGE_BYTES);
	app_join(app);
}

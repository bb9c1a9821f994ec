/* Calls that would lose their progress carry on through signals, until they stall. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/holdings.h"
#include "system/harness/values.h"

/* A value or a message of SLOW_BYTES takes a quarter of a second, and so meets many signals. */
#define SLOW_LINK "limits: {default: {rate: 4M}}\nmemory: {max_window: 64K}\n"
#define SLOW_BYTES MIB
/* Longer than a call takes to stall. */
#define LONG_PAUSE_US 1200000

static struct app *signalled_app;

static void count_signal(int number)
{
	(void)number;
	if (signalled_app)
		signalled_app->count++;
}

static void catch_signals(void)
{
	const struct sigaction action = { .sa_handler = count_signal, .sa_flags = SA_RESTART };

	EXPECT_SYSCALL(sigaction(SIGALRM, &action, NULL));
}

static void timer_set(suseconds_t period_us)
{
	const struct itimerval timer = { { 0, period_us }, { 0, period_us } };

	catch_signals();
	EXPECT_SYSCALL(setitimer(ITIMER_REAL, &timer, NULL));
}

static void timer_start(const struct rig *rig)
{
	timer_set((suseconds_t)sized(rig, 500, 10000));
}

static uint64_t last_try_ms;

static bool interrupted(int err)
{
	if (err != -EINTR) {
		EXPECT_OK(err);
		return false;
	}
	/* Only a machine so busy that the call has stalled gets here. */
	EXPECT_NUMBER(now_ms() - last_try_ms, >=, 1000);
	return true;
}

/* The call must succeed, and may give -EINTR only after the time that a stall takes. */
#define CARRIES_ON(call)                                                                           \
	do                                                                                         \
		last_try_ms = now_ms();                                                            \
	while (interrupted(call))

/* Takes what has come every few milliseconds, so that the sender sleeps also within a node. */
static void expect_slowly(struct rp_channel *channel, uint32_t number, size_t length)
{
	struct rp_message message;
	int err;

	WAIT_UNTIL((sleep_us(3000), err = rp_recv(channel, &message, 0)) != -EAGAIN);
	EXPECT_OK(err);
	pattern_check(&message, number, length);
}

static void *numbered(struct rig *rig, uint32_t number, size_t length)
{
	void *data = rig_alloc(rig, length);

	pattern_fill(data, length, number);
	return data;
}

static void await_consumed(struct rp_channel *channel)
{
	int err;

	while ((err = rp_flush(channel, RP_CONSUMED, PATIENCE_MS)) == -EINTR)
		continue;
	EXPECT_OK(err);
}

static void release_slowly(struct rp_channel *channel, uint32_t count, size_t length)
{
	for (uint32_t i = 0; i < count; i++) {
		expect_slowly(channel, i, length);
		rp_release(channel);
	}
}

TEST(large_messages_get_through, ON_ALL)
{
	char *first = numbered(rig, 0, SLOW_BYTES), *second = numbered(rig, 1, SLOW_BYTES);
	const struct iovec parts[] = { { second, KIB }, { second + KIB, SLOW_BYTES - KIB } };
	struct rp_channel *channel;
	struct app *reader;
	void *room;

	rig_start(rig, SLOW_LINK);
	IN_APP(reader, rig, NULL)
		release_slowly(accept_on(rig, "port"), 3, SLOW_BYTES);
	channel = open_to(rig, "port");
	timer_start(rig);
	CARRIES_ON(rp_send(channel, 0, first, SLOW_BYTES, -1));
	await_consumed(channel);
	CARRIES_ON(rp_sendv(channel, 1, parts, 2, PATIENCE_MS));
	await_consumed(channel);
	EXPECT_OK(rp_reserve(channel, SLOW_BYTES, &room, -1));
	pattern_fill(room, SLOW_BYTES, 2);
	CARRIES_ON(rp_commit(channel, 2, SLOW_BYTES));
	await_consumed(channel);
	timer_set(0);
	app_join(reader);
}

TEST(a_large_publication_gets_through, ON_ALL)
{
	void *data = numbered(rig, 0, SLOW_BYTES);
	struct rp_subscription *subscription;
	struct rp_message message;
	struct app *subscriber;
	struct rp_topic *topic;
	int err;

	rig_start(rig, SLOW_LINK);
	topic = must_create(rig_connect(rig->b), NULL);
	IN_APP(subscriber, rig, NULL) {
		struct rp_client *client = rig_connect(rig->a);

		timer_start(rig);
		CARRIES_ON(rp_subscribe(client, address_of(rig, NULL, "topic"), NULL, -1,
					&subscription));
		WAIT_UNTIL((sleep_us(3000), err = rp_subscription_recv(subscription, &message, NULL,
								       0)) != -EAGAIN);
		EXPECT_OK(err);
		pattern_check(&message, 0, SLOW_BYTES);
	}
	EXPECT_OK(rp_topic_wait(topic, 1, PATIENCE_MS));
	timer_start(rig);
	CARRIES_ON(rp_publish(topic, 0, data, SLOW_BYTES, -1));
	timer_set(0);
	app_join(subscriber);
}

TEST(a_large_value_gets_through, ON_LINKS)
{
	struct rp_value *value = VALUE();
	struct rp_transfer *offer;
	struct market market;

	rig_start(rig, SLOW_LINK);
	market = market_open(rig, SLOW_BYTES);
	timer_start(rig);
	offer = market_offer(&market, 1, SLOW_BYTES, NULL);
	CARRIES_ON(rp_fetch(market.buyer, market.address, 1, "key",
			    FETCH_OPTIONS(.data = market.sink, .capacity = SLOW_BYTES), value, -1));
	timer_set(0);
	value_check(value, 1, SLOW_BYTES);
	EXPECT_OK(outcome_of(offer));
}

/* Stops @daemon now, and lets it go on after a time in which many signals come. */
static struct app *hold_up(struct daemon *daemon)
{
	struct app *helper;

	freeze(daemon->pid);
	IN_APP(helper, daemon->rig, NULL) {
		sleep_us(MOMENT_MS * 1000);
		thaw(daemon->pid);
	}
	return helper;
}

#define HELD_UP(daemon, statement)                                                                 \
	do {                                                                                       \
		struct app *helper_ = hold_up(daemon);                                             \
		statement;                                                                         \
		app_join(helper_);                                                                 \
	} while (0)

TEST(calls_that_ask_a_daemon_outlast_signals, ON_ALL)
{
	struct market market = market_start(rig, 4 * KIB);
	struct rp_client *client = market.buyer;
	const char *port = address_of(rig, NULL, "port");
	struct rp_listener *listener = must_listen(market.seller, "port", NULL);
	struct rp_channel *channel;
	struct rp_caller *caller;

	timer_start(rig);
	HELD_UP(rig->b, CARRIES_ON(rp_open(client, port, NULL, -1, &channel)));
	HELD_UP(rig->a, CARRIES_ON(rp_caller_open(client, "./x,./y", NULL, -1, &caller)));
	HELD_UP(rig->b, CARRIES_ON(rp_scope_abort(client, &market.address, 1, 1, 1, -1)));
	HELD_UP(rig->b, EXPECT_OK(rp_scope_close(market.producer, 2)));
	HELD_UP(rig->a, must_alloc(client, KIB));
	HELD_UP(rig->a, must_listen(client, "other", NULL));
	HELD_UP(rig->a, rig_connect(rig->a));
	timer_set(0);

	send_numbered(channel, 1, 10);
	expect_numbered(must_accept(listener), 1, 10);
	EXPECT_RESULT(rp_accept(listener, 0, &channel), -EAGAIN);
}

TEST(one_signal_ends_a_send_that_stalls_later, ON_HOST)
{
	void *data = numbered(rig, 0, SLOW_BYTES);
	struct rp_message message;
	struct rp_channel *channel;
	struct app *sender;

	rig_start(rig, "memory: {max_window: 64K}\n");
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		signalled_app = sender;
		catch_signals();
		app_announce(sender, 1);
		EXPECT_RESULT(rp_send(channel, 0, data, SLOW_BYTES, -1), -EINTR);
		app_announce(sender, 2);
		send_numbered(channel, 1, SLOW_BYTES);
		rp_close(channel);
	}
	channel = accept_on(rig, "port");
	app_await(sender, 1);
	sleep_us(MOMENT_MS * 1000);
	app_await_sleep(sender, 1);
	EXPECT_SYSCALL(kill(sender->pid, SIGALRM));
	WAIT_UNTIL(sender->count);
	EXPECT_RESULT(rp_recv(channel, &message, 0), -EAGAIN);
	app_await(sender, 2);
	expect_numbered(channel, 1, SLOW_BYTES);
	app_join(sender);
}

static void *trapped_page;

static void signal_amid_the_copy(int number)
{
	(void)number;
	mprotect(trapped_page, 1, PROT_READ);
	raise(SIGALRM);
}

TEST(a_signal_counts_that_comes_while_a_send_copies, ON_SHM)
{
	const size_t bytes = 64 * MIB;
	struct rp_channel *channel;
	struct app *sender;

	rig_start(rig, "memory: {max_window: 64K}\n");
	IN_APP(sender, rig, NULL) {
		char *data = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		sigset_t mask;

		EXPECT(data != MAP_FAILED);
		trapped_page = data + MIB;
		EXPECT_SYSCALL(mprotect(trapped_page, 1, PROT_NONE));
		EXPECT_SYSCALL(sigaction(
			SIGSEGV, &(struct sigaction){ .sa_handler = signal_amid_the_copy }, NULL));
		signalled_app = sender;
		catch_signals();
		EXPECT_RESULT(rp_send(open_to(rig, "port"), 0, data, bytes, PATIENCE_MS), -EINTR);
		EXPECT_OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
		EXPECT(!sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGTERM));
	}
	channel = accept_on(rig, "port");
	WAIT_UNTIL(next_result(channel, 0) != -EAGAIN || sender->count);
	app_join(sender);
}

TEST(a_retry_outlasts_the_pauses_of_a_slow_reader, ON_SHM)
{
	void *data = numbered(rig, 0, SLOW_BYTES);
	struct rp_channel *channel;
	struct app *sender;
	int err;

	rig_start(rig, "memory: {max_window: 64K}\n");
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		timer_set(10000);
		EXPECT_RESULT(rp_send(channel, 0, data, SLOW_BYTES, -1), -EINTR);
		app_announce(sender, 1);
		/* A try finds no room and loses nothing, or it waits for twice as long as the
		 * first. */
		do {
			uint64_t start_ms = now_ms(), took_ms;

			err = rp_send(channel, 0, data, SLOW_BYTES, -1);
			took_ms = now_ms() - start_ms;
			EXPECT(!err || took_ms < 1000 || took_ms >= 2000);
		} while (err == -EINTR);
		EXPECT_OK(err);
		rp_close(channel);
	}
	channel = accept_on(rig, "port");
	app_await(sender, 1);
	EXPECT_RESULT(next_result(channel, 0), -EAGAIN);
	sleep_us(LONG_PAUSE_US);
	expect_numbered(channel, 0, SLOW_BYTES);
	app_join(sender);
}

static int try_open(struct market *market)
{
	struct rp_channel *channel;

	return rp_open(market->buyer, "b/port", NULL, -1, &channel);
}

static int try_fetch(struct market *market)
{
	return rp_fetch(market->buyer, market->address, 1, "key",
			FETCH_OPTIONS(.data = market->sink, .capacity = KIB), NULL, -1);
}

/* The second try must outlast a pause such as ended the first. */
static void retry_on_a_slow_peer(struct rig *rig, int (*attempt)(struct market *market))
{
	struct market market = market_start(rig, KIB);
	struct app *helper;
	uint64_t start_ms;
	int err;

	must_listen(market.seller, "port", NULL);
	market_offer(&market, 1, 8, NULL);
	freeze(rig->b->pid);
	IN_APP(helper, rig, NULL) {
		app_await(helper, 1);
		sleep_us(LONG_PAUSE_US);
		thaw(rig->b->pid);
	}
	timer_set(10000);
	EXPECT_RESULT(attempt(&market), -EINTR);
	app_announce(helper, 1);
	do {
		start_ms = now_ms();
		err = attempt(&market);
		EXPECT(!err || now_ms() - start_ms >= 2000);
	} while (err == -EINTR);
	timer_set(0);
	EXPECT_OK(err);
	app_join(helper);
}

TEST(a_retry_of_an_open_outlasts_a_slow_answer, ON_TCP)
{
	retry_on_a_slow_peer(rig, try_open);
}

TEST(a_retry_of_a_fetch_outlasts_a_slow_answer, ON_TCP)
{
	retry_on_a_slow_peer(rig, try_fetch);
}

TEST(calls_that_lose_nothing_return_at_the_first_signal, ON_HOST)
{
	struct market market = market_start(rig, 4 * KIB);
	struct rp_topic *topic = must_create(market.seller, NULL);
	struct rp_subscription *subscription = subscribe_on(rig->a);
	struct rp_transfer *fetch = market_ask(&market, 1);
	const size_t bytes = 64 * MIB;
	struct pair pair = pair_open(rig);
	char *data = rig_alloc(rig, bytes);
	struct rp_message message;
	size_t done = 0;
	void *room;
	int err;

	/* A call that carried on would reach its time-out, which is shorter than a stall. */
	timer_start(rig);
	EXPECT_RESULT(rp_send_part(pair.near, 0, data, bytes, &done, 900), -EINTR);
	EXPECT_NUMBER(done, >, 0);
	EXPECT_RESULT(rp_recv_into(pair.near, data, bytes, &message, 900), -EINTR);
	while (!(err = rp_send(pair.far, 0, data, KIB, 900)))
		continue;
	EXPECT_RESULT(err, -EINTR);
	while (!(err = rp_reserve(pair.far, KIB, &room, 900)))
		EXPECT_OK(rp_commit(pair.far, 0, KIB));
	EXPECT_RESULT(err, -EINTR);
	EXPECT_RESULT(rp_topic_wait(topic, 2, 900), -EINTR);
	EXPECT_RESULT(next_news(subscription, 900), -EINTR);
	EXPECT_RESULT(rp_transfer_wait(fetch, NULL, 900), -EINTR);
	timer_set(0);
}

TEST(signals_stretch_no_time_out, ON_HOST)
{
	struct market market = market_start(rig, 4 * KIB);
	struct pair pair = pair_open(rig);
	const char *nobody = address_of(rig, NULL, "nobody");
	const size_t bytes = 64 * MIB;
	struct rp_channel *channel;

	timer_start(rig);
	EXPECT_RESULT(rp_open(pair.near_client, nobody, NULL, MOMENT_MS, &channel), -ETIMEDOUT);
	EXPECT_RESULT(rp_send(pair.near, 0, rig_alloc(rig, bytes), bytes, MOMENT_MS), -ETIMEDOUT);
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 0, "key", NULL, NULL, MOMENT_MS),
		      -ETIMEDOUT);
	EXPECT_RESULT(rp_call(must_reach(market.buyer, nobody, NULL), 0, NULL, 0,
			      CALL_OPTIONS(.flags = RP_CALL_UNINTERRUPTIBLE), NULL, MOMENT_MS),
		      -ETIMEDOUT);
	timer_set(0);
}

TEST(an_uninterruptible_call_runs_once, ON_ALL)
{
	const struct rp_call_options *options = CALL_OPTIONS(.flags = RP_CALL_UNINTERRUPTIBLE);
	void *data = numbered(rig, 0, SLOW_BYTES);
	struct rp_caller *caller;
	struct rp_result result;
	struct app *server;

	rig_start(rig, SLOW_LINK);
	server = serve_on(rig->b, "calls", NULL, NULL);
	caller = reach(rig);
	timer_start(rig);
	HELD_UP(rig->b,
		EXPECT_OK(rp_call(caller, DO_ECHO, data, SLOW_BYTES, options, &result, -1)));
	timer_set(0);
	check_reply(&result, 0, SLOW_BYTES);
	WAIT_UNTIL(server->count);
	EXPECT_NUMBER(server->count, ==, 1);
	app_kill(server);
}

static int32_t reply_at_length(void *data, struct rp_incoming *request)
{
	EXPECT_OK(rp_reply(request, 0, data, SLOW_BYTES));
	return 0;
}

TEST(a_closing_server_drops_no_reply_for_a_signal, ON_TCP)
{
	struct rp_caller *caller;
	struct rp_result result;
	struct app *app;

	rig_start(rig, SLOW_LINK);
	IN_APP(app, rig, NULL) {
		struct rp_server *server = must_serve(rig_connect(rig->b), NULL);

		EXPECT_OK(rp_handle(server, 0, reply_at_length, numbered(rig, 0, SLOW_BYTES)));
		WAIT_UNTIL(rp_dispatch(server, PATIENCE_MS) == 1);
		timer_start(rig);
		EXPECT_OK(rp_unserve(server, -1));
	}
	caller = reach(rig);
	EXPECT_OK(rp_call(caller, 0, NULL, 0, NULL, &result, PATIENCE_MS));
	check_reply(&result, 0, SLOW_BYTES);
	app_join(app);
}

TEST(a_retry_loop_sees_the_daemon_die, ON_SHM)
{
	struct pair pair = pair_start(rig);
	uint64_t start_ms = now_ms();
	int err;

	daemon_kill(rig->a);
	timer_start(rig);
	while ((err = next_result(pair.far, -1)) == -EINTR)
		EXPECT_NUMBER(now_ms() - start_ms, <, PATIENCE_MS);
	timer_set(0);
	EXPECT_RESULT(err, -ENOTCONN);
}

static void await_no_channel(struct rig *rig)
{
	WAIT_UNTIL(!ctl_rows(rig->a, NULL, "channels") && !ctl_rows(rig->b, NULL, "channels"));
}

TEST(an_open_that_is_given_up_leaves_nothing_at_the_listener, ON_HOST)
{
	const char *address = address_of(rig, NULL, "port");
	struct rp_client *client, *server;
	struct rp_listener *listener;
	struct rp_channel *channel;
	struct holdings start;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	server = rig_connect(rig->b);
	listener = must_listen(server, "port", NULL);
	client = rig_connect(rig->a);

	channel = must_open(client, address, NULL);
	rp_abort(channel);
	rp_close(channel);
	await_no_channel(rig);

	freeze(rig->b->pid);
	EXPECT_RESULT(rp_open(client, address, NULL, MOMENT_MS, &channel), -ETIMEDOUT);
	timer_start(rig);
	EXPECT_RESULT(rp_open(client, address, NULL, -1, &channel), -EINTR);
	timer_set(0);
	thaw(rig->b->pid);

	/* One that has a message, or a clean end, is no such open. */
	channel = must_open(client, address, NULL);
	send_numbered(channel, 0, 10);
	EXPECT_OK(rp_flush(channel, RP_DELIVERED, PATIENCE_MS));
	rp_abort(channel);
	rp_close(channel);
	rp_close(must_open(client, address, NULL));
	WAIT_UNTIL(ctl_rows(rig->b, NULL, "channels") == 2);
	channel = must_accept(listener);
	EXPECT_NUMBER(drain(channel, 10, -ECONNRESET), ==, 1);
	rp_close(channel);
	channel = must_accept(listener);
	EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ESHUTDOWN);
	rp_close(channel);
	await_no_channel(rig);

	rig_disconnect(rig, client);
	rig_disconnect(rig, server);
	holdings_await(rig, &start);
}

TEST(an_open_that_is_given_up_during_an_outage_leaves_nothing, ON_TCP)
{
	struct rp_listener *listener;
	struct rp_channel *channel;
	pid_t worker;

	rig_start_supervised(rig, "");
	listener = must_listen(rig_connect(rig->b), "port", NULL);
	channel = open_to(rig, "port");
	worker = daemon_worker(rig->b);
	freeze(rig->b->pid);
	EXPECT_SYSCALL(kill(worker, SIGKILL));
	WAIT_UNTIL(!link_is_up(rig->a, rig->b, rig->route->transport));
	rp_abort(channel);
	rp_close(channel);
	WAIT_UNTIL(!ctl_rows(rig->a, NULL, "channels"));
	thaw(rig->b->pid);
	/* This brings the link up again. */
	EXPECT_RESULT(rp_open(rig_connect(rig->a), "b/nobody",
			      CHANNEL_OPTIONS(.flags = RP_OPEN_NOWAIT), PATIENCE_MS, &channel),
		      -ECONNREFUSED);
	await_no_channel(rig);
	EXPECT_RESULT(rp_accept(listener, 0, &channel), -EAGAIN);
}

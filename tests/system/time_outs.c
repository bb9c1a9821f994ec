/* Every wait ends, whatever the daemon does, and gives back only memory that nothing can touch. */
#include <pthread.h>

#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/holdings.h"
#include "system/harness/syscalls.h"
#include "system/harness/values.h"

/* A value of VALUE_BYTES stays on its way for a second. */
#define SLOW_LINK "limits: {default: {rate: 256K}}\n"
#define VALUE_BYTES (256 * KIB)
#define CANARY 0x5a

static struct rp_client *connect_impatiently(struct daemon *daemon)
{
	struct rp_client *client;
	int err;

	EXPECT_SYSCALL(setenv("RINGPOST_DAEMON_TIMEOUT_MS", "100", 1));
	WAIT_UNTIL((err = rp_connect(daemon->socket, &client)) != -ETIMEDOUT);
	EXPECT_OK(err);
	EXPECT_SYSCALL(unsetenv("RINGPOST_DAEMON_TIMEOUT_MS"));
	return client;
}

/* A busy machine may take longer than an impatient client allows. */
#define EVENTUALLY(call) WAIT_UNTIL(!(call))

static void expect_filled(const unsigned char *data, size_t length, int byte)
{
	for (size_t at = 0; at < length; at++)
		EXPECT_THAT(data[at] == byte, "byte %zu is %#x", at, data[at]);
}

TEST(calls_without_a_time_out_give_up_on_a_stopped_daemon, ON_SHM)
{
	struct rp_client *client, *another;
	struct rp_producer *producer;
	struct rp_listener *listener;
	struct rp_transfer *transfer;
	struct rp_topic *topic;
	struct holdings start;
	void *data;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	client = connect_impatiently(rig->a);
	EVENTUALLY(rp_producer_open(client, "values", NULL, &producer));
	freeze(rig->a->pid);
	EXPECT_RESULT(rp_listen(client, "port", NULL, &listener), -ETIMEDOUT);
	EXPECT_TEXT(rp_last_error(), "ringpostd has not answered");
	EXPECT_RESULT(rp_topic_create(client, "topic", NULL, &topic), -ETIMEDOUT);
	EXPECT_RESULT(rp_alloc(client, KIB, &data), -ETIMEDOUT);
	EXPECT_RESULT(rp_offer(producer, 0, "key", VALUE(), NULL, &transfer), -ETIMEDOUT);
	EXPECT_RESULT(rp_fetch_start(client, "./values", 0, "key", NULL, &transfer), -ETIMEDOUT);
	EXPECT_RESULT(rp_scope_close(producer, 0), -ETIMEDOUT);
	EXPECT_SYSCALL(setenv("RINGPOST_DAEMON_TIMEOUT_MS", "100", 1));
	EXPECT_RESULT(rp_connect(rig->a->socket, &another), -ETIMEDOUT);
	EXPECT_SYSCALL(setenv("RINGPOST_DAEMON_TIMEOUT_MS", "5s", 1));
	EXPECT_RESULT(rp_connect(rig->a->socket, &another), -EINVAL);
	EXPECT_TEXT(rp_last_error(), "RINGPOST_DAEMON_TIMEOUT_MS");
	EXPECT_SYSCALL(unsetenv("RINGPOST_DAEMON_TIMEOUT_MS"));
	thaw(rig->a->pid);

	/* None of them has had an effect. */
	EVENTUALLY(rp_offer(producer, 0, "key", VALUE(), NULL, &transfer));
	WAIT_UNTIL(ctl_rows(rig->a, NULL, "channels") == 1);
	EXPECT_NUMBER(ctl_number(rig->a, "status", "ports"), ==, 1);
	EXPECT_RESULT(rp_transfer_wait(transfer, NULL, 0), -EAGAIN);
	rp_disconnect(client);
	holdings_await(rig, &start);
}

TEST(a_huge_buffer_is_allowed_longer, ON_SHM)
{
	struct rp_client *client;
	uint64_t start_ms;
	void *data;

	rig_start(rig, "");
	client = connect_impatiently(rig->a);
	freeze(rig->a->pid);
	start_ms = now_ms();
	EXPECT_RESULT(rp_alloc(client, (size_t)16 << 30, &data), -ETIMEDOUT);
	EXPECT_NUMBER(now_ms() - start_ms, >=, 500);
	thaw(rig->a->pid);
	rp_disconnect(client);
}

struct saboteur {
	pthread_t thread;
	const volatile uint64_t *sink;
	pid_t daemon;
};

static void *freeze_midway(void *context)
{
	const struct saboteur *saboteur = context;

	WAIT_UNTIL(*saboteur->sink);
	freeze(saboteur->daemon);
	return NULL;
}

/* Returns false, with the daemon running again, if that was stopped too late for the fetch. */
static bool time_out_midway(struct rig *rig, struct market *market, struct rp_fetch_options *into)
{
	struct saboteur saboteur = { .sink = memset(into->data, 0, into->capacity),
				     .daemon = rig->a->pid };
	struct rp_transfer *fetch;
	int err;

	EXPECT_OK(pthread_create(&saboteur.thread, NULL, freeze_midway, &saboteur));
	do
		EXPECT_RESULT(rp_fetch(market->buyer, market->address, 1, "key", into, NULL,
				       (int)sized(rig, 300, 700)),
			      -ETIMEDOUT);
	while (pthread_tryjoin_np(saboteur.thread, NULL));
	err = rp_fetch_start(market->buyer, market->address, 1, "key", into, &fetch);
	if (err) {
		EXPECT_RESULT(err, -EBUSY);
		EXPECT_TEXT(rp_last_error(), "has not let go");
		return true;
	}
	rp_transfer_close(fetch);
	thaw(rig->a->pid);
	return false;
}

/* The value lies between two neighbours, which share its first and last pages. */
TEST(a_fetch_times_out_on_a_stopped_daemon_and_frees_its_memory, ON_LINKS)
{
	const size_t margin = 64, length = VALUE_BYTES - 2 * margin;
	struct rp_fetch_options *into =
		FETCH_OPTIONS(.flags = RP_TRANSFER_ASYNC, .capacity = length);
	struct rp_value *value = VALUE();
	struct rp_transfer *offer;
	struct holdings start;
	struct market market;

	rig_start(rig, SLOW_LINK);
	start = holdings_at_start(rig);
	market = market_open(rig, VALUE_BYTES);
	offer = market_offer(&market, 1, length, NULL);
	memset(market.sink, CANARY, VALUE_BYTES);
	into->data = market.sink + margin;
	WAIT_UNTIL(time_out_midway(rig, &market, into));

	memset(into->data, CANARY, length);
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 1, "key", into, NULL, 1), -ETIMEDOUT);
	thaw(rig->a->pid);
	WAIT_UNTIL(!find_row(ctl_json(rig->b, NULL, "channels"), "kind", "supply"));
	expect_filled(market.sink, VALUE_BYTES, CANARY);

	EXPECT_OK(rp_fetch(market.buyer, market.address, 1, "key", into, value, PATIENCE_MS));
	value_check(value, 1, length);
	expect_filled(market.sink, margin, CANARY);
	expect_filled(market.sink + margin + length, margin, CANARY);
	EXPECT_OK(outcome_of(offer));
	WAIT_UNTIL(!find_row(ctl_json(rig->a, NULL, "channels"), "kind", "fetch"));
	rig_disconnect(rig, market.buyer);
	rig_disconnect(rig, market.seller);
	holdings_await(rig, &start);
}

/* Leaves node a stopped, with a fetch given up that it had taken. */
static void leave_unsettled(struct rig *rig, struct market *market)
{
	struct rp_transfer *fetch;

	EXPECT_OK(rp_fetch_start(
		market->buyer, market->address, 2, "key",
		FETCH_OPTIONS(.data = market->sink, .capacity = VALUE_BYTES, .deadline_ms = 300),
		&fetch));
	freeze(rig->a->pid);
	EXPECT_RESULT(outcome_of(fetch), -ETIME);
}

TEST(a_slow_daemon_does_not_fail_the_next_use_of_a_buffer, ON_ALL)
{
	struct market market = market_start(rig, VALUE_BYTES);
	struct rp_transfer *offer = market_offer(&market, 1, VALUE_BYTES, NULL);
	struct rp_transfer *fetch = market_claim(&market, 1);
	struct rp_value *value = VALUE();
	struct app *helper;

	leave_unsettled(rig, &market);
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 3, "key",
			       FETCH_OPTIONS(.data = market.sink, .capacity = VALUE_BYTES,
					     .deadline_ms = 1),
			       NULL, -1),
		      -ETIME);
	IN_APP(helper, rig, NULL) {
		sleep_us(MOMENT_MS * 1000);
		thaw(rig->a->pid);
	}
	EXPECT_OK(rp_fetch_into(fetch, market.sink, VALUE_BYTES));
	EXPECT_OK(rp_transfer_wait(fetch, value, PATIENCE_MS));
	value_check(value, 1, VALUE_BYTES);
	rp_transfer_close(fetch);
	EXPECT_OK(outcome_of(offer));
	app_join(helper);
}

TEST(an_asynchronous_transfer_does_not_wait_for_such_a_buffer, ON_SHM)
{
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL) {
		struct market market = market_open(rig, VALUE_BYTES);
		struct rp_transfer *fetch;

		leave_unsettled(rig, &market);
		count_waits(app);
		EXPECT_RESULT(
			rp_fetch_start(market.buyer, market.address, 3, "key",
				       FETCH_OPTIONS(.flags = RP_TRANSFER_ASYNC,
						     .data = market.sink, .capacity = VALUE_BYTES),
				       &fetch),
			-EBUSY);
		EXPECT_NUMBER(app->count, ==, 0);
	}
	app_join(app);
	thaw(rig->a->pid);
}

TEST(an_offer_closes_on_a_stopped_daemon_and_keeps_its_bytes, ON_ALL)
{
	const size_t offset = 64, length = 5 * 4096 + 3;
	struct market market = { .capacity = VALUE_BYTES };
	struct rp_value *value = VALUE(.length = length);
	struct rp_transfer *offer;
	unsigned char *source;

	rig_start(rig, "");
	market_open_buyer(rig, &market);
	market.seller = connect_impatiently(rig->b);
	EVENTUALLY(rp_producer_open(market.seller, "values", NULL, &market.producer));
	EVENTUALLY(rp_alloc(market.seller, VALUE_BYTES, (void **)&source));
	memset(source, CANARY, VALUE_BYTES);
	value->data = source + offset;
	EVENTUALLY(rp_offer(market.producer, 1, "key", value, NULL, &offer));
	freeze(rig->b->pid);
	rp_transfer_close(offer);
	expect_filled(source, VALUE_BYTES, CANARY);

	memset(source, ~CANARY, VALUE_BYTES);
	thaw(rig->b->pid);
	EVENTUALLY(rp_offer(market.producer, 1, "key", value, NULL, &offer));
	EXPECT_OK(outcome_of(market_ask(&market, 1)));
	expect_filled(market.sink, length, (unsigned char)~CANARY);
	EXPECT_OK(outcome_of(offer));
	rp_disconnect(market.seller);
}

TEST(deadlines_pass_while_the_daemon_is_stopped, ON_HOST)
{
	const struct rp_fetch_options *queued = FETCH_OPTIONS(.deadline_ms = 1);
	struct market market = market_start(rig, VALUE_BYTES);
	struct rp_transfer *offer, *fetch, *late;
	struct rp_event event;

	offer = market_offer(&market, 1, VALUE_BYTES, OFFER_OPTIONS(.deadline_ms = 300));
	EXPECT_OK(rp_fetch_start(
		market.buyer, market.address, 2, "key",
		FETCH_OPTIONS(.data = market.sink, .capacity = VALUE_BYTES, .deadline_ms = 300),
		&fetch));
	freeze(rig->a->pid);
	if (rig->b != rig->a)
		freeze(rig->b->pid);
	EXPECT_OK(rp_transfer_watch(fetch, RP_END, fetch));
	EXPECT_RESULT(rp_poll(market.buyer, &event, 1, PATIENCE_MS), 1);
	EXPECT(event.context == fetch && event.events == RP_END);
	EXPECT_RESULT(rp_transfer_wait(fetch, NULL, 0), -ETIME);
	EXPECT_RESULT(rp_transfer_wait(offer, NULL, -1), -ETIME);
	EXPECT_OK(rp_fetch_start(market.buyer, market.address, 3, "key", queued, &late));
	EXPECT_RESULT(outcome_of(late), -ETIME);
	thaw(rig->a->pid);
	thaw(rig->b->pid);

	/* The outcomes stand, whatever the daemons say now, and the buffers serve again. */
	must_alloc(market.seller, KIB);
	EXPECT_RESULT(outcome_of(offer), -ETIME);
	EXPECT_RESULT(outcome_of(fetch), -ETIME);
	offer = market_offer(&market, 4, VALUE_BYTES, NULL);
	market_take(&market, 4, VALUE_BYTES);
	EXPECT_OK(outcome_of(offer));
}

TEST(time_outs_hold_while_the_daemon_keeps_dying, ON_TCP)
{
	struct rp_fetch_options *into;
	struct rp_channel *channel;
	struct market market;
	struct app *killer;

	rig_start_supervised(rig, "limits: {default: {rate: 1K}}\n");
	market = market_open(rig, VALUE_BYTES);
	market_offer(&market, 1, VALUE_BYTES, NULL);
	into = FETCH_OPTIONS(.data = market.sink, .capacity = VALUE_BYTES);
	IN_APP(killer, rig, NULL) {
		for (; !killer->stop; killer->count++)
			daemon_kill(rig->a);
	}
	WAIT_UNTIL(killer->count);
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 1, "key", into, NULL, MOMENT_MS),
		      -ETIMEDOUT);
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 2, "key",
			       FETCH_OPTIONS(.deadline_ms = MOMENT_MS), NULL, -1),
		      -ETIME);
	EXPECT_RESULT(rp_open(market.buyer, "b/nobody", NULL, MOMENT_MS, &channel), -ETIMEDOUT);
	killer->stop = true;
	app_join(killer);
	daemon_await(rig->a);
}

TEST(a_callers_addresses_and_a_servers_close_share_one_time_out, ON_SHM)
{
	struct rp_client *client;
	struct rp_server *server;
	struct rp_caller *caller;
	uint64_t start_ms;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	server = must_serve(client, NULL);
	freeze(rig->a->pid);
	EXPECT_RESULT(rp_caller_open(client, "./a,./b,./c", NULL, MOMENT_MS, &caller), -ETIMEDOUT);
	start_ms = now_ms();
	EXPECT_OK(rp_unserve(server, 1));
	EXPECT_NUMBER(now_ms() - start_ms, <, 2000); /* what rp_unlisten() would wait */
	thaw(rig->a->pid);
	must_serve(client, NULL);
}

static void outlast_the_peer_timeout(struct rig *rig, int life_ms, int lives)
{
	struct rp_channel *channel;
	int err, kills = 0;

	rig->a->settings = "peer_timeout_s: 2\n";
	rig->a->supervised = true;
	daemon_start(rig->a);
	channel = must_open(rig_connect(rig->a), "b/port", CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));
	while ((err = next_result(channel, life_ms)) == -ETIMEDOUT) {
		EXPECT_NUMBER(++kills, <, lives);
		daemon_kill(rig->a);
	}
	EXPECT_RESULT(err, -EHOSTUNREACH);
	daemon_await(rig->a);
}

TEST(restarts_do_not_put_off_the_peer_timeout, ON_TCP)
{
	outlast_the_peer_timeout(rig, 1200, 30);
}

TEST(restarts_in_quick_succession_do_not_either, ON_TCP)
{
	outlast_the_peer_timeout(rig, 450, 60);
}

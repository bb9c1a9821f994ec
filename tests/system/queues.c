/* What happens between a request's submission and its answer: crowds, changes of mind, threads. */
#include <pthread.h>

#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/holdings.h"
#include "system/harness/values.h"

#define BYTES 8192
#define THREADS 3

#define NONBLOCKING_OPEN CHANNEL_OPTIONS(.flags = RP_OPEN_NONBLOCK)
#define NONBLOCKING_PORT LISTEN_OPTIONS(.flags = RP_LISTEN_NONBLOCK)
#define ASYNC_OFFER OFFER_OPTIONS(.flags = RP_TRANSFER_ASYNC)
#define ASYNC_FETCH(...) FETCH_OPTIONS(.flags = RP_TRANSFER_ASYNC, __VA_ARGS__)

/* Requests run in order, so after this the daemon has answered all the earlier ones. */
static void await_answers(struct rp_client *client)
{
	rp_free(client, must_alloc(client, BYTES));
}

TEST(a_caller_that_never_looked_at_its_answer_leaves_nothing, ON_LINKS)
{
	struct rp_caller *caller;

	rig->a->settings = "peer_timeout_s: 3600\n";
	daemon_start(rig->a);
	caller = must_reach(rig_connect(rig->a), "b/calls", NONBLOCKING_OPEN);
	WAIT_UNTIL(ctl_rows(rig->a, NULL, "channels"));
	rp_caller_close(caller);
	WAIT_UNTIL(!ctl_rows(rig->a, NULL, "channels"));
}

TEST(an_offer_ahead_of_its_port_shares_its_fate, ON_SHM)
{
	struct rp_producer *granted, *refused;
	struct rp_transfer *good, *bad;
	struct rp_value *value = VALUE();
	struct rp_client *client;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	freeze(rig->a->pid);
	EXPECT_OK(rp_producer_open(client, "values", NONBLOCKING_PORT, &granted));
	EXPECT_OK(rp_producer_open(client, "values", NONBLOCKING_PORT, &refused));
	EXPECT_OK(rp_offer(granted, 0, "key", VALUE(), ASYNC_OFFER, &good));
	EXPECT_OK(rp_offer(refused, 0, "key", VALUE(), ASYNC_OFFER, &bad));
	thaw(rig->a->pid);

	EXPECT_OK(rp_fetch(client, "./values", 0, "key", NULL, NULL, PATIENCE_MS));
	EXPECT_OK(rp_transfer_wait(good, value, PATIENCE_MS));
	EXPECT(value->producer_id && value->producer_id == rp_producer_id(granted));
	EXPECT_RESULT(outcome_of(bad), -ECONNRESET);

	EXPECT_OK(rp_producer_open(client, "values", NONBLOCKING_PORT, &refused));
	EXPECT_RESULT(rp_offer(refused, 0, "key", VALUE(), NULL, &bad), -EADDRINUSE);
}

TEST(an_open_that_was_aborted_in_the_queue_says_so, ON_SHM)
{
	struct rp_channel *channel;
	struct rp_client *client;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	freeze(rig->a->pid);
	channel = must_open(client, "./port", NONBLOCKING_OPEN);
	rp_abort(channel);
	EXPECT_RESULT(rp_channel_info(channel, &(struct rp_info){ 0 }), -EAGAIN);
	thaw(rig->a->pid);
	await_answers(client);
	EXPECT_RESULT(next_result(channel, 0), -ECANCELED);
	EXPECT_TEXT(rp_last_error(), "this end aborted");
}

TEST(what_awaits_a_daemon_that_is_gone_is_told, ON_SHM)
{
	struct rp_transfer *fetch, *allocation;
	struct rp_listener *listener;
	struct rp_channel *channel;
	struct rp_client *client;
	struct rp_topic *topic;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	freeze(rig->a->pid);
	channel = must_open(client, "./port", NONBLOCKING_OPEN);
	listener = must_listen(client, "port", NONBLOCKING_PORT);
	EXPECT_OK(rp_topic_create(client, "topic", TOPIC_OPTIONS(.flags = RP_TOPIC_NONBLOCK),
				  &topic));
	EXPECT_OK(rp_fetch_start(client, "./values", 0, "key", ASYNC_FETCH(), &fetch));
	EXPECT_OK(rp_alloc_start(client, BYTES, &allocation));
	daemon_kill(rig->a);

	EXPECT_RESULT(rp_poll(client, &(struct rp_event){ 0 }, 1, PATIENCE_MS), -ENOTCONN);
	EXPECT_RESULT(next_result(channel, 0), -ENOTCONN);
	EXPECT_RESULT(rp_flush(channel, RP_DELIVERED, 0), -ENOTCONN);
	EXPECT_RESULT(rp_channel_info(channel, &(struct rp_info){ 0 }), -ENOTCONN);
	EXPECT_RESULT(rp_shutdown(channel), -ENOTCONN);
	EXPECT_RESULT(rp_accept(listener, 0, &channel), -ENOTCONN);
	EXPECT_RESULT(try_publish(topic, 0, 10, 0), -ENOTCONN);
	EXPECT_RESULT(rp_transfer_wait(fetch, NULL, 0), -ENOTCONN);
	EXPECT_RESULT(rp_transfer_wait(allocation, NULL, 0), -ENOTCONN);
}

TEST(an_abort_of_a_scope_blames_a_stopped_daemon, ON_SHM)
{
	struct market market = market_start(rig, BYTES);

	freeze(rig->a->pid);
	EXPECT_RESULT(rp_scope_abort(market.buyer, &market.address, 1, 0, 1, MOMENT_MS),
		      -ETIMEDOUT);
	EXPECT_TEXT(rp_last_error(), "ringpostd has not answered");
	thaw(rig->a->pid);
}

TEST(a_close_of_a_scope_that_loses_its_daemon_names_the_address, ON_SHM)
{
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL) {
		struct market market = market_open(rig, BYTES);

		freeze(rig->a->pid);
		app_announce(app, 1);
		EXPECT_RESULT(rp_scope_close(market.producer, 0), -ENOTCONN);
		EXPECT_TEXT(rp_last_error(), "./values");
	}
	app_await_sleep(app, 1);
	daemon_kill(rig->a);
	app_join(app);
}

TEST(a_refused_send_does_not_hide_the_end_of_a_flush, ON_ALL)
{
	struct pair pair;
	struct rp_event event;

	rig_start(rig, "");
	pair = pair_open(rig);
	/* With more than a few handles, the poller counts on being told. */
	for (int i = 0; i < 3; i++)
		EXPECT_OK(rp_watch(pair_another(&pair).near, RP_IN, NULL));
	send_numbered(pair.near, 0, 10);
	EXPECT_RESULT(rp_flush(pair.near, RP_CONSUMED, 0), -EAGAIN);
	fill_on(pair.near, 1, BYTES, 0);
	EXPECT_OK(rp_watch(pair.near, RP_FLUSHED, &pair));
	EXPECT_RESULT(rp_poll(pair.near_client, &event, 1, MOMENT_MS), -ETIMEDOUT);

	expect_numbered(pair.far, 0, 10);
	EXPECT_RESULT(rp_poll(pair.near_client, &event, 1, PATIENCE_MS), 1);
	EXPECT(event.context == &pair && event.events == RP_FLUSHED);
}

TEST(a_full_queue_refuses_more_and_loses_nothing, ON_SHM)
{
	const size_t most = 100000;
	struct rp_transfer **offers = rig_alloc(rig, most * sizeof(struct rp_transfer *));
	struct market market = market_start(rig, BYTES);
	struct rp_listener *listener = must_listen(market.seller, "port", NONBLOCKING_PORT);
	const char *key = text(rig, "%0127d", 0);
	size_t count = 0, taken;
	int err;

	freeze(rig->a->pid);
	while (!(err = rp_offer(market.producer, count, key,
				VALUE(.data = &count, .length = sizeof(count)), ASYNC_OFFER,
				&offers[count])))
		EXPECT_NUMBER(++count, <, most);
	EXPECT_RESULT(err, -EDQUOT);
	EXPECT_NUMBER(count, >=, 20000);
	rp_unlisten(listener);
	for (size_t i = 0; i < count; i++)
		if (i % 100)
			rp_transfer_close(offers[i]);
	thaw(rig->a->pid);

	/* The seller's waits collect the answers, which the daemon needs room for. */
	WAIT_UNTIL(rp_alloc(market.seller, BYTES, &(void *){ NULL }) != -EDQUOT);
	for (size_t i = 0; i < count; i += 100) {
		EXPECT_OK(rp_fetch(market.buyer, market.address, i, key,
				   FETCH_OPTIONS(.data = &taken, .capacity = sizeof(taken)), NULL,
				   PATIENCE_MS));
		EXPECT_NUMBER(taken, ==, i);
		EXPECT_OK(outcome_of(offers[i]));
	}
	must_listen(market.buyer, "port", NULL);
}

struct churner {
	pthread_t thread;
	struct rp_client *client;
	const char *port, *address;
	uint64_t rounds;
};

/* Starts one of everything at a port, and gives it all up, in an order that @dice decides. */
static void change_mind(const struct churner *churner, uint64_t dice)
{
	struct rp_client *client = churner->client;
	struct rp_transfer *offer, *fetch, *allocation;
	char *buffer = must_alloc(client, 2 * (size_t)BYTES);
	struct rp_producer *producer;
	struct rp_channel *channel;
	struct rp_topic *topic;

	EXPECT_OK(rp_producer_open(client, churner->port, NONBLOCKING_PORT, &producer));
	EXPECT_OK(rp_topic_create(client, churner->port, TOPIC_OPTIONS(.flags = RP_TOPIC_NONBLOCK),
				  &topic));
	EXPECT_OK(rp_offer(producer, 0, "key", VALUE(.data = buffer, .length = BYTES), ASYNC_OFFER,
			   &offer));
	EXPECT_OK(rp_fetch_start(client, churner->address, 0, "key",
				 ASYNC_FETCH(.data = buffer + BYTES, .capacity = BYTES), &fetch));
	EXPECT_OK(rp_alloc_start(client, BYTES, &allocation));
	channel = must_open(client, churner->address, NONBLOCKING_OPEN);
	rp_free(client, buffer);
	EXPECT_OK(rp_transfer_watch(fetch, RP_END, NULL));
	EXPECT_OK(rp_topic_watch(topic, RP_OUT, NULL));
	EXPECT_OK(rp_watch(channel, RP_OPENED, NULL));
	if (dice & 1)
		sleep_us(dice / 8 % 200);
	if (dice & 2)
		rp_producer_close(producer);
	rp_close(channel);
	rp_topic_close(topic);
	rp_transfer_close(allocation);
	rp_transfer_close(dice & 4 ? offer : fetch);
	rp_transfer_close(dice & 4 ? fetch : offer);
	if (!(dice & 2))
		rp_producer_close(producer);
}

static void *churn(void *context)
{
	const struct churner *churner = context;

	for (uint64_t round = 0; round < churner->rounds; round++) {
		struct rp_channel *opened, *accepted;
		struct rp_listener *listener;

		change_mind(churner, scramble(round));
		/* The slots and the name serve again at once, and nothing stale comes in between.
		 */
		listener = must_listen(churner->client, churner->port, NONBLOCKING_PORT);
		opened = must_open(churner->client, churner->address, NONBLOCKING_OPEN);
		send_numbered(opened, (uint32_t)round, 10);
		rp_close(opened);
		accepted = must_accept(listener);
		expect_numbered(accepted, (uint32_t)round, 10);
		rp_close(accepted);
		rp_unlisten(listener);
	}
	return NULL;
}

TEST(threads_that_change_their_minds_disturb_nobody, ON_SHM)
{
	struct churner churners[THREADS];
	struct rp_client *client;
	struct holdings start;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	client = rig_connect(rig->a);
	for (int i = 0; i < THREADS; i++) {
		churners[i] = (struct churner){ .client = client,
						.port = text(rig, "port%d", i),
						.address = text(rig, "./port%d", i),
						.rounds = sized(rig, 500, 20) };
		EXPECT_OK(pthread_create(&churners[i].thread, NULL, churn, &churners[i]));
	}
	for (int i = 0; i < THREADS; i++)
		while (pthread_tryjoin_np(churners[i].thread, NULL))
			if (rp_poll(client, &(struct rp_event){ 0 }, 1, 1) > 0)
				sleep_us(50);
	WAIT_UNTIL(rp_poll(client, &(struct rp_event){ 0 }, 1, 0) == -EAGAIN &&
		   !ctl_rows(rig->a, NULL, "channels") && !ctl_number(rig->a, "status", "ports"));
	rig_disconnect(rig, client);
	holdings_await(rig, &start);
}

/* Requests that were withdrawn keep their slots until the daemon has taken them. */
static void fill_queue(struct market *market)
{
	struct rp_transfer *offer;
	size_t count = 0;
	int err;

	while (!(err = rp_offer(market->producer, 0, "key", VALUE(), ASYNC_OFFER, &offer))) {
		rp_transfer_close(offer);
		EXPECT_NUMBER(++count, <, 100000);
	}
	EXPECT_RESULT(err, -EDQUOT);
	EXPECT_TEXT(rp_last_error(), "rp_client_watch");
}

TEST(a_full_queue_has_an_event_and_makes_other_calls_wait, ON_SHM)
{
	struct market market = market_start(rig, BYTES);
	struct rp_channel *channel;
	struct rp_transfer *offer;
	struct rp_event event;

	freeze(rig->a->pid);
	fill_queue(&market);
	EXPECT_RESULT(rp_open(market.seller, "./port", NULL, MOMENT_MS, &channel), -ETIMEDOUT);
	EXPECT_RESULT(rp_client_watch(market.seller, RP_IN, NULL), -EINVAL);
	EXPECT_OK(rp_client_watch(market.seller, RP_OUT, &market));
	EXPECT_RESULT(rp_poll(market.seller, &event, 1, MOMENT_MS), -ETIMEDOUT);
	thaw(rig->a->pid);
	EXPECT_RESULT(rp_poll(market.seller, &event, 1, PATIENCE_MS), 1);
	EXPECT(event.context == &market && event.events == RP_OUT);
	EXPECT_OK(rp_client_watch(market.seller, 0, NULL));
	EXPECT_RESULT(rp_poll(market.seller, &event, 1, 0), -EAGAIN);
	EXPECT_OK(rp_offer(market.producer, 1, "key", VALUE(), ASYNC_OFFER, &offer));

	freeze(rig->a->pid);
	fill_queue(&market);
	thaw(rig->a->pid);
	must_alloc(market.seller, BYTES);
}

static void open_crowd_then(struct rig *rig, void (*receive)(struct rp_channel *channel))
{
	enum {
		OPENS = 64
	};
	struct rp_listener *listener = must_listen(rig_connect(rig->a), "port", NULL);
	struct rp_channel *channel;
	struct app *opener;

	IN_APP(opener, rig, NULL) {
		struct rp_client *client = rig_connect(rig->a);

		channel = must_open(client, "./port", NULL);
		freeze(rig->a->pid);
		for (int i = 0; i < OPENS; i++)
			must_open(client, "./port", NONBLOCKING_OPEN);
		thaw(rig->a->pid);
		receive(channel);
	}
	channel = must_accept(listener);
	for (int i = 0; i < OPENS; i++)
		must_accept(listener);
	EXPECT_OK(rp_send(channel, 0, "", 0, PATIENCE_MS));
	app_join(opener);
	rp_unlisten(listener);
}

static void receive_by_waiting(struct rp_channel *channel)
{
	EXPECT_OK(next_result(channel, PATIENCE_MS));
}

static void receive_by_trying(struct rp_channel *channel)
{
	WAIT_UNTIL(!next_result(channel, 0));
}

/* Only about a dozen files of local channels fit on the socket, and the daemon waits for room. */
TEST(opens_go_on_while_their_app_waits_for_something_else, ON_SHM)
{
	rig_start(rig, "");
	open_crowd_then(rig, receive_by_waiting);
	open_crowd_then(rig, receive_by_trying);
	EXPECT_SYSCALL(setenv("RINGPOST_BUSY_POLL", "1", 1));
	open_crowd_then(rig, receive_by_waiting);
}

/* An event loop drives every feature, and waits for no daemon: not even for one that is stopped. */
#include <poll.h>

#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/holdings.h"
#include "system/harness/syscalls.h"
#include "system/harness/values.h"

#define BYTES 8192
#define STATUS 7

#define NONBLOCKING_OPEN CHANNEL_OPTIONS(.flags = RP_OPEN_NONBLOCK)
#define NONBLOCKING_PORT LISTEN_OPTIONS(.flags = RP_LISTEN_NONBLOCK)
#define ASYNC_OFFER OFFER_OPTIONS(.flags = RP_TRANSFER_ASYNC)
#define ASYNC_FETCH(...) FETCH_OPTIONS(.flags = RP_TRANSFER_ASYNC, __VA_ARGS__)

/* Sleeps as an event loop does, on the client's descriptor, until @handle has @events. */
#define AWAIT(client, watch, handle, events)                                                       \
	do {                                                                                       \
		EXPECT_OK(watch(handle, events, handle));                                          \
		await_event(client, handle, events);                                               \
		EXPECT_OK(watch(handle, 0, NULL));                                                 \
	} while (0)

#define EXPECT_NO_EVENT(client, watch, handle, events)                                             \
	do {                                                                                       \
		EXPECT_OK(watch(handle, events, handle));                                          \
		EXPECT_RESULT(rp_poll(client, &(struct rp_event){ 0 }, 1, 0), -EAGAIN);            \
		EXPECT_OK(watch(handle, 0, NULL));                                                 \
	} while (0)

static void await_event(struct rp_client *client, const void *context, uint32_t events)
{
	struct pollfd news = { .fd = rp_fd(client), .events = POLLIN };
	struct rp_event event;
	int count;

	while ((count = rp_poll(client, &event, 1, 0)) == -EAGAIN)
		EXPECT_NUMBER(poll(&news, 1, PATIENCE_MS), ==, 1);
	EXPECT_RESULT(count, 1);
	EXPECT(event.context == context && event.events & events);
}

static int finish(struct rp_client *client, struct rp_transfer *transfer, struct rp_value *value)
{
	int err;

	AWAIT(client, rp_transfer_watch, transfer, RP_END);
	err = rp_transfer_wait(transfer, value, 0);
	rp_transfer_close(transfer);
	return err;
}

static void stop_daemons(struct rig *rig)
{
	freeze(daemon_worker(rig->a));
	freeze(daemon_worker(rig->b));
}

static void continue_daemons(struct rig *rig)
{
	thaw(daemon_worker(rig->a));
	thaw(daemon_worker(rig->b));
}

/* Runs @loop in an app that must never wait inside the library. It then stays connected. */
static void run_loop(struct rig *rig, void (*loop)(struct rig *rig))
{
	struct app *app;

	IN_APP(app, rig, NULL) {
		count_waits(app);
		loop(rig);
		app_announce(app, 1);
		app_linger();
	}
	app_await(app, 1);
	EXPECT_NUMBER(app->count, ==, 0);
}

/* One of everything. What has a port is on node b, and the rest is on node a. */
struct scene {
	struct rp_client *near, *far;
	struct rp_listener *listener;
	struct rp_channel *opened, *accepted;
	struct rp_server *server;
	struct rp_caller *caller;
	struct rp_incoming *deferred;
	struct rp_topic *topic;
	struct rp_subscription *subscription;
	struct rp_producer *producer;
	struct rp_transfer *small_offer, *small_fetch, *scope_abort, *allocations[2];
	struct rp_transfer *large_offer, *large_fetch;
	char small[8];
	void *source, *sink;
};

static int32_t defer(void *context, struct rp_incoming *request)
{
	struct scene *scene = context;

	EXPECT(!scene->deferred);
	EXPECT_OK(rp_defer(request, &scene->deferred));
	return 0;
}

static void take_ports(struct scene *scene)
{
	struct rp_client *far = scene->far;

	EXPECT_OK(rp_listen(far, "port", NONBLOCKING_PORT, &scene->listener));
	EXPECT_OK(rp_serve(far, "calls", SERVER_OPTIONS(.flags = RP_LISTEN_NONBLOCK),
			   &scene->server));
	EXPECT_OK(rp_handle(scene->server, DO_HOLD, defer, scene));
	EXPECT_OK(rp_topic_create(far, "topic", TOPIC_OPTIONS(.flags = RP_TOPIC_NONBLOCK),
				  &scene->topic));
	EXPECT_OK(rp_producer_open(far, "values", NONBLOCKING_PORT, &scene->producer));
	EXPECT_OK(rp_offer(scene->producer, 1, "small", VALUE(.data = "value", .length = 6),
			   ASYNC_OFFER, &scene->small_offer));
	EXPECT_OK(rp_alloc_start(far, BYTES, &scene->allocations[1]));
}

static void reach_ports(struct rig *rig, struct scene *scene)
{
	const char *values = address_of(rig, NULL, "values");
	struct rp_client *near = scene->near;

	EXPECT_OK(
		rp_open(near, address_of(rig, NULL, "port"), NONBLOCKING_OPEN, -1, &scene->opened));
	EXPECT_OK(rp_caller_open(near, address_of(rig, NULL, "calls"), NONBLOCKING_OPEN, -1,
				 &scene->caller));
	EXPECT_OK(rp_call_start(scene->caller, DO_HOLD, NULL, 0, NULL));
	EXPECT_OK(rp_subscribe(near, address_of(rig, NULL, "topic"), NONBLOCKING_OPEN, -1,
			       &scene->subscription));
	EXPECT_OK(
		rp_fetch_start(near, values, 1, "small",
			       ASYNC_FETCH(.data = scene->small, .capacity = sizeof(scene->small)),
			       &scene->small_fetch));
	EXPECT_OK(rp_fetch_start(near, values, 1, "large", ASYNC_FETCH(), &scene->large_fetch));
	EXPECT_OK(rp_scope_abort_start(near, values, 2, STATUS, &scene->scope_abort));
	EXPECT_OK(rp_alloc_start(near, BYTES, &scene->allocations[0]));
}

static void expect_no_answers(struct scene *scene)
{
	struct rp_result result;

	EXPECT_RESULT(rp_accept(scene->listener, 0, &scene->accepted), -EAGAIN);
	EXPECT_RESULT(rp_dispatch(scene->server, 0), -EAGAIN);
	EXPECT_RESULT(try_publish(scene->topic, 0, 10, 0), -EAGAIN);
	EXPECT_RESULT(rp_topic_wait(scene->topic, 1, 0), -EAGAIN);
	EXPECT_RESULT(rp_producer_wait(scene->producer, 0), -EAGAIN);
	EXPECT_RESULT(rp_transfer_wait(scene->small_offer, NULL, 0), -EAGAIN);
	EXPECT_NO_EVENT(scene->far, rp_listener_watch, scene->listener, RP_IN | RP_OPENED);
	EXPECT_NO_EVENT(scene->far, rp_server_watch, scene->server, RP_IN | RP_OPENED);
	EXPECT_NO_EVENT(scene->far, rp_topic_watch, scene->topic, RP_IN | RP_OUT | RP_OPENED);
	EXPECT_NO_EVENT(scene->far, rp_producer_watch, scene->producer, RP_OPENED);

	EXPECT_RESULT(try_numbered(scene->opened, 0, 10, 0), -EAGAIN);
	EXPECT_RESULT(next_result(scene->opened, 0), -EAGAIN);
	EXPECT_RESULT(rp_flush(scene->opened, RP_DELIVERED, 0), -EAGAIN);
	EXPECT_RESULT(rp_channel_info(scene->opened, &(struct rp_info){ 0 }), -EAGAIN);
	EXPECT_RESULT(rp_call_next(scene->caller, RP_ANY_GROUP, &result, 0), -EAGAIN);
	EXPECT_RESULT(next_news(scene->subscription, 0), -EAGAIN);
	EXPECT_RESULT(rp_transfer_wait(scene->small_fetch, NULL, 0), -EAGAIN);
	EXPECT_RESULT(rp_transfer_wait(scene->scope_abort, NULL, 0), -EAGAIN);
	EXPECT_RESULT(rp_transfer_wait(scene->allocations[0], NULL, 0), -EAGAIN);
	EXPECT_NO_EVENT(scene->near, rp_watch, scene->opened,
			RP_IN | RP_OUT | RP_END | RP_OPENED | RP_FLUSHED);
	EXPECT_NO_EVENT(scene->near, rp_caller_watch, scene->caller, RP_IN);
	EXPECT_NO_EVENT(scene->near, rp_subscription_watch, scene->subscription, RP_IN | RP_OPENED);
	EXPECT_NO_EVENT(scene->near, rp_transfer_watch, scene->allocations[0], RP_IN);
}

static void *take_buffer(struct rp_client *client, struct rp_transfer *allocation)
{
	struct rp_value *value = VALUE();

	EXPECT_OK(finish(client, allocation, value));
	EXPECT(value->data && value->length == BYTES);
	return (void *)value->data;
}

static void take_answers(struct scene *scene)
{
	struct rp_client *near = scene->near, *far = scene->far;

	AWAIT(far, rp_listener_watch, scene->listener, RP_OPENED);
	AWAIT(far, rp_server_watch, scene->server, RP_OPENED);
	AWAIT(far, rp_topic_watch, scene->topic, RP_OPENED);
	AWAIT(far, rp_producer_watch, scene->producer, RP_OPENED);
	EXPECT_OK(rp_producer_wait(scene->producer, 0));
	scene->source = take_buffer(far, scene->allocations[1]);

	AWAIT(near, rp_watch, scene->opened, RP_OPENED);
	EXPECT_OK(rp_flush(scene->opened, RP_DELIVERED, 0));
	AWAIT(near, rp_subscription_watch, scene->subscription, RP_OPENED);
	AWAIT(far, rp_topic_watch, scene->topic, RP_IN);
	EXPECT_OK(finish(near, scene->small_fetch, NULL));
	EXPECT(!strcmp(scene->small, "value"));
	EXPECT_OK(finish(far, scene->small_offer, NULL));
	EXPECT_OK(finish(near, scene->scope_abort, NULL));
	scene->sink = take_buffer(near, scene->allocations[0]);

	pattern_fill(scene->source, BYTES, 3);
	EXPECT_OK(rp_offer(scene->producer, 1, "large",
			   VALUE(.data = scene->source, .length = BYTES), ASYNC_OFFER,
			   &scene->large_offer));
	AWAIT(near, rp_transfer_watch, scene->large_fetch, RP_IN);
	EXPECT_RESULT(rp_transfer_wait(scene->large_fetch, NULL, 0), -ENOBUFS);
}

static void take_visitors(struct rig *rig, struct scene *scene)
{
	struct rp_client *far = scene->far;
	struct rp_result result;

	AWAIT(far, rp_listener_watch, scene->listener, RP_IN);
	AWAIT(far, rp_server_watch, scene->server, RP_IN);
	stop_daemons(rig);
	EXPECT_RESULT(rp_accept(scene->listener, 0, &scene->accepted), -EAGAIN);
	EXPECT_RESULT(rp_dispatch(scene->server, 0), 0);
	EXPECT_NO_EVENT(far, rp_listener_watch, scene->listener, RP_IN);
	EXPECT_NO_EVENT(far, rp_server_watch, scene->server, RP_IN);
	continue_daemons(rig);

	AWAIT(far, rp_listener_watch, scene->listener, RP_IN);
	EXPECT_OK(rp_accept(scene->listener, 0, &scene->accepted));
	AWAIT(scene->near, rp_caller_watch, scene->caller, RP_IN);
	EXPECT_RESULT(rp_call_next(scene->caller, RP_ANY_GROUP, &result, 0), -EAGAIN);
	while (!scene->deferred) {
		AWAIT(far, rp_server_watch, scene->server, RP_IN);
		EXPECT_NUMBER(rp_dispatch(scene->server, 0), >=, 0);
	}
}

static void talk(struct rig *rig, struct scene *scene)
{
	struct rp_client *near = scene->near, *far = scene->far;
	struct rp_value *value = VALUE();
	struct rp_transfer *scope_close;
	struct rp_result result;

	stop_daemons(rig);
	EXPECT_OK(try_numbered(scene->opened, 1, 100, 0));
	EXPECT_RESULT(rp_flush(scene->opened, RP_CONSUMED, 0), -EAGAIN);
	EXPECT_NO_EVENT(near, rp_watch, scene->opened, RP_FLUSHED);
	EXPECT_OK(rp_reply(scene->deferred, STATUS, NULL, 0));
	EXPECT_OK(try_publish(scene->topic, 2, 100, 0));
	EXPECT_OK(rp_fetch_into(scene->large_fetch, scene->sink, BYTES));
	EXPECT_OK(rp_scope_close_start(scene->producer, 3, &scope_close));
	continue_daemons(rig);

	AWAIT(far, rp_watch, scene->accepted, RP_IN);
	expect_numbered(scene->accepted, 1, 100);
	AWAIT(near, rp_watch, scene->opened, RP_FLUSHED);
	EXPECT_OK(rp_flush(scene->opened, RP_CONSUMED, 0));
	AWAIT(near, rp_caller_watch, scene->caller, RP_IN);
	EXPECT_OK(rp_call_next(scene->caller, RP_ANY_GROUP, &result, 0));
	EXPECT(!result.error && result.status == STATUS);
	AWAIT(near, rp_subscription_watch, scene->subscription, RP_IN);
	expect_published(scene->subscription, 2, 100);
	EXPECT_OK(finish(near, scene->large_fetch, value));
	pattern_check(
		&(struct rp_message){ .data = value->data, .length = value->length, .tag = 3 }, 3,
		BYTES);
	EXPECT_OK(finish(far, scene->large_offer, NULL));
	EXPECT_OK(finish(far, scope_close, NULL));
}

static struct rp_transfer *ask(struct rig *rig, struct scene *scene, uint64_t scope)
{
	struct rp_transfer *fetch = NULL;

	EXPECT_OK(rp_fetch_start(scene->near, address_of(rig, NULL, "values"), scope, "key",
				 ASYNC_FETCH(.data = scene->sink, .capacity = BYTES), &fetch));
	return fetch;
}

static void close_all(struct rig *rig, struct scene *scene)
{
	struct rp_transfer *taken = ask(rig, scene, 4), *queued;

	/* Requests run in order, so after these the daemon has the first. */
	EXPECT_RESULT(finish(scene->near, ask(rig, scene, 2), NULL), -ECONNABORTED);
	EXPECT_RESULT(finish(scene->near, ask(rig, scene, 3), NULL), -ESTALE);

	stop_daemons(rig);
	queued = ask(rig, scene, 4);
	rp_transfer_cancel(queued);
	EXPECT_RESULT(finish(scene->near, queued, NULL), -ECANCELED);
	rp_transfer_close(ask(rig, scene, 4));
	rp_transfer_cancel(taken);
	EXPECT_RESULT(rp_transfer_wait(taken, NULL, 0), -EAGAIN);
	rp_close(scene->opened);
	rp_close(scene->accepted);
	rp_unlisten(scene->listener);
	rp_caller_close(scene->caller);
	EXPECT_OK(rp_unserve(scene->server, 0));
	rp_unsubscribe(scene->subscription);
	rp_topic_close(scene->topic);
	rp_producer_close(scene->producer);
	rp_free(scene->near, scene->sink);
	rp_free(scene->far, scene->source);
	continue_daemons(rig);
	EXPECT_RESULT(finish(scene->near, taken, NULL), -ECANCELED);
}

static void await_nothing_held(struct rig *rig)
{
	WAIT_UNTIL(!ctl_rows(rig->a, NULL, "channels") && !ctl_rows(rig->b, NULL, "channels") &&
		   !ctl_number(rig->b, "status", "ports"));
}

static void play(struct rig *rig, void (*resume)(struct rig *rig))
{
	struct scene scene = { .near = rig_connect(rig->a), .far = rig_connect(rig->b) };

	stop_daemons(rig);
	take_ports(&scene);
	reach_ports(rig, &scene);
	expect_no_answers(&scene);
	resume(rig);
	take_answers(&scene);
	take_visitors(rig, &scene);
	talk(rig, &scene);
	close_all(rig, &scene);
}

static void play_through_stops(struct rig *rig)
{
	play(rig, continue_daemons);
}

TEST(every_feature_goes_on_while_the_daemons_are_stopped, ON_ALL)
{
	rig_start(rig, "");
	run_loop(rig, play_through_stops);
	await_nothing_held(rig);
}

static void kill_daemons(struct rig *rig)
{
	daemon_kill(rig->a);
	if (rig->b != rig->a)
		daemon_kill(rig->b);
}

static void play_through_kills(struct rig *rig)
{
	play(rig, kill_daemons);
}

TEST(a_successor_serves_what_was_queued, ON_ALL)
{
	rig_start_supervised(rig, "");
	run_loop(rig, play_through_kills);
	await_nothing_held(rig);
}

TEST(a_released_call_is_seen_to_wait, ON_SHM)
{
	struct rp_channel *channel;
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL) {
		struct rp_client *client = rig_connect(rig->a);

		freeze(rig->a->pid);
		count_waits(app);
		EXPECT_RESULT(rp_open(client, "./port", NULL, 0, &channel), -EAGAIN);
		thaw(rig->a->pid);
	}
	app_join(app);
	EXPECT_NUMBER(app->count, >, 0);
}

static void see_ports_refused(struct rp_client *client)
{
	struct rp_transfer *transfer;
	struct rp_listener *listener;
	struct rp_producer *producer;
	struct rp_channel *channel;
	struct rp_server *server;
	struct rp_topic *topic;

	EXPECT_OK(rp_listen(client, "taken", NONBLOCKING_PORT, &listener));
	AWAIT(client, rp_listener_watch, listener, RP_IN);
	EXPECT_RESULT(rp_accept(listener, 0, &channel), -EADDRINUSE);
	EXPECT_TEXT(rp_last_error(), "taken");
	rp_unlisten(listener);

	EXPECT_OK(rp_serve(client, "taken", SERVER_OPTIONS(.flags = RP_LISTEN_NONBLOCK), &server));
	AWAIT(client, rp_server_watch, server, RP_IN);
	EXPECT_RESULT(rp_dispatch(server, 0), -EADDRINUSE);
	EXPECT_TEXT(rp_last_error(), "taken");
	EXPECT_OK(rp_unserve(server, 0));

	EXPECT_OK(rp_topic_create(client, "taken", TOPIC_OPTIONS(.flags = RP_TOPIC_NONBLOCK),
				  &topic));
	AWAIT(client, rp_topic_watch, topic, RP_OUT);
	EXPECT_RESULT(try_publish(topic, 0, 10, 0), -EADDRINUSE);
	EXPECT_TEXT(rp_last_error(), "taken");
	rp_topic_close(topic);

	EXPECT_OK(rp_producer_open(client, "taken", NONBLOCKING_PORT, &producer));
	AWAIT(client, rp_producer_watch, producer, RP_OPENED);
	EXPECT_RESULT(rp_producer_wait(producer, 0), -EADDRINUSE);
	EXPECT_RESULT(rp_offer(producer, 0, "key", VALUE(), ASYNC_OFFER, &transfer), -EADDRINUSE);
	EXPECT_RESULT(rp_scope_close_start(producer, 0, &transfer), -EADDRINUSE);
	EXPECT_TEXT(rp_last_error(), "taken");
	rp_producer_close(producer);
}

static void see_refusals(struct rig *rig)
{
	struct rp_client *client = rig_connect(rig->a);
	struct rp_transfer *first, *transfer;
	struct rp_producer *producer;
	struct rp_channel *channel;

	EXPECT_OK(rp_producer_open(client, "taken", NONBLOCKING_PORT, &producer));
	see_ports_refused(client);

	EXPECT_OK(rp_open(client, "nowhere/port", NONBLOCKING_OPEN, 0, &channel));
	AWAIT(client, rp_watch, channel, RP_OPENED);
	EXPECT_RESULT(rp_flush(channel, RP_DELIVERED, 0), -ENXIO);
	EXPECT_RESULT(next_result(channel, 0), -ENXIO);
	EXPECT_TEXT(rp_last_error(), "nowhere");
	rp_close(channel);

	EXPECT_OK(rp_fetch_start(client, "nowhere/port", 0, "key", ASYNC_FETCH(), &transfer));
	EXPECT_RESULT(finish(client, transfer, NULL), -ENXIO);
	EXPECT_TEXT(rp_last_error(), "nowhere");
	EXPECT_OK(rp_alloc_start(client, SIZE_MAX, &transfer));
	EXPECT_RESULT(finish(client, transfer, NULL), -EDQUOT);

	/* The port is still the first producer's. */
	EXPECT_OK(rp_offer(producer, 0, "key", VALUE(), ASYNC_OFFER, &first));
	EXPECT_OK(rp_offer(producer, 0, "key", VALUE(), ASYNC_OFFER, &transfer));
	EXPECT_RESULT(finish(client, transfer, NULL), -EEXIST);
	EXPECT_OK(rp_fetch_start(client, "./taken", 0, "key", ASYNC_FETCH(), &transfer));
	EXPECT_OK(finish(client, transfer, NULL));
	EXPECT_OK(finish(client, first, NULL));
}

TEST(a_refusal_surfaces_on_its_handle, ON_ALL)
{
	rig_start(rig, "");
	run_loop(rig, see_refusals);
}

static void see_denial(struct rig *rig)
{
	struct rp_client *client = rig_connect_as(rig->a, ALICE);
	struct rp_channel *channel;

	EXPECT_OK(rp_open(client, text(rig, "%u@%s/port", geteuid(), rig->b->name),
			  NONBLOCKING_OPEN, 0, &channel));
	AWAIT(client, rp_watch, channel, RP_END);
	stop_daemons(rig);
	EXPECT_RESULT(next_result(channel, 0), -EACCES);
	EXPECT_RESULT(try_numbered(channel, 0, 10, 0), -EACCES);
	EXPECT_RESULT(rp_shutdown(channel), -EACCES);
	continue_daemons(rig);
}

TEST(no_call_waits_for_the_cause_of_a_failure, ON_LINKS | AS_ROOT)
{
	rig_start(rig, "");
	must_listen(rig_connect(rig->b), "port", NULL);
	run_loop(rig, see_denial);
}

TEST(what_is_given_up_in_the_queue_never_happens, ON_ALL)
{
	struct holdings start;
	struct rp_transfer *allocation;
	struct rp_channel *aborted, *ended;
	struct pair pair;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	pair = pair_open(rig);
	freeze(rig->a->pid);
	rp_close(must_open(pair.near_client, pair.address, NONBLOCKING_OPEN));
	aborted = must_open(pair.near_client, pair.address, NONBLOCKING_OPEN);
	EXPECT_RESULT(next_result(aborted, MOMENT_MS), -ETIMEDOUT);
	rp_abort(aborted);
	EXPECT_RESULT(next_result(aborted, PATIENCE_MS), -ECANCELED);
	EXPECT_RESULT(rp_open(pair.near_client, pair.address, NULL, MOMENT_MS, &ended), -ETIMEDOUT);
	EXPECT_RESULT(rp_fetch(pair.near_client, pair.address, 0, "key", NULL, NULL, MOMENT_MS),
		      -ETIMEDOUT);
	EXPECT_TEXT(rp_last_error(), "ringpostd");
	EXPECT_OK(rp_alloc_start(pair.near_client, BYTES, &allocation));
	rp_transfer_close(allocation);
	ended = must_open(pair.near_client, pair.address, NONBLOCKING_OPEN);
	EXPECT_OK(rp_shutdown(ended));
	thaw(rig->a->pid);

	/* Only the last one comes, and a call that may wait needs no event first. */
	pair.far = must_accept(pair.listener);
	send_numbered(pair.far, 1, 10);
	expect_numbered(ended, 1, 10);
	EXPECT_RESULT(next_result(pair.far, PATIENCE_MS), -ESHUTDOWN);
	EXPECT_RESULT(rp_accept(pair.listener, MOMENT_MS, &pair.far), -ETIMEDOUT);
	rig_disconnect(rig, pair.near_client);
	rig_disconnect(rig, pair.far_client);
	holdings_await(rig, &start);
}

/* Their refusals fill the completion queue many times over, and only the wait collects them. */
TEST(a_wait_gets_past_a_crowd_of_withdrawn_requests, ON_SHM)
{
	struct market market = market_start(rig, BYTES);
	struct rp_transfer *fetch;

	market_offer(&market, 1, BYTES, NULL);
	freeze(rig->a->pid);
	for (int i = 0; i < 5000; i++) {
		EXPECT_OK(rp_fetch_start(market.buyer, market.address, 1, "key", ASYNC_FETCH(),
					 &fetch));
		rp_transfer_close(fetch);
	}
	EXPECT_OK(rp_fetch_start(market.buyer, market.address, 1, "key",
				 ASYNC_FETCH(.data = market.sink, .capacity = BYTES), &fetch));
	thaw(rig->a->pid);
	EXPECT_OK(outcome_of(fetch));
}

static void kill_at_work(struct rig *rig, uint64_t round)
{
	continue_daemons(rig);
	sleep_us(scramble(round) % sized(rig, 4000, 100000));
	kill_daemons(rig);
}

/* A repeated offer would give -EEXIST, a repeated fetch take two shares, and an open come twice. */
TEST(kills_amid_queued_requests_lose_and_repeat_nothing, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 100, 20);
	struct {
		struct rp_channel *channel;
		struct rp_transfer *offer, *fetch;
		uint32_t value;
	} *items = rig_alloc(rig, count * sizeof(*items));
	struct rp_listener *listener;
	struct rp_channel *accepted;
	struct market market;

	rig_start_supervised(rig, "");
	market = market_open(rig, BYTES);
	listener = must_listen(market.seller, "port", NULL);
	for (uint64_t round = 0; round < setting("RINGPOST_TEST_KILLS", sized(rig, 20, 2));
	     round++) {
		stop_daemons(rig);
		for (uint32_t i = 0; i < count; i++) {
			const char *key = text(rig, "%u", i);

			items[i].value = UINT32_MAX;
			items[i].channel = must_open(market.buyer, address_of(rig, NULL, "port"),
						     NONBLOCKING_OPEN);
			EXPECT_OK(rp_offer(market.producer, round, key,
					   VALUE(.data = &i, .length = sizeof(i)), ASYNC_OFFER,
					   &items[i].offer));
			EXPECT_OK(rp_fetch_start(
				market.buyer, market.address, round, key,
				ASYNC_FETCH(.data = &items[i].value, .capacity = sizeof(i)),
				&items[i].fetch));
		}
		kill_at_work(rig, round);
		for (uint32_t i = 0; i < count; i++) {
			EXPECT_OK(outcome_of(items[i].fetch));
			EXPECT_NUMBER(items[i].value, ==, i);
			EXPECT_OK(outcome_of(items[i].offer));
			send_numbered(items[i].channel, 0, 10);
			rp_close(items[i].channel);
		}
		for (uint32_t i = 0; i < count; i++) {
			accepted = must_accept(listener);
			EXPECT_NUMBER(drain(accepted, 10, -ESHUTDOWN), ==, 1);
			rp_close(accepted);
		}
	}
	EXPECT_RESULT(rp_accept(listener, MOMENT_MS, &accepted), -ETIMEDOUT);
}

/* The first request wakes the daemon. A stopped one cannot go back to sleep, so it stays awake. */
TEST(starting_a_fetch_makes_no_system_call, ON_ALL)
{
	const size_t count = sized(rig, 2000, 100);
	struct rp_transfer *fetch;
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL) {
		struct market market = market_open(rig, BYTES);
		const struct rp_fetch_options *options =
			ASYNC_FETCH(.data = market.sink, .capacity = BYTES);

		freeze(rig->a->pid);
		for (size_t i = 0; i <= count; i++) {
			EXPECT_OK(rp_fetch_start(market.buyer, market.address, i, "key", options,
						 &fetch));
			if (!i)
				count_syscalls(app);
		}
		app_announce(app, 1);
		WAIT_UNTIL(app->step == 2);
		getppid();
		app_announce(app, 3);
		WAIT_UNTIL(app->stop);
	}
	app_await(app, 1);
	EXPECT_NUMBER(app->count, ==, 0);
	thaw(rig->a->pid);
	WAIT_UNTIL(ctl_number(rig->a, "status", "channels") > (long long)count);
	app_announce(app, 2);
	app_await(app, 3);
	EXPECT_NUMBER(app->count, ==, 1);
	app_kill(app);
}

/* Topics in good order. What goes wrong with them is in topic_faults.c. */
#include "system/harness/broadcast.h"
#include "system/harness/holdings.h"

#define SMALL_WINDOWS "memory: {max_window: 256K}\n"
#define CROWD 8

TEST(messages_of_every_size_reach_every_node, ON_ALL)
{
	const size_t lengths[] = {
		0, 1, 4095, 4096, 4097, 8192, sized(rig, 5 * MIB, 300 * KIB), 7
	};
	struct holdings start;
	struct app *publisher, *readers[2];

	rig_start(rig, SMALL_WINDOWS);
	start = holdings_at_start(rig);
	/* These come before the topic does. */
	for (size_t i = 0; i < array_length(readers); i++) {
		IN_APP(readers[i], rig, NULL) {
			struct rp_subscription *subscription = subscribe_on(i ? rig->a : rig->b);

			for (uint32_t j = 0; j < array_length(lengths); j++)
				expect_published(subscription, j, lengths[j]);
			EXPECT_RESULT(next_news(subscription, PATIENCE_MS), -ESHUTDOWN);
			EXPECT_TEXT(rp_last_error(), "closed the topic");
		}
	}
	IN_APP(publisher, rig, NULL) {
		struct rp_topic *topic = must_create(rig_connect(rig->b), NULL);

		EXPECT_OK(rp_topic_wait(topic, array_length(readers), PATIENCE_MS));
		for (uint32_t j = 0; j < array_length(lengths); j++)
			EXPECT_OK(try_publish(topic, j, lengths[j], PATIENCE_MS));
		rp_topic_close(topic);
	}
	app_join(publisher);
	app_join(readers[0]);
	app_join(readers[1]);
	holdings_await(rig, &start);
}

static long long bytes_for(struct rig *rig, struct rp_client *publisher, size_t subscribers)
{
	long long before = number_field(ctl_peer(rig->b, rig->a), "counters.sent_bytes");
	struct rp_topic *topic = must_create(publisher, NULL);
	struct rp_subscription *subscriptions[CROWD];

	for (size_t i = 0; i < subscribers; i++)
		subscriptions[i] = subscribe_on(rig->a);
	for (uint32_t number = 0; number < 20; number++) {
		EXPECT_OK(try_publish(topic, number, 5000, PATIENCE_MS));
		for (size_t i = 0; i < subscribers; i++)
			expect_published(subscriptions[i], number, 5000);
	}
	rp_topic_close(topic);
	return number_field(ctl_peer(rig->b, rig->a), "counters.sent_bytes") - before;
}

TEST(eight_subscribers_cost_the_link_what_one_does, ON_LINKS)
{
	struct rp_client *publisher;
	long long one;

	rig_start(rig, "");
	publisher = rig_connect(rig->b);
	one = bytes_for(rig, publisher, 1);
	EXPECT_NUMBER(one, >=, 20 * 5000);
	EXPECT_NUMBER(one, <, 21 * 5000);
	EXPECT_NUMBER(bytes_for(rig, publisher, CROWD), ==, one);
}

TEST(subscribers_come_and_go_and_are_counted, ON_ALL)
{
	struct rp_subscription *first, *second;
	struct rp_topic *topic;

	rig_start(rig, "");
	topic = must_create(rig_connect(rig->b), NULL);
	EXPECT_RESULT(rp_topic_wait(topic, 1, 1), -ETIMEDOUT);
	EXPECT_TEXT(rp_last_error(), "0 of 1");
	publish_series(topic, 200, 1000);
	first = subscribe_on(rig->a);
	EXPECT_OK(try_publish(topic, 1, 10, PATIENCE_MS));
	expect_published(first, 1, 10);
	second = subscribe_on(rig->a);
	EXPECT_OK(rp_topic_wait(topic, 2, PATIENCE_MS));
	EXPECT_RESULT(rp_topic_wait(topic, 3, 0), -EAGAIN);

	rp_unsubscribe(first);
	WAIT_UNTIL(rp_topic_wait(topic, 2, 0) == -EAGAIN);
	EXPECT_OK(try_publish(topic, 2, 10, PATIENCE_MS));
	expect_published(second, 2, 10);
	EXPECT_RESULT(next_news(second, 0), -EAGAIN);
	EXPECT_RESULT(next_news(second, 1), -ETIMEDOUT);
	rp_unsubscribe(second);
	first = subscribe_on(rig->a);
	EXPECT_OK(try_publish(topic, 3, 10, PATIENCE_MS));
	expect_published(first, 3, 10);
}

TEST(a_slow_subscriber_holds_the_publisher_and_loses_nothing, ON_ALL)
{
	struct rp_subscription *subscription;
	struct rp_topic *topic;
	uint32_t count;

	rig_start(rig, SMALL_WINDOWS);
	topic = must_create(rig_connect(rig->b), NULL);
	subscription = subscribe_on(rig->a);
	count = fill_topic(topic, 30000);
	for (uint32_t i = 0; i < count; i++)
		expect_published(subscription, i, 30000);
	/* This one is begun, and must be neither delivered nor missed. */
	EXPECT_RESULT(try_publish(topic, count, 2 * MIB, MOMENT_MS), -ETIMEDOUT);
	EXPECT_RESULT(try_publish(topic, count, MIB, 0), -EMSGSIZE);
	WAIT_UNTIL(next_news(subscription, 0) == -EAGAIN && !try_publish(topic, count, 30000, 0));
	rp_topic_close(topic);
	expect_published(subscription, count, 30000);
	EXPECT_RESULT(next_news(subscription, PATIENCE_MS), -ESHUTDOWN);
}

/* Receives until each of @count messages has been seen or missed; returns how many were missed. */
static uint64_t account_for(struct rp_subscription *subscription, uint32_t count, size_t length)
{
	uint64_t number = 0, all_missed = 0, missed;
	struct rp_message message;

	while (number < count) {
		int err = rp_subscription_recv(subscription, &message, &missed, PATIENCE_MS);

		EXPECT_RESULT(err, missed ? -EOVERFLOW : 0);
		if (!err)
			pattern_check(&message, number++, length);
		number += missed;
		all_missed += missed;
	}
	EXPECT_NUMBER(number, ==, count);
	return all_missed;
}

TEST(a_stalled_subscriber_skips_exactly_and_slows_nobody, ON_ALL)
{
	struct rp_subscription *stalled[2], *keen;
	const uint32_t count = 300;
	struct rp_topic *topic;

	rig_start(rig, "memory: {max_window: 64K}\n");
	topic = must_create(rig_connect(rig->b), TOPIC_OPTIONS(.flags = RP_TOPIC_SKIP));
	stalled[0] = subscribe_on(rig->a);
	stalled[1] = subscribe_on(rig->b);
	keen = subscribe_on(rig->a);
	for (uint32_t i = 0; i < count; i += 2) {
		EXPECT_OK(try_publish(topic, i, 2000, PATIENCE_MS));
		EXPECT_OK(try_publish(topic, i + 1, 2000, PATIENCE_MS));
		expect_published(keen, i, 2000);
		expect_published(keen, i + 1, 2000);
	}
	for (size_t i = 0; i < array_length(stalled); i++)
		EXPECT_NUMBER(account_for(stalled[i], count, 2000), >, 0);
}

/* The crowds have room, and lag only because the daemons cannot copy for so many at this pace. */
TEST(a_crowd_that_is_overrun_counts_its_losses_through_kills, ON_TCP)
{
	const uint32_t burst = 200, bursts = 4;
	struct rp_subscription *crowd[200];
	struct rp_client *clients[2];
	struct rp_topic *topic;
	uint64_t missed = 0;

	rig_start_supervised(rig, "memory: {max_window: 256K}\n");
	topic = must_create(rig_connect(rig->b), TOPIC_OPTIONS(.flags = RP_TOPIC_SKIP));
	clients[0] = rig_connect(rig->a);
	clients[1] = rig_connect(rig->b);
	for (size_t i = 0; i < array_length(crowd); i++)
		EXPECT_OK(rp_subscribe(clients[i % 2], address_of(rig, NULL, "topic"),
				       CHANNEL_OPTIONS(.window_bytes = 256 * KIB), PATIENCE_MS,
				       &crowd[i]));
	for (uint32_t i = 0; i < bursts * burst; i++) {
		EXPECT_OK(try_publish(topic, i, 2000, PATIENCE_MS));
		if (i % burst == burst / 2)
			daemon_kill(i / burst % 2 ? rig->a : rig->b);
	}
	rp_topic_close(topic);
	for (size_t i = 0; i < array_length(crowd); i++) {
		missed += account_for(crowd[i], bursts * burst, 2000);
		EXPECT_RESULT(next_news(crowd[i], PATIENCE_MS), -ESHUTDOWN);
	}
	EXPECT_NUMBER(missed, >, 0);
}

TEST(the_loss_of_a_last_large_message_is_told_at_once, ON_ALL)
{
	struct rp_subscription *subscription;
	struct rp_topic *topic;

	rig_start(rig, "memory: {max_window: 64K}\n");
	topic = must_create(rig_connect(rig->b), TOPIC_OPTIONS(.flags = RP_TOPIC_SKIP));
	subscription = subscribe_on(rig->a);
	publish_series(topic, 1, MIB);
	EXPECT_NUMBER(account_for(subscription, 1, MIB), ==, 1);
	EXPECT_TEXT(rp_last_error(), "missed 1 ");
}

TEST(a_message_over_one_subscribers_limit_is_passed_over, ON_HOST)
{
	struct rp_subscription *subscription;
	struct rp_message message;
	struct rp_topic *topic;

	rig_start(rig, "");
	topic = must_create(rig_connect(rig->b), NULL);
	EXPECT_OK(rp_subscribe(rig_connect(rig->a), address_of(rig, NULL, "topic"),
			       CHANNEL_OPTIONS(.max_message_bytes = 5000), PATIENCE_MS,
			       &subscription));
	EXPECT_OK(try_publish(topic, 0, 5001, PATIENCE_MS));
	EXPECT_OK(try_publish(topic, 1, 5000, PATIENCE_MS));
	EXPECT_RESULT(rp_subscription_recv(subscription, &message, NULL, PATIENCE_MS), -EMSGSIZE);
	EXPECT_NUMBER(message.length, ==, 5001);
	expect_published(subscription, 1, 5000);
}

static void expect_event(struct rp_client *client, void *context, uint32_t events)
{
	struct rp_event event[2];

	EXPECT_RESULT(rp_poll(client, event, 2, PATIENCE_MS), 1);
	EXPECT(event->context == context);
	EXPECT_NUMBER(event->events, ==, events);
}

TEST(both_ends_work_from_rp_poll_alone, ON_ALL)
{
	const size_t length = 40000;
	const uint32_t count = 30;
	struct app *reader;
	struct rp_client *client;
	struct rp_topic *topic;
	struct rp_event event;
	int err;

	rig_start(rig, SMALL_WINDOWS);
	client = rig_connect(rig->b);
	topic = must_create(client, NULL);
	EXPECT_OK(rp_topic_watch(topic, RP_IN, topic));
	EXPECT_RESULT(rp_poll(client, &event, 1, MOMENT_MS), -ETIMEDOUT);
	IN_APP(reader, rig, NULL) {
		struct rp_subscription *subscription;
		struct rp_message message;
		uint32_t number = 0;

		client = rig_connect(rig->a);
		EXPECT_OK(rp_subscribe(client, address_of(rig, NULL, "topic"),
				       CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC), 0, &subscription));
		EXPECT_OK(rp_subscription_watch(subscription, RP_IN, subscription));
		while (number < count) {
			expect_event(client, subscription, RP_IN);
			err = rp_subscription_recv(subscription, &message, NULL, 0);
			if (!err)
				pattern_check(&message, number++, length);
			EXPECT(!err || err == -EAGAIN);
		}
		app_announce(reader, 1);
		expect_event(client, subscription, RP_IN | RP_END);
	}
	expect_event(client, topic, RP_IN);
	EXPECT_OK(rp_topic_watch(topic, RP_IN | RP_OUT, topic));
	expect_event(client, topic, RP_IN | RP_OUT);
	EXPECT_RESULT(rp_topic_wait(topic, 2, 0), -EAGAIN);
	for (uint32_t i = 0; i < count; i++) {
		while ((err = try_publish(topic, i, length, 0)) == -EAGAIN)
			expect_event(client, topic, RP_OUT);
		EXPECT_OK(err);
	}
	app_await(reader, 1);
	rig_disconnect(rig, client);
	app_join(reader);
}

TEST(the_message_behind_a_loss_keeps_rp_poll_awake, ON_SHM)
{
	struct rp_subscription *subscription;
	struct rp_client *client;
	struct rp_topic *topic;

	rig_start(rig, "memory: {max_window: 64K}\n");
	client = rig_connect(rig->a);
	topic = must_create(client, TOPIC_OPTIONS(.flags = RP_TOPIC_SKIP));
	subscription = must_subscribe(client, "./topic");
	publish_series(topic, 200, 4000);
	rp_topic_close(topic);
	while (!next_news(subscription, PATIENCE_MS))
		;
	EXPECT_TEXT(rp_last_error(), "missed");
	EXPECT_OK(rp_subscription_watch(subscription, RP_IN, NULL));
	expect_event(client, NULL, RP_IN);
	EXPECT_OK(next_news(subscription, 0));
}

static json_t *end_of_kind(struct daemon *daemon, const char *kind)
{
	json_t *row = find_row(ctl_json(daemon, NULL, "channels"), "kind", kind);

	EXPECT_THAT(row, "node %s lists no %s", daemon->name, kind);
	return row;
}

TEST(ringpostctl_shows_every_end_and_who_holds_it_up, ON_TCP)
{
	struct rp_topic *topic;
	json_t *keeper;

	rig_start(rig, SMALL_WINDOWS);
	topic = must_create(rig_connect(rig->b), NULL);
	subscribe_on(rig->a);
	fill_topic(topic, 4000);
	EXPECT_TEXT(text_field(end_of_kind(rig->b, "publisher"), "state"), "open");
	EXPECT_TEXT(text_field(end_of_kind(rig->b, "member"), "node"), "a");
	WAIT_UNTIL(json_is_true(field(end_of_kind(rig->b, "feed"), "stalled")));
	EXPECT_TEXT(text_field(end_of_kind(rig->b, "feed"), "slow_reader.node"), "a");
	EXPECT_NUMBER(number_field(end_of_kind(rig->a, "subscription"), "slow_reader.pid"), ==,
		      getpid());
	EXPECT(json_is_null(field(end_of_kind(rig->a, "relay"), "pid")));
	keeper = find_row(ctl_json(rig->a, NULL, "clients"), "state", "relay");
	EXPECT(keeper && json_is_null(field(keeper, "pid")));
	EXPECT_TEXT(ctl(rig->a, "channels"), "subscription");

	rp_topic_close(topic);
	WAIT_UNTIL(strcmp(text_field(end_of_kind(rig->a, "subscription"), "state"), "open") != 0);
	EXPECT_TEXT(text_field(end_of_kind(rig->a, "subscription"), "state"), "finished");
	EXPECT(json_is_null(field(end_of_kind(rig->a, "subscription"), "error")));
	EXPECT_NUMBER(number_field(end_of_kind(rig->a, "subscription"), "slow_reader.pid"), ==,
		      getpid());
}

TEST(the_price_feed_runs, ON_ALL)
{
	struct command readers[2] = { 0 };

	rig_start(rig, "");
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->a->socket, 1));
	for (size_t i = 0; i < array_length(readers); i++)
		command_start(rig, &readers[i],
			      text(rig, "prices follow %s", address_of(rig, NULL, "metals")));
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->b->socket, 1));
	must_run(rig, NULL, "prices publish metals 2 9000");
	for (size_t i = 0; i < array_length(readers); i++) {
		EXPECT_NUMBER(command_wait(&readers[i]), ==, 0);
		EXPECT_TEXT(readers[i].output, "zinc closed at 10026\n9000 quotes");
	}
}

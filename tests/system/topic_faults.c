/* Topics under refusals, bad apps and deaths. Their link cuts are in outages.c and wire.c. */
#include <sys/mman.h>

#include "internal/record.h"
#include "system/harness/broadcast.h"
#include "system/harness/holdings.h"

static int try_subscribe(struct rp_client *client, const char *address, uint32_t flags)
{
	struct rp_subscription *subscription;

	return rp_subscribe(client, address, CHANNEL_OPTIONS(.flags = flags), PATIENCE_MS,
			    &subscription);
}

TEST(bad_requests_are_refused, ON_HOST)
{
	struct rp_subscription *subscription;
	struct rp_client *far, *near;
	struct rp_topic *topic, *other;
	struct rp_channel *channel;
	const char *address;

	rig_start(rig, "");
	far = rig_connect(rig->b);
	near = rig_connect(rig->a);
	address = address_of(rig, NULL, "topic");
	EXPECT_RESULT(try_subscribe(near, address, RP_OPEN_NOWAIT), -ECONNREFUSED);
	EXPECT_RESULT(rp_subscribe(near, address, NULL, MOMENT_MS, &subscription), -ETIMEDOUT);
	EXPECT_RESULT(try_subscribe(near, "nowhere/topic", 0), -ENXIO);
	EXPECT_RESULT(rp_topic_create(far, "no good", NULL, &topic), -EINVAL);
	EXPECT_RESULT(rp_topic_create(far, "topic", TOPIC_OPTIONS(.flags = 2), &topic), -EINVAL);
	topic = must_create(far, NULL);
	EXPECT_RESULT(rp_topic_create(far, "topic", NULL, &other), -EADDRINUSE);
	EXPECT_TEXT(rp_last_error(), "already");
	EXPECT_RESULT(rp_open(near, address, NULL, PATIENCE_MS, &channel), -EPROTOTYPE);
	must_listen(far, "plain", NULL);
	EXPECT_RESULT(try_subscribe(near, address_of(rig, NULL, "plain"), 0), -EPROTOTYPE);
	EXPECT_RESULT(rp_publish(topic, 0, NULL, 1, 0), -EINVAL);
	EXPECT_RESULT(rp_publish(NULL, 0, NULL, 0, 0), -EINVAL);
	EXPECT_RESULT(next_news(NULL, 0), -EINVAL);
	EXPECT_OK(rp_publish(topic, 0, NULL, 0, 0));
}

TEST(a_child_cannot_use_or_end_them, ON_SHM)
{
	struct rp_subscription *subscription;
	struct rp_topic *topic;
	struct app *child;

	rig_start(rig, "");
	topic = must_create(rig_connect(rig->b), NULL);
	subscription = subscribe_on(rig->a);
	IN_APP(child, rig, NULL) {
		EXPECT_RESULT(try_publish(topic, 0, 10, 0), -ECHILD);
		EXPECT_RESULT(rp_topic_wait(topic, 1, 0), -ECHILD);
		EXPECT_RESULT(next_news(subscription, 0), -ECHILD);
		rp_topic_close(topic);
		rp_unsubscribe(subscription);
	}
	app_join(child);
	publish_series(topic, 1, 10);
	expect_published(subscription, 0, 10);
}

TEST(a_relay_admits_nobody_whom_the_topic_refuses, ON_ALL | AS_ROOT)
{
	const char *address;

	rig_start(rig, "");
	address = address_of(rig, ALICE, "topic");
	must_create(rig_connect_as(rig->b, ALICE),
		    TOPIC_OPTIONS(.allow = text(rig, "@%u", STAFF_GID)));
	must_subscribe(rig_connect_as(rig->a, CAROL), address);
	EXPECT_RESULT(try_subscribe(rig_connect_as(rig->a, BOB), address, 0), -EACCES);
}

static void expect_subscriber_to_pay(struct rig *rig, const char *limit)
{
	struct rp_subscription *subscription;
	struct rp_client *bob;
	struct rp_topic *topic;
	const char *address;
	size_t count = 0;
	int err;

	rig_start(rig, text(rig, "limits: {default: {%s}}\n", limit));
	address = address_of(rig, ALICE, "topic");
	topic = must_create(rig_connect_as(rig->b, ALICE), TOPIC_OPTIONS(.allow = "*"));
	bob = rig_connect_as(rig->a, BOB);
	while (!(err = try_subscribe(bob, address, 0)))
		EXPECT_NUMBER(++count, <, 100);
	EXPECT_RESULT(err, -EDQUOT);
	EXPECT_NUMBER(count, >, 1);
	subscription = must_subscribe(rig_connect_as(rig->a, ALICE), address);
	publish_series(topic, 1, 100);
	expect_published(subscription, 0, 100);
}

TEST(a_subscriber_spends_its_own_channels, ON_ALL | AS_ROOT)
{
	expect_subscriber_to_pay(rig, "channels: 8");
}

TEST(a_subscriber_spends_its_own_memory, ON_HOST | AS_ROOT)
{
	expect_subscriber_to_pay(rig, "memory: 1M");
}

static void overwrite_page(void *context, unsigned char *page, size_t length, bool writable)
{
	(void)context;
	if (!writable)
		EXPECT_SYSCALL(mprotect(page, length, PROT_READ | PROT_WRITE));
	memset(page, 0xee, length);
}

TEST(a_subscriber_cannot_alter_what_others_read, ON_ALL)
{
	struct rp_subscription *subscription;
	struct rp_message held;
	struct rp_topic *topic;
	struct app *vandal;

	rig_start(rig, "");
	topic = must_create(rig_connect(rig->b), NULL);
	IN_APP(vandal, rig, NULL) {
		subscription = subscribe_on(rig->a);
		EXPECT_OK(rp_subscription_recv(subscription, &held, NULL, PATIENCE_MS));
		own_pages(overwrite_page, NULL);
		EXPECT_NUMBER(*(const volatile unsigned char *)held.data, ==, 0xee);
	}
	/* The vandal is first, so it is the one for which the relay is made. */
	EXPECT_OK(rp_topic_wait(topic, 1, PATIENCE_MS));
	subscription = subscribe_on(rig->a);
	publish_series(topic, 5, 1000);
	EXPECT_OK(rp_subscription_recv(subscription, &held, NULL, PATIENCE_MS));
	app_join(vandal);
	pattern_check(&held, 0, 1000);
	for (uint32_t i = 1; i < 100; i++) {
		expect_published(subscription, i, 1000);
		EXPECT_OK(try_publish(topic, i + 4, 1000, PATIENCE_MS));
	}
}

#define BAIT "the words before this are about to be forged"

struct forgery {
	size_t words_back; /* from the message */
	uint64_t word;
	bool done;
};

static void forge(void *context, unsigned char *page, size_t length, bool writable)
{
	unsigned char *bait = writable ? memmem(page, length, BAIT, sizeof(BAIT)) : NULL;
	struct forgery *forgery = context;

	if (!bait)
		return;
	memcpy(bait - forgery->words_back * RP_WORD_BYTES, &forgery->word, RP_WORD_BYTES);
	forgery->done = true;
}

TEST(forged_records_end_the_subscription_and_nothing_else, ON_ALL)
{
	const struct forgery forgeries[] = {
		{ .words_back = 1, .word = htole64(3) }, /* no part has this number */
		{ .words_back = 1, .word = 0 },		 /* the first message again */
		{ .words_back = 2,
		  .word = rp_record_encode(
			  (struct rp_record){ .length = 9000, .kind = RP_KIND_MESSAGE }) },
	};
	struct holdings start;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	for (size_t i = 0; i < array_length(forgeries); i++) {
		struct rp_client *far = rig_connect(rig->b), *near = rig_connect(rig->a);
		struct rp_topic *topic = must_create(far, NULL);
		struct rp_subscription *subscription =
			must_subscribe(near, address_of(rig, NULL, "topic"));
		struct forgery forgery = forgeries[i];

		publish_series(topic, 1, 8);
		expect_published(subscription, 0, 8);
		freeze(rig->b->pid);
		EXPECT_OK(rp_publish(topic, 1, BAIT, sizeof(BAIT), 0));
		own_pages(forge, &forgery);
		thaw(rig->b->pid);
		EXPECT(forgery.done);
		rp_topic_close(topic);
		EXPECT_RESULT(next_news(subscription, PATIENCE_MS), -EPROTO);
		rig_disconnect(rig, near);
		rig_disconnect(rig, far);
	}
	holdings_await(rig, &start);
}

TEST(a_publishers_death_comes_after_its_data, ON_ALL)
{
	struct rp_subscription *subscription, *fresh;
	struct app *publisher;
	struct rp_topic *topic;

	rig_start(rig, "memory: {max_window: 256K}\n");
	IN_APP(publisher, rig, NULL) {
		topic = must_create(rig_connect(rig->b), NULL);
		EXPECT_OK(rp_topic_wait(topic, 1, PATIENCE_MS));
		publisher->count = fill_topic(topic, 9000);
	}
	subscription = subscribe_on(rig->a);
	app_join(publisher);

	/* Its successor is another topic, even while the old one drains. */
	topic = must_create(rig_connect(rig->b), NULL);
	fresh = subscribe_on(rig->a);
	publish_series(topic, 1, 10);
	expect_published(fresh, 0, 10);
	EXPECT_NUMBER(drain_topic(subscription, 9000, -ECONNRESET), ==, publisher->count);
	EXPECT_TEXT(rp_last_error(), "publisher died");
}

TEST(a_subscribers_death_frees_the_publisher, ON_ALL)
{
	struct rp_client *client;
	struct holdings start;
	struct rp_topic *topic;
	struct app *reader;

	rig_start(rig, "memory: {max_window: 256K}\n");
	start = holdings_at_start(rig);
	client = rig_connect(rig->b);
	topic = must_create(client, NULL);
	IN_APP(reader, rig, NULL) {
		subscribe_on(rig->a);
		app_linger();
	}
	EXPECT_OK(rp_topic_wait(topic, 1, PATIENCE_MS));
	fill_topic(topic, 4000);
	app_kill(reader);
	publish_series(topic, 300, 4000);
	WAIT_UNTIL(rp_topic_wait(topic, 1, 0) == -EAGAIN);
	rig_disconnect(rig, client);
	holdings_await(rig, &start);
}

TEST(a_lost_node_ends_its_part_of_a_topic, ON_TCP)
{
	struct rp_subscription *subscription;
	struct rp_topic *topic;
	int err;

	rig_start(rig, "peer_timeout_s: 2\nmemory: {max_window: 256K}\n");
	topic = must_create(rig_connect(rig->b), NULL);
	subscription = subscribe_on(rig->a);
	freeze(rig->a->pid);
	publish_series(topic, 300, 4000);
	WAIT_UNTIL(rp_topic_wait(topic, 1, 0) == -EAGAIN);
	thaw(rig->a->pid);
	while (!(err = next_news(subscription, PATIENCE_MS)))
		;
	EXPECT_RESULT(err, err == -ECONNRESET ? err : -EHOSTUNREACH);
}

TEST(nothing_is_lost_untold_through_kills, ON_ALL)
{
	struct broadcast topics[] = { { .port = "holds" }, { .port = "skips", .skips = true } };
	const uint64_t kills = setting("RINGPOST_TEST_KILLS", sized(rig, 20, 2));
	struct holdings start;

	rig_start_supervised(rig, "memory: {max_window: 128K}\n");
	start = holdings_at_start(rig);
	for (size_t i = 0; i < array_length(topics); i++)
		broadcast_start(rig, &topics[i]);
	for (uint64_t i = 0; i < kills; i++) {
		sleep_us(scramble(i) % 5000);
		daemon_kill(i % 2 ? rig->a : rig->b);
		if (scramble(~i) % 4)
			broadcast_await_progress(&topics[i / 2 % 2]);
	}
	for (size_t i = 0; i < array_length(topics); i++)
		broadcast_finish(&topics[i]);
	holdings_await(rig, &start);
}

TEST(a_watch_for_subscribers_hears_that_the_topic_has_failed, ON_SHM)
{
	struct rp_client *client;
	struct rp_topic *topic;
	struct rp_event event;
	json_t *publisher;

	rig_start(rig, "");
	client = rig_connect(rig->b);
	topic = must_create(client, NULL);
	EXPECT_OK(rp_topic_watch(topic, RP_IN, NULL));
	EXPECT_RESULT(rp_poll(client, &event, 1, MOMENT_MS), -ETIMEDOUT);
	publisher = find_row(ctl_json(rig->b, NULL, "channels"), "kind", "publisher");
	ctl(rig->b, text(rig, "close %lld", number_field(publisher, "id")));
	EXPECT_RESULT(rp_poll(client, &event, 1, PATIENCE_MS), 1);
	EXPECT_RESULT(rp_topic_wait(topic, 1, 0), -ECONNRESET);
}

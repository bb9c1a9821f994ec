#include "system/harness/broadcast.h"

/* No window holds this much. */
#define UNREAD_MAX_BYTES (512 * MIB)
/* Only a broadcast's last message has this length. */
#define LAST_BYTES 1

struct rp_topic *must_create(struct rp_client *client, const struct rp_topic_options *options)
{
	struct rp_topic *topic;

	EXPECT_OK(rp_topic_create(client, "topic", options, &topic));
	return topic;
}

struct rp_subscription *must_subscribe(struct rp_client *client, const char *address)
{
	struct rp_subscription *subscription;

	EXPECT_OK(rp_subscribe(client, address, NULL, PATIENCE_MS, &subscription));
	return subscription;
}

struct rp_subscription *subscribe_on(struct daemon *daemon)
{
	return must_subscribe(rig_connect(daemon), address_of(daemon->rig, NULL, "topic"));
}

int try_publish(struct rp_topic *topic, uint32_t number, size_t length, int timeout_ms)
{
	void *data = malloc(length + 1);
	int err;

	EXPECT(data);
	pattern_fill(data, length, number);
	err = rp_publish(topic, number, data, length, timeout_ms);
	free(data);
	return err;
}

void publish_series(struct rp_topic *topic, uint32_t count, size_t length)
{
	for (uint32_t i = 0; i < count; i++)
		EXPECT_OK(try_publish(topic, i, length, PATIENCE_MS));
}

uint32_t fill_topic(struct rp_topic *topic, size_t length)
{
	uint32_t count = 0;
	int err;

	while (!(err = try_publish(topic, count, length, MOMENT_MS)))
		EXPECT_NUMBER(++count * length, <, UNREAD_MAX_BYTES);
	EXPECT_RESULT(err, -ETIMEDOUT);
	return count;
}

void expect_published(struct rp_subscription *subscription, uint32_t number, size_t length)
{
	struct rp_message message;

	EXPECT_OK(rp_subscription_recv(subscription, &message, NULL, PATIENCE_MS));
	pattern_check(&message, number, length);
}

int next_news(struct rp_subscription *subscription, int timeout_ms)
{
	struct rp_message message;

	return rp_subscription_recv(subscription, &message, NULL, timeout_ms);
}

uint32_t drain_topic(struct rp_subscription *subscription, size_t length, int error)
{
	struct rp_message message;
	uint32_t count = 0;
	int err;

	while (!(err = rp_subscription_recv(subscription, &message, NULL, PATIENCE_MS)))
		pattern_check(&message, count++, length);
	EXPECT_RESULT(err, error);
	return count;
}

static size_t length_of(uint32_t number)
{
	uint64_t dice = scramble(number);

	return LAST_BYTES + 1 + (dice >> 8) % (UINT64_C(8) << dice % 14);
}

static void publish_until_stopped(struct rig *rig, const struct broadcast *broadcast)
{
	struct app *self = broadcast->publisher;
	struct rp_topic *topic;

	EXPECT_OK(rp_topic_create(rig_connect(rig->b), broadcast->port,
				  TOPIC_OPTIONS(.flags = broadcast->skips ? RP_TOPIC_SKIP : 0),
				  &topic));
	EXPECT_OK(rp_topic_wait(topic, BROADCAST_READERS, PATIENCE_MS));
	for (; !self->stop; self->count++) {
		EXPECT_OK(try_publish(topic, self->count, length_of(self->count), -1));
		/* Nothing else would keep it from taking a whole core. */
		if (broadcast->skips && self->count % 16 == 0)
			sleep_us(sized(rig, 500, 20000));
	}
	EXPECT_OK(try_publish(topic, self->count++, LAST_BYTES, -1));
	rp_topic_close(topic);
}

static void read_to_the_end(struct daemon *daemon, const struct broadcast *broadcast, size_t index)
{
	struct rp_subscription *subscription =
		must_subscribe(rig_connect(daemon), address_of(daemon->rig, NULL, broadcast->port));
	bool lags = broadcast->skips && index == 0;
	struct app *self = broadcast->readers[index];
	struct rp_message message = { 0 };

	while (message.length != LAST_BYTES) {
		uint64_t missed;
		int err = rp_subscription_recv(subscription, &message, &missed, -1);

		if (err == -EOVERFLOW && broadcast->skips) {
			self->count += missed;
			app_announce(self, 1);
			continue;
		}
		EXPECT_OK(err);
		pattern_check(&message, self->count,
			      message.length == LAST_BYTES ? LAST_BYTES : length_of(self->count));
		self->count++;
		if (lags && !self->step)
			sleep_us(sized(daemon->rig, 2000, 20000));
	}
	EXPECT_RESULT(next_news(subscription, PATIENCE_MS), -ESHUTDOWN);
}

void broadcast_start(struct rig *rig, struct broadcast *broadcast)
{
	for (size_t i = 0; i < BROADCAST_READERS; i++) {
		struct daemon *daemon = i + 1 < BROADCAST_READERS ? rig->a : rig->b;

		if (daemon->pid)
			IN_APP(broadcast->readers[i], rig, NULL)
				read_to_the_end(daemon, broadcast, i);
	}
	if (rig->b->pid)
		IN_APP(broadcast->publisher, rig, NULL)
			publish_until_stopped(rig, broadcast);
	broadcast_await_progress(broadcast);
}

static bool has_passed(struct broadcast *broadcast, struct app *reader, uint64_t mark)
{
	if (broadcast->publisher)
		app_expect_alive(broadcast->publisher);
	app_expect_alive(reader);
	return reader->count > mark;
}

void broadcast_await_progress(struct broadcast *broadcast)
{
	for (size_t i = 0; i < BROADCAST_READERS; i++) {
		struct app *reader = broadcast->readers[i];
		uint64_t mark = reader ? reader->count : 0;

		WAIT_UNTIL(!reader || has_passed(broadcast, reader, mark));
	}
}

void broadcast_finish(struct broadcast *broadcast)
{
	struct app *publisher = broadcast->publisher;

	if (broadcast->skips && broadcast->readers[0])
		app_await(broadcast->readers[0], 1);
	if (publisher) {
		publisher->stop = true;
		app_join(publisher);
	}
	for (size_t i = 0; i < BROADCAST_READERS; i++) {
		if (!broadcast->readers[i])
			continue;
		app_join(broadcast->readers[i]);
		if (publisher)
			EXPECT_NUMBER(broadcast->readers[i]->count, ==, publisher->count);
	}
}

#include "system/harness/stream.h"

#include <pthread.h>

#define PATTERN_STEP UINT64_C(0x9e3779b97f4a7c15)
/* No window grows this far for a reader that reads nothing. */
#define UNREAD_MAX_BYTES (256 * MIB)
#define PUMP_MESSAGE_BYTES (16 * KIB)

void pattern_fill(void *data, size_t length, uint32_t number)
{
	uint64_t word = scramble(number);
	unsigned char *at = data;

	for (; length >= sizeof(word); length -= sizeof(word), at += sizeof(word)) {
		memcpy(at, &word, sizeof(word));
		word += PATTERN_STEP;
	}
	if (length)
		memcpy(at, &word, length);
}

void pattern_check(const struct rp_message *message, uint32_t number, size_t length)
{
	const unsigned char *data = message->data;
	uint64_t word = scramble(number);
	size_t at = 0;

	EXPECT_THAT(message->tag == number && message->length == length,
		    "got message %u of %zu bytes, not %u of %zu", message->tag, message->length,
		    number, length);
	EXPECT((uintptr_t)data % 8 == 0);
	for (; length - at >= sizeof(word); at += sizeof(word), word += PATTERN_STEP)
		EXPECT_THAT(*(const uint64_t *)(data + at) == word,
			    "message %u of %zu bytes is wrong at byte %zu", number, length, at);
	EXPECT_THAT(at == length || !memcmp(data + at, &word, length - at),
		    "message %u of %zu bytes has a wrong end", number, length);
}

int try_numbered(struct rp_channel *channel, uint32_t number, size_t length, int timeout_ms)
{
	unsigned char small[4096];
	void *data = length > sizeof(small) ? malloc(length) : small;
	int err;

	EXPECT(data);
	pattern_fill(data, length, number);
	err = rp_send(channel, number, data, length, timeout_ms);
	if (data != small)
		free(data);
	return err;
}

void send_numbered(struct rp_channel *channel, uint32_t number, size_t length)
{
	EXPECT_OK(try_numbered(channel, number, length, PATIENCE_MS));
}

void expect_numbered(struct rp_channel *channel, uint32_t number, size_t length)
{
	struct rp_message message;

	EXPECT_OK(rp_recv(channel, &message, PATIENCE_MS));
	pattern_check(&message, number, length);
	rp_release(channel);
}

void send_series(struct rp_channel *channel, uint32_t count, size_t length)
{
	for (uint32_t i = 0; i < count; i++)
		send_numbered(channel, i, length);
}

void expect_series(struct rp_channel *channel, uint32_t count, size_t length)
{
	for (uint32_t i = 0; i < count; i++)
		expect_numbered(channel, i, length);
}

uint32_t fill(struct rp_channel *channel, size_t length, int timeout_ms)
{
	return fill_on(channel, 0, length, timeout_ms);
}

uint32_t fill_on(struct rp_channel *channel, uint32_t count, size_t length, int timeout_ms)
{
	int err;

	while (!(err = try_numbered(channel, count, length, timeout_ms)))
		EXPECT_NUMBER(++count * (length + 8), <, UNREAD_MAX_BYTES);
	EXPECT_RESULT(err, timeout_ms ? -ETIMEDOUT : -EAGAIN);
	return count;
}

uint32_t drain(struct rp_channel *channel, size_t length, int error)
{
	struct rp_message message;
	uint32_t count = 0;
	int err;

	while (!(err = rp_recv(channel, &message, PATIENCE_MS)))
		pattern_check(&message, count++, length);
	EXPECT_RESULT(err, error);
	return count;
}

int next_result(struct rp_channel *channel, int timeout_ms)
{
	struct rp_message message;

	return rp_recv(channel, &message, timeout_ms);
}

int send_until_error(struct rp_channel *channel)
{
	int err = 0;

	for (uint32_t i = 0; !err && i < UNREAD_MAX_BYTES / KIB; i++)
		err = try_numbered(channel, i, KIB, PATIENCE_MS);
	return err;
}

struct rp_listener *must_listen(struct rp_client *client, const char *port,
				const struct rp_listen_options *options)
{
	struct rp_listener *listener;

	EXPECT_OK(rp_listen(client, port, options, &listener));
	return listener;
}

struct rp_channel *must_open(struct rp_client *client, const char *address,
			     const struct rp_channel_options *options)
{
	struct rp_channel *channel;

	EXPECT_OK(rp_open(client, address, options, PATIENCE_MS, &channel));
	return channel;
}

struct rp_channel *must_accept(struct rp_listener *listener)
{
	struct rp_channel *channel;

	EXPECT_OK(rp_accept(listener, PATIENCE_MS, &channel));
	return channel;
}

struct rp_channel *open_to(struct rig *rig, const char *port)
{
	return must_open(rig_connect(rig->a), address_of(rig, NULL, port), NULL);
}

struct rp_channel *accept_on(struct rig *rig, const char *port)
{
	return must_accept(must_listen(rig_connect(rig->b), port, NULL));
}

struct pair pair_open_with(struct rig *rig, const struct rp_channel_options *near,
			   const struct rp_listen_options *far)
{
	struct pair pair = { .address = address_of(rig, NULL, "pair") };

	pair.near_client = rig_connect(rig->a);
	pair.far_client = rig_connect(rig->b);
	pair.listener = must_listen(pair.far_client, "pair", far);
	pair.near = must_open(pair.near_client, pair.address, near);
	pair.far = must_accept(pair.listener);
	return pair;
}

struct pair pair_open(struct rig *rig)
{
	return pair_open_with(rig, NULL, NULL);
}

struct pair pair_open_as(struct rig *rig, const struct user *user)
{
	struct pair pair = { .address = address_of(rig, user, "pair") };

	pair.near_client = rig_connect_as(rig->a, user);
	pair.far_client = rig_connect_as(rig->b, user);
	pair.listener = must_listen(pair.far_client, "pair", LISTEN_OPTIONS(.allow = "*"));
	return pair_another(&pair);
}

struct pair pair_start(struct rig *rig)
{
	rig_start(rig, "");
	return pair_open(rig);
}

struct pair pair_another(const struct pair *pair)
{
	struct pair another = *pair;

	another.near = must_open(pair->near_client, pair->address, NULL);
	another.far = must_accept(pair->listener);
	return another;
}

void pair_exchange(const struct pair *pair)
{
	send_numbered(pair->near, 7001, 100);
	expect_numbered(pair->far, 7001, 100);
	send_numbered(pair->far, 7002, 200);
	expect_numbered(pair->near, 7002, 200);
}

struct pump {
	struct rp_channel *channel;
	uint32_t count;
};

static void *pump_send(void *context)
{
	const struct pump *pump = context;

	send_series(pump->channel, pump->count, PUMP_MESSAGE_BYTES);
	return NULL;
}

void pair_pump(const struct pair *pair, size_t bytes)
{
	struct pump pump = { pair->near, (uint32_t)(bytes / PUMP_MESSAGE_BYTES) };
	pthread_t thread;

	EXPECT_OK(pthread_create(&thread, NULL, pump_send, &pump));
	expect_series(pair->far, pump.count, PUMP_MESSAGE_BYTES);
	EXPECT_OK(pthread_join(thread, NULL));
}

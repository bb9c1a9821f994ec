/* rp_send(), rp_send_part(), rp_reserve() and rp_flush(). */
#include "system/harness/stream.h"

/* Rings then stop growing well below LARGE_BYTES; those of a local channel have a limit too. */
#define SMALL_WINDOWS "memory: {max_window: 256K}\n"
#define LARGE_BYTES sized(rig, 96 * MIB, 2 * MIB)

static struct pair start_with_small_windows(struct rig *rig)
{
	rig_start(rig, SMALL_WINDOWS);
	return pair_open(rig);
}

static void *large_message(struct rig *rig, uint32_t number)
{
	void *data = rig_alloc(rig, LARGE_BYTES);

	pattern_fill(data, LARGE_BYTES, number);
	return data;
}

TEST(both_directions_carry_messages_and_tags, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_message message;

	pair_exchange(&pair);
	EXPECT_OK(rp_send(pair.far, UINT32_MAX, NULL, 0, PATIENCE_MS));
	EXPECT_OK(rp_recv(pair.near, &message, PATIENCE_MS));
	EXPECT(message.tag == UINT32_MAX && message.length == 0);
}

TEST(a_refused_send_delivers_nothing, ON_ALL)
{
	struct pair pair = pair_start(rig);
	uint32_t first = fill(pair.near, 1000, 0), second = fill(pair.near, 500, MOMENT_MS);

	EXPECT_OK(rp_shutdown(pair.near));
	expect_series(pair.far, first, 1000);
	EXPECT_NUMBER(drain(pair.far, 500, -ESHUTDOWN), ==, second);
}

TEST(a_stalled_reader_stalls_only_its_own_sender, ON_ALL)
{
	struct pair stalled = pair_start(rig), other = pair_another(&stalled);
	uint32_t count = fill(stalled.near, 1000, MOMENT_MS);

	pair_pump(&other, sized(rig, 16 * MIB, MIB));
	send_numbered(stalled.far, 1, 10);
	expect_numbered(stalled.near, 1, 10);
	expect_series(stalled.far, count, 1000);
	pair_exchange(&stalled);
}

TEST(a_blocked_sender_wakes_when_the_reader_reads, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 20000, 1000);
	struct rp_channel *channel;
	struct app *sender;

	rig_start(rig, SMALL_WINDOWS);
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		app_announce(sender, 1);
		for (uint32_t i = 0; i < count; i++, sender->count++)
			EXPECT_OK(try_numbered(channel, i, 4000, -1));
		rp_close(channel);
	}
	channel = accept_on(rig, "port");
	app_await_sleep(sender, 1);
	sleep_us(MOMENT_MS * 1000);
	EXPECT_NUMBER(sender->count, <, count);
	EXPECT_NUMBER(drain(channel, 4000, -ESHUTDOWN), ==, count);
	app_join(sender);
}

TEST(a_window_that_was_asked_for_is_there_at_once, ON_ALL)
{
	struct rp_info info = { .size = sizeof(info) };
	struct pair pair;

	rig_start(rig, "");
	pair = pair_open_with(rig, CHANNEL_OPTIONS(.window_bytes = MIB),
			      LISTEN_OPTIONS(.window_bytes = MIB));
	EXPECT_OK(rp_channel_info(pair.near, &info));
	EXPECT_NUMBER(info.window_bytes, >=, MIB);
	for (uint32_t i = 0; i < 900; i++)
		EXPECT_OK(try_numbered(pair.near, i, 1000, 0));
	EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
	expect_series(pair.far, 900, 1000);
}

TEST(an_event_loop_sends_a_large_message_in_parts, ON_ALL)
{
	struct pair pair = start_with_small_windows(rig);
	void *data = large_message(rig, 1);
	struct rp_message message;
	size_t done = 0;
	int err;

	EXPECT_RESULT(rp_send(pair.near, 1, data, LARGE_BYTES, 0), -EMSGSIZE);
	EXPECT_TEXT(rp_last_error(), "rp_send_part");
	EXPECT_RESULT(rp_send_part(pair.near, 1, data, LARGE_BYTES, &done, 0), -EAGAIN);
	do {
		/* Each of these leaves a partial receive behind. */
		EXPECT_NUMBER(done, <, LARGE_BYTES);
		EXPECT_RESULT(rp_recv(pair.far, &message, 1), -ETIMEDOUT);
		err = rp_send_part(pair.near, 1, data, LARGE_BYTES, &done, 0);
	} while (err == -EAGAIN);
	EXPECT_OK(err);
	EXPECT_NUMBER(done, ==, LARGE_BYTES);
	expect_numbered(pair.far, 1, LARGE_BYTES);
	pair_exchange(&pair);
}

/* Sends a small message behind an unfinished one; the reader must see the small one alone. */
static void expect_voided(const struct pair *pair)
{
	int err;

	while ((err = try_numbered(pair->near, 2, 100, 0)) == -EAGAIN)
		EXPECT_RESULT(next_result(pair->far, 1), -ETIMEDOUT);
	EXPECT_OK(err);
	expect_numbered(pair->far, 2, 100);
	EXPECT_RESULT(next_result(pair->far, 0), -EAGAIN);
}

TEST(another_message_voids_an_unfinished_one, ON_ALL)
{
	struct pair pair = start_with_small_windows(rig);
	void *data = large_message(rig, 1);
	size_t done = 0;

	EXPECT_RESULT(rp_send_part(pair.near, 1, data, LARGE_BYTES, &done, MOMENT_MS), -ETIMEDOUT);
	EXPECT(done > 0 && done < LARGE_BYTES);
	EXPECT_RESULT(next_result(pair.far, MOMENT_MS), -ETIMEDOUT);
	expect_voided(&pair);

	EXPECT_RESULT(rp_send(pair.near, 1, data, LARGE_BYTES, MOMENT_MS), -ETIMEDOUT);
	expect_voided(&pair);
}

TEST(shutdown_voids_an_unfinished_message, ON_ALL)
{
	struct pair pair = start_with_small_windows(rig);

	send_numbered(pair.near, 0, 100);
	EXPECT_RESULT(try_numbered(pair.near, 1, LARGE_BYTES, MOMENT_MS), -ETIMEDOUT);
	EXPECT_OK(rp_shutdown(pair.near));
	EXPECT_NUMBER(drain(pair.far, 100, -ESHUTDOWN), ==, 1);
}

TEST(the_receiver_sets_the_size_limit, ON_ALL)
{
	struct pair pair;
	size_t done = 0;
	void *data;

	rig_start(rig, "");
	pair = pair_open_with(rig, CHANNEL_OPTIONS(.max_message_bytes = 300),
			      LISTEN_OPTIONS(.max_message_bytes = 1000));
	EXPECT_RESULT(try_numbered(pair.near, 0, 1001, PATIENCE_MS), -EMSGSIZE);
	EXPECT_RESULT(rp_send_part(pair.near, 0, rig_alloc(rig, 1001), 1001, &done, 0), -EMSGSIZE);
	EXPECT_RESULT(rp_reserve(pair.near, 1001, &data, 0), -EMSGSIZE);
	EXPECT_RESULT(try_numbered(pair.far, 0, 301, PATIENCE_MS), -EMSGSIZE);
	send_numbered(pair.near, 1, 1000);
	send_numbered(pair.far, 2, 300);
	expect_numbered(pair.far, 1, 1000);
	expect_numbered(pair.near, 2, 300);
}

TEST(reserve_writes_in_place_and_commit_may_be_shorter, ON_ALL)
{
	struct pair pair = pair_start(rig);

	for (uint32_t i = 0; i < sized(rig, 2000, 100); i++) {
		size_t reserved = scramble(i) % (i % 10 ? 3000 : 100000);
		size_t length = i % 2 ? reserved : reserved / 3;
		void *data;

		EXPECT_OK(rp_reserve(pair.near, reserved, &data, PATIENCE_MS));
		EXPECT((uintptr_t)data % 8 == 0);
		memset(data, 0xee, reserved);
		pattern_fill(data, length, i);
		EXPECT_RESULT(next_result(pair.far, 0), -EAGAIN);
		EXPECT_OK(rp_commit(pair.near, i, length));
		expect_numbered(pair.far, i, length);
	}
}

TEST(a_reservation_binds_commit_and_may_be_abandoned, ON_ALL)
{
	struct pair pair = pair_start(rig);
	void *data;

	EXPECT_RESULT(rp_commit(pair.near, 0, 0), -EINVAL);
	EXPECT_OK(rp_reserve(pair.near, 100, &data, PATIENCE_MS));
	EXPECT_RESULT(rp_commit(pair.near, 0, 101), -EINVAL);
	EXPECT_OK(rp_reserve(pair.near, 200, &data, PATIENCE_MS));
	memset(data, 0xee, 200);
	pair_exchange(&pair);
	EXPECT_RESULT(rp_commit(pair.near, 0, 10), -EINVAL);
}

TEST(flush_tells_delivered_from_consumed, ON_ALL)
{
	struct pair pair = pair_start(rig);

	EXPECT_OK(rp_flush(pair.near, RP_CONSUMED, 0));
	send_series(pair.near, 2, 100);
	EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
	EXPECT_RESULT(rp_flush(pair.near, RP_CONSUMED, 0), -EAGAIN);
	EXPECT_OK(next_result(pair.far, 0));
	EXPECT_OK(next_result(pair.far, 0));
	EXPECT_RESULT(rp_flush(pair.near, RP_CONSUMED, MOMENT_MS), -ETIMEDOUT);
	rp_release(pair.far);
	EXPECT_OK(rp_flush(pair.near, RP_CONSUMED, PATIENCE_MS));
}

TEST(a_reassembled_message_is_consumed_only_on_release, ON_ALL)
{
	struct rp_channel *channel;
	struct app *sender;

	rig_start(rig, SMALL_WINDOWS);
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		send_numbered(channel, 1, LARGE_BYTES);
		app_await(sender, 1);
		EXPECT_RESULT(rp_flush(channel, RP_CONSUMED, MOMENT_MS), -ETIMEDOUT);
		app_announce(sender, 2);
		EXPECT_OK(rp_flush(channel, RP_CONSUMED, PATIENCE_MS));
	}
	channel = accept_on(rig, "port");
	EXPECT_OK(next_result(channel, PATIENCE_MS));
	app_announce(sender, 1);
	app_await(sender, 2);
	rp_release(channel);
	app_join(sender);
}

TEST(flush_fails_if_the_reader_closes_without_reading, ON_ALL)
{
	struct pair pair = pair_start(rig);

	send_numbered(pair.near, 0, 100);
	rp_close(pair.far);
	EXPECT_RESULT(rp_flush(pair.near, RP_CONSUMED, PATIENCE_MS), -EPIPE);
}

TEST(parts_arrive_as_one_message, ON_ALL)
{
	static const size_t lengths[] = { 0, 1, 7, 8, 100, 4090, 70000, 9 * MIB + 3 };
	struct pair pair = pair_start(rig);
	const size_t count = sized(rig, array_length(lengths), array_length(lengths) - 1);
	unsigned char *data = rig_alloc(rig, lengths[count - 1]);
	struct app *receiver;

	IN_APP(receiver, rig, NULL) {
		struct rp_channel *channel = accept_on(rig, "parts");

		for (uint32_t i = 0; i < 20 * count; i++)
			expect_numbered(channel, i, lengths[i % count]);
	}
	pair.near = open_to(rig, "parts");
	for (uint32_t i = 0; i < 20 * count; i++) {
		size_t length = lengths[i % count], first = scramble(i) % (length + 1);
		size_t second = scramble(~i) % (length - first + 1);
		const struct iovec parts[] = {
			{ NULL, 0 },
			{ data, first },
			{ data, 0 },
			{ data + first, second },
			{ data + first + second, length - first - second },
		};

		pattern_fill(data, length, i);
		EXPECT_OK(rp_sendv(pair.near, i, parts, array_length(parts), PATIENCE_MS));
	}
	app_join(receiver);
}

TEST(bad_parts_are_refused_and_send_nothing, ON_HOST)
{
	char byte = 0;
	const struct iovec no_data[] = { { &byte, 1 }, { NULL, 1 } };
	const struct iovec endless[] = { { &byte, SIZE_MAX }, { &byte, 2 } };
	struct pair pair = pair_start(rig);

	EXPECT_RESULT(rp_sendv(NULL, 0, no_data, 1, 0), -EINVAL);
	EXPECT_RESULT(rp_sendv(pair.near, 0, NULL, 1, 0), -EINVAL);
	EXPECT_RESULT(rp_sendv(pair.near, 0, no_data, -1, 0), -EINVAL);
	EXPECT_RESULT(rp_sendv(pair.near, 0, no_data, 2, 0), -EINVAL);
	EXPECT_TEXT(rp_last_error(), "part 1");
	EXPECT_RESULT(rp_sendv(pair.near, 0, endless, 2, 0), -EINVAL);
	EXPECT_RESULT(rp_sendv(pair.near, 0, endless, 1, PATIENCE_MS), -EMSGSIZE);
	EXPECT_OK(rp_sendv(pair.near, 5, NULL, 0, 0));
	expect_numbered(pair.far, 5, 0);
	EXPECT_OK(rp_shutdown(pair.near));
	EXPECT_RESULT(rp_sendv(pair.near, 0, no_data, 1, 0), -EPIPE);
}

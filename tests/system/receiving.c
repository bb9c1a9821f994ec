/* rp_recv(), rp_recv_into() and rp_release(). */
#include "system/harness/stream.h"

TEST(an_empty_channel_times_out, ON_ALL)
{
	struct pair pair = pair_start(rig);
	uint64_t start_ms = now_ms();
	struct rp_message message;
	uint64_t buffer;

	EXPECT_RESULT(next_result(pair.far, MOMENT_MS), -ETIMEDOUT);
	EXPECT_NUMBER(now_ms() - start_ms, >=, MOMENT_MS - 1);
	EXPECT_RESULT(next_result(pair.far, 0), -EAGAIN);
	EXPECT_RESULT(rp_recv_into(pair.far, &buffer, sizeof(buffer), &message, 0), -EAGAIN);
	rp_release(pair.far);
	pair_exchange(&pair);
}

TEST(a_held_message_stays_while_the_sender_fills_the_window, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_message held;
	uint32_t count;

	send_numbered(pair.near, 99, 1000);
	EXPECT_OK(rp_recv(pair.far, &held, PATIENCE_MS));
	count = fill(pair.near, 500, MOMENT_MS);
	pattern_check(&held, 99, 1000);
	expect_series(pair.far, count, 500);
}

TEST(recv_into_reports_the_length_and_keeps_the_message, ON_ALL)
{
	const size_t lengths[] = { 1, 100, 5000, 300000, sized(rig, 40 * MIB, 2 * MIB) };
	struct rp_message message;
	struct rp_channel *channel;
	struct app *sender;

	rig_start(rig, "");
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		for (uint32_t i = 0; i < 2 * array_length(lengths); i++)
			send_numbered(channel, i, lengths[i / 2]);
		EXPECT_OK(rp_flush(channel, RP_CONSUMED, PATIENCE_MS));
	}
	channel = accept_on(rig, "port");
	for (uint32_t i = 0; i < 2 * array_length(lengths); i++) {
		size_t length = lengths[i / 2];
		char *buffer = rig_alloc(rig, length + 1);

		EXPECT_RESULT(rp_recv_into(channel, buffer, length - 1, &message, PATIENCE_MS),
			      -ENOBUFS);
		EXPECT_NUMBER(message.length, ==, length);
		if (i % 2) {
			expect_numbered(channel, i, length);
			continue;
		}
		EXPECT_OK(rp_recv_into(channel, buffer, length, &message, PATIENCE_MS));
		EXPECT(message.data == buffer && buffer[length] == 0);
		pattern_check(&message, i, length);
	}
	app_join(sender);
}

TEST(a_partial_recv_into_survives_time_outs, ON_ALL)
{
	const size_t length = sized(rig, 40 * MIB, 2 * MIB);
	void *data = rig_alloc(rig, length), *buffer = rig_alloc(rig, length);
	unsigned int time_outs = 0;
	struct rp_message message;
	struct pair pair;
	size_t done = 0;

	rig_start(rig, "memory: {max_window: 256K}\n");
	pair = pair_open(rig);
	pattern_fill(data, length, 1);
	for (; rp_send_part(pair.near, 1, data, length, &done, 0) == -EAGAIN; time_outs++)
		EXPECT_RESULT(rp_recv_into(pair.far, buffer, length, &message, 1), -ETIMEDOUT);
	EXPECT_NUMBER(time_outs, >, 0);
	EXPECT_OK(rp_recv_into(pair.far, buffer, length, &message, PATIENCE_MS));
	pattern_check(&message, 1, length);
}

/* The sender of a local channel need not have heard yet that the channel is over. */
TEST(nothing_arrives_after_a_failure, ON_SHM)
{
	struct pair pair = pair_start(rig);

	pair_exchange(&pair);
	daemon_kill(rig->a);
	EXPECT_RESULT(next_result(pair.far, PATIENCE_MS), -ENOTCONN);
	EXPECT_OK(rp_watch(pair.far, RP_IN, NULL));
	try_numbered(pair.near, 0, 10, 0);
	EXPECT_RESULT(rp_poll(pair.far_client, &(struct rp_event){ 0 }, 1, 0), -ENOTCONN);
	EXPECT_RESULT(next_result(pair.far, 0), -ENOTCONN);
}

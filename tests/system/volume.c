/* Every size of message, great numbers of them, and many channels. */
#include <sys/mman.h>

#include "system/harness/flow.h"

static void run_flow(struct rig *rig, struct flow *flow)
{
	rig_start(rig, "");
	flow_start(rig, flow);
	flow_finish(flow);
}

/* Every length up to 300, and then those around each power of two. */
static size_t boundary_length(uint32_t number)
{
	static const int offsets[] = { -17, -16, -9, -8, -1, 0, 1 };

	if (number < 300)
		return number;
	number -= 300;
	return ((size_t)512 << number / array_length(offsets)) +
	       offsets[number % array_length(offsets)];
}

TEST(every_boundary_size_arrives, ON_ALL)
{
	const size_t largest = sized(rig, 16 * MIB, MIB) + 1;
	struct rp_channel *channel;
	struct app *sender;

	rig_start(rig, "");
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		for (uint32_t i = 0; boundary_length(i) <= largest; i++)
			send_numbered(channel, i, boundary_length(i));
		rp_close(channel);
	}
	channel = accept_on(rig, "port");
	for (uint32_t i = 0; boundary_length(i) <= largest; i++)
		expect_numbered(channel, i, boundary_length(i));
	EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ESHUTDOWN);
	app_join(sender);
}

TEST(the_largest_message_arrives, ON_ALL)
{
	run_flow(rig, &(struct flow){ .count = 1, .length = sized(rig, GIB, 24 * MIB) });
}

TEST(the_default_limit_is_one_gibibyte, ON_ALL)
{
	void *zeroes = mmap(NULL, GIB + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct pair pair = pair_start(rig);

	EXPECT(zeroes != MAP_FAILED);
	EXPECT_RESULT(rp_send(pair.near, 0, zeroes, GIB + 1, PATIENCE_MS), -EMSGSIZE);
	pair_exchange(&pair);
}

TEST(millions_of_small_messages_arrive, ON_ALL)
{
	run_flow(rig, &(struct flow){ .count = sized(rig, 10000000, 1000000), .max_length = 64 });
}

TEST(mixed_sizes_arrive, ON_ALL)
{
	run_flow(rig, &(struct flow){ .count = sized(rig, 10000, 400), .max_length = MIB });
}

TEST(short_lived_channels_each_deliver, ON_ALL)
{
	run_flow(rig, &(struct flow){ .count = sized(rig, 3000, 300), .per_channel = 3 });
}

TEST(streams_run_both_ways_at_once, ON_ALL)
{
	struct flow flows[6];

	rig_start(rig, "");
	for (size_t i = 0; i < array_length(flows); i++) {
		flows[i] = (struct flow){ .port = text(rig, "flow%zu", i),
					  .from = i % 2 ? rig->a : rig->b,
					  .to = i % 2 ? rig->b : rig->a,
					  .count = sized(rig, 20000, 500) };
		flow_start(rig, &flows[i]);
	}
	for (size_t i = 0; i < array_length(flows); i++)
		flow_finish(&flows[i]);
}

TEST(round_trips_lose_no_wake_up, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 3000, 300);
	struct rp_channel *channel;
	struct app *echo;

	rig_start(rig, "");
	IN_APP(echo, rig, NULL) {
		channel = accept_on(rig, "echo");
		for (uint32_t i = 0; i < count; i++) {
			expect_numbered(channel, i, 64);
			send_numbered(channel, i, 64);
		}
	}
	channel = open_to(rig, "echo");
	for (uint32_t i = 0; i < count; i++) {
		/* Pauses of every length meet the others as they spin, yield and fall asleep. */
		if (i % 4 == 0)
			sleep_us(scramble(i) % (8U << i / 4 % 10));
		send_numbered(channel, i, 64);
		expect_numbered(channel, i, 64);
	}
	app_join(echo);
}

TEST(ten_thousand_channels_fit_in_1024_descriptors, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 10000, 300);
	const struct rlimit few = { 1024, 1024 };
	struct pair *pairs = rig_alloc(rig, count * sizeof(*pairs));

	pairs[0] = pair_start(rig);
	EXPECT_SYSCALL(setrlimit(RLIMIT_NOFILE, &few));
	for (uint32_t i = 1; i < count; i++)
		pairs[i] = pair_another(&pairs[0]);
	for (uint32_t i = 0; i < count; i++)
		send_numbered(pairs[i].near, i, 100);
	for (uint32_t i = 0; i < count; i++)
		expect_numbered(pairs[i].far, i, 100);
}

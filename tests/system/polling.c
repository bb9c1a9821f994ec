/* rp_watch(), rp_poll() and rp_fd(). */
#include <poll.h>
#include <sys/epoll.h>

#include "system/harness/stream.h"

#define CHANNELS 16

/* Returns the events of the one handle that is ready. */
static uint32_t poll_one(struct rp_client *client, const void *context, int timeout_ms)
{
	struct rp_event events[4];

	EXPECT_RESULT(rp_poll(client, events, array_length(events), timeout_ms), 1);
	EXPECT(events[0].context == context);
	return events[0].events;
}

static int poll_result(struct rp_client *client, int timeout_ms)
{
	struct rp_event event;

	return rp_poll(client, &event, 1, timeout_ms);
}

TEST(input_is_level_triggered, ON_ALL)
{
	struct pair pair = pair_start(rig);

	EXPECT_OK(rp_watch(pair.far, RP_IN, &pair));
	EXPECT_RESULT(poll_result(pair.far_client, 0), -EAGAIN);
	EXPECT_RESULT(poll_result(pair.far_client, MOMENT_MS), -ETIMEDOUT);
	send_series(pair.near, 2, 100);
	EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
	for (uint32_t i = 0; i < 2; i++) {
		EXPECT_NUMBER(poll_one(pair.far_client, &pair, PATIENCE_MS), ==, RP_IN);
		EXPECT_NUMBER(poll_one(pair.far_client, &pair, 0), ==, RP_IN);
		expect_numbered(pair.far, i, 100);
	}
	EXPECT_RESULT(poll_result(pair.far_client, 0), -EAGAIN);
}

TEST(a_watch_sees_earlier_input_and_can_be_removed, ON_ALL)
{
	struct pair pair = pair_start(rig);

	send_numbered(pair.near, 0, 100);
	EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
	EXPECT_RESULT(poll_result(pair.far_client, 0), -EAGAIN);
	EXPECT_OK(rp_watch(pair.far, RP_IN, &pair));
	EXPECT_NUMBER(poll_one(pair.far_client, &pair, 0), ==, RP_IN);
	EXPECT_OK(rp_watch(pair.far, 0, NULL));
	EXPECT_RESULT(poll_result(pair.far_client, 0), -EAGAIN);
	EXPECT_RESULT(rp_watch(pair.far, 1U << 20, NULL), -EINVAL);
	EXPECT_OK(rp_watch(pair.far, RP_IN, rig));
	EXPECT_NUMBER(poll_one(pair.far_client, rig, 0), ==, RP_IN);
	rp_close(pair.far);
	EXPECT_RESULT(poll_result(pair.far_client, 0), -EAGAIN);
}

TEST(a_listener_is_ready_while_an_open_waits, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_channel *channel;

	EXPECT_OK(rp_listener_watch(pair.listener, RP_IN, &pair));
	EXPECT_RESULT(poll_result(pair.far_client, 0), -EAGAIN);
	must_open(pair.near_client, pair.address, NULL);
	EXPECT_NUMBER(poll_one(pair.far_client, &pair, PATIENCE_MS), ==, RP_IN);
	EXPECT_NUMBER(poll_one(pair.far_client, &pair, 0), ==, RP_IN);
	EXPECT_OK(rp_accept(pair.listener, 0, &channel));
	EXPECT_RESULT(poll_result(pair.far_client, 0), -EAGAIN);
}

TEST(output_means_that_the_refused_send_can_go, ON_ALL)
{
	struct pair pair = pair_start(rig);
	uint32_t count = fill(pair.near, 1000, 0);

	EXPECT_OK(rp_watch(pair.near, RP_OUT, &pair));
	while (poll_result(pair.near_client, MOMENT_MS) == 1) {
		EXPECT_OK(try_numbered(pair.near, count++, 1000, 0));
		while (!try_numbered(pair.near, count, 1000, 0))
			EXPECT_NUMBER(++count, <, 1000000);
	}
	expect_series(pair.far, count, 1000);
	EXPECT_NUMBER(poll_one(pair.near_client, &pair, PATIENCE_MS), ==, RP_OUT);
	EXPECT_OK(try_numbered(pair.near, count, 1000, 0));
}

TEST(an_async_open_becomes_writable, ON_ALL)
{
	struct rp_channel *channel, *accepted;
	struct rp_client *client;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	channel = must_open(client, address_of(rig, NULL, "late"),
			    CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));
	EXPECT_OK(rp_watch(channel, RP_OUT, rig));
	accepted = accept_on(rig, "late");
	EXPECT_NUMBER(poll_one(client, rig, PATIENCE_MS), ==, RP_OUT);
	EXPECT_OK(try_numbered(channel, 1, 10, 0));
	expect_numbered(accepted, 1, 10);
}

TEST(a_clean_end_and_a_failure_are_both_reported, ON_ALL)
{
	struct pair clean = pair_start(rig), broken = pair_another(&clean);

	EXPECT_OK(rp_watch(clean.far, RP_IN | RP_END, &clean));
	EXPECT_OK(rp_watch(broken.far, RP_END, &broken));
	rp_close(clean.near);
	EXPECT(poll_one(clean.far_client, &clean, PATIENCE_MS) & RP_END);
	EXPECT_RESULT(next_result(clean.far, 0), -ESHUTDOWN);
	rp_close(clean.far);
	rp_abort(broken.near);
	EXPECT(poll_one(clean.far_client, &broken, PATIENCE_MS) & RP_END);
	EXPECT_RESULT(next_result(broken.far, 0), -ECONNRESET);
}

TEST(ready_channels_take_turns, ON_ALL)
{
	struct pair first = pair_start(rig);
	unsigned int turns[CHANNELS] = { 0 };
	struct rp_event events[2 * CHANNELS];

	for (size_t i = 0; i < CHANNELS; i++) {
		struct pair pair = pair_another(&first);

		send_numbered(pair.near, 0, 10);
		EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
		EXPECT_OK(rp_watch(pair.far, RP_IN, &turns[i]));
	}
	EXPECT_RESULT(rp_poll(first.far_client, events, array_length(events), 0), CHANNELS);
	for (size_t i = 0; i < 10 * CHANNELS; i++) {
		EXPECT_RESULT(rp_poll(first.far_client, events, 3, 0), 3);
		for (size_t j = 0; j < 3; j++)
			++*(unsigned int *)events[j].context;
	}
	for (size_t i = 0; i < CHANNELS; i++)
		EXPECT_THAT(turns[i] >= 29 && turns[i] <= 31, "a channel had %u turns", turns[i]);
}

TEST(the_descriptor_is_quiet_until_there_is_news, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct pollfd wake = { .fd = rp_fd(pair.far_client), .events = POLLIN };

	EXPECT_OK(rp_watch(pair.far, RP_IN, &pair));
	for (uint32_t i = 0; i < 3; i++) {
		WAIT_UNTIL(poll_result(pair.far_client, 0) == -EAGAIN &&
			   !poll(&wake, 1, MOMENT_MS));
		send_numbered(pair.near, i, 10);
		EXPECT_NUMBER(poll(&wake, 1, PATIENCE_MS), ==, 1);
		EXPECT_NUMBER(poll_one(pair.far_client, &pair, PATIENCE_MS), ==, RP_IN);
		expect_numbered(pair.far, i, 10);
	}
}

struct visitor {
	struct rp_channel *channel;
	uint32_t count;
};

/* Returns whether its stream has ended. */
static bool serve(struct visitor *visitor)
{
	struct rp_message message;
	int err = rp_recv(visitor->channel, &message, 0);

	if (!err)
		pattern_check(&message, visitor->count++, 900);
	else if (err == -ESHUTDOWN)
		rp_close(visitor->channel);
	else
		EXPECT_RESULT(err, -EAGAIN);
	return err == -ESHUTDOWN;
}

static void serve_with_epoll(struct rp_client *client, struct visitor *visitors, size_t count)
{
	struct rp_listener *listener = must_listen(client, "port", NULL);
	struct epoll_event wake = { .events = EPOLLIN };
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	EXPECT_SYSCALL(epoll_ctl(epoll, EPOLL_CTL_ADD, rp_fd(client), &wake));
	EXPECT_OK(rp_listener_watch(listener, RP_IN, NULL));
	while (count) {
		struct rp_event event;
		int ready = rp_poll(client, &event, 1, 0);

		if (ready == -EAGAIN) {
			EXPECT_NUMBER(epoll_wait(epoll, &wake, 1, PATIENCE_MS), ==, 1);
			continue;
		}
		EXPECT_RESULT(ready, 1);
		if (event.context) {
			count -= serve(event.context);
			continue;
		}
		EXPECT_OK(rp_accept(listener, 0, &visitors->channel));
		EXPECT_OK(rp_watch(visitors->channel, RP_IN | RP_END, visitors));
		visitors++;
	}
}

TEST(an_epoll_server_misses_nothing, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 2000, 200);
	struct visitor visitors[4] = { 0 };
	struct app *senders[4];

	rig_start(rig, "");
	for (size_t i = 0; i < array_length(senders); i++) {
		IN_APP(senders[i], rig, NULL) {
			struct rp_channel *channel = open_to(rig, "port");

			for (uint32_t j = 0; j < count; j++) {
				send_numbered(channel, j, 900);
				if (j % 8 == 0)
					sleep_us(scramble(i * count + j) % 2000);
			}
			rp_close(channel);
		}
	}
	serve_with_epoll(rig_connect(rig->b), visitors, array_length(visitors));
	for (size_t i = 0; i < array_length(senders); i++) {
		EXPECT_NUMBER(visitors[i].count, ==, count);
		app_join(senders[i]);
	}
}

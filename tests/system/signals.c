/* A signal handler interrupts every sleep, and retrying loses nothing. */
#include <signal.h>
#include <sys/time.h>

#include "system/harness/stream.h"

static void ignore(int number)
{
	(void)number;
}

/* SA_RESTART, since the library must not leave the retry to the kernel. */
static void interrupt_every(suseconds_t period_us)
{
	const struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	const struct itimerval timer = { { 0, period_us }, { 0, period_us } };

	EXPECT_SYSCALL(sigaction(SIGALRM, &action, NULL));
	EXPECT_SYSCALL(setitimer(ITIMER_REAL, &timer, NULL));
}

static void interrupt_each_call(struct rig *rig, int timeout_ms)
{
	struct pair pair = pair_open(rig);
	struct rp_channel *channel;
	struct rp_event event;
	uint32_t count = 0;
	int err;

	EXPECT_OK(rp_watch(pair.far, RP_IN, NULL));
	interrupt_every(50000);
	EXPECT_RESULT(next_result(pair.far, timeout_ms), -EINTR);
	EXPECT_RESULT(rp_accept(pair.listener, timeout_ms, &channel), -EINTR);
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, timeout_ms), -EINTR);
	EXPECT_RESULT(rp_open(pair.near_client, address_of(rig, NULL, "nobody"), NULL, timeout_ms,
			      &channel),
		      -EINTR);
	while (!(err = try_numbered(pair.near, count, 1000, timeout_ms)) || !count)
		count += !err;
	EXPECT_RESULT(err, -EINTR);
	EXPECT_RESULT(rp_flush(pair.near, RP_CONSUMED, timeout_ms), -EINTR);
	interrupt_every(0);
	expect_series(pair.far, count, 1000);
	pair_exchange(&pair);
	rp_unlisten(pair.listener);
}

TEST(every_sleep_is_interrupted, ON_ALL)
{
	rig_start(rig, "");
	interrupt_each_call(rig, -1);
	interrupt_each_call(rig, PATIENCE_MS);
}

TEST(retrying_after_interrupts_loses_nothing, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 3000, 150);
	const suseconds_t period_us = (suseconds_t)sized(rig, 500, 20000);
	struct rp_channel *channel;
	struct rp_message message;
	struct app *sender;
	int err;

	rig_start(rig, "");
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		interrupt_every(period_us);
		for (uint32_t i = 0; i < count; i++) {
			while ((err = try_numbered(channel, i, scramble(i) % 50000, -1)) == -EINTR)
				sender->count++;
			EXPECT_OK(err);
		}
		rp_close(channel);
	}
	channel = accept_on(rig, "port");
	WAIT_UNTIL(sender->count > 0);
	interrupt_every(period_us);
	for (uint32_t i = 0; i < count; i++) {
		while ((err = rp_recv(channel, &message, -1)) == -EINTR)
			continue;
		EXPECT_OK(err);
		pattern_check(&message, i, scramble(i) % 50000);
	}
	interrupt_every(0);
	EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ESHUTDOWN);
	app_join(sender);
}

/* How the library waits: for a daemon that is stopped, without sleeping, and without membarrier. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "system/harness/stream.h"

#define ROUNDS 400

TEST(an_accept_that_timed_out_loses_no_channel, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_channel *near = must_open(pair.near_client, pair.address, NULL), *far;
	struct rp_event event;

	send_numbered(near, 1, 100);
	EXPECT_OK(rp_listener_watch(pair.listener, RP_IN, NULL));
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, PATIENCE_MS), 1);
	freeze(rig->b->pid);
	EXPECT_RESULT(rp_accept(pair.listener, MOMENT_MS, &far), -ETIMEDOUT);
	EXPECT_RESULT(rp_accept(pair.listener, 0, &far), -EAGAIN);
	thaw(rig->b->pid);

	/* Another request reads the reply, and the daemon's backlog is empty by then. */
	must_listen(pair.far_client, "other", NULL);
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, 0), 1);
	EXPECT_OK(rp_accept(pair.listener, 0, &far));
	expect_numbered(far, 1, 100);
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, 0), -EAGAIN);
}

TEST(opens_time_out_on_a_stopped_daemon_and_leave_nothing, ON_ALL)
{
	struct pair pair = pair_start(rig), later;
	const char *address = address_of(rig, NULL, "late");
	struct rp_channel *channel;

	/* More than the socket holds, so that some are never sent. */
	freeze(rig->a->pid);
	for (int i = 0; i < 400; i++)
		EXPECT_RESULT(rp_open(pair.near_client, address, NULL, 1, &channel), -ETIMEDOUT);
	thaw(rig->a->pid);

	later = pair_another(&pair);
	pair_exchange(&later);
	EXPECT_RESULT(rp_accept(must_listen(pair.far_client, "late", NULL), MOMENT_MS, &channel),
		      -ETIMEDOUT);
}

TEST(an_open_without_a_time_out_finds_a_listener_that_is_there, ON_HOST)
{
	struct pair pair = pair_start(rig);
	const char *nobody = address_of(rig, NULL, "nobody");
	struct rp_channel *channel;

	EXPECT_RESULT(rp_open(pair.near_client, nobody, NULL, 0, &channel), -EAGAIN);
	WAIT_UNTIL(rp_open(pair.near_client, nobody, CHANNEL_OPTIONS(.flags = RP_OPEN_NOWAIT), 0,
			   &channel) == -ECONNREFUSED);
	for (int i = 0; i < 20; i++) {
		uint64_t start_ms = now_ms();
		int err = rp_open(pair.near_client, pair.address, NULL, 0, &channel);

		/* It may give up only if the daemons were kept from answering. */
		if (err != -EAGAIN || now_ms() - start_ms < MOMENT_MS)
			EXPECT_OK(err);
	}
}

TEST(an_early_message_over_the_limit_fails_both_ends, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_channel *near = must_open(pair.near_client, address_of(rig, NULL, "small"),
					    CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));
	struct rp_listener *listener;

	send_numbered(near, 0, 101);
	listener = must_listen(pair.far_client, "small", LISTEN_OPTIONS(.max_message_bytes = 100));
	EXPECT_RESULT(next_result(must_accept(listener), PATIENCE_MS), -EPROTO);
	EXPECT_RESULT(rp_flush(near, RP_CONSUMED, PATIENCE_MS), -EMSGSIZE);
}

TEST(a_reservation_may_exceed_every_window_if_it_may_wait, ON_HOST)
{
	struct rp_channel *channel;
	struct app *reader;
	void *data;

	rig_start(rig, "");
	IN_APP(reader, rig, NULL) {
		expect_numbered(accept_on(rig, "huge"), 5, 19 * MIB);
	}
	channel = open_to(rig, "huge");
	EXPECT_RESULT(rp_reserve(channel, 20 * MIB, &data, PATIENCE_MS), -EMSGSIZE);
	EXPECT_OK(rp_reserve(channel, 20 * MIB, &data, -1));
	pattern_fill(data, 19 * MIB, 5);
	EXPECT_RESULT(rp_commit(channel, 5, 21 * MIB), -EINVAL);
	EXPECT_OK(rp_commit(channel, 5, 19 * MIB));
	app_join(reader);
}

TEST(busy_polling_keeps_time_outs_and_sees_the_daemon_go, ON_HOST)
{
	struct rp_event event;
	struct pair pair;

	EXPECT_SYSCALL(setenv("RINGPOST_BUSY_POLL", "1", 1));
	pair = pair_start(rig);
	pair_exchange(&pair);
	EXPECT_OK(rp_watch(pair.far, RP_IN, NULL));
	EXPECT_RESULT(next_result(pair.far, MOMENT_MS), -ETIMEDOUT);
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, MOMENT_MS), -ETIMEDOUT);
	daemon_kill(rig->b);
	EXPECT_RESULT(next_result(pair.far, -1), -ENOTCONN);
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, -1), -ENOTCONN);
}

TEST(a_sleeping_watch_gets_its_data_before_the_daemons_end, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct rp_event event;

	EXPECT_OK(rp_watch(pair.far, RP_IN, NULL));
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, MOMENT_MS), -ETIMEDOUT);
	freeze(rig->b->pid);
	send_numbered(pair.near, 0, 8);
	daemon_kill(rig->b);
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, PATIENCE_MS), 1);
	expect_numbered(pair.far, 0, 8);
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, PATIENCE_MS), -ENOTCONN);
}

/* As in a container whose system call filter lacks it. */
static void lose_membarrier(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { array_length(rules), rules };

	EXPECT_SYSCALL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EXPECT_SYSCALL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

TEST(an_app_without_membarrier_is_woken_like_any_other, ON_HOST)
{
	struct rp_channel *channel;
	struct app *echo;

	rig_start(rig, "");
	IN_APP(echo, rig, NULL) {
		struct rp_client *client;
		struct rp_event event;

		lose_membarrier();
		client = rig_connect(rig->b);
		channel = must_accept(must_listen(client, "echo", NULL));
		EXPECT_OK(rp_watch(channel, RP_IN, NULL));
		for (uint32_t i = 0; i < ROUNDS; i++) {
			EXPECT_RESULT(rp_poll(client, &event, 1, PATIENCE_MS), 1);
			expect_numbered(channel, i, 64);
			send_numbered(channel, i, 64);
		}
	}
	channel = open_to(rig, "echo");
	for (uint32_t i = 0; i < ROUNDS; i++) {
		sleep_us(scramble(i) % 500);
		send_numbered(channel, i, 64);
		expect_numbered(channel, i, 64);
	}
	app_join(echo);
}

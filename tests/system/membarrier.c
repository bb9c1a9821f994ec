/* The key "membarrier": without that call, everybody fences, and no wake-up is lost. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "internal/barrier.h"
#include "system/harness/stream.h"

#define ROUNDS 200
#define OFF "membarrier: false\n"

/* For this process, and for those that it starts. */
static void answer_membarrier_with(uint32_t action)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { array_length(rules), rules };

	EXPECT_SYSCALL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EXPECT_SYSCALL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static void expect_status(struct rig *rig, const char *state)
{
	EXPECT_TEXT(text_field(ctl_json(rig->b, NULL, "status"), "membarrier"), state);
}

/* It sleeps in rp_poll(), where a lost wake-up would be lost for good. */
static void echo_rounds(struct rp_client *client, struct rp_channel *channel)
{
	struct rp_event event;

	EXPECT_OK(rp_watch(channel, RP_IN, NULL));
	for (uint32_t i = 0; i < ROUNDS; i++) {
		EXPECT_RESULT(rp_poll(client, &event, 1, PATIENCE_MS), 1);
		expect_numbered(channel, i, 64);
		send_numbered(channel, i, 64);
	}
}

static void ask_rounds(struct rp_channel *channel)
{
	for (uint32_t i = 0; i < ROUNDS; i++) {
		sleep_us(scramble(i) % 500);
		send_numbered(channel, i, 64);
		expect_numbered(channel, i, 64);
	}
}

static void converse(struct rig *rig)
{
	struct app *echo;

	IN_APP(echo, rig, NULL) {
		struct rp_client *client = rig_connect(rig->b);

		echo_rounds(client, must_accept(must_listen(client, "echo", NULL)));
	}
	ask_rounds(open_to(rig, "echo"));
	app_join(echo);
}

TEST(switched_off_nobody_makes_the_call, ON_HOST)
{
	answer_membarrier_with(SECCOMP_RET_KILL_PROCESS);
	rig_start(rig, OFF);
	expect_status(rig, "off");
	converse(rig);
}

TEST(a_call_that_does_nothing_is_not_trusted, ON_SHM)
{
	const long commands =
		MEMBARRIER_CMD_GLOBAL_EXPEDITED | MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED;

	EXPECT(rp_membarrier_credible(commands, &(struct utsname){ .release = "4.18.0-553.el8" }));
	EXPECT(rp_membarrier_credible(commands, &(struct utsname){ .release = "10.1.0" }));
	EXPECT(!rp_membarrier_credible(commands, &(struct utsname){ .release = "4.4.0" }));
	EXPECT(!rp_membarrier_credible(commands, &(struct utsname){ .release = "4.19.0-gvisor" }));

	/* Every command now reports success. */
	answer_membarrier_with(SECCOMP_RET_ERRNO);
	rig_start(rig, "");
	expect_status(rig, "unavailable");
	converse(rig);
}

static void restart(struct daemon *daemon)
{
	daemon_kill(daemon);
	daemon_await(daemon);
}

TEST(the_switch_takes_a_restart_and_apps_follow_it, ON_SHM)
{
	struct rp_channel *channel;
	struct app *echo, *late;
	const char *settings;

	if (!rp_membarrier_works())
		test_skip("this kernel has no membarrier to switch off");
	rig_start_supervised(rig, "");
	settings = rig->b->settings;
	IN_APP(echo, rig, NULL) {
		struct rp_client *client = rig_connect(rig->b);
		struct rp_listener *listener = must_listen(client, "echo", NULL);

		channel = must_accept(listener);
		echo_rounds(client, channel);
		echo_rounds(client, channel);
		EXPECT_OK(rp_watch(channel, 0, NULL));
		echo_rounds(client, must_accept(listener));
	}
	channel = open_to(rig, "echo");
	ask_rounds(channel);
	IN_APP(late, rig, NULL) {
		struct pair pair = pair_open(rig);

		app_announce(late, 1);
		app_await(late, 2);
		answer_membarrier_with(SECCOMP_RET_KILL_PROCESS);
		EXPECT_RESULT(next_result(pair.far, MOMENT_MS), -ETIMEDOUT);
		pair_exchange(&pair);
	}
	app_await(late, 1);

	rig->b->settings = text(rig, "%s" OFF, settings);
	daemon_configure(rig->b);
	ctl(rig->b, "reload");
	daemon_await_log(rig->b, "until a restart: membarrier");
	expect_status(rig, "on");
	restart(rig->b);
	expect_status(rig, "off");
	ask_rounds(channel);
	/* It had registered, and now sleeps without the call. */
	app_announce(late, 2);
	app_join(late);

	/* An app that fences, with a new one that does not. */
	rig->b->settings = settings;
	daemon_configure(rig->b);
	restart(rig->b);
	expect_status(rig, "on");
	ask_rounds(open_to(rig, "echo"));
	app_join(echo);
}

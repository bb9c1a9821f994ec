/* Shutdown, close, abort, and the death of an app. */
#include "system/harness/stream.h"

TEST(shutdown_drains_and_leaves_the_other_direction_open, ON_ALL)
{
	struct pair pair = pair_start(rig);
	uint32_t count = fill(pair.near, 700, MOMENT_MS);

	EXPECT_OK(rp_shutdown(pair.near));
	EXPECT_RESULT(try_numbered(pair.near, 0, 1, 0), -EPIPE);
	EXPECT_NUMBER(drain(pair.far, 700, -ESHUTDOWN), ==, count);
	EXPECT_RESULT(next_result(pair.far, 0), -ESHUTDOWN);
	send_numbered(pair.far, 1, 10);
	expect_numbered(pair.near, 1, 10);
	EXPECT_OK(rp_flush(pair.near, RP_CONSUMED, PATIENCE_MS));
}

TEST(sending_to_a_closed_end_fails_without_sigpipe, ON_ALL)
{
	struct pair pair = pair_start(rig);

	send_series(pair.far, 3, 100);
	rp_close(pair.far);
	EXPECT_RESULT(send_until_error(pair.near), -EPIPE);
	EXPECT_RESULT(try_numbered(pair.near, 0, 1, 0), -EPIPE);
	EXPECT_NUMBER(drain(pair.near, 100, -ESHUTDOWN), ==, 3);
}

/* The sender fills the window, ends as @leave says, and exits before anything is accepted. */
static void expect_delivery_after_exit(struct rig *rig, int error,
				       void (*leave)(struct rp_client *, struct rp_channel *))
{
	struct rp_listener *listener;
	struct app *sender;

	rig_start(rig, "");
	listener = must_listen(rig_connect(rig->b), "port", NULL);
	IN_APP(sender, rig, NULL) {
		struct rp_client *client = rig_connect(rig->a);
		struct rp_channel *channel = must_open(client, address_of(rig, NULL, "port"), NULL);

		sender->count = fill(channel, 700, MOMENT_MS);
		if (leave)
			leave(client, channel);
	}
	app_join(sender);
	EXPECT_NUMBER(sender->count, >, 0);
	EXPECT_NUMBER(drain(must_accept(listener), 700, error), ==, sender->count);
}

static void leave_by_close(struct rp_client *client, struct rp_channel *channel)
{
	(void)client;
	rp_close(channel);
}

static void leave_by_disconnect(struct rp_client *client, struct rp_channel *channel)
{
	(void)channel;
	rp_disconnect(client);
}

TEST(delivery_survives_close_and_exit, ON_ALL)
{
	expect_delivery_after_exit(rig, -ESHUTDOWN, leave_by_close);
}

TEST(delivery_survives_disconnect_and_exit, ON_ALL)
{
	expect_delivery_after_exit(rig, -ESHUTDOWN, leave_by_disconnect);
}

TEST(a_dead_senders_messages_come_before_the_error, ON_ALL)
{
	expect_delivery_after_exit(rig, -ECONNRESET, NULL);
}

TEST(close_does_not_wait_for_the_daemon, ON_ALL)
{
	struct pair pair = pair_start(rig);

	send_series(pair.near, 3, 100);
	freeze(rig->a->pid);
	rp_close(pair.near);
	thaw(rig->a->pid);
	EXPECT_NUMBER(drain(pair.far, 100, -ESHUTDOWN), ==, 3);
}

TEST(abort_cancels_here_and_resets_there, ON_ALL)
{
	struct pair pair = pair_start(rig), other = pair_another(&pair);
	uint32_t count = fill(pair.near, 700, MOMENT_MS);

	rp_abort(pair.near);
	EXPECT_RESULT(try_numbered(pair.near, 0, 1, PATIENCE_MS), -ECANCELED);
	EXPECT_RESULT(next_result(pair.near, PATIENCE_MS), -ECANCELED);
	EXPECT_RESULT(rp_flush(pair.near, RP_CONSUMED, PATIENCE_MS), -ECANCELED);
	rp_close(pair.near);
	EXPECT_NUMBER(drain(pair.far, 700, -ECONNRESET), <=, count);
	EXPECT_RESULT(next_result(pair.far, 0), -ECONNRESET);
	EXPECT_RESULT(send_until_error(pair.far), -ECONNRESET);
	pair_exchange(&other);
}

/* Runs @wait in an app, kills the other end while it sleeps, and expects -ECONNRESET. */
static void expect_death_to_wake(struct rig *rig, int (*wait)(struct rp_channel *))
{
	struct app *victim, *waiter;

	rig_start(rig, "");
	IN_APP(victim, rig, NULL) {
		accept_on(rig, "port");
		app_announce(victim, 1);
		app_linger();
	}
	IN_APP(waiter, rig, NULL) {
		struct rp_channel *channel = open_to(rig, "port");

		fill(channel, KIB, MOMENT_MS);
		app_announce(waiter, 1);
		EXPECT_RESULT(wait(channel), -ECONNRESET);
		EXPECT(*rp_last_error());
	}
	app_await(victim, 1);
	app_await_sleep(waiter, 1);
	app_kill(victim);
	app_join(waiter);
}

static int wait_to_receive(struct rp_channel *channel)
{
	return next_result(channel, -1);
}

static int wait_to_flush(struct rp_channel *channel)
{
	return rp_flush(channel, RP_CONSUMED, -1);
}

TEST(a_death_wakes_a_blocked_sender, ON_ALL)
{
	expect_death_to_wake(rig, send_until_error);
}

TEST(a_death_wakes_a_blocked_receiver, ON_ALL)
{
	expect_death_to_wake(rig, wait_to_receive);
}

TEST(a_death_wakes_a_blocked_flush, ON_ALL)
{
	expect_death_to_wake(rig, wait_to_flush);
}

TEST(a_message_cut_short_by_death_is_never_seen, ON_ALL)
{
	struct rp_channel *channel;
	struct app *sender;

	rig_start(rig, "memory: {max_window: 256K}\n");
	IN_APP(sender, rig, NULL) {
		channel = open_to(rig, "port");
		send_numbered(channel, 0, 100);
		EXPECT_RESULT(try_numbered(channel, 1, sized(rig, 96 * MIB, 2 * MIB), MOMENT_MS),
			      -ETIMEDOUT);
	}
	channel = accept_on(rig, "port");
	app_join(sender);
	EXPECT_NUMBER(drain(channel, 100, -ECONNRESET), ==, 1);
}

TEST(a_port_is_free_the_moment_its_owner_has_exited, ON_SHM)
{
	struct rp_client *client;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	for (int i = 0; i < 100; i++) {
		struct app *owner;

		IN_APP(owner, rig, NULL) {
			must_listen(rig_connect(rig->a), "port", NULL);
			app_announce(owner, 1);
			app_linger();
		}
		app_await(owner, 1);
		app_kill(owner);
		rp_unlisten(must_listen(client, "port", NULL));
	}
}

/* Connecting, listening, opening and accepting. */
#include "system/harness/stream.h"

TEST(connect_takes_the_socket_from_the_environment, ON_SHM)
{
	struct rp_client *client;

	rig_start(rig, "");
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->a->socket, 1));
	EXPECT_OK(rp_connect(NULL, &client));
	must_listen(client, "port", NULL);
	EXPECT(open_to(rig, "port"));
	rp_disconnect(client);
}

TEST(open_waits_for_a_listener, ON_ALL)
{
	struct app *opener;

	rig_start(rig, "");
	IN_APP(opener, rig, NULL) {
		struct rp_channel *channel = open_to(rig, "late");

		app_announce(opener, 1);
		send_numbered(channel, 1, 10);
		rp_close(channel);
	}
	WAIT_UNTIL(ctl_rows(rig->b, NULL, "channels") > 0);
	EXPECT_NUMBER(opener->step, ==, 0);
	expect_numbered(accept_on(rig, "late"), 1, 10);
	app_join(opener);
}

TEST(open_and_send_do_not_wait_for_accept, ON_ALL)
{
	struct rp_listener *listener;
	struct rp_channel *channel;

	rig_start(rig, "");
	listener = must_listen(rig_connect(rig->b), "port", NULL);
	channel = open_to(rig, "port");
	send_series(channel, 5, 100);
	EXPECT_OK(rp_flush(channel, RP_DELIVERED, PATIENCE_MS));
	rp_close(channel);
	EXPECT_NUMBER(drain(must_accept(listener), 100, -ESHUTDOWN), ==, 5);
}

TEST(open_that_timed_out_is_withdrawn, ON_ALL)
{
	struct pair pair = pair_start(rig);
	const char *address = address_of(rig, NULL, "late");
	struct rp_listener *listener;
	struct rp_channel *channel;
	uint64_t start_ms = now_ms();

	EXPECT_RESULT(rp_open(pair.near_client, address, NULL, MOMENT_MS, &channel), -ETIMEDOUT);
	EXPECT_NUMBER(now_ms() - start_ms, >=, MOMENT_MS - 1);
	EXPECT_TEXT(rp_last_error(), "late");
	EXPECT_RESULT(rp_open(pair.near_client, address, NULL, 0, &channel), -EAGAIN);
	WAIT_UNTIL(!find_row(ctl_json(rig->b, NULL, "channels"), "port", "late"));

	listener = must_listen(pair.far_client, "late", NULL);
	send_numbered(must_open(pair.near_client, address, NULL), 1, 10);
	expect_numbered(must_accept(listener), 1, 10);
}

TEST(nowait_is_refused_without_a_listener, ON_ALL)
{
	const struct rp_channel_options *nowait = CHANNEL_OPTIONS(.flags = RP_OPEN_NOWAIT);
	struct rp_channel *channel;
	struct pair pair;

	rig_start(rig, "");
	pair = pair_open_with(rig, nowait, NULL);
	pair_exchange(&pair);
	EXPECT_RESULT(rp_open(pair.near_client, address_of(rig, NULL, "nobody"), nowait,
			      PATIENCE_MS, &channel),
		      -ECONNREFUSED);
	EXPECT_TEXT(rp_last_error(), "nobody");
}

TEST(async_open_returns_before_there_is_a_listener, ON_ALL)
{
	struct rp_channel *channel, *accepted;

	rig_start(rig, "");
	EXPECT_OK(rp_open(rig_connect(rig->a), address_of(rig, NULL, "late"),
			  CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC), 0, &channel));
	EXPECT_RESULT(next_result(channel, 0), -EAGAIN);
	accepted = accept_on(rig, "late");
	send_numbered(channel, 1, 10);
	expect_numbered(accepted, 1, 10);
}

TEST(async_failure_surfaces_on_the_channel, ON_ALL)
{
	struct rp_channel *channel;

	rig_start(rig, "");
	channel = must_open(rig_connect(rig->a), address_of(rig, NULL, "nobody"),
			    CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC | RP_OPEN_NOWAIT));
	EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ECONNREFUSED);
	EXPECT_RESULT(try_numbered(channel, 0, 10, PATIENCE_MS), -ECONNREFUSED);
}

TEST(accept_times_out_and_then_keeps_the_order, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_channel *channel;

	EXPECT_RESULT(rp_accept(pair.listener, 0, &channel), -EAGAIN);
	EXPECT_RESULT(rp_accept(pair.listener, MOMENT_MS, &channel), -ETIMEDOUT);
	for (uint32_t i = 0; i < 10; i++)
		send_numbered(must_open(pair.near_client, pair.address, NULL), i, 10);
	for (uint32_t i = 0; i < 10; i++)
		expect_numbered(must_accept(pair.listener), i, 10);
}

TEST(dot_and_its_own_name_both_mean_this_node, ON_ALL)
{
	struct rp_listener *listener;
	struct rp_client *client;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	listener = must_listen(client, "here", NULL);
	send_numbered(must_open(client, "./here", NULL), 1, 10);
	send_numbered(must_open(client, "a/here", NULL), 2, 10);
	expect_numbered(must_accept(listener), 1, 10);
	expect_numbered(must_accept(listener), 2, 10);
	EXPECT_NUMBER(ctl_number(rig->a, "status", "links"), ==, 0);
}

TEST(a_client_learns_how_others_address_its_node, ON_ALL)
{
	struct pair pair = pair_start(rig);
	const char *name = rp_node_name(pair.far_client);

	EXPECT(!strcmp(name, rig->b->name) &&
	       !strcmp(rp_node_name(pair.near_client), rig->a->name));
	send_numbered(must_open(pair.near_client, text(rig, "%s/pair", name), NULL), 1, 10);
	expect_numbered(must_accept(pair.listener), 1, 10);
	EXPECT(!rp_node_name(NULL));
}

TEST(info_names_the_other_end, ON_ALL)
{
	struct rp_info near = { .size = sizeof(near) }, far = { .size = sizeof(far) };
	struct pair pair = pair_start(rig);

	EXPECT_OK(rp_channel_info(pair.near, &near));
	EXPECT_OK(rp_channel_info(pair.far, &far));
	EXPECT(!strcmp(near.node, rig->b->name) && !strcmp(far.node, rig->a->name));
	EXPECT(near.uid == geteuid() && far.uid == geteuid());
	EXPECT(near.window_bytes > 0 && far.window_bytes > 0);
}

TEST(a_port_has_one_listener_at_a_time, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct rp_listener *listener;

	EXPECT_RESULT(rp_listen(pair.near_client, "pair", NULL, &listener), -EADDRINUSE);
	EXPECT_TEXT(rp_last_error(), "pair");
	EXPECT_RESULT(rp_listen(pair.far_client, "pair", NULL, &listener), -EADDRINUSE);
	rp_unlisten(pair.listener);
	must_listen(pair.near_client, "pair", NULL);
}

TEST(unlisten_keeps_accepted_channels_and_resets_the_rest, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_channel *waiting = must_open(pair.near_client, pair.address, NULL), *refused;

	rp_unlisten(pair.listener);
	EXPECT_RESULT(next_result(waiting, PATIENCE_MS), -ECONNRESET);
	EXPECT_RESULT(rp_open(pair.near_client, pair.address,
			      CHANNEL_OPTIONS(.flags = RP_OPEN_NOWAIT), PATIENCE_MS, &refused),
		      -ECONNREFUSED);
	pair_exchange(&pair);
}

TEST(bad_addresses_and_port_names_are_refused, ON_SHM)
{
	static const char *const addresses[] = {
		"",	 "a",		"a/",	   "/port",
		"a/b/c", "a/two words", "@a/port", "no-such-user-here@a/port",
	};
	const char *longest = text(rig, "%063d", 0), *too_long = text(rig, "%064d", 0);
	struct rp_listener *listener;
	struct rp_channel *channel;
	struct rp_client *client;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	for (size_t i = 0; i < array_length(addresses); i++) {
		EXPECT_THAT(rp_open(client, addresses[i], NULL, 0, &channel) == -EINVAL,
			    "\"%s\" passed for an address", addresses[i]);
		EXPECT(*rp_last_error() && !strchr(rp_last_error(), '\n'));
	}
	EXPECT_RESULT(rp_listen(client, "", NULL, &listener), -EINVAL);
	EXPECT_RESULT(rp_listen(client, "a/b", NULL, &listener), -EINVAL);
	EXPECT_RESULT(rp_listen(client, too_long, NULL, &listener), -EINVAL);
	EXPECT_RESULT(rp_open(client, address_of(rig, NULL, too_long), NULL, 0, &channel), -EINVAL);
	must_listen(client, "AZ.az_09-", NULL);
	must_listen(client, longest, NULL);
	must_open(client, address_of(rig, NULL, longest), NULL);
}

TEST(an_unknown_node_is_named, ON_ALL)
{
	struct rp_channel *channel;

	rig_start(rig, "");
	EXPECT_RESULT(rp_open(rig_connect(rig->a), "nowhere/port", NULL, PATIENCE_MS, &channel),
		      -ENXIO);
	EXPECT_TEXT(rp_last_error(), "nowhere");
}

TEST(options_may_grow_but_unknown_ones_are_refused, ON_SHM)
{
	struct {
		struct rp_channel_options known;
		uint64_t future;
	} larger = { .known.size = sizeof(larger) };
	struct pair pair = pair_start(rig);
	struct rp_listener *listener;
	struct rp_channel *channel;

	must_open(pair.near_client, pair.address, &larger.known);
	larger.future = 1;
	EXPECT_RESULT(rp_open(pair.near_client, pair.address, &larger.known, 0, &channel), -EINVAL);
	EXPECT_RESULT(rp_open(pair.near_client, pair.address, CHANNEL_OPTIONS(.flags = 1U << 30), 0,
			      &channel),
		      -EINVAL);
	EXPECT_RESULT(rp_listen(pair.far_client, "x", LISTEN_OPTIONS(.flags = 1U << 30), &listener),
		      -EINVAL);
	EXPECT_RESULT(rp_listen(pair.far_client, "x", LISTEN_OPTIONS(.allow = "no-such-user-here"),
				&listener),
		      -EINVAL);
	EXPECT_TEXT(rp_last_error(), "no-such-user-here");
	EXPECT_RESULT(rp_flush(pair.near, 7, 0), -EINVAL);
}

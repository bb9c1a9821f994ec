/* Limits for each user. */
#include "system/harness/stream.h"

#define NOBODY_HAS_THIS_MANY 5000

/* Opens until -EDQUOT, and accepts nothing. Returns how many it opened. */
static size_t open_until_refused(struct rp_client *client, const char *address)
{
	struct rp_channel *channel;
	size_t count = 0;
	int err;

	while (!(err = rp_open(client, address, NULL, PATIENCE_MS, &channel)))
		EXPECT_NUMBER(++count, <, NOBODY_HAS_THIS_MANY);
	EXPECT_RESULT(err, -EDQUOT);
	return count;
}

static size_t listen_until_refused(struct rig *rig, struct rp_client *client, const char *prefix)
{
	struct rp_listener *listener;
	size_t count = 0;
	int err;

	while (!(err = rp_listen(client, text(rig, "%s%zu", prefix, count), NULL, &listener)))
		EXPECT_NUMBER(++count, <, NOBODY_HAS_THIS_MANY);
	EXPECT_RESULT(err, -EDQUOT);
	EXPECT_TEXT(rp_last_error(), "port");
	return count;
}

TEST(more_connections_buy_no_more_channels, ON_ALL)
{
	struct rp_channel *channel;
	struct pair pair;

	rig_start(rig, "limits: {default: {channels: 10}}\n");
	pair = pair_open(rig);
	/* Within a node, both ends are this user's. */
	EXPECT_NUMBER(open_until_refused(pair.near_client, pair.address), ==,
		      rig->a == rig->b ? 4 : 9);
	EXPECT_TEXT(rp_last_error(), "channels");
	EXPECT_NUMBER(open_until_refused(rig_connect(rig->a), pair.address), ==, 0);
	daemon_await_log(rig->a, "quota");
	pair_exchange(&pair);
	rp_close(pair.near);
	rp_close(pair.far);
	WAIT_UNTIL(!rp_open(pair.near_client, pair.address, NULL, PATIENCE_MS, &channel));
}

TEST(clients_are_limited, ON_SHM | AS_ROOT)
{
	struct rp_client *client;
	struct app *app;

	rig_start(rig, text(rig, "limits: {users: {%u: {clients: 2}}}\n", ALICE->uid));
	IN_APP(app, rig, ALICE) {
		struct rp_client *first = rig_connect(rig->a);

		rig_connect(rig->a);
		EXPECT_RESULT(rp_connect(rig->a->socket, &client), -EDQUOT);
		EXPECT_TEXT(rp_last_error(), "clients");
		rp_disconnect(first);
		WAIT_UNTIL(!rp_connect(rig->a->socket, &client));
	}
	app_join(app);
}

TEST(a_user_comes_before_a_group_and_a_group_before_the_default, ON_SHM | AS_ROOT)
{
	const struct user *bob_of_the_staff = &(struct user){ BOB->uid, BOB->gid, STAFF_GID };

	rig_start(rig, text(rig,
			    "limits:\n  default: {ports: 2}\n  users: {%u: {ports: 7}}\n"
			    "  groups: {%u: {ports: 4}}\n",
			    BOB->uid, STAFF_GID));
	EXPECT_NUMBER(listen_until_refused(rig, rig_connect_as(rig->a, ALICE), "p"), ==, 2);
	EXPECT_NUMBER(listen_until_refused(rig, rig_connect_as(rig->a, ALICE), "q"), ==, 0);
	EXPECT_NUMBER(listen_until_refused(rig, rig_connect_as(rig->a, CAROL), "p"), ==, 4);
	EXPECT_NUMBER(listen_until_refused(rig, rig_connect_as(rig->a, bob_of_the_staff), "p"), ==,
		      7);
}

TEST(one_users_memory_limit_leaves_the_others_theirs, ON_ALL | AS_ROOT)
{
	struct pair alice, bob;
	json_t *tenant;

	rig_start(rig, "limits: {default: {memory: 1M}}\n");
	alice = pair_open_as(rig, ALICE);
	EXPECT_NUMBER(open_until_refused(alice.near_client, alice.address), >, 4);
	EXPECT_TEXT(rp_last_error(), "memory");
	bob = pair_open_as(rig, BOB);
	pair_pump(&bob, 4 * MIB);
	pair_pump(&alice, MIB);
	tenant = find_row(field(ctl_json(rig->a, NULL, "memory"), "tenants"), "uid",
			  text(rig, "%u", ALICE->uid));
	EXPECT_NUMBER(number_field(tenant, "memory_bytes"), <=, MIB);
}

static void expect_stranger_to_pay(struct rig *rig, const char *limit)
{
	struct pair alice;

	rig_start(rig, text(rig, "limits: {default: {%s}}\n", limit));
	alice = pair_open_as(rig, ALICE);
	must_listen(alice.far_client, "public", LISTEN_OPTIONS(.allow = "*"));
	EXPECT_NUMBER(
		open_until_refused(rig_connect_as(rig->a, BOB), address_of(rig, ALICE, "public")),
		>, 4);
	for (size_t i = 0; i < 8; i++) {
		struct pair more = pair_another(&alice);

		pair_exchange(&more);
	}
}

TEST(a_stranger_cannot_spend_a_listeners_channels, ON_ALL | AS_ROOT)
{
	expect_stranger_to_pay(rig, "channels: 20");
}

TEST(a_stranger_cannot_spend_a_listeners_memory, ON_ALL | AS_ROOT)
{
	expect_stranger_to_pay(rig, "memory: 2M");
}

TEST(a_reload_changes_limits_and_a_bad_file_changes_nothing, ON_SHM)
{
	struct command reload = { 0 };
	struct pair pair;

	rig_start(rig, "limits: {default: {ports: 1}}\n");
	pair = pair_open(rig);
	rig->a->settings = "limits: {default: {ports: many}}\n";
	daemon_configure(rig->a);
	command_expect_refusal(rig, &reload, ctl_line(rig->a, "reload"), "many");
	EXPECT_NUMBER(listen_until_refused(rig, pair.far_client, "p"), ==, 0);
	rig->a->settings = "limits: {default: {ports: 3}}\n";
	daemon_configure(rig->a);
	ctl(rig->a, "reload");
	EXPECT_NUMBER(listen_until_refused(rig, pair.far_client, "p"), ==, 2);
	pair_exchange(&pair);
}

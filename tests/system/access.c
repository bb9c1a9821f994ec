/* Who may open a port, who sees what, and what an admin can do. */
#include <grp.h>
#include <pwd.h>

#include "system/harness/stream.h"

/* Opens one of Alice's ports as @user, from node a. */
static int knock(struct rig *rig, const struct user *user, const char *port)
{
	struct rp_client *client = rig_connect_as(rig->a, user);
	struct rp_channel *channel;
	int err = rp_open(client, address_of(rig, ALICE, port), NULL, PATIENCE_MS, &channel);

	rig_disconnect(rig, client);
	return err;
}

static void expect_admitted(struct rig *rig, struct rp_client *alice, const char *allow, bool bob,
			    bool carol)
{
	struct rp_listener *listener = must_listen(alice, "port", LISTEN_OPTIONS(.allow = allow));

	EXPECT_OK(knock(rig, ALICE, "port"));
	EXPECT_RESULT(knock(rig, BOB, "port"), bob ? 0 : -EACCES);
	EXPECT_RESULT(knock(rig, CAROL, "port"), carol ? 0 : -EACCES);
	rp_unlisten(listener);
}

TEST(a_port_admits_its_owner_and_those_it_allows, ON_ALL | AS_ROOT)
{
	struct rp_client *alice;

	rig_start(rig, "");
	alice = rig_connect_as(rig->b, ALICE);
	expect_admitted(rig, alice, NULL, false, false);
	expect_admitted(rig, alice, "*", true, true);
	expect_admitted(rig, alice, text(rig, "%u", BOB->uid), true, false);
	expect_admitted(rig, alice, text(rig, "@%u", BOB->gid), true, false);
	expect_admitted(rig, alice, text(rig, "@%u", STAFF_GID), false, true);
	expect_admitted(rig, alice, text(rig, "%u,@%u", BOB->uid, STAFF_GID), true, true);
	expect_admitted(rig, alice, text(rig, "%u", STAFF_GID), false, false);
}

TEST(users_and_groups_go_by_name_too, ON_ALL | AS_ROOT)
{
	const struct user *of_roots_group = &(struct user){ BOB->uid, 0, 0 };
	struct rp_client *alice, *root;
	struct rp_channel *channel;

	rig_start(rig, "");
	alice = rig_connect_as(rig->b, ALICE);
	root = rig_connect(rig->a);
	must_listen(alice, "private", NULL);
	must_listen(alice, "user", LISTEN_OPTIONS(.allow = getpwuid(0)->pw_name));
	must_listen(alice, "group",
		    LISTEN_OPTIONS(.allow = text(rig, "@%s", getgrgid(0)->gr_name)));
	EXPECT_RESULT(rp_open(root, address_of(rig, ALICE, "private"), NULL, PATIENCE_MS, &channel),
		      -EACCES);
	EXPECT_TEXT(rp_last_error(), "allow");
	must_open(root, address_of(rig, ALICE, "user"), NULL);
	EXPECT_RESULT(knock(rig, of_roots_group, "user"), -EACCES);
	EXPECT_OK(knock(rig, of_roots_group, "group"));

	must_listen(rig_connect(rig->b), "roots", LISTEN_OPTIONS(.allow = "*"));
	must_open(rig_connect_as(rig->a, BOB),
		  text(rig, "%s@%s/roots", getpwuid(0)->pw_name, rig->b->name), NULL);
}

TEST(each_user_has_a_name_space, ON_ALL | AS_ROOT)
{
	struct rp_info info = { .size = sizeof(info) };
	struct pair alice, bob, visit;

	rig_start(rig, "");
	bob = pair_open_as(rig, BOB);
	alice = pair_open_as(rig, ALICE);
	alice.address = address_of(rig, NULL, "pair");
	alice = pair_another(&alice);
	pair_exchange(&alice);

	visit = alice;
	visit.near_client = bob.near_client;
	visit.address = address_of(rig, ALICE, "pair");
	visit = pair_another(&visit);
	EXPECT_OK(rp_channel_info(visit.far, &info));
	EXPECT_NUMBER(info.uid, ==, BOB->uid);
	EXPECT_OK(rp_channel_info(visit.near, &info));
	EXPECT_NUMBER(info.uid, ==, ALICE->uid);
	pair_pump(&visit, sized(rig, 32 * MIB, MIB));
}

static void expect_own_rows(struct rig *rig, json_t *rows, const struct user *user)
{
	json_t *row;
	size_t i;

	EXPECT(find_row(rows, "uid", text(rig, "%u", user->uid)));
	json_array_foreach(rows, i, row)
		EXPECT_NUMBER(number_field(row, "uid"), ==, user->uid);
}

TEST(others_see_only_their_own_objects, ON_HOST | AS_ROOT)
{
	const struct user *admins[] = { NULL, SERVICE, CAROL };

	rig->b->user = SERVICE;
	rig_start(rig, text(rig, "admin_group: %u\n", STAFF_GID));
	pair_open_as(rig, ALICE);
	pair_open_as(rig, BOB);
	expect_own_rows(rig, ctl_json(rig->b, ALICE, "clients"), ALICE);
	expect_own_rows(rig, ctl_json(rig->b, ALICE, "channels"), ALICE);
	expect_own_rows(rig, field(ctl_json(rig->b, ALICE, "memory"), "tenants"), ALICE);
	for (size_t i = 0; i < array_length(admins); i++)
		EXPECT_NUMBER(ctl_rows(rig->b, admins[i], "channels"), ==,
			      2 * ctl_rows(rig->b, ALICE, "channels"));
}

/* "@verb ID", for the first of @user's objects in @report on node b. */
static const char *admin_line(struct rig *rig, const char *verb, const char *report,
			      const struct user *user)
{
	json_t *row = json_array_get(ctl_json(rig->b, user, report), 0);

	return ctl_line(rig->b, text(rig, "%s %lld", verb, number_field(row, "id")));
}

TEST(only_an_admin_closes_a_channel, ON_ALL | AS_ROOT)
{
	struct command command = { .user = BOB };
	struct pair alice, bob;
	const char *line;

	rig_start(rig, text(rig, "admin_group: %u\n", STAFF_GID));
	alice = pair_open_as(rig, ALICE);
	bob = pair_open_as(rig, BOB);
	line = admin_line(rig, "close", "channels", ALICE);
	command_expect_refusal(rig, &command, line, "admin");
	command_expect_refusal(rig, &command, ctl_line(rig->b, "reload"), "admin");
	command_expect_refusal(rig, &command, ctl_line(rig->b, "upgrade"), "admin");
	pair_exchange(&alice);
	must_run(rig, CAROL, line);
	EXPECT_RESULT(next_result(alice.near, PATIENCE_MS), -ECONNRESET);
	EXPECT_RESULT(next_result(alice.far, PATIENCE_MS), -ECONNRESET);
	pair_exchange(&bob);
}

TEST(only_an_admin_drops_a_client, ON_LINKS | AS_ROOT)
{
	struct command command = { .user = BOB };
	struct pair alice, bob;
	const char *line;

	rig_start_supervised(rig, "");
	alice = pair_open_as(rig, ALICE);
	bob = pair_open_as(rig, BOB);
	line = admin_line(rig, "drop", "clients", ALICE);
	command_expect_refusal(rig, &command, line, "admin");
	pair_exchange(&alice);
	must_run(rig, NULL, line);
	EXPECT_RESULT(next_result(alice.far, PATIENCE_MS), -ENOTCONN);
	EXPECT_RESULT(next_result(alice.near, PATIENCE_MS), -ECONNRESET);
	must_listen(rig_connect_as(rig->b, ALICE), "pair", NULL);
	pair_exchange(&bob);
}

static json_t *slow_reader(const struct daemon *daemon)
{
	json_t *rows = ctl_json(daemon, NULL, "channels"), *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (json_is_true(field(row, "stalled")))
			return field(row, "slow_reader");
	}
	return NULL;
}

TEST(the_slow_reader_is_named, ON_ALL | AS_ROOT)
{
	struct rp_channel *channel;
	struct app *reader;
	uint32_t count = 0;
	json_t *named;

	rig_start(rig, "");
	IN_APP(reader, rig, ALICE) {
		must_accept(must_listen(rig_connect(rig->b), "port", LISTEN_OPTIONS(.allow = "*")));
		app_announce(reader, 1);
		app_linger();
	}
	channel = must_open(rig_connect(rig->a), address_of(rig, ALICE, "port"), NULL);
	app_await(reader, 1);
	EXPECT(!slow_reader(rig->a) && !slow_reader(rig->b));
	FILL_UNTIL(channel, count, 1000, (named = slow_reader(rig->a)));
	EXPECT(!strcmp(text_field(named, "node"), rig->b->name));
	EXPECT_NUMBER(number_field(named, "uid"), ==, ALICE->uid);
	FILL_UNTIL(channel, count, 1000, (named = slow_reader(rig->b)));
	EXPECT_NUMBER(number_field(named, "pid"), ==, reader->pid);
	EXPECT_TEXT(ctl(rig->b, "channels"), text(rig, "%d", reader->pid));
}

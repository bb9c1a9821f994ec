/* The release left a relay's cost with its first subscriber. Its successor puts that right. */
#include "release/compat/versions.h"
#include "system/harness/broadcast.h"

/* Enough for the release to lay several feeds in one slab. */
#define TOPICS 4
#define LENGTH 4000

static long long held_by(struct daemon *daemon, const struct user *user, const char *what)
{
	json_t *rows = field(ctl_json(daemon, NULL, "memory"), "tenants"), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (number_field(row, "uid") == user->uid)
			return number_field(row, what);
	return 0;
}

static bool pays_nothing(struct daemon *daemon, const struct user *user)
{
	return !held_by(daemon, user, "channels") && !held_by(daemon, user, "memory_bytes") &&
	       !held_by(daemon, user, "clients");
}

TEST(a_subscriber_who_left_before_the_upgrade_pays_no_more, ON_TCP | AS_ROOT)
{
	const struct user owner = { .uid = getuid() };
	struct rp_subscription *subscriptions[TOPICS];
	struct rp_client *publisher, *alice, *bob;
	struct rp_topic *topics[TOPICS];

	nodes_start(rig, RELEASED, RELEASED, "");
	publisher = rig_connect(rig->b);
	alice = rig_connect_as(rig->a, ALICE);
	bob = rig_connect_as(rig->a, BOB);
	for (size_t i = 0; i < TOPICS; i++) {
		const char *port = text(rig, "topic%zu", i);

		EXPECT_OK(
			rp_topic_create(publisher, port, TOPIC_OPTIONS(.allow = "*"), &topics[i]));
		must_subscribe(alice, address_of(rig, &owner, port));
		subscriptions[i] = must_subscribe(bob, address_of(rig, &owner, port));
	}
	rig_disconnect(rig, alice);
	for (size_t i = 0; i < TOPICS; i++)
		publish_series(topics[i], 40, LENGTH);
	WAIT_UNTIL(held_by(rig->a, ALICE, "channels") == TOPICS &&
		   held_by(rig->b, ALICE, "channels") == TOPICS);

	daemon_upgrade(rig->a);
	daemon_upgrade(rig->b);
	WAIT_UNTIL(pays_nothing(rig->a, ALICE) && pays_nothing(rig->b, ALICE));
	EXPECT_NUMBER(held_by(rig->a, BOB, "channels"), ==, 2 * TOPICS);
	EXPECT_NUMBER(held_by(rig->b, BOB, "channels"), ==, 2 * TOPICS);
	EXPECT_NUMBER(held_by(rig->a, BOB, "clients"), ==, 1);
	for (size_t i = 0; i < TOPICS; i++) {
		rp_topic_close(topics[i]);
		EXPECT_NUMBER(drain_topic(subscriptions[i], LENGTH, -ESHUTDOWN), ==, 40);
	}
}

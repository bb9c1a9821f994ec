/* Several users behind one relay: who pays for it, and that none of them holds back another. */
#include "system/harness/broadcast.h"
#include "system/harness/holdings.h"

/* Room for a few rings at their floors, and for none that has grown. */
#define POOR "{memory: 72K}"
#define POOR_BYTES (72 * 1024LL)
#define OWNER (&(const struct user){ .uid = getuid() })
#define LENGTH 4000

struct scene {
	struct rig *rig;
	struct rp_topic *topic;
	const char *address;
};

static struct scene scene_begin(struct rig *rig, uint32_t flags)
{
	return (struct scene){
		.rig = rig,
		.topic = must_create(rig_connect(rig->b),
				     TOPIC_OPTIONS(.flags = flags, .allow = "*")),
		.address = address_of(rig, OWNER, "topic"),
	};
}

static struct rp_subscription *join(struct scene *scene, const struct user *user)
{
	return must_subscribe(rig_connect_as(scene->rig->a, user), scene->address);
}

static const char *limits_of(struct rig *rig, const struct user *user, const char *limits)
{
	return text(rig, "limits: {users: {%u: %s}}\n", user->uid, limits);
}

/* NULL once the daemon has no record of that user. */
static json_t *account_of(struct daemon *daemon, const struct user *user)
{
	json_t *rows = field(ctl_json(daemon, NULL, "memory"), "tenants"), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (number_field(row, "uid") == user->uid)
			return row;
	return NULL;
}

static long long held_by(struct daemon *daemon, const struct user *user, const char *what)
{
	json_t *account = account_of(daemon, user);

	return account ? number_field(account, what) : 0;
}

static bool pays_nothing(struct daemon *daemon, const struct user *user)
{
	return !held_by(daemon, user, "channels") && !held_by(daemon, user, "memory_bytes");
}

static void exchange(struct scene *scene, struct rp_subscription *subscription, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		EXPECT_OK(try_publish(scene->topic, i, LENGTH, PATIENCE_MS));
		expect_published(subscription, i, LENGTH);
	}
}

/* A subscription and a relay on one node; a member and a feed on the other. */
static void await_sole_payer(struct rig *rig, const struct user *payer, const struct user *other)
{
	WAIT_UNTIL(pays_nothing(rig->a, other) && pays_nothing(rig->b, other));
	EXPECT_NUMBER(held_by(rig->a, payer, "channels"), ==, 2);
	EXPECT_NUMBER(held_by(rig->b, payer, "channels"), ==, 2);
	EXPECT_NUMBER(held_by(rig->a, payer, "memory_bytes"), >=, 32 * KIB);
	EXPECT_NUMBER(held_by(rig->b, payer, "memory_bytes"), >=, 16 * KIB);
}

TEST(a_subscriber_who_has_left_pays_nothing, ON_LINKS | AS_ROOT)
{
	struct rp_subscription *first, *second;
	struct rp_client *alice;
	struct scene scene;
	uint32_t count;

	rig_start(rig, "memory: {max_window: 256K}\n");
	scene = scene_begin(rig, 0);
	alice = rig_connect_as(rig->a, ALICE);
	first = must_subscribe(alice, scene.address);
	second = join(&scene, BOB);
	/* The rings are large and full when they change hands. */
	count = fill_topic(scene.topic, LENGTH);
	rp_unsubscribe(first);
	await_sole_payer(rig, BOB, ALICE);
	EXPECT_NUMBER(
		number_field(find_row(ctl_json(rig->a, NULL, "clients"), "state", "relay"), "uid"),
		==, BOB->uid);
	EXPECT(!find_row(ctl_json(rig->a, ALICE, "channels"), "kind", "relay"));
	EXPECT(find_row(ctl_json(rig->a, BOB, "channels"), "kind", "relay"));

	rig_disconnect(rig, alice);
	WAIT_UNTIL(!account_of(rig->a, ALICE) && !account_of(rig->b, ALICE));
	for (uint32_t i = 0; i < count; i++)
		expect_published(second, i, LENGTH);
}

TEST(the_cost_moves_on_across_restarts, ON_TCP | AS_ROOT)
{
	struct rp_subscription *first, *second, *third;
	struct scene scene;

	rig_start_supervised(rig, "");
	scene = scene_begin(rig, 0);
	first = join(&scene, ALICE);
	second = join(&scene, BOB);
	daemon_kill(rig->a);
	daemon_kill(rig->b);
	rp_unsubscribe(first);
	exchange(&scene, second, 10);
	await_sole_payer(rig, BOB, ALICE);

	daemon_kill(rig->a);
	daemon_kill(rig->b);
	exchange(&scene, second, 10);
	await_sole_payer(rig, BOB, ALICE);
	EXPECT_NUMBER(held_by(rig->a, BOB, "clients"), ==, 1);
	third = join(&scene, CAROL);
	rp_unsubscribe(second);
	exchange(&scene, third, 10);
	await_sole_payer(rig, CAROL, BOB);
}

TEST(a_closed_topic_drains_at_no_cost_to_one_who_has_left, ON_TCP | AS_ROOT)
{
	struct rp_subscription *first, *second;
	struct scene scene;
	uint32_t count;

	rig_start(rig, "memory: {max_window: 256K}\n");
	scene = scene_begin(rig, 0);
	first = join(&scene, ALICE);
	second = join(&scene, BOB);
	count = fill_topic(scene.topic, LENGTH);
	rp_topic_close(scene.topic);
	WAIT_UNTIL(!find_row(ctl_json(rig->b, NULL, "channels"), "kind", "member"));
	rp_unsubscribe(first);
	WAIT_UNTIL(pays_nothing(rig->a, ALICE) && pays_nothing(rig->b, ALICE));
	EXPECT_NUMBER(drain_topic(second, LENGTH, -ESHUTDOWN), ==, count);
}

/* The burst fits the rings that Bob can afford, and is many times those that Alice can. */
TEST(a_poor_subscriber_makes_no_other_skip, ON_TCP | AS_ROOT)
{
	const uint32_t count = 100;
	struct rp_subscription *rich;
	struct scene scene;

	rig_start(rig, limits_of(rig, ALICE, POOR));
	scene = scene_begin(rig, RP_TOPIC_SKIP);
	join(&scene, ALICE);
	rich = join(&scene, BOB);
	/* One that keeps up paces the publisher, so that the link is never overrun. */
	exchange(&scene, join(&scene, BOB), count);
	for (uint32_t i = 0; i < count; i++)
		expect_published(rich, i, LENGTH);
	EXPECT_NUMBER(held_by(rig->a, ALICE, "memory_bytes"), <=, POOR_BYTES);
	EXPECT_NUMBER(held_by(rig->b, ALICE, "memory_bytes"), <=, POOR_BYTES);
}

TEST(a_subscribers_rate_cap_slows_no_other, ON_TCP | AS_ROOT)
{
	struct rp_subscription *capped, *uncapped;
	struct scene scene;

	/* At that rate, these messages would outlast any patience. */
	rig_start(rig, limits_of(rig, ALICE, "{rate: 1K, weight: 1}"));
	scene = scene_begin(rig, 0);
	capped = join(&scene, ALICE);
	uncapped = join(&scene, BOB);
	for (uint32_t i = 0; i < 20; i++) {
		EXPECT_OK(try_publish(scene.topic, i, 100 * KIB, PATIENCE_MS));
		expect_published(capped, i, 100 * KIB);
		expect_published(uncapped, i, 100 * KIB);
	}
}

static bool is_within_quota_after_traffic(struct scene *scene, struct rp_subscription *poor)
{
	exchange(scene, poor, 100);
	return held_by(scene->rig->a, ALICE, "memory_bytes") <= POOR_BYTES &&
	       held_by(scene->rig->b, ALICE, "memory_bytes") <= POOR_BYTES;
}

TEST(one_who_is_left_with_large_rings_gives_them_back, ON_TCP | AS_ROOT)
{
	struct rp_subscription *rich, *poor;
	struct scene scene;
	uint32_t count;

	rig_start(rig, limits_of(rig, ALICE, POOR));
	scene = scene_begin(rig, 0);
	rich = join(&scene, BOB);
	poor = join(&scene, ALICE);
	count = fill_topic(scene.topic, LENGTH);
	rp_unsubscribe(rich);
	WAIT_UNTIL(pays_nothing(rig->a, BOB) && pays_nothing(rig->b, BOB));
	for (uint32_t i = 0; i < count; i++)
		expect_published(poor, i, LENGTH);
	WAIT_UNTIL(is_within_quota_after_traffic(&scene, poor));
}

TEST(the_refusal_of_the_first_subscriber_fails_no_other, ON_TCP | AS_ROOT)
{
	const struct user *users[] = { ALICE, BOB };
	struct rp_subscription *subscriptions[2];
	struct scene scene;

	/* On the publisher's node, Alice can have a member, but no feed. */
	rig->b->settings = limits_of(rig, ALICE, "{channels: 1}");
	daemon_start(rig->a);
	daemon_start(rig->b);
	scene = scene_begin(rig, 0);
	ctl(rig->a, "ping -c 1 b");
	/* Both answers come in one frame, so both have joined before the relay is refused. */
	freeze(rig->b->pid);
	for (size_t i = 0; i < array_length(users); i++) {
		EXPECT_OK(rp_subscribe(rig_connect_as(rig->a, users[i]), scene.address,
				       CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC), 0,
				       &subscriptions[i]));
		WAIT_UNTIL(held_by(rig->a, users[i], "channels") == 1);
	}
	thaw(rig->b->pid);
	EXPECT_RESULT(next_news(subscriptions[0], PATIENCE_MS), -EDQUOT);
	EXPECT_OK(rp_topic_wait(scene.topic, 1, PATIENCE_MS));
	exchange(&scene, subscriptions[1], 3);
}

TEST(relays_use_up_no_clients, ON_TCP | AS_ROOT)
{
	struct rp_client *publisher, *alice;

	rig_start(rig, limits_of(rig, ALICE, "{clients: 2}"));
	publisher = rig_connect(rig->b);
	alice = rig_connect_as(rig->a, ALICE);
	for (int i = 0; i < 5; i++) {
		const char *port = text(rig, "topic%d", i);
		struct rp_topic *topic;

		EXPECT_OK(rp_topic_create(publisher, port, TOPIC_OPTIONS(.allow = "*"), &topic));
		must_subscribe(alice, address_of(rig, OWNER, port));
	}
	EXPECT_NUMBER(held_by(rig->a, ALICE, "clients"), ==, 1);
	rig_connect_as(rig->a, ALICE);
}

TEST(a_crowd_gets_every_message_and_the_end, ON_HOST | AS_ROOT)
{
	struct rp_subscription *crowd[300], *single;
	struct holdings start;
	struct rp_client *clients[3];
	struct scene scene = { .rig = rig };

	rig_start(rig, "");
	start = holdings_at_start(rig);
	clients[0] = rig_connect(rig->b);
	clients[1] = rig_connect_as(rig->a, ALICE);
	clients[2] = rig_connect_as(rig->a, BOB);
	scene.topic = must_create(clients[0], TOPIC_OPTIONS(.allow = "*"));
	scene.address = address_of(rig, OWNER, "topic");
	for (size_t i = 0; i < array_length(crowd); i++)
		crowd[i] = must_subscribe(clients[1], scene.address);
	single = must_subscribe(clients[2], scene.address);
	exchange(&scene, single, 12);
	rp_topic_close(scene.topic);
	for (size_t i = 0; i < array_length(crowd); i++)
		EXPECT_NUMBER(drain_topic(crowd[i], LENGTH, -ESHUTDOWN), ==, 12);
	for (size_t i = 0; i < array_length(clients); i++)
		rig_disconnect(rig, clients[i]);
	holdings_await(rig, &start);
}

/* Subscriptions that are behind, or that have not begun. */
#include "release/compat/scene.h"
#include "system/harness/broadcast.h"

#define SMALL_BYTES 300
/* Goes in pieces. */
#define LARGE_BYTES 6000
/* More large messages than a subscription's ring holds. */
#define OVERRUN 50

struct state {
	struct rp_topic *topic;
	struct rp_subscription *behind, *keen, *local;
	uint32_t count;
};

static void create(const struct site *site, struct state *state, uint32_t flags)
{
	EXPECT_OK(rp_topic_create(site->far_client, site->port, TOPIC_OPTIONS(.flags = flags),
				  &state->topic));
}

static struct state *state_new(const struct site *site, uint32_t flags)
{
	struct state *state = rig_alloc(site->rig, sizeof(*state));

	create(site, state, flags);
	state->behind = must_subscribe(site->near_client, site->address);
	return state;
}

static void publish_to_keen(struct state *state, uint32_t count, size_t length)
{
	for (uint32_t end = state->count + count; state->count < end; state->count++) {
		EXPECT_OK(try_publish(state->topic, state->count, length, PATIENCE_MS));
		expect_published(state->keen, state->count, length);
	}
}

static void *relayed_begin(const struct site *site)
{
	struct state *state = state_new(site, 0);

	state->keen = must_subscribe(site->near_client, site->address);
	state->local = must_subscribe(site->far_client, site->address);
	publish_to_keen(state, 10, SMALL_BYTES);
	return state;
}

static void relayed_end(const struct site *site, void *context)
{
	struct state *state = context;
	struct rp_subscription *late;

	EXPECT_OK(rp_topic_wait(state->topic, 3, 0));
	EXPECT_RESULT(rp_topic_wait(state->topic, 4, 0), -EAGAIN);
	late = must_subscribe(site->near_client, site->address);
	EXPECT_OK(rp_topic_wait(state->topic, 4, PATIENCE_MS));
	publish_to_keen(state, 10, SMALL_BYTES);
	rp_unsubscribe(state->keen);
	WAIT_UNTIL(rp_topic_wait(state->topic, 4, 0) == -EAGAIN);
	rp_topic_close(state->topic);
	EXPECT_NUMBER(drain_topic(state->behind, SMALL_BYTES, -ESHUTDOWN), ==, 20);
	EXPECT_NUMBER(drain_topic(state->local, SMALL_BYTES, -ESHUTDOWN), ==, 20);
	for (uint32_t i = 10; i < 20; i++)
		expect_published(late, i, SMALL_BYTES);
	EXPECT_RESULT(next_news(late, PATIENCE_MS), -ESHUTDOWN);
}

static void *held_up_begin(const struct site *site)
{
	struct state *state = state_new(site, 0);

	state->count = fill_topic(state->topic, 3000);
	return state;
}

static void held_up_end(const struct site *site, void *context)
{
	struct state *state = context;

	(void)site;
	rp_topic_close(state->topic);
	EXPECT_NUMBER(drain_topic(state->behind, 3000, -ESHUTDOWN), ==, state->count);
}

static void *closed_begin(const struct site *site)
{
	struct state *state = held_up_begin(site);

	rp_topic_close(state->topic);
	return state;
}

static void closed_end(const struct site *site, void *context)
{
	struct state *state = context;

	(void)site;
	EXPECT_NUMBER(drain_topic(state->behind, 3000, -ESHUTDOWN), ==, state->count);
}

static void *skipping_begin(const struct site *site)
{
	struct state *state = state_new(site, RP_TOPIC_SKIP);

	state->keen = must_subscribe(site->near_client, site->address);
	EXPECT_OK(rp_topic_wait(state->topic, 2, PATIENCE_MS));
	publish_to_keen(state, OVERRUN, LARGE_BYTES);
	return state;
}

static void skipping_end(const struct site *site, void *context)
{
	struct state *state = context;
	uint64_t next = 0, lost = 0, missed;
	struct rp_message message;
	int err;

	(void)site;
	publish_to_keen(state, OVERRUN, LARGE_BYTES);
	rp_topic_close(state->topic);
	while ((err = rp_subscription_recv(state->behind, &message, &missed, PATIENCE_MS)) !=
	       -ESHUTDOWN) {
		EXPECT_RESULT(err, missed ? -EOVERFLOW : 0);
		if (!err)
			pattern_check(&message, next++, LARGE_BYTES);
		next += missed;
		lost += missed;
	}
	EXPECT_NUMBER(next, ==, state->count);
	EXPECT(lost > 0 && lost < next);
	EXPECT_RESULT(next_news(state->keen, PATIENCE_MS), -ESHUTDOWN);
}

static void *early_begin(const struct site *site)
{
	struct state *state = rig_alloc(site->rig, sizeof(*state));

	EXPECT_OK(rp_subscribe(site->near_client, site->address,
			       CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC), PATIENCE_MS, &state->keen));
	return state;
}

static void early_end(const struct site *site, void *context)
{
	struct state *state = context;

	create(site, state, 0);
	EXPECT_OK(rp_topic_wait(state->topic, 1, PATIENCE_MS));
	publish_to_keen(state, 3, LARGE_BYTES);
	rp_topic_close(state->topic);
	EXPECT_RESULT(next_news(state->keen, PATIENCE_MS), -ESHUTDOWN);
}

const struct scene topic_scenes[] = {
	{ "relayed", "publisher subscription member feed relay", relayed_begin, relayed_end },
	{ "held-up", "publisher subscription", held_up_begin, held_up_end },
	{ "closed", "subscription", closed_begin, closed_end },
	{ "skipping", "publisher subscription", skipping_begin, skipping_end },
	{ "early-subscriber", "subscription", early_begin, early_end },
	{ 0 },
};

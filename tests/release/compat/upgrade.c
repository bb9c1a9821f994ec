/* Released daemons hand over to new ones, under apps that have the released library. */
#include "release/compat/listing.h"
#include "release/compat/scene.h"
#include "release/compat/traffic.h"

/* Node a is upgraded, then node b, and then each restarts from the state that it saved itself. */
#define STEPS 3
#define PART_BYTES (64 * MIB) /* a larger buffer is pinned in several parts */

static void take_step(struct rig *rig, size_t step)
{
	fprintf(stderr, "step %zu of the upgrade\n", step + 1);
	if (step < 2) {
		tool_choose(rig, step ? NEW : RELEASED);
		daemon_upgrade(step ? rig->b : rig->a);
	} else {
		daemon_restart(rig->a);
		daemon_restart(rig->b);
	}
}

static void take_listed_step(struct rig *rig, size_t step, const struct ways *ways)
{
	json_t *on_a = census_take(rig->a), *on_b = census_take(rig->b);

	take_step(rig, step);
	census_expect(rig->a, on_a);
	census_expect(rig->b, on_b);
	cast_expect_kinds(ways->casts[0], rig->a);
	cast_expect_kinds(ways->casts[0], rig->b);
}

/* One set of scenes ends after each step. A last one begins halfway, with the new library on a. */
static void keep_scenes(struct rig *rig, const struct scene *scenes)
{
	struct ways early[STEPS], halfway;

	nodes_start(rig, RELEASED, RELEASED, SCENE_SETTINGS);
	for (size_t step = 0; step < STEPS; step++)
		early[step] = ways_begin(rig->a, rig->b, scenes);
	for (size_t step = 0; step < STEPS; step++) {
		if (step == 1)
			halfway = ways_begin(daemon_with_library(rig->a, NEW), rig->b, scenes);
		take_listed_step(rig, step, &early[step]);
		ways_end(&early[step]);
	}
	ways_end(&halfway);
	await_empty(rig->a);
	await_empty(rig->b);
}

TEST(channels_are_kept, ON_TCP)
{
	keep_scenes(rig, channel_scenes);
}

TEST(calls_are_kept, ON_TCP)
{
	keep_scenes(rig, call_scenes);
}

TEST(topics_are_kept, ON_TCP)
{
	keep_scenes(rig, topic_scenes);
}

TEST(values_are_kept, ON_TCP)
{
	keep_scenes(rig, value_scenes);
}

TEST(everything_is_kept_at_once_and_reported_as_before, ON_LINKS)
{
	struct ways ways;
	json_t *fields;

	nodes_start(rig, RELEASED, RELEASED, SCENE_SETTINGS);
	ways = ways_begin(rig->a, rig->b, NULL);
	fields = fields_take(rig->a);
	EXPECT(json_object_get(fields, "channels[].slow_reader.pid as number"));
	EXPECT(json_object_get(fields, "ringpost_peer_up{peer}"));
	for (size_t step = 0; step < STEPS; step++)
		take_listed_step(rig, step, &ways);
	for (enum version tool = RELEASED; tool < VERSIONS; tool++) {
		tool_choose(rig, tool);
		fields_expect(rig->a, fields);
	}
	ways_end(&ways);
	await_empty(rig->a);
	await_empty(rig->b);
}

TEST(everything_is_kept_with_a_protection_domain_for_each_peer, ON_LINKS)
{
	struct ways ways;

	nodes_start(rig, RELEASED, RELEASED,
		    "memory: {max_window: 256K, protection_domain: peer}\n");
	ways = ways_begin(rig->a, rig->b, NULL);
	for (size_t step = 0; step < STEPS; step++)
		take_step(rig, step);
	ways_end(&ways);
	await_empty(rig->a);
	await_empty(rig->b);
}

static size_t memfds_held(struct daemon *daemon)
{
	return process_descriptors(daemon->pid, "memfd:", NULL) +
	       process_descriptors(daemon_worker(daemon), "memfd:", NULL);
}

TEST(nothing_of_the_released_daemon_is_left_behind, ON_TCP)
{
	struct daemon *fresh = rig->b;
	struct cast *cast;

	nodes_start(rig, RELEASED, NEW, SCENE_SETTINGS);
	cast = cast_begin(rig->a, rig->a, NULL);
	daemon_upgrade(rig->a);
	cast_end(cast);
	await_empty(rig->a);
	await_empty(fresh);
	WAIT_UNTIL(memfds_held(rig->a) == memfds_held(fresh));
}

static long long used_bytes(const struct daemon *daemon)
{
	return ctl_number(daemon, "memory", "used_bytes");
}

/* Of an idle ring, the daemon keeps only the pages that have unreleased messages. */
TEST(a_message_in_a_ring_that_has_shrunk_is_kept, ON_LINKS)
{
	const long long grown_bytes = 256 * KIB;
	struct rp_message held;
	struct pair pair;

	nodes_start(rig, RELEASED, RELEASED, "");
	pair = pair_open(rig);
	WAIT_UNTIL((pair_pump(&pair, 4 * MIB),
		    number_field(json_array_get(ctl_json(rig->b, NULL, "channels"), 0),
				 "receive_bytes") >= 2 * grown_bytes));
	send_series(pair.near, 3, 1000);
	EXPECT_OK(rp_recv(pair.far, &held, PATIENCE_MS));
	WAIT_UNTIL(used_bytes(rig->b) < grown_bytes);
	for (size_t step = 0; step < STEPS; step++)
		take_step(rig, step);
	EXPECT_NUMBER(used_bytes(rig->b), <, grown_bytes);
	pattern_check(&held, 0, 1000);
	expect_numbered(pair.far, 1, 1000);
	expect_numbered(pair.far, 2, 1000);
	pair_pump(&pair, MIB);
}

TEST(a_crowd_is_kept_in_its_order, ON_TCP)
{
	struct rp_channel *near[600], *far[array_length(near)];
	const uint32_t count = array_length(near), accepted = count - 50;
	struct pair pair;

	nodes_start(rig, RELEASED, RELEASED, "");
	pair = pair_open(rig);
	for (uint32_t i = 0; i < count; i++) {
		near[i] = must_open(pair.near_client, pair.address, NULL);
		send_numbered(near[i], i, 100);
		if (i < accepted)
			far[i] = must_accept(pair.listener);
		/* Later records then fill gaps, so their places are not in the order of their ages.
		 */
		if (i == accepted - 1) {
			rp_close(pair.near);
			rp_close(pair.far);
		}
	}
	for (size_t step = 0; step < STEPS; step++)
		take_step(rig, step);
	for (uint32_t i = 0; i < count; i++) {
		if (i >= accepted)
			far[i] = must_accept(pair.listener);
		expect_numbered(far[i], i, 100);
		send_numbered(far[i], i, 200);
		expect_numbered(near[i], i, 200);
	}
}

static void keep_traffic(struct daemon *near, struct daemon *far)
{
	struct rig *rig = near->rig;
	struct traffic traffic;

	nodes_start(rig, RELEASED, RELEASED, "");
	traffic_start(&traffic, near, far);
	for (size_t step = 0; step < STEPS; step++) {
		take_step(rig, step);
		traffic_await_progress(&traffic);
	}
	traffic_finish(&traffic);
	await_empty(rig->a);
	await_empty(rig->b);
}

TEST(traffic_loses_nothing_when_the_openers_node_goes_first, ON_LINKS)
{
	keep_traffic(rig->a, rig->b);
}

TEST(traffic_loses_nothing_when_the_listeners_node_goes_first, ON_LINKS)
{
	keep_traffic(rig->b, rig->a);
}

TEST(traffic_loses_nothing_within_a_node, ON_TCP)
{
	keep_traffic(rig->a, rig->a);
}

static struct market market_between(struct daemon *near, struct daemon *far, size_t capacity)
{
	struct market market = { .seller = rig_connect(far),
				 .buyer = rig_connect(near),
				 .address = text(far->rig, "%s/for-%s", far->name, near->name),
				 .capacity = capacity };

	market.source = must_alloc(market.seller, capacity);
	market.sink = must_alloc(market.buyer, capacity);
	EXPECT_OK(rp_producer_open(market.seller, strchr(market.address, '/') + 1, NULL,
				   &market.producer));
	return market;
}

TEST(buffers_above_64_mib_are_kept, ON_LINKS)
{
	const size_t length = 256 * KIB;
	struct rp_transfer *offers[3];
	struct market markets[3];

	nodes_start(rig, RELEASED, RELEASED, "memory: {budget: 2G}\n");
	markets[0] = market_between(rig->a, rig->b, PART_BYTES + length);
	markets[1] = market_between(rig->b, rig->a, PART_BYTES + length);
	markets[2] = market_between(rig->a, rig->a, PART_BYTES + length);
	/* The value lies across the end of the first part, and differently in each buffer. */
	for (size_t i = 0; i < array_length(markets); i++) {
		markets[i].source += PART_BYTES - length / 2;
		markets[i].sink += PART_BYTES - length / 4;
		markets[i].capacity = length;
		offers[i] =
			market_offer(&markets[i], i, length, OFFER_OPTIONS(.fetches = STEPS + 1));
		market_take(&markets[i], i, length);
	}
	for (size_t step = 0; step < STEPS; step++) {
		take_step(rig, step);
		for (size_t i = 0; i < array_length(markets); i++) {
			memset(markets[i].sink, 0, length);
			market_take(&markets[i], i, length);
		}
	}
	for (size_t i = 0; i < array_length(markets); i++)
		EXPECT_OK(outcome_of(offers[i]));
}

/* How much of the value has arrived without a gap, in whole pages. */
static size_t arrived_bytes(const struct market *market)
{
	size_t bytes = 0;

	while (bytes < market->capacity &&
	       !memcmp(market->sink + bytes, market->source + bytes, 4 * KIB))
		bytes += 4 * KIB;
	return bytes;
}

static void expect_midway(const struct market *market)
{
	size_t before = arrived_bytes(market);

	EXPECT_NUMBER(before, <, market->capacity);
	WAIT_UNTIL(arrived_bytes(market) > before);
}

static void lift_rate_cap(struct daemon *daemon)
{
	daemon->settings = "";
	daemon_configure(daemon);
	ctl(daemon, "reload");
}

TEST(fetches_go_on_from_the_middle, ON_LINKS)
{
	const size_t length = sized(rig, PART_BYTES + 8 * MIB, 8 * MIB);
	struct rp_transfer *offers[2], *fetches[2];
	struct market markets[2];

	/* At this rate a value takes minutes. */
	nodes_start(rig, RELEASED, RELEASED,
		    text(rig, "limits: {default: {rate: %zu}}\n", sized(rig, 512 * KIB, 64 * KIB)));
	markets[0] = market_between(rig->a, rig->b, length);
	markets[1] = market_between(rig->b, rig->a, length);
	for (size_t i = 0; i < 2; i++) {
		offers[i] = market_offer(&markets[i], i, length, NULL);
		fetches[i] = market_ask(&markets[i], i);
		expect_midway(&markets[i]);
	}
	for (size_t step = 0; step < STEPS; step++) {
		take_step(rig, step);
		expect_midway(&markets[0]);
		expect_midway(&markets[1]);
	}
	lift_rate_cap(rig->a);
	lift_rate_cap(rig->b);
	for (size_t i = 0; i < 2; i++) {
		struct rp_value *value = VALUE();

		EXPECT_OK(rp_transfer_wait(fetches[i], value, PATIENCE_MS));
		value_check(value, i, length);
		EXPECT_OK(outcome_of(offers[i]));
	}
}

TEST(deadlines_still_pass, ON_TCP)
{
	const uint32_t deadline_ms = 2000;
	struct rp_transfer *offer, *fetch;
	struct market market;
	uint64_t start_ms;

	nodes_start(rig, RELEASED, RELEASED, "");
	market = market_between(rig->a, rig->b, 4 * KIB);
	start_ms = now_ms();
	offer = market_offer(&market, 1, 4 * KIB, OFFER_OPTIONS(.deadline_ms = deadline_ms));
	EXPECT_OK(rp_fetch_start(market.buyer, market.address, 2, "key",
				 FETCH_OPTIONS(.deadline_ms = deadline_ms), &fetch));
	for (size_t step = 0; step < STEPS; step++)
		take_step(rig, step);
	EXPECT(rp_transfer_wait(fetch, NULL, 0) == -EAGAIN ||
	       now_ms() + 1 >= start_ms + deadline_ms);
	EXPECT_RESULT(outcome_of(offer), -ETIME);
	EXPECT_NUMBER(now_ms() + 1, >=, start_ms + deadline_ms);
	EXPECT_RESULT(outcome_of(fetch), -ETIME);
}

static long long charged_bytes(const struct daemon *daemon, const struct user *user)
{
	json_t *tenants = field(ctl_json(daemon, NULL, "memory"), "tenants");
	json_t *tenant = find_row(tenants, "uid", text(daemon->rig, "%u", user->uid));

	return tenant ? number_field(tenant, "memory_bytes") : 0;
}

TEST(owners_guests_and_charges_are_kept, ON_TCP | AS_ROOT)
{
	const char *address = address_of(rig, ALICE, "port");
	struct rp_client *alice, *bob, *carol;
	struct rp_channel *channel;
	long long on_a, on_b;

	nodes_start(rig, RELEASED, RELEASED,
		    text(rig, "limits: {users: {%u: {channels: 3}}}\n", CAROL->uid));
	alice = rig_connect_as(rig->b, ALICE);
	bob = rig_connect_as(rig->a, BOB);
	carol = rig_connect_as(rig->a, CAROL);
	must_listen(alice, "port", LISTEN_OPTIONS(.allow = text(rig, "@%u", STAFF_GID)));
	must_alloc(carol, 4 * KIB);
	must_open(carol, address, NULL);
	/* Until a channel is accepted, its opener pays for both halves. */
	on_a = charged_bytes(rig->a, CAROL);
	on_b = charged_bytes(rig->b, CAROL);
	EXPECT(on_a && on_b);
	for (size_t step = 0; step < STEPS; step++) {
		take_step(rig, step);
		EXPECT_NUMBER(charged_bytes(rig->a, CAROL), ==, on_a);
		EXPECT_NUMBER(charged_bytes(rig->b, CAROL), ==, on_b);
	}
	EXPECT_RESULT(rp_open(bob, address, NULL, PATIENCE_MS, &channel), -EACCES);
	must_open(carol, address, NULL);
	EXPECT_RESULT(rp_open(carol, address, NULL, PATIENCE_MS, &channel), -EDQUOT);
}

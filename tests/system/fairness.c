/* Sharing a link. These count bytes, so a slow machine changes nothing. */
#include "system/harness/flow.h"
#include "system/harness/values.h"

#define MESSAGE_BYTES (4 * KIB)
#define MANY_CHANNELS 16
#define WINDOW_BYTES (4 * MIB)
#define COUNTED_BYTES (2 * MIB)

/* A tenant whose windows, on both nodes, hold all that it sends. */
struct contender {
	const struct user *user;
	size_t channel_count;
	struct pair pairs[MANY_CHANNELS];
	uint32_t messages; /* on each channel */
	long long sent_bytes;
};

static void contender_open(struct rig *rig, struct contender *contender)
{
	const size_t window = WINDOW_BYTES / contender->channel_count;
	struct rp_listener *listener = must_listen(rig_connect_as(rig->b, contender->user), "port",
						   LISTEN_OPTIONS(.window_bytes = window));
	struct rp_client *client = rig_connect_as(rig->a, contender->user);

	contender->messages = (uint32_t)(window / MESSAGE_BYTES * 15 / 16);
	for (size_t i = 0; i < contender->channel_count; i++) {
		struct pair *pair = &contender->pairs[i];

		pair->near = must_open(client, "b/port", CHANNEL_OPTIONS(.window_bytes = window));
		pair->far = must_accept(listener);
		/* Too large for a frame, so both rings are registered by the time it arrives. */
		send_numbered(pair->near, 0, 32 * KIB);
		expect_numbered(pair->far, 0, 32 * KIB);
		EXPECT_OK(rp_flush(pair->near, RP_CONSUMED, PATIENCE_MS));
	}
}

/*
 * Lets b and then a run alone, so that no more than link_inflight can cross, and the link is what
 * holds both tenants back. Returns what both have sent by now.
 */
static long long step(struct rig *rig, struct contender both[2])
{
	json_t *tenants;

	thaw(rig->b->pid);
	ctl(rig->b, "status");
	freeze(rig->b->pid);
	thaw(rig->a->pid);
	tenants = field(ctl_json(rig->a, NULL, "memory"), "tenants");
	freeze(rig->a->pid);
	for (struct contender *one = both; one < both + 2; one++)
		one->sent_bytes = number_field(
			find_row(tenants, "uid", text(rig, "%u", one->user->uid)), "sent_bytes");
	return both[0].sent_bytes + both[1].sent_bytes;
}

/* Both daemons are frozen, and both tenants have more to send than is counted. */
static void count_shares(struct rig *rig, struct contender both[2], int alices_weight)
{
	long long before = step(rig, both), alices = both[0].sent_bytes, total, fair;

	WAIT_UNTIL((total = step(rig, both) - before) >= (long long)COUNTED_BYTES);
	alices = both[0].sent_bytes - alices;
	fair = total * alices_weight / (alices_weight + 1);
	EXPECT_THAT(llabs(alices - fair) <= fair / 10,
		    "of %lld bytes, weight %d against 1 got %lld", total, alices_weight, alices);
	thaw(rig->a->pid);
	thaw(rig->b->pid);
}

static void contender_send(const struct contender *contender)
{
	for (size_t i = 0; i < contender->channel_count; i++)
		send_series(contender->pairs[i].near, contender->messages, MESSAGE_BYTES);
}

static void contender_drain(const struct contender *contender)
{
	for (size_t i = 0; i < contender->channel_count; i++) {
		expect_series(contender->pairs[i].far, contender->messages, MESSAGE_BYTES);
		EXPECT_OK(rp_flush(contender->pairs[i].near, RP_CONSUMED, PATIENCE_MS));
	}
}

static void open_both(struct rig *rig, struct contender both[2], int alices_weight)
{
	both[0].channel_count = 1;
	both[1].channel_count = MANY_CHANNELS;
	rig_start(rig, text(rig,
			    "link_inflight: 256K\n"
			    "limits: {default: {weight: 1}, users: {%u: {weight: %d}}}\n",
			    ALICE->uid, alices_weight));
	contender_open(rig, &both[0]);
	contender_open(rig, &both[1]);
}

static void expect_shares(struct rig *rig, struct contender both[2], int alices_parts)
{
	freeze(rig->a->pid);
	freeze(rig->b->pid);
	contender_send(&both[0]);
	contender_send(&both[1]);
	count_shares(rig, both, alices_parts);
	contender_drain(&both[0]);
	contender_drain(&both[1]);
}

TEST(many_channels_buy_no_larger_share, ON_LINKS | AS_ROOT)
{
	struct contender both[2] = { { .user = ALICE }, { .user = BOB } };

	open_both(rig, both, 1);
	expect_shares(rig, both, 1);
}

TEST(shares_follow_the_weights, ON_LINKS | AS_ROOT)
{
	struct contender both[2] = { { .user = ALICE }, { .user = BOB } };

	open_both(rig, both, 3);
	expect_shares(rig, both, 3);
}

TEST(a_tenant_that_ran_dry_catches_up, ON_LINKS | AS_ROOT)
{
	struct contender both[2] = { { .user = ALICE }, { .user = BOB } };

	open_both(rig, both, 1);
	for (struct contender *one = both; one < both + 2; one++) {
		contender_send(one);
		contender_drain(one);
	}
	expect_shares(rig, both, 4);
}

TEST(a_large_value_takes_no_more_than_its_share, ON_TCP | AS_ROOT)
{
	struct contender both[2] = { { .user = ALICE, .channel_count = 1 }, { .user = BOB } };
	struct market market = { .address = "a/values", .capacity = 2 * WINDOW_BYTES };
	struct rp_transfer *fetch;

	rig_start(rig, "link_inflight: 256K\n");
	contender_open(rig, &both[0]);
	market.seller = rig_connect_as(rig->a, BOB);
	market.buyer = rig_connect_as(rig->b, BOB);
	market.source = must_alloc(market.seller, market.capacity);
	market.sink = must_alloc(market.buyer, market.capacity);
	EXPECT_OK(rp_producer_open(market.seller, "values", NULL, &market.producer));
	/* A first value gets both buffers registered. */
	market_offer(&market, 0, 32 * KIB, NULL);
	market_take(&market, 0, 32 * KIB);
	market_offer(&market, 1, market.capacity, NULL);

	freeze(rig->a->pid);
	fetch = market_ask(&market, 1);
	freeze(rig->b->pid);
	WAIT_UNTIL(step(rig, both) && both[1].sent_bytes > (long long)(32 * KIB));
	send_series(both[0].pairs[0].near, both[0].messages, MESSAGE_BYTES);
	count_shares(rig, both, 1);
	EXPECT_OK(outcome_of(fetch));
}

TEST(a_rate_cap_holds_one_tenant_back, ON_LINKS | AS_ROOT)
{
	const size_t rate = 64 * KIB, burst = 2 * rate;
	struct flow capped = { .user = ALICE, .length = KIB };
	struct flow unlimited = { .user = BOB, .length = KIB, .count = sized(rig, 50000, 5000) };
	uint64_t start_ms, arrived;

	rig_start(rig, text(rig, "limits: {users: {%u: {rate: 64K}}}\n", ALICE->uid));
	start_ms = now_ms();
	flow_start(rig, &capped);
	flow_start(rig, &unlimited);
	flow_finish(&unlimited);
	WAIT_UNTIL((arrived = capped.receiver->count * KIB) >= burst + rate);
	EXPECT_NUMBER(arrived, <=, burst + rate * (now_ms() - start_ms) / 1000);
	flow_abandon(&capped);
}

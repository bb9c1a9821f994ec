/* Sharing a link. These count bytes, so a slow machine changes nothing. */
#include "system/harness/flow.h"

#define MESSAGE_BYTES (4 * KIB)
#define MANY_CHANNELS 16

/* A tenant whose windows, on both nodes, hold all that it sends in one round. */
struct contender {
	const struct user *user;
	size_t channel_count;
	struct pair pairs[MANY_CHANNELS];
	uint32_t round_messages; /* on each channel */
	long long delivered_bytes, counted_bytes;
};

static void contender_open(struct rig *rig, struct contender *contender)
{
	const size_t window = sized(rig, 16 * MIB, 2 * MIB) / contender->channel_count;
	struct rp_listener *listener = must_listen(rig_connect_as(rig->b, contender->user), "port",
						   LISTEN_OPTIONS(.window_bytes = window));
	struct rp_client *client = rig_connect_as(rig->a, contender->user);

	contender->round_messages = (uint32_t)(window / MESSAGE_BYTES * 3 / 4);
	for (size_t i = 0; i < contender->channel_count; i++) {
		struct pair *pair = &contender->pairs[i];

		pair->near = must_open(client, "b/port", CHANNEL_OPTIONS(.window_bytes = window));
		pair->far = must_accept(listener);
		pair_exchange(pair);
	}
}

/* Returns the bytes delivered since the last report; @waiting says if every channel has more. */
static long long contender_advance(struct contender *contender, json_t *channels, bool *waiting)
{
	long long before = contender->delivered_bytes;
	json_t *row;
	size_t i;

	contender->delivered_bytes = 0;
	json_array_foreach(channels, i, row) {
		long long delivered = number_field(row, "delivered_bytes");

		if (number_field(row, "uid") != contender->user->uid)
			continue;
		contender->delivered_bytes += delivered;
		*waiting &=
			number_field(row, "committed_bytes") - delivered > (long long)(64 * KIB);
	}
	return contender->delivered_bytes - before;
}

/* Lets node b run in short steps, and counts those at whose end both tenants still waited. */
static void contend_once(struct rig *rig, struct contender both[2])
{
	bool waiting = true;

	freeze(rig->b->pid);
	for (struct contender *one = both; one < both + 2; one++)
		for (size_t i = 0; i < one->channel_count; i++)
			send_series(one->pairs[i].near, one->round_messages, MESSAGE_BYTES);
	for (unsigned int step = 0; waiting; step++) {
		json_t *channels = ctl_json(rig->a, NULL, "channels");
		long long first = contender_advance(&both[0], channels, &waiting);
		long long second = contender_advance(&both[1], channels, &waiting);

		if (waiting && step) {
			both[0].counted_bytes += first;
			both[1].counted_bytes += second;
		}
		thaw(rig->b->pid);
		sleep_us(sized(rig, 1000, 30000));
		freeze(rig->b->pid);
	}
	thaw(rig->b->pid);
	for (struct contender *one = both; one < both + 2; one++)
		for (size_t i = 0; i < one->channel_count; i++)
			expect_series(one->pairs[i].far, one->round_messages, MESSAGE_BYTES);
}

static void expect_shares(struct rig *rig, int alices_weight)
{
	struct contender both[2] = { { .user = ALICE, .channel_count = 1 },
				     { .user = BOB, .channel_count = MANY_CHANNELS } };
	long long total = 0, fair;

	rig_start(rig, text(rig,
			    "link_inflight: 64K\n"
			    "limits: {default: {weight: 1}, users: {%u: {weight: %d}}}\n",
			    ALICE->uid, alices_weight));
	contender_open(rig, &both[0]);
	contender_open(rig, &both[1]);
	while (total < (long long)sized(rig, 24 * MIB, 4 * MIB)) {
		contend_once(rig, both);
		total = both[0].counted_bytes + both[1].counted_bytes;
	}
	fair = total * alices_weight / (alices_weight + 1);
	EXPECT_THAT(llabs(both[0].counted_bytes - fair) <= fair / 10,
		    "of %lld bytes, weight %d against 1 got %lld", total, alices_weight,
		    both[0].counted_bytes);
}

TEST(many_channels_buy_no_larger_share, ON_LINKS | AS_ROOT)
{
	expect_shares(rig, 1);
}

TEST(shares_follow_the_weights, ON_LINKS | AS_ROOT)
{
	expect_shares(rig, 3);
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

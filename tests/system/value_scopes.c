/* Rendezvous: aborting a scope, and cleaning it up. */
#include "system/harness/values.h"

#define LARGE_BYTES 70000
#define STATUS (-77)

static void expect_abort(struct rp_transfer *transfer)
{
	struct rp_value *value = VALUE();

	WAIT_UNTIL(rp_transfer_wait(transfer, value, 0) == -ECONNABORTED);
	EXPECT_NUMBER(value->status, ==, STATUS);
	EXPECT_TEXT(rp_last_error(), "-77");
	rp_transfer_close(transfer);
}

/* The same two nodes the other way round, so that each has a producer and a consumer. */
static struct market market_reverse(struct rig *rig, const struct market *market)
{
	struct market reverse = { .seller = market->buyer,
				  .buyer = market->seller,
				  .address = text(rig, "%s/reverse", rig->a->name),
				  .source = market->sink,
				  .sink = market->source,
				  .capacity = market->capacity };

	EXPECT_OK(rp_producer_open(reverse.seller, "reverse", NULL, &reverse.producer));
	return reverse;
}

static void abort_from(struct rp_client *client, struct market *market, struct market *reverse,
		       uint64_t scope)
{
	const char *addresses[] = { market->address, reverse->address };
	struct rp_transfer *pending[5];

	pending[0] = market_offer(market, scope, LARGE_BYTES, NULL);
	pending[1] = market_claim(market, scope);
	pending[2] = market_ask(market, scope);
	pending[3] = market_ask(reverse, scope);
	EXPECT_OK(rp_offer(reverse->producer, scope, "other", VALUE(), NULL, &pending[4]));
	await_producer(pending[3]);

	EXPECT_OK(rp_scope_abort(client, addresses, 2, scope, STATUS, PATIENCE_MS));
	for (size_t i = 0; i < array_length(pending); i++)
		expect_abort(pending[i]);

	/* The first verdict holds. */
	EXPECT_OK(rp_scope_abort(client, addresses, 2, scope, 1, PATIENCE_MS));
	EXPECT_OK(rp_scope_close(market->producer, scope));
	expect_abort(market_offer(market, scope, LARGE_BYTES, NULL));
	expect_abort(market_offer(reverse, scope, 8, NULL));
	expect_abort(market_ask(market, scope));
	expect_abort(market_ask(reverse, scope));
}

TEST(an_abort_fails_pending_and_future_transfers_everywhere, ON_ALL)
{
	struct market market = market_start(rig, LARGE_BYTES);
	struct market reverse = market_reverse(rig, &market);
	struct rp_transfer *bystander = market_offer(&market, 2, 8, NULL);

	abort_from(market.seller, &market, &reverse, 1);
	abort_from(rig_connect(rig->a), &market, &reverse, 3);
	market_take(&market, 2, 8);
	EXPECT_OK(outcome_of(bystander));
}

TEST(an_abort_fails_a_value_that_has_arrived_but_is_not_taken, ON_HOST)
{
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer *offer = market_offer(&market, 1, 8, NULL);
	struct rp_transfer *fetch = market_claim(&market, 1);

	EXPECT_OK(rp_scope_abort(market.seller, &market.address, 1, 1, STATUS, PATIENCE_MS));
	expect_abort(offer);
	expect_abort(fetch);
}

TEST(an_absent_producer_holds_up_no_other, ON_HOST)
{
	struct market market = market_start(rig, LARGE_BYTES);
	const char *addresses[] = { address_of(rig, NULL, "absent"), "nowhere/values",
				    market.address };
	struct rp_transfer *fetch = market_ask(&market, 1);

	await_producer(fetch);
	EXPECT_RESULT(rp_scope_abort(market.buyer, addresses, 1, 1, STATUS, MOMENT_MS), -ETIMEDOUT);
	EXPECT_RESULT(rp_scope_abort(market.buyer, addresses, 3, 1, STATUS, 1000), -ENXIO);
	EXPECT_TEXT(rp_last_error(), "nowhere");
	expect_abort(fetch);
}

static long long charged_bytes(struct daemon *daemon)
{
	json_t *tenants = field(ctl_json(daemon, NULL, "memory"), "tenants");

	return number_field(json_array_get(tenants, 0), "memory_bytes");
}

TEST(a_late_request_revives_no_scope, ON_HOST)
{
	/* Far more than one page of the table holds, and none next to another. */
	const uint64_t count = 1000;
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer *offer = market_offer(&market, 0, LARGE_BYTES, NULL);
	struct rp_transfer *fetch = market_claim(&market, 0);
	long long before = charged_bytes(rig->b), bytes;

	EXPECT_OK(rp_scope_close(market.producer, 0));
	bytes = charged_bytes(rig->b);
	EXPECT_NUMBER(bytes, >, before);
	for (uint64_t i = 1; i < count; i++)
		EXPECT_OK(rp_scope_close(market.producer, 2 * i));
	EXPECT_NUMBER(charged_bytes(rig->b), >, bytes);
	EXPECT_RESULT(outcome_of(offer), -ESTALE);
	WAIT_UNTIL(rp_transfer_wait(fetch, NULL, 0) == -ESTALE);
	for (uint64_t i = 0; i < count; i += count / 10) {
		EXPECT_RESULT(outcome_of(market_ask(&market, 2 * i)), -ESTALE);
		EXPECT_RESULT(outcome_of(market_offer(&market, 2 * i, 8, NULL)), -ESTALE);
	}
	offer = market_offer(&market, 2 * count - 3, 8, NULL);
	market_take(&market, 2 * count - 3, 8);
	EXPECT_OK(outcome_of(offer));
}

TEST(a_scope_that_nobody_ended_never_ends, ON_HOST)
{
	struct rp_transfer *offer;
	struct market market;

	rig_start_supervised(rig, "");
	market = market_open(rig, LARGE_BYTES);
	offer = market_offer(&market, 2, 8, NULL);
	EXPECT_OK(rp_scope_abort(market.buyer, &market.address, 1, 1, STATUS, PATIENCE_MS));
	for (uint64_t scope = 10; scope <= 3000; scope += 10)
		EXPECT_OK(rp_scope_close(market.producer, scope));
	daemon_kill(rig->b);
	market_take(&market, 2, 8);
	EXPECT_OK(outcome_of(offer));
	expect_abort(market_ask(&market, 1));
	for (uint64_t scope = 10; scope <= 3000; scope += 230) {
		EXPECT_RESULT(outcome_of(market_ask(&market, scope)), -ESTALE);
		offer = market_offer(&market, scope + 1, 8, NULL);
		market_take(&market, scope + 1, 8);
		EXPECT_OK(outcome_of(offer));
	}
}

static json_t *share_of(struct daemon *daemon, uid_t uid)
{
	return find_row(field(ctl_json(daemon, NULL, "memory"), "tenants"), "uid",
			text(daemon->rig, "%u", uid));
}

TEST(a_stranger_pays_for_the_scopes_that_it_aborts, ON_HOST | AS_ROOT)
{
	struct rp_client *stranger;
	struct rp_transfer *offer;
	struct market market;
	long long owners_bytes;
	uint64_t scope = 0;
	int err;

	rig_start(rig, text(rig, "limits: {users: {%u: {memory: 128K}}}\n", BOB->uid));
	market = market_open(rig, LARGE_BYTES);
	market.address = address_of(rig, &(struct user){ .uid = getuid() }, "values");
	owners_bytes = number_field(share_of(rig->b, getuid()), "memory_bytes");
	stranger = rig_connect_as(rig->a, BOB);
	while (!(err = rp_scope_abort(stranger, &market.address, 1, scope, STATUS, PATIENCE_MS)))
		EXPECT_NUMBER(scope += 2, <, 128 * KIB);
	EXPECT_RESULT(err, -EDQUOT);
	EXPECT_NUMBER(number_field(share_of(rig->b, getuid()), "memory_bytes"), ==, owners_bytes);

	/* What it has ended stays so when it leaves, at its expense. What it could not is live. */
	rig_disconnect(rig, stranger);
	expect_abort(market_ask(&market, scope - 2));
	offer = market_offer(&market, scope, 8, NULL);
	market_take(&market, scope, 8);
	EXPECT_OK(outcome_of(offer));
	EXPECT_OK(rp_scope_close(market.producer, scope));
	EXPECT_NUMBER(number_field(share_of(rig->b, BOB->uid), "memory_bytes"), <=, 128 * KIB);
	rp_producer_close(market.producer);
	WAIT_UNTIL(!share_of(rig->b, BOB->uid));
}

TEST(a_close_returns_once_all_offers_of_its_scope_have_failed, ON_SHM)
{
	const size_t count = 3000;
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer **offers = rig_alloc(rig, count * sizeof(struct rp_transfer *));

	for (size_t i = 0; i < count; i++)
		EXPECT_OK(rp_offer(market.producer, i % 3 == 0, text(rig, "%zu", i), VALUE(),
				   OFFER_OPTIONS(.flags = RP_TRANSFER_ASYNC), &offers[i]));
	EXPECT_OK(rp_scope_close(market.producer, 0));
	for (size_t i = count; i-- > 0;)
		EXPECT_RESULT(rp_transfer_wait(offers[i], NULL, 0), i % 3 ? -ESTALE : -EAGAIN);
}

/* Offers, fetches and scopes, at each point where they can rest. */
#include "release/compat/scene.h"
#include "system/harness/values.h"

#define VALUE_BYTES 70001
#define SMALL_BYTES 300
#define STATUS 42

struct state {
	struct market market;
	struct rp_transfer *offer, *small, *none, *fetch, *second;
	uint64_t producer_id;
	struct app *app;
};

static void producer_open(const struct site *site, struct state *state)
{
	EXPECT_OK(rp_producer_open(site->far_client, site->port, NULL, &state->market.producer));
	state->producer_id = rp_producer_id(state->market.producer);
}

static struct state *state_without_producer(const struct site *site)
{
	struct state *state = rig_alloc(site->rig, sizeof(*state));

	state->market = (struct market){ .seller = site->far_client,
					 .buyer = site->near_client,
					 .address = site->address,
					 .source = must_alloc(site->far_client, VALUE_BYTES),
					 .sink = must_alloc(site->near_client, VALUE_BYTES),
					 .capacity = VALUE_BYTES };
	return state;
}

static struct state *state_new(const struct site *site)
{
	struct state *state = state_without_producer(site);

	producer_open(site, state);
	return state;
}

static void expect_value(const struct state *state, struct rp_transfer *fetch, uint64_t scope,
			 size_t length)
{
	struct rp_value *value = VALUE();

	EXPECT_OK(rp_transfer_wait(fetch, value, PATIENCE_MS));
	value_check(value, scope, length);
	EXPECT(value->producer_id == state->producer_id);
	rp_transfer_close(fetch);
}

static void *offered_begin(const struct site *site)
{
	struct state *state = state_new(site);
	struct market *market = &state->market;

	state->small = market_offer(market, 2, SMALL_BYTES, NULL);
	EXPECT_OK(rp_offer(market->producer, 3, "key", VALUE(.flags = RP_VALUE_NONE), NULL,
			   &state->none));
	state->offer = market_offer(market, 1, VALUE_BYTES, OFFER_OPTIONS(.fetches = 3));
	market_take(market, 1, VALUE_BYTES);
	/* From here on only the offer holds the buffer. */
	rp_free(market->seller, market->source);
	return state;
}

static void offered_end(const struct site *site, void *context)
{
	struct state *state = context;
	struct market *market = &state->market;
	struct rp_value *value = VALUE();
	struct rp_transfer *twin;

	EXPECT_RESULT(rp_offer(market->producer, 1, "key", VALUE(), NULL, &twin), -EEXIST);
	for (int i = 0; i < 2; i++) {
		EXPECT_RESULT(rp_transfer_wait(state->offer, NULL, 0), -EAGAIN);
		memset(market->sink, 0, VALUE_BYTES);
		expect_value(state, market_ask(market, 1), 1, VALUE_BYTES);
	}
	market_take(market, 2, SMALL_BYTES);
	EXPECT_OK(rp_fetch(market->buyer, site->address, 3, "key",
			   FETCH_OPTIONS(.producer_id = state->producer_id), value, PATIENCE_MS));
	EXPECT(value->flags == RP_VALUE_NONE);
	EXPECT_OK(outcome_of(state->offer));
	EXPECT_OK(outcome_of(state->small));
	EXPECT_OK(outcome_of(state->none));
}

static void *asked_begin(const struct site *site)
{
	struct state *state = state_new(site);

	state->fetch = market_ask(&state->market, 1);
	await_producer(state->fetch);
	EXPECT_OK(rp_fetch_start(site->near_client, site->address, 1, "key", NULL, &state->second));
	await_producer(state->second);
	return state;
}

/* The older fetch gets the value, and the younger waits until the producer closes. */
static void asked_end(const struct site *site, void *context)
{
	struct state *state = context;

	(void)site;
	state->offer = market_offer(&state->market, 1, VALUE_BYTES, NULL);
	expect_value(state, state->fetch, 1, VALUE_BYTES);
	EXPECT_OK(outcome_of(state->offer));
	rp_producer_close(state->market.producer);
	EXPECT_RESULT(outcome_of(state->second), -ECONNRESET);
}

static void *early_begin(const struct site *site)
{
	struct state *state = state_without_producer(site);

	state->fetch = market_ask(&state->market, 1);
	return state;
}

static void taken_end(const struct site *site, void *context)
{
	struct state *state = context;

	(void)site;
	EXPECT_RESULT(rp_transfer_wait(state->offer, NULL, 0), -EAGAIN);
	expect_value(state, state->fetch, 1, VALUE_BYTES);
	EXPECT_OK(outcome_of(state->offer));
}

static void early_end(const struct site *site, void *context)
{
	struct state *state = context;

	producer_open(site, state);
	state->offer = market_offer(&state->market, 1, VALUE_BYTES, NULL);
	taken_end(site, state);
}

static void *claimed_begin(const struct site *site)
{
	struct state *state = state_new(site);

	state->offer = market_offer(&state->market, 1, VALUE_BYTES, NULL);
	state->fetch = market_claim(&state->market, 1);
	return state;
}

static void claimed_end(const struct site *site, void *context)
{
	struct state *state = context;

	EXPECT_OK(rp_fetch_into(state->fetch, state->market.sink, VALUE_BYTES));
	taken_end(site, state);
}

static void *arrived_begin(const struct site *site)
{
	struct state *state = state_new(site);

	state->offer = market_offer(&state->market, 1, VALUE_BYTES, NULL);
	state->fetch = market_ask(&state->market, 1);
	/* The last few bytes come with the metadata, and are put in place only by the wait. */
	WAIT_UNTIL(!memcmp(state->market.sink, state->market.source, VALUE_BYTES / 64 * 64));
	return state;
}

/* The fetch that had reserved the value gives up, which leaves it to the next. */
static void given_up_end(const struct site *site, void *context)
{
	struct state *state = context;

	rp_transfer_cancel(state->fetch);
	EXPECT_RESULT(outcome_of(state->fetch), -ECANCELED);
	state->fetch = market_ask(&state->market, 1);
	taken_end(site, state);
}

static void expect_ended(struct rp_transfer *transfer, int error)
{
	struct rp_value *value = VALUE();

	EXPECT_RESULT(rp_transfer_wait(transfer, value, PATIENCE_MS), error);
	EXPECT_NUMBER(value->status, ==, error == -ECONNABORTED ? STATUS : 0);
	rp_transfer_close(transfer);
}

static void abort_scope(struct rp_client *client, const struct site *site, uint64_t scope)
{
	EXPECT_OK(rp_scope_abort(client, &site->address, 1, scope, STATUS, -1));
}

static void *scopes_begin(const struct site *site)
{
	struct state *state = state_new(site);

	state->fetch = market_ask(&state->market, 1);
	await_producer(state->fetch);
	abort_scope(site->near_client, site, 1);
	for (uint64_t scope = 3; scope < 6; scope++)
		EXPECT_OK(rp_scope_close(state->market.producer, scope));
	state->offer = market_offer(&state->market, 7, VALUE_BYTES, NULL);
	return state;
}

static void scopes_end(const struct site *site, void *context)
{
	struct state *state = context;
	struct market *market = &state->market;

	expect_ended(state->fetch, -ECONNABORTED);
	abort_scope(site->near_client, site, 7);
	expect_ended(state->offer, -ECONNABORTED);
	expect_ended(market_ask(market, 1), -ECONNABORTED);
	expect_ended(market_offer(market, 1, VALUE_BYTES, NULL), -ECONNABORTED);
	for (uint64_t scope = 3; scope < 6; scope++)
		expect_ended(market_ask(market, scope), -ESTALE);
	for (uint64_t scope = 2; scope < 7; scope += 4) {
		state->offer = market_offer(market, scope, VALUE_BYTES, NULL);
		market_take(market, scope, VALUE_BYTES);
		EXPECT_OK(outcome_of(state->offer));
	}
}

/* The even scopes are closed, so that each takes a range, and the offer has the longest key. */
#define RANGES 120
#define LONGEST_KEY 127

static const char *longest_key(const struct site *site)
{
	return text(site->rig, "%0*d", LONGEST_KEY, 7);
}

static void *brimful_begin(const struct site *site)
{
	struct state *state = state_new(site);

	for (uint64_t i = 0; i < sized(site->rig, RANGES, 4); i++)
		EXPECT_OK(rp_scope_close(state->market.producer, 2 * i));
	EXPECT_OK(rp_offer(state->market.producer, UINT64_MAX, longest_key(site),
			   VALUE(.flags = RP_VALUE_NONE), NULL, &state->offer));
	return state;
}

static void brimful_end(const struct site *site, void *context)
{
	struct state *state = context;
	struct market *market = &state->market;

	EXPECT_OK(rp_fetch(market->buyer, site->address, UINT64_MAX, longest_key(site), NULL,
			   VALUE(), PATIENCE_MS));
	EXPECT_OK(outcome_of(state->offer));
	for (uint64_t i = 0; i < sized(site->rig, RANGES, 4); i++) {
		expect_ended(market_offer(market, 2 * i, SMALL_BYTES, NULL), -ESTALE);
		state->offer = market_offer(market, 2 * i + 1, SMALL_BYTES, NULL);
		market_take(market, 2 * i + 1, SMALL_BYTES);
		EXPECT_OK(outcome_of(state->offer));
	}
}

/* An admin closes a fetch that had the metadata. It counts, and the offer must remember why. */
static void *in_doubt_begin(const struct site *site)
{
	struct state *state = state_new(site);
	json_t *rows, *row;
	size_t i;

	state->offer = market_offer(&state->market, 1, VALUE_BYTES, OFFER_OPTIONS(.fetches = 2));
	state->fetch = market_claim(&state->market, 1);
	rows = ctl_json(site->far, NULL, "channels");
	json_array_foreach(rows, i, row) {
		if (!strcmp(text_field(row, "kind"), "supply") &&
		    !strcmp(text_field(row, "port"), site->port))
			ctl(site->far, text(site->rig, "close %lld", number_field(row, "id")));
	}
	WAIT_UNTIL(rp_transfer_wait(state->fetch, NULL, 0) == -ECONNRESET);
	return state;
}

static void in_doubt_end(const struct site *site, void *context)
{
	struct state *state = context;

	(void)site;
	EXPECT_RESULT(outcome_of(state->fetch), -ECONNRESET);
	market_take(&state->market, 1, VALUE_BYTES);
	EXPECT_RESULT(outcome_of(state->offer), -EHOSTUNREACH);
}

static void *early_abort_begin(const struct site *site)
{
	struct state *state = state_without_producer(site);

	IN_APP(state->app, site->rig, NULL)
		abort_scope(rig_connect(site->near), site, 1);
	WAIT_UNTIL(find_row(ctl_json(site->near, NULL, "channels"), "port", site->port));
	return state;
}

static void early_abort_end(const struct site *site, void *context)
{
	struct state *state = context;

	app_expect_alive(state->app);
	producer_open(site, state);
	app_join(state->app);
	expect_ended(market_ask(&state->market, 1), -ECONNABORTED);
}

const struct scene value_scenes[] = {
	{ "offered", "buffer offer", offered_begin, offered_end },
	{ "asked", "buffer fetch supply", asked_begin, asked_end },
	{ "early-fetch", "buffer fetch", early_begin, early_end },
	{ "claimed", "buffer offer fetch supply", claimed_begin, claimed_end },
	{ "given-up", "buffer offer fetch supply", claimed_begin, given_up_end },
	{ "arrived", "buffer offer fetch supply", arrived_begin, taken_end },
	{ "scopes", "offer", scopes_begin, scopes_end },
	{ "brimful", "offer", brimful_begin, brimful_end },
	{ "in-doubt", "offer", in_doubt_begin, in_doubt_end },
	{ "early-abort", "verdict", early_abort_begin, early_abort_end },
	{ 0 },
};

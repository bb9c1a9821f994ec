#include "system/harness/values.h"

void *must_alloc(struct rp_client *client, size_t length)
{
	void *data = NULL;

	EXPECT_OK(rp_alloc(client, length, &data));
	return data;
}

void market_open_seller(struct rig *rig, struct market *market)
{
	market->seller = rig_connect(rig->b);
	market->source = must_alloc(market->seller, market->capacity);
	EXPECT_OK(rp_producer_open(market->seller, "values", LISTEN_OPTIONS(.allow = "*"),
				   &market->producer));
}

void market_open_buyer(struct rig *rig, struct market *market)
{
	market->buyer = rig_connect(rig->a);
	market->sink = must_alloc(market->buyer, market->capacity);
	market->address = address_of(rig, NULL, "values");
}

struct market market_open(struct rig *rig, size_t capacity)
{
	struct market market = { .capacity = capacity };

	market_open_seller(rig, &market);
	market_open_buyer(rig, &market);
	return market;
}

struct market market_start(struct rig *rig, size_t capacity)
{
	rig_start(rig, "");
	return market_open(rig, capacity);
}

struct rp_transfer *market_offer(struct market *market, uint64_t scope, size_t length,
				 const struct rp_offer_options *options)
{
	struct rp_value *value = VALUE(.data = market->source, .length = length,
				       .type = (uint32_t)scope, .rank = RP_VALUE_MAX_RANK);
	struct rp_transfer *offer = NULL;

	for (size_t i = 0; i < RP_VALUE_MAX_RANK; i++)
		value->shape[i] = scramble(scope + i);
	pattern_fill(market->source, length, (uint32_t)scope);
	EXPECT_OK(rp_offer(market->producer, scope, "key", value, options, &offer));
	return offer;
}

void value_check(const struct rp_value *value, uint64_t scope, size_t length)
{
	struct rp_message bytes = { .data = value->data,
				    .length = value->length,
				    .tag = value->type };

	EXPECT(!value->flags && value->rank == RP_VALUE_MAX_RANK);
	for (size_t i = 0; i < RP_VALUE_MAX_RANK; i++)
		EXPECT(value->shape[i] == scramble(scope + i));
	pattern_check(&bytes, (uint32_t)scope, length);
}

struct rp_transfer *market_ask(struct market *market, uint64_t scope)
{
	struct rp_transfer *fetch = NULL;

	EXPECT_OK(rp_fetch_start(market->buyer, market->address, scope, "key",
				 FETCH_OPTIONS(.data = market->sink, .capacity = market->capacity),
				 &fetch));
	return fetch;
}

void market_take(struct market *market, uint64_t scope, size_t length)
{
	struct rp_value *value = VALUE();

	EXPECT_OK(rp_fetch(market->buyer, market->address, scope, "key",
			   FETCH_OPTIONS(.data = market->sink, .capacity = market->capacity), value,
			   PATIENCE_MS));
	value_check(value, scope, length);
}

struct rp_transfer *market_claim(struct market *market, uint64_t scope)
{
	struct rp_transfer *fetch = NULL;

	EXPECT_OK(rp_fetch_start(market->buyer, market->address, scope, "key", NULL, &fetch));
	EXPECT_RESULT(rp_transfer_wait(fetch, NULL, PATIENCE_MS), -ENOBUFS);
	return fetch;
}

int outcome_of(struct rp_transfer *transfer)
{
	int err = rp_transfer_wait(transfer, NULL, PATIENCE_MS);

	rp_transfer_close(transfer);
	return err;
}

void await_producer(struct rp_transfer *fetch)
{
	struct rp_value *value = VALUE();

	WAIT_UNTIL(rp_transfer_wait(fetch, value, 0) == -EAGAIN && value->producer_id);
}

static size_t step_length(const struct market *market, uint64_t step)
{
	return scramble(step) % (market->capacity >> scramble(~step) % 4 * 4);
}

static void produce(struct market *market, struct app *app)
{
	struct rp_transfer *end = NULL;
	uint64_t step;

	for (step = 0; !app->stop; app->count = ++step) {
		EXPECT_OK(outcome_of(market_offer(market, step, step_length(market, step),
						  OFFER_OPTIONS(.fetches = 2))));
		EXPECT_OK(rp_scope_close(market->producer, step));
	}
	EXPECT_OK(
		rp_offer(market->producer, step, "key", VALUE(.flags = RP_VALUE_NONE), NULL, &end));
	EXPECT_OK(outcome_of(end));
}

static void consume(struct market *market, struct app *app)
{
	for (uint64_t step = 0;; app->count = ++step) {
		struct rp_transfer *fetch = NULL;
		struct rp_value *value = VALUE();
		int err;

		EXPECT_OK(
			rp_fetch_start(market->buyer, market->address, step, "key", NULL, &fetch));
		err = rp_transfer_wait(fetch, value, PATIENCE_MS);
		if (!err && value->flags & RP_VALUE_NONE)
			return;
		EXPECT_RESULT(err, value->length ? -ENOBUFS : 0);
		EXPECT_OK(rp_fetch_into(fetch, market->sink, market->capacity));
		EXPECT_OK(rp_transfer_wait(fetch, value, PATIENCE_MS));
		rp_transfer_close(fetch);
		value_check(value, step, step_length(market, step));
		memset(market->sink, 0, value->length);
		market_take(market, step, step_length(market, step));
	}
}

void steps_start(struct rig *rig, struct steps *steps)
{
	struct market market = { .capacity = sized(rig, 8 * MIB, 512 * KIB) };

	*steps = (struct steps){ 0 };
	if (rig->b->pid) {
		IN_APP(steps->producer, rig, NULL) {
			market_open_seller(rig, &market);
			produce(&market, steps->producer);
		}
	}
	if (rig->a->pid) {
		IN_APP(steps->consumer, rig, NULL) {
			market_open_buyer(rig, &market);
			consume(&market, steps->consumer);
		}
	}
	steps_await_progress(steps);
}

static bool has_passed(struct steps *steps, struct app *app, uint64_t count)
{
	if (steps->producer)
		app_expect_alive(steps->producer);
	if (steps->consumer)
		app_expect_alive(steps->consumer);
	return app->count > count;
}

void steps_await_progress(struct steps *steps)
{
	struct app *app = steps->producer ? steps->producer : steps->consumer;
	uint64_t count;

	EXPECT(app);
	count = app->count + 1;
	WAIT_UNTIL(has_passed(steps, app, count));
}

void steps_finish(struct steps *steps)
{
	if (steps->producer) {
		steps->producer->stop = true;
		app_join(steps->producer);
	}
	if (steps->consumer)
		app_join(steps->consumer);
}

void steps_through(struct rig *rig, uint64_t faults, void (*fault)(struct daemon *daemon))
{
	struct steps steps;

	steps_start(rig, &steps);
	for (uint64_t i = 0; i < faults; i++) {
		sleep_us(scramble(i) % sized(rig, 10000, 100000));
		fault(scramble(~i) % 2 ? rig->a : rig->b);
		steps_await_progress(&steps);
	}
	steps_finish(&steps);
}

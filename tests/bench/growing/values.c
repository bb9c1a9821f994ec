/* Buffers, producers, offers, fetches and scopes. */
#include "bench/growing/stage.h"

/* Nothing ends it. Those that get ended come from the stage's serial number. */
#define OPEN_SCOPE 1

static void *alloc_at(struct rp_client *client, size_t length)
{
	void *data;

	MUST(rp_alloc(client, length, &data));
	return data;
}

static struct rp_producer *produce_on(struct stage *stage, const char *port)
{
	struct rp_producer *producer;

	MUST(rp_producer_open(stage->far, port, NULL, &producer));
	MUST(rp_producer_wait(producer, PATIENCE_MS));
	return producer;
}

static struct rp_transfer *offer(struct stage *stage, uint64_t scope, const char *key,
				 size_t length, uint32_t deadline_ms)
{
	struct rp_transfer *transfer;

	MUST(rp_offer(stage->producer, scope, key,
		      OPTIONS(rp_value, .data = stage->far_buffer, .length = length),
		      OPTIONS(rp_offer_options, .deadline_ms = deadline_ms), &transfer));
	return transfer;
}

static struct rp_transfer *fetch(struct stage *stage, uint64_t scope, const char *key)
{
	struct rp_transfer *transfer;

	MUST(rp_fetch_start(stage->near, far_address(stage, "values").bytes, scope, key, NULL,
			    &transfer));
	return transfer;
}

static void finish(struct rp_transfer *transfer, int result)
{
	MUST_GIVE(rp_transfer_wait(transfer, NULL, PATIENCE_MS), result);
	rp_transfer_close(transfer);
}

static void set_up(struct stage *stage)
{
	stage->producer = produce_on(stage, "values");
	stage->near_buffer = alloc_at(stage->near, BUFFER_BYTES);
	stage->far_buffer = alloc_at(stage->far, BUFFER_BYTES);
}

static void run_alloc(struct stage *stage)
{
	struct rp_value value = { .size = sizeof(value) };
	struct rp_transfer *transfer;

	rp_free(stage->far, alloc_at(stage->far, BUFFER_BYTES));
	MUST(rp_alloc_start(stage->far, 8 * (size_t)BUFFER_BYTES, &transfer));
	MUST(rp_transfer_wait(transfer, &value, PATIENCE_MS));
	rp_transfer_close(transfer);
	rp_free(stage->far, (void *)value.data);
}

static void run_producer(struct stage *stage)
{
	struct rp_producer *producer = produce_on(stage, numbered("brief", stage->serial++).bytes);

	MUST(rp_producer_watch(producer, RP_OPENED, NULL));
	MUST_GIVE(rp_producer_id(producer) != 0, true);
	rp_producer_close(producer);
}

static void run_fetch(struct stage *stage)
{
	struct text key = numbered("key", stage->serial++);
	struct rp_transfer *offered = offer(stage, OPEN_SCOPE, key.bytes, 64, 0);
	char small[64];

	MUST(rp_fetch(stage->near, far_address(stage, "values").bytes, OPEN_SCOPE, key.bytes,
		      OPTIONS(rp_fetch_options, .data = small, .capacity = sizeof(small)),
		      OPTIONS(rp_value, .flags = 0), PATIENCE_MS));
	finish(offered, 0);
}

static void run_fetch_into(struct stage *stage)
{
	struct text key = numbered("key", stage->serial++);
	struct rp_transfer *fetching = fetch(stage, OPEN_SCOPE, key.bytes);
	struct rp_transfer *offered = offer(stage, OPEN_SCOPE, key.bytes, BUFFER_BYTES, 0);

	MUST(rp_transfer_watch(fetching, RP_IN, NULL));
	MUST_GIVE(rp_transfer_wait(fetching, NULL, PATIENCE_MS), -ENOBUFS);
	MUST(rp_fetch_into(fetching, stage->near_buffer, BUFFER_BYTES));
	finish(fetching, 0);
	finish(offered, 0);
}

static void run_withdraw(struct stage *stage)
{
	struct rp_transfer *offered =
		offer(stage, OPEN_SCOPE, numbered("key", stage->serial++).bytes, 64, 0);

	rp_transfer_cancel(offered);
	finish(offered, -ECANCELED);
}

static void run_lapse(struct stage *stage)
{
	finish(offer(stage, OPEN_SCOPE, numbered("key", stage->serial++).bytes, 64, 1), -ETIME);
}

static void run_scope_close(struct stage *stage)
{
	struct rp_transfer *closing;

	MUST(rp_scope_close(stage->producer, ++stage->serial));
	MUST(rp_scope_close_start(stage->producer, ++stage->serial, &closing));
	finish(closing, 0);
}

static void run_scope_abort(struct stage *stage)
{
	struct text address = far_address(stage, "values");
	struct rp_transfer *aborting;

	MUST(rp_scope_abort(stage->near, (const char *[]){ address.bytes }, 1, ++stage->serial, 1,
			    PATIENCE_MS));
	MUST(rp_scope_abort_start(stage->near, address.bytes, ++stage->serial, 1, &aborting));
	finish(aborting, 0);
}

static void make_buffer(struct stage *stage, size_t index)
{
	stage->crowd[index] = alloc_at(stage->far, BUFFER_BYTES << index % 3);
}

/* Every other one first, which leaves the most holes. */
static void end_buffers(struct stage *stage)
{
	for (size_t first = 0; first < 2; first++)
		for (size_t i = first; i < stage->count; i += 2)
			rp_free(stage->far, stage->crowd[i]);
}

static void make_producer(struct stage *stage, size_t index)
{
	stage->crowd[index] = produce_on(stage, numbered("producer", index).bytes);
}

static void end_producers(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		rp_producer_close(stage->crowd[i]);
}

/* The crowd's scopes lie below the serial numbers, and are new each time that it is made. */
static uint64_t first_scope(struct stage *stage, bool anew)
{
	stage->crowd_scope += anew ? 2 * stage->count + 2 : 0;
	return stage->crowd_scope;
}

static void make_offer(struct stage *stage, size_t index)
{
	stage->crowd[index] = offer(stage, first_scope(stage, !index),
				    numbered("crowd", index).bytes, 64, HOUR_MS);
}

static void make_fetch(struct stage *stage, size_t index)
{
	stage->crowd[index] =
		fetch(stage, first_scope(stage, !index), numbered("crowd", index).bytes);
}

static void make_fetch_of_one_key(struct stage *stage, size_t index)
{
	stage->crowd[index] = fetch(stage, first_scope(stage, !index), "crowd");
}

static void end_scope(struct stage *stage)
{
	MUST(rp_scope_close(stage->producer, first_scope(stage, false)));
	for (size_t i = 0; i < stage->count; i++)
		finish(stage->crowd[i], -ESTALE);
}

static void make_open_scope(struct stage *stage, size_t index)
{
	stage->crowd[index] = offer(stage, first_scope(stage, !index) + index, "crowd", 64, 0);
}

static void end_open_scopes(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++) {
		MUST(rp_scope_close(stage->producer, first_scope(stage, false) + i));
		finish(stage->crowd[i], -ESTALE);
	}
}

/* Downwards, and with gaps, so that no two join. */
static void make_ended_scope(struct stage *stage, size_t index)
{
	MUST(rp_scope_close(stage->producer,
			    first_scope(stage, !index) + 2 * (stage->count - index)));
}

const struct subject values_subject = {
	set_up,
	(const struct operation[]){
		{ "alloc", run_alloc },
		{ "producer", run_producer },
		{ "fetch", run_fetch },
		{ "fetch-into", run_fetch_into },
		{ "withdraw", run_withdraw },
		{ "lapse", run_lapse },
		{ "scope-close", run_scope_close },
		{ "scope-abort", run_scope_abort },
		{ 0 },
	},
	(const struct crowd[]){
		{ "buffers", make_buffer, .end = end_buffers },
		{ "producers", make_producer, .end = end_producers },
		{ "offers", make_offer, .end = end_scope },
		{ "fetches", make_fetch, .end = end_scope },
		{ "fetches-of-one-key", make_fetch_of_one_key, .end = end_scope },
		{ "open-scopes", make_open_scope, .end = end_open_scopes },
		{ "ended-scopes", make_ended_scope, .end = NULL },
		{ 0 },
	},
};

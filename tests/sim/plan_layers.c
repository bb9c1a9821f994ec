/* Turns a seed into topics and rendezvous. */
#include "sim/world.h"

static struct app *any_app(struct world *world)
{
	return &world->apps[random_below(world, world->plan.app_count)];
}

/* Most are on another node. */
static struct app *any_guest(const struct venue *venue)
{
	struct app *app = any_app(venue->owner->world);

	return app->node == venue->owner->node ? any_app(app->world) : app;
}

static void plan_venue(struct world *world, struct venue *venue, char kind, uint32_t index)
{
	*venue = (struct venue){ .owner = any_app(world),
				 .port = { kind, (char)('0' + index) },
				 .exclusive = one_in(world, 12) };
}

static void plan_job(struct job *job, const struct job_ops *ops, struct app *app,
		     struct venue *venue, const char *kind, uint32_t number)
{
	struct world *world = app->world;

	job_init(job, ops, app, venue, kind, number);
	job->start_ns = world->now_ns + plan_delay_ns(world);
	job->pause_period = one_in(world, 3) ? 2 + random_below(world, 60) : 0;
}

static void plan_subscriber(struct world *world, struct topic *topic, uint32_t index)
{
	struct subscriber *subscriber = &topic->subscribers[index];

	plan_job(&subscriber->job, &subscriber_ops, any_guest(&topic->venue), &topic->venue,
		 "subscriber", index);
	subscriber->topic = topic;
	subscriber->window_bytes = plan_window(world);
	subscriber->reads_most = one_in(world, 5) ? (uint32_t)random_scale(world, 100) : UINT32_MAX;
	subscriber->dozes = topic->skips && one_in(world, 3);
	subscriber->owed_from = NO_NUMBER;
}

static void plan_topic(struct world *world, uint32_t index)
{
	struct topic *topic = &world->topics[index];

	plan_venue(world, &topic->venue, 't', index);
	plan_job(&topic->job, &publisher_ops, topic->venue.owner, &topic->venue, "publisher", 0);
	topic->index = index;
	topic->planned = (uint32_t)random_below(world, 200);
	topic->size_most = one_in(world, 4) ? 256 : RP_TOPIC_RECORD_MAX_BYTES - RP_WORD_BYTES;
	topic->window_bytes = plan_window(world);
	topic->skips = one_in(world, 2);
	topic->waits = !one_in(world, 3);
	topic->port_slot = NO_SLOT;
	topic->subscriber_count = 1 + (uint32_t)random_below(world, SUBSCRIBERS_MAX);
	for (uint32_t i = 0; i < topic->subscriber_count; i++)
		plan_subscriber(world, topic, i);
}

static void plan_deal(struct world *world, struct deal *deal, struct market *market)
{
	deal->market = market;
	deal->scope = (uint32_t)random_below(world, SCOPES);
	deal->key = (uint32_t)random_below(world, 2);
	deal->deadline_ms = one_in(world, 8) ? 1 + (uint32_t)random_scale(world, 2000) : 0;
	deal->patience_ns = one_in(world, 5)
				    ? 1 + random_below(world, 16 * world->plan.latency_ns +
								      256 * world->plan.step_ns)
				    : 0;
	deal->hasty = one_in(world, 4);
	market->venue.timed |= deal->deadline_ms;
}

static void plan_offer(struct world *world, struct market *market, uint32_t index)
{
	struct offerer *offer = &market->offers[index];

	plan_job(&offer->deal.job, &offer_ops, market->venue.owner, &market->venue, "offer", index);
	plan_deal(world, &offer->deal, market);
	if (index && one_in(world, 3)) {
		offer->deal.scope = market->offers[0].deal.scope;
		offer->deal.key = market->offers[0].deal.key;
	}
	offer->index = index;
	offer->count = 1 + (uint32_t)random_below(world, 3);
	offer->note_bytes = 1 + (uint32_t)random_below(world, RP_NOTE_MAX_BYTES);
	offer->eager = one_in(world, 6);
	if (!one_in(world, 5))
		offer->length = RP_STREAM_ALIGN *
				(1 + random_below(world, 32768U >> 2 * random_scale(world, 6)));
}

static void plan_fetch(struct world *world, struct market *market, uint32_t index)
{
	const struct offerer *offer = &market->offers[random_below(world, market->offer_count)];
	struct fetcher *fetch = &market->fetches[index];

	plan_job(&fetch->deal.job, &fetch_ops, any_guest(&market->venue), &market->venue, "fetch",
		 index);
	plan_deal(world, &fetch->deal, market);
	if (!one_in(world, 10)) {
		fetch->deal.scope = offer->deal.scope;
		fetch->deal.key = offer->deal.key;
	}
	if (!one_in(world, 3))
		fetch->capacity = one_in(world, 8) ? 1 + random_below(world, offer->length)
						   : offer->length + random_scale(world, KIB);
}

static void plan_verdict(struct world *world, struct market *market, uint32_t index)
{
	struct verdict *verdict = &market->verdicts[index];

	plan_job(&verdict->job, &verdict_ops, any_app(world), &market->venue, "verdict", index);
	verdict->job.start_ns += random_scale(world, 16 * world->plan.latency_ns + NS_PER_MS);
	verdict->market = market;
	verdict->scope = (uint32_t)random_below(world, SCOPES);
	verdict->status = one_in(world, 3) ? 0 : 1 + (int32_t)index;
	verdict->extras = one_in(world, 8) ? EXTRA_SCOPES : 0;
	verdict->index = index;
}

static void plan_market(struct world *world, uint32_t index)
{
	struct market *market = &world->markets[index];

	plan_venue(world, &market->venue, 'p', index);
	plan_job(&market->job, &producer_ops, market->venue.owner, &market->venue, "producer", 0);
	market->index = index;
	market->lifetime_ns = one_in(world, 8) ? 1 + random_scale(world, 100 * NS_PER_MS) : 0;
	market->offer_count = 1 + (uint32_t)random_below(world, OFFERS_MAX);
	market->fetch_count = FETCHES_MAX - (uint32_t)random_scale(world, FETCHES_MAX - 1);
	market->verdict_count =
		one_in(world, 2) ? (uint32_t)random_below(world, VERDICTS_MAX + 1) : 0;
	for (uint32_t i = 0; i < market->offer_count; i++)
		plan_offer(world, market, i);
	for (uint32_t i = 0; i < market->fetch_count; i++)
		plan_fetch(world, market, i);
	for (uint32_t i = 0; i < market->verdict_count; i++)
		plan_verdict(world, market, i);
}

void plan_layers(struct world *world)
{
	for (uint32_t i = 0; i < world->plan.topic_count; i++)
		plan_topic(world, i);
	for (uint32_t i = 0; i < world->plan.market_count; i++)
		plan_market(world, i);
}

/* A fetch, which decides as the library does, and checks whose value it has been given. */
#include <errno.h>

#include "sim/world.h"

static bool is_described(const struct deal *deal)
{
	return deal->job.slot->progress & RP_PROGRESS_READY;
}

/* Whether no daemon owes it an answer. */
static bool waits_in_vain(const struct deal *deal)
{
	const struct market *market = deal->market;

	if (!deal->job.slot->open)
		return market->job.over;
	if (is_described(deal) || market->venue.closing || market->ended[deal->scope])
		return false;
	for (uint32_t i = 0; i < market->offer_count; i++)
		if (deals_match(&market->offers[i].deal, deal) && !market->offers[i].deal.job.over)
			return false;
	return true;
}

static bool may_be_taken_back(const struct deal *deal)
{
	for (uint32_t i = 0; i < deal->market->offer_count; i++) {
		const struct deal *offer = &deal->market->offers[i].deal;

		if (deals_match(offer, deal) && (offer->cancelled || offer->deadline_ms))
			return true;
	}
	return false;
}

static void decline(struct deal *deal)
{
	deal->decided = true;
	deal_cancel(deal);
}

static struct offerer *judge_note(const struct deal *deal)
{
	const struct rp_note *note = deal_note(deal, deal->job.index);
	struct world *world = deal->job.task.app->world;
	unsigned char wanted[RP_NOTE_MAX_BYTES];
	struct offerer *offer;

	job_judge_admission(&deal->job);
	require(world, note->length && note->bytes[0] < deal->market->offer_count,
		"%s gets a note that nobody wrote", deal->job.name);
	offer = &deal->market->offers[note->bytes[0]];
	offer_note(offer, wanted);
	require(world,
		note->length == offer->note_bytes && !memcmp(note->bytes, wanted, note->length),
		"%s gets a damaged note", deal->job.name);
	require(world, deals_match(&offer->deal, deal), "%s gets the value of another key",
		deal->job.name);
	require(world, !deal->doomed && !offer->deal.doomed,
		"%s gets a value in a scope that ended", deal->job.name);
	require(world, deal->job.slot->answer == deal->market->identity,
		"%s is told of another producer", deal->job.name);
	return offer;
}

static void consume(struct deal *deal, struct offerer *offer)
{
	struct world *world = deal->job.task.app->world;

	trace(world, "%s: consumes the value of %s", deal->job.name, offer->deal.job.name);
	require(world,
		deal->job.slot->in.head == RP_STREAM_ORIGIN + offer->length &&
			(!offer->length ||
			 !memcmp(deal->buffer + deal->offset, offer_value(offer), offer->length)),
		"%s gets a damaged value", deal->job.name);
	require(world, ++offer->consumed <= offer->count,
		"%s is consumed more often than the %u times that it allows", offer->deal.job.name,
		offer->count);
	count(world, deal->job.task.app->node == deal->market->venue.owner->node
			     ? EVENT_LOCAL_VALUE
			     : EVENT_REMOTE_VALUE);
	deal->decided = true;
	job_announce(&deal->job, deal->job.index, RP_APP_SHUTDOWN);
	job_carry_on(&deal->job);
}

static void pursue(struct fetcher *fetch, bool arrived)
{
	struct deal *deal = &fetch->deal;
	struct offerer *offer = deal->market->venue.owner->hostile ? NULL : judge_note(deal);
	struct world *world = deal->job.task.app->world;
	struct rp_request land = { .slot = deal->job.index };

	if (!fetch->described) {
		/* Cancellations and faults matter most while the value is on its way. */
		fetch->described = true;
		fault_tempt(world);
		if (one_in(world, 8))
			deal->patience_ns = 1 + world->now_ns - deal->asked_ns +
					    random_scale(world, 4 * world->plan.latency_ns);
	}
	if (!offer || (deal->buffer && offer->length > deal->room)) {
		decline(deal);
	} else if (offer->length && !deal->buffer) {
		deal_ask_for_buffer(deal, offer->length);
	} else if (offer->length && !fetch->capacity && !fetch->landed) {
		deal_lend(deal, &land);
		job_request(&deal->job, RP_REQUEST_LAND, &land);
	} else if (arrived && deal_is_quiet(deal)) {
		consume(deal, offer);
	} else {
		deal_wait(deal);
	}
}

static void follow(struct fetcher *fetch)
{
	struct deal *deal = &fetch->deal;
	int outcome = (int)deal->job.slot->recv_error;
	int error = outcome && outcome != ESHUTDOWN ? outcome : (int)deal->job.slot->send_error;

	if (deal->cancelled || (!error && waits_in_vain(deal))) {
		decline(deal);
	} else if (error) {
		deal_fail(deal, error, error == ECONNRESET && may_be_taken_back(deal));
		deal->cancelled = true;
		job_announce(&deal->job, deal->job.index, RP_APP_ABORTED);
	} else if (is_described(deal)) {
		pursue(fetch, outcome);
	} else {
		deal_wait(deal);
	}
}

static void fetch_step(struct job *job)
{
	struct fetcher *fetch = container_of(job, struct fetcher, deal.job);
	struct deal *deal = &fetch->deal;

	if (deal->decided) {
		deal_wind_up(deal);
	} else if (job->slot) {
		follow(fetch);
	} else if (fetch->capacity && !deal->buffer) {
		deal_ask_for_buffer(deal, fetch->capacity);
	} else {
		deal_open(deal, &(struct rp_request){ .role = RP_ROLE_FETCH });
		deal_note(deal, job->task.call.slot)->length = 0;
	}
}

static void fetch_replied(struct job *job, const struct call *call)
{
	struct fetcher *fetch = container_of(job, struct fetcher, deal.job);
	struct deal *deal = &fetch->deal;

	if (call->result && job->slot) {
		decline(deal);
	} else if (call->result) {
		deal->decided = true;
	} else if (call->type == RP_REQUEST_LAND) {
		count(job->task.app->world, EVENT_LANDED_LATER);
		fetch->landed = true;
	} else if (job->slot || (fetch->capacity && !deal->buffer)) {
		deal_take_buffer(deal, call);
	} else {
		job_hold(job, call);
	}
}

static bool fetch_is_prompted(const struct job *job)
{
	const struct deal *deal = container_of(job, struct deal, job);

	return job->slot && !deal->decided && waits_in_vain(deal);
}

const struct job_ops fetch_ops = { fetch_step, fetch_replied, fetch_is_prompted, NULL };

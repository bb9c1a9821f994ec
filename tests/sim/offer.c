/* An offer. It is withdrawn early only by plan, or once no fetch that could use it up remains. */
#include <errno.h>

#include "sim/world.h"

const unsigned char *offer_value(const struct offerer *offer)
{
	const struct market *market = offer->deal.market;

	return market->venue.owner->world->stage->noise +
	       1001 * (size_t)(market->index * OFFERS_MAX + offer->index + 1);
}

void offer_note(const struct offerer *offer, unsigned char *bytes)
{
	bytes[0] = (unsigned char)offer->index;
	memcpy(bytes + 1, offer_value(offer) - RP_NOTE_MAX_BYTES, offer->note_bytes - 1);
}

/* Whether another offer of its key, among the first @count, is in play. */
static bool has_rival(const struct offerer *offer, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		const struct deal *other = &offer->deal.market->offers[i].deal;

		if (other != &offer->deal && deals_match(other, &offer->deal) && !other->job.over &&
		    !other->decided)
			return true;
	}
	return false;
}

static bool may_start(const struct offerer *offer)
{
	const struct market *market = offer->deal.market;

	return market->venue.closing ||
	       (market->job.slot && (offer->eager || !has_rival(offer, offer->index)));
}

static bool is_unwanted(const struct offerer *offer)
{
	const struct market *market = offer->deal.market;
	bool left_over = offer->consumed < offer->count;

	for (uint32_t i = 0; i < market->fetch_count; i++) {
		const struct deal *fetch = &market->fetches[i].deal;

		if (!deals_match(fetch, &offer->deal))
			continue;
		if (!fetch->job.over)
			return false;
		/* It may tell its daemon that it has declined a value which it took. */
		left_over |= fetch->job.task.app->hostile;
	}
	return left_over && !offer->deal.cancelled && !market->venue.closing &&
	       !market->ended[offer->deal.scope];
}

static void start(struct offerer *offer)
{
	struct deal *deal = &offer->deal;
	struct rp_note *note;

	if (deal->market->venue.closing) {
		deal->decided = true;
		actor_wake(&deal->job.task.actor);
	} else if (offer->length && !deal->buffer) {
		deal_ask_for_buffer(deal, offer->length);
	} else {
		deal_open(deal, &(struct rp_request){ .role = RP_ROLE_OFFER,
						      .port_slot = deal->market->job.index,
						      .count = offer->count });
		note = deal_note(deal, deal->job.task.call.slot);
		offer_note(offer, note->bytes);
		note->length = offer->note_bytes;
	}
}

static void judge_success(struct offerer *offer)
{
	const struct market *market = offer->deal.market;
	struct world *world = market->venue.owner->world;
	uint32_t most = offer->consumed;

	for (uint32_t i = 0; i < market->fetch_count; i++)
		most += market->fetches[i].deal.job.task.app->hostile &&
			deals_match(&market->fetches[i].deal, &offer->deal);
	require(world, most >= offer->count, "%s succeeds after %u of its %u fetches",
		offer->deal.job.name, offer->consumed, offer->count);
	count(world, EVENT_OFFER_USED_UP);
	offer->deal.decided = true;
	job_carry_on(&offer->deal.job);
}

static bool may_be_in_doubt(const struct offerer *offer)
{
	const struct market *market = offer->deal.market;

	for (uint32_t i = 0; i < market->fetch_count; i++) {
		const struct deal *fetch = &market->fetches[i].deal;

		if (deals_match(fetch, &offer->deal) && job_may_lose(&fetch->job)) {
			count(market->venue.owner->world, EVENT_OFFER_IN_DOUBT);
			return true;
		}
	}
	return false;
}

static void offer_step(struct job *job)
{
	struct offerer *offer = container_of(job, struct offerer, deal.job);
	struct deal *deal = &offer->deal;
	int error = job->slot ? (int)job->slot->recv_error : 0;

	if (deal->decided) {
		deal_wind_up(deal);
	} else if (!job->slot) {
		if (may_start(offer))
			start(offer);
	} else if (error) {
		if (error == ESHUTDOWN)
			judge_success(offer);
		else
			deal_fail(deal, error, error == EHOSTUNREACH && may_be_in_doubt(offer));
		jobs_prompt(job->task.app->world);
	} else if (is_unwanted(offer)) {
		deal_cancel(deal);
	} else {
		deal_wait(deal);
	}
}

static void offer_replied(struct job *job, const struct call *call)
{
	struct offerer *offer = container_of(job, struct offerer, deal.job);
	struct deal *deal = &offer->deal;
	bool contested = false;

	for (uint32_t i = 0; i < deal->market->offer_count; i++) {
		const struct offerer *other = &deal->market->offers[i];

		contested = contested || (other != offer && deals_match(&other->deal, deal) &&
					  (other->eager || offer->eager));
	}
	require(job->task.app->world, call->result != -EEXIST || contested,
		"%s is refused a key that is free", job->name);
	if (call->result) {
		deal->decided = true;
	} else if (offer->length && !deal->buffer) {
		deal_take_buffer(deal, call);
		memcpy(deal->buffer + deal->offset, offer_value(offer), offer->length);
	} else {
		job_hold(job, call);
	}
}

static bool offer_is_prompted(const struct job *job)
{
	const struct offerer *offer = container_of(job, struct offerer, deal.job);

	return !offer->deal.decided && (job->slot ? is_unwanted(offer) : may_start(offer));
}

const struct job_ops offer_ops = { offer_step, offer_replied, offer_is_prompted, NULL };

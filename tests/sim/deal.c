/* Buffers, deadlines and endings. An app writes over a buffer as soon as it is told that it may. */
#include <errno.h>
#include <stdio.h>

#include "sim/world.h"

#define RECLAIMED 0xa5

bool deals_match(const struct deal *one, const struct deal *other)
{
	return one->scope == other->scope && one->key == other->key;
}

void deal_ask_for_buffer(struct deal *deal, uint64_t room)
{
	struct world *world = deal->job.task.app->world;

	deal->offset = RP_VALUE_ALIGN * random_scale(world, 64);
	deal->room = room;
	deal->buffer_bytes = deal->offset + room + random_scale(world, 4 * KIB);
	job_request(&deal->job, RP_REQUEST_OPEN,
		    &(struct rp_request){ .role = RP_ROLE_BUFFER,
					  .port = "buffer",
					  .length = deal->buffer_bytes });
}

void deal_take_buffer(struct deal *deal, const struct call *call)
{
	struct app *app = deal->job.task.app;
	uint64_t start = app->control->slots[call->slot].answer - RP_RECEIVE_AREA;

	require(app->world,
		start < RP_CHUNK_MAX_BYTES &&
			start + deal->buffer_bytes <= app->arena->used_bytes[2],
		"%s is given a buffer outside every region", deal->job.name);
	deal->buffer_slot = call->slot;
	deal->buffer = app->arena->areas[2] + start;
	require(app->world, memory_is_zero(deal->buffer, deal->buffer_bytes),
		"%s is given a buffer with old bytes in it", deal->job.name);
}

void deal_lend(const struct deal *deal, struct rp_request *request)
{
	request->buffer_slot = deal->buffer ? deal->buffer_slot : RP_NO_SLOT;
	request->offset = deal->offset;
	request->length = deal->room;
}

void deal_open(struct deal *deal, struct rp_request *request)
{
	deal_lend(deal, request);
	request->scope = deal->scope;
	request->deadline_ms = deal->deadline_ms;
	snprintf(request->key, sizeof(request->key), "%0*u", deal->key ? RP_KEY_BYTES - 1 : 1,
		 deal->key);
	deal->asked_ns = deal->job.task.app->world->now_ns;
	deal->doomed = deal->market->ended[deal->scope];
	job_request(&deal->job, RP_REQUEST_OPEN, request);
}

struct rp_note *deal_note(const struct deal *deal, uint32_t slot)
{
	return (struct rp_note *)(void *)&deal->job.task.app->control->slots[APP_SLOTS + slot];
}

bool deal_is_quiet(const struct deal *deal)
{
	return !deal->buffer || !deal->job.slot || deal->job.slot->progress & RP_PROGRESS_QUIET;
}

void deal_cancel(struct deal *deal)
{
	count(deal->job.task.app->world, EVENT_CANCELLED);
	deal->cancelled = true;
	job_announce(&deal->job, deal->job.index, RP_APP_ABORTED);
	actor_wake(&deal->job.task.actor);
}

void deal_wait(struct deal *deal)
{
	uint64_t waited_ns = deal->job.task.app->world->now_ns - deal->asked_ns;

	if (!deal->patience_ns || deal->cancelled) {
		job_wait(&deal->job);
	} else if (waited_ns < deal->patience_ns) {
		job_wait(&deal->job);
		actor_wake_in(&deal->job.task.actor, deal->patience_ns - waited_ns);
	} else {
		deal_cancel(deal);
	}
}

void deal_fail(struct deal *deal, int error, bool justified)
{
	struct world *world = deal->job.task.app->world;

	if (error == ECONNABORTED || error == ESTALE) {
		justified = (error == ESTALE) == !deal->job.slot->status;
		market_judge_scope(deal->market, &deal->job, deal->scope, deal->job.slot->status);
		count(world, deal->doomed ? EVENT_SCOPE_STAYED_DEAD : EVENT_SCOPE_ENDED);
	} else if (error == ETIME) {
		justified = deal->deadline_ms &&
			    world->now_ns - deal->asked_ns >= deal->deadline_ms * NS_PER_MS;
		count(world, EVENT_DEADLINE);
	} else if (error == ECANCELED) {
		justified = deal->cancelled;
	} else if (error == ECONNRESET) {
		justified = justified || deal->market->venue.closing;
	}
	job_judge_error(&deal->job, error, justified);
	deal->decided = true;
	job_carry_on(&deal->job);
}

static void reclaim(struct deal *deal)
{
	struct world *world = deal->job.task.app->world;
	uint64_t end = deal->offset + deal->room;

	require(world,
		memory_is_zero(deal->buffer, deal->offset) &&
			memory_is_zero(deal->buffer + end, deal->buffer_bytes - end),
		"%s finds its buffer changed outside the value", deal->job.name);
	memset(deal->buffer, RECLAIMED, deal->buffer_bytes);
	deal->reclaimed = true;
	actor_wake_in(&deal->job.task.actor, random_scale(world, 4 * world->plan.latency_ns));
}

void deal_wind_up(struct deal *deal)
{
	struct job *job = &deal->job;

	if (!deal_is_quiet(deal) && !deal->hasty) {
		count(job->task.app->world, EVENT_BUFFER_AWAITED);
		job_wait(job);
		return;
	}
	if (deal->buffer && !deal->reclaimed && deal_is_quiet(deal)) {
		reclaim(deal);
		return;
	}
	require(job->task.app->world,
		!deal->reclaimed ||
			(deal->buffer[0] == RECLAIMED &&
			 !memcmp(deal->buffer, deal->buffer + 1, deal->buffer_bytes - 1)),
		"%s finds its buffer changed after it was given back", job->name);
	if (deal->buffer)
		job_close(job, deal->buffer_slot, 0);
	if (job->slot)
		job_close(job, job->index, 0);
	job_end(job);
}

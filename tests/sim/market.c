/* The producer, which only holds the port, and the verdicts that end its scopes. */
#include <errno.h>

#include "core/services/rendezvous/producer.h"
#include "sim/world.h"

static bool is_deserted(const struct market *market)
{
	list_for_each(node, &market->venue.owner->world->jobs) {
		const struct job *job = container_of(node, struct job, node);

		if (job->venue == &market->venue && job != &market->job && !job->over)
			return false;
	}
	return true;
}

static void producer_step(struct job *job)
{
	struct market *market = container_of(job, struct market, job);
	uint64_t end_ns = market->lifetime_ns ? job->start_ns + market->lifetime_ns : NEVER;

	if (!job->slot) {
		job_listen(job, &(struct rp_request){ .role = RP_ROLE_FETCH });
	} else if (job->task.app->world->now_ns >= end_ns || is_deserted(market)) {
		market->venue.closing = true;
		job_request(job, RP_REQUEST_UNLISTEN, &(struct rp_request){ .slot = job->index });
	} else {
		job->task.actor.due_ns = end_ns;
	}
}

static void producer_replied(struct job *job, const struct call *call)
{
	if (call->type == RP_REQUEST_LISTEN && !call->result) {
		job_hold(job, call);
		container_of(job, struct market, job)->identity = job->slot->answer;
		jobs_prompt(job->task.app->world);
		return;
	}
	if (job->slot)
		app_put_slot(job->task.app, job->index);
	job_end(job);
}

static bool producer_is_prompted(const struct job *job)
{
	return is_deserted(container_of(job, struct market, job));
}

static void producer_ended(struct job *job)
{
	job->venue->closing = true;
}

const struct job_ops producer_ops = { producer_step, producer_replied, producer_is_prompted,
				      producer_ended };

static bool may_judge(const struct verdict *verdict)
{
	return verdict->status ||
	       verdict->job.task.app->credentials.uid == verdict->job.venue->owner->credentials.uid;
}

void market_judge_scope(struct market *market, const struct job *job, uint32_t scope,
			int32_t status)
{
	struct world *world = market->venue.owner->world;
	bool caused = false;

	for (uint32_t i = 0; i < market->verdict_count; i++) {
		const struct verdict *verdict = &market->verdicts[i];

		caused = caused || (verdict->job.asked && may_judge(verdict) &&
				    verdict->scope == scope && verdict->status == status);
	}
	if (market->venue.owner->hostile)
		return;
	require(world, caused, "%s is told of a verdict with status %d that nobody gave", job->name,
		status);
	require(world, !market->statuses[scope] || market->statuses[scope] == status + 1,
		"%s is told of another verdict than the first", job->name);
	market->statuses[scope] = status + 1;
	market->ended[scope] = true;
}

/* The scope that it ends in the @turn, counted from 0, after its first. */
static uint64_t extra_scope(const struct verdict *verdict, uint32_t turn)
{
	return SCOPES + 1 + verdict->index * (EXTRA_SCOPES + 1) + 2 * turn % EXTRA_SCOPES;
}

static void check_extras(const struct verdict *verdict, const struct producer *producer)
{
	struct world *world = verdict->job.task.app->world;

	for (uint32_t turn = 0; turn < verdict->extras; turn++) {
		int32_t status = 0;
		bool ended = producer_check_scope(producer, extra_scope(verdict, turn), &status);

		/* The one that it has asked for last may have ended or not. */
		require(world, turn + 1 == verdict->given || ended == (turn + 1 < verdict->given),
			"%s finds that a scope has %s", verdict->job.name,
			ended ? "ended by itself" : "revived");
		require(world, !ended || status == verdict->status,
			"%s finds a scope with another status", verdict->job.name);
	}
}

void markets_check_scopes(struct node *node)
{
	for (uint32_t i = 0; i < node->world->plan.market_count; i++) {
		const struct market *market = &node->world->markets[i];
		const struct app *owner = market->venue.owner;
		struct port *port =
			port_find(node->core, owner->credentials.uid, market->venue.port);

		if (owner->node != node || owner->hostile || !producer_of(port) ||
		    port_identity(port) != market->identity)
			continue;
		for (uint32_t j = 0; j < market->verdict_count; j++)
			if (!market->verdicts[j].job.task.app->hostile)
				check_extras(&market->verdicts[j], producer_of(port));
	}
}

static void verdict_conclude(struct verdict *verdict, int error)
{
	struct job *job = &verdict->job;

	job_close(job, job->index, RP_APP_ABORTED);
	job->slot = NULL;
	if (error == ESHUTDOWN) {
		job_judge_admission(job);
		require(job->task.app->world, may_judge(verdict),
			"%s cleans up a scope of another user", job->name);
		verdict->market->ended[verdict->scope] = true;
	} else if (error) {
		job_judge_error(job, error, error == EACCES && !may_judge(verdict));
	}
	if (error != ESHUTDOWN || verdict->given++ == verdict->extras) {
		job_end(job);
		return;
	}
	if (verdict->given == SCOPE_RANGES_MAX + 2)
		count(job->task.app->world, EVENT_SCOPE_TABLE_GREW);
	if (verdict->given == verdict->extras)
		count(job->task.app->world, EVENT_SCOPES_MERGED);
	actor_wake(&job->task.actor);
}

/* An app can close slots faster than its daemon frees them, and a simulated one has few. */
static bool is_short_of_slots(const struct app *app)
{
	uint32_t closing = 0;

	for (uint32_t i = 0; i < APP_SLOTS; i++)
		closing += !(app->slots_in_use & UINT64_C(1) << i) &&
			   app->control->slots[i].state != RP_SLOT_FREE;
	return closing > APP_SLOTS / 8 && !app->control->gone;
}

static void verdict_step(struct job *job)
{
	struct verdict *verdict = container_of(job, struct verdict, job);
	uint64_t scope = verdict->given ? extra_scope(verdict, verdict->given - 1) : verdict->scope;

	if (!job->slot && verdict->given && is_short_of_slots(job->task.app))
		actor_wake_in(&job->task.actor, NS_PER_MS);
	else if (!job->slot)
		job_request(job, RP_REQUEST_OPEN,
			    &(struct rp_request){ .role = RP_ROLE_SCOPE_END,
						  .scope = scope,
						  .status = verdict->status });
	else if (job->slot->recv_error || verdict->market->job.over)
		verdict_conclude(verdict, (int)job->slot->recv_error);
	else
		job_wait(job);
}

static void verdict_replied(struct job *job, const struct call *call)
{
	if (call->result)
		job_end(job);
	else
		job_hold(job, call);
}

static bool verdict_is_prompted(const struct job *job)
{
	return container_of(job, struct verdict, job)->market->job.over;
}

const struct job_ops verdict_ops = { verdict_step, verdict_replied, verdict_is_prompted, NULL };

#include <errno.h>
#include <stdio.h>

#include "sim/world.h"

static struct job *job_at(struct list *node)
{
	return container_of(node, struct job, node);
}

static bool was_short(const struct job *job)
{
	const struct node *own = job->task.app->node, *other = job->venue->owner->node;

	return own->was_short || own->heap.failures || other->was_short || other->heap.failures;
}

static void take_reply(struct job *job, const struct call *call)
{
	bool lacking = call->result == -EDQUOT || call->result == -ENOMEM;

	if (call->result == -ESTALE)
		return;
	if (call->result)
		job_judge_error(job, lacking ? EDQUOT : -call->result, call->result == -EEXIST);
	job->ops->replied(job, call);
}

static void job_run(struct actor *actor)
{
	struct job *job = container_of(actor, struct job, task.actor);
	struct call call;

	if (job->task.app->state != APP_RUNNING)
		return;
	if (actor->world->now_ns < job->start_ns) {
		actor->due_ns = job->start_ns;
	} else if (task_take_reply(&job->task, &call)) {
		actor_wake(actor);
		take_reply(job, &call);
	} else if (!job->task.call.type) {
		job->ops->step(job);
	}
}

void job_init(struct job *job, const struct job_ops *ops, struct app *app, struct venue *venue,
	      const char *kind, uint32_t number)
{
	job->ops = ops;
	job->venue = venue;
	snprintf(job->name, sizeof(job->name), "%s/%s.%s%u", app->name, venue->port, kind, number);
	task_init(&job->task, app, job_run);
	list_init(&job->node);
	list_append(&app->world->jobs, &job->node);
}

void job_request(struct job *job, enum rp_request_type type, struct rp_request *request)
{
	const struct venue *venue = job->venue;

	if (!request->port[0]) {
		snprintf(request->port, sizeof(request->port), "%s", venue->port);
		request->owner_uid = venue->owner->credentials.uid;
	}
	snprintf(request->node, sizeof(request->node), "%s", venue->owner->node->name);
	trace(job->task.app->world, "%s: makes a request of type %d, role %u", job->name, type,
	      request->role);
	job->asked = true;
	task_request(&job->task, type, request);
}

void job_listen(struct job *job, struct rp_request *request)
{
	request->allow.everyone = !job->venue->exclusive;
	job_request(job, RP_REQUEST_LISTEN, request);
}

void job_hold(struct job *job, const struct call *call)
{
	trace(job->task.app->world, "%s: holds slot %u", job->name, call->slot);
	fault_tempt(job->task.app->world);
	job->index = call->slot;
	job->slot = &job->task.app->control->slots[call->slot];
	require(job->task.app->world, job->slot->state == RP_SLOT_BOUND,
		"%s is given a slot that is not bound", job->name);
}

void job_wait(struct job *job)
{
	task_wait(&job->task, job->index, &job->slot->in.head_bell);
}

void job_carry_on(struct job *job)
{
	struct world *world = job->task.app->world;
	bool excused = job->venue->timed;

	for (uint32_t i = 0; i < world->plan.node_count; i++)
		excused = excused || world->nodes[i].was_short;
	task_carry_on(&job->task, job->name, job->pause_period, excused);
}

void job_announce(struct job *job, uint32_t index, uint32_t flags)
{
	trace(job->task.app->world, "%s: sets flags %u in slot %u", job->name, flags, index);
	fault_tempt(job->task.app->world);
	job->task.app->control->slots[index].app_flags |= flags;
	app_ring(job->task.app, index);
}

void job_close(struct job *job, uint32_t index, uint32_t flags)
{
	job_announce(job, index, RP_APP_CLOSED | flags);
	app_put_slot(job->task.app, index);
}

void job_end(struct job *job)
{
	trace(job->task.app->world, "%s: ends", job->name);
	job->over = true;
	actor_stop(&job->task.actor);
	if (job->ops->ended)
		job->ops->ended(job);
	jobs_prompt(job->task.app->world);
}

static int end_map(void *context, uint64_t chunk_id, bool writable, unsigned char **base)
{
	*base = app_ring_at(((struct job *)context)->task.app, chunk_id, writable);
	return 0;
}

static void end_wake(void *context, _Atomic uint32_t *bell)
{
	tasks_wake_futex(((struct job *)context)->task.app, bell);
}

static void end_doorbell(void *context)
{
	struct job *job = context;

	app_ring(job->task.app, job->index);
}

struct rp_end job_ring_end(struct job *job)
{
	static const struct rp_end_ops ops = { .map = end_map,
					       .wake = end_wake,
					       .doorbell = end_doorbell };

	return (struct rp_end){ .ops = &ops,
				.context = job,
				.slot = job->slot,
				.fenced = &job->task.app->control->fenced,
				.max_message_bytes = RP_TOPIC_RECORD_MAX_BYTES };
}

static bool is_admitted(const struct job *job)
{
	return !job->venue->exclusive ||
	       job->task.app->credentials.uid == job->venue->owner->credentials.uid;
}

void job_judge_admission(const struct job *job)
{
	require(job->task.app->world, is_admitted(job), "%s gets past the allow list", job->name);
}

static bool may_time_out(const struct job *job)
{
	const struct app *app = job->task.app;

	return app->world->plan.impatient && app->world->disturbed &&
	       app->node != job->venue->owner->node;
}

bool job_may_lose(const struct job *job)
{
	return job->venue->disrupted || may_time_out(job);
}

void job_judge_error(const struct job *job, int error, bool justified)
{
	struct world *world = job->task.app->world;

	trace(world, "%s: gets \"%s\"", job->name, strerror(error));
	require(world,
		justified || job->venue->owner->hostile ||
			(error == ECONNRESET && job_may_lose(job)) ||
			(error == EHOSTUNREACH && may_time_out(job)) ||
			(error == EACCES && !is_admitted(job)) ||
			(error == EDQUOT && was_short(job)),
		"%s gets \"%s\" without cause", job->name, strerror(error));
	require(world,
		error != EDQUOT || !job->slot || job->slot->recv_error != EDQUOT ||
			job->venue->owner->hostile || rp_limit_text(job->slot->status),
		"%s is refused, and not told by which limit", job->name);
}

void jobs_prompt(struct world *world)
{
	list_for_each(node, &world->jobs) {
		struct job *job = job_at(node);

		if (!job->over && job->ops->is_prompted(job))
			actor_wake(&job->task.actor);
	}
}

void jobs_rouse(struct app *app)
{
	list_for_each(node, &app->world->jobs)
		if (job_at(node)->task.app == app)
			actor_wake(&job_at(node)->task.actor);
}

void jobs_die(struct app *app)
{
	list_for_each(node, &app->world->jobs) {
		struct job *job = job_at(node);

		if (job->task.app == app && !job->over) {
			job->killed = true;
			job_end(job);
		}
	}
}

void jobs_lose_daemon(struct node *node)
{
	list_for_each(entry, &node->world->jobs) {
		struct job *job = job_at(entry);

		job->venue->disrupted |= job->asked && (job->task.app->node == node ||
							job->venue->owner->node == node);
	}
}

void jobs_disrupt(struct world *world, const char *port)
{
	list_for_each(node, &world->jobs)
		job_at(node)->venue->disrupted |= strcmp(job_at(node)->venue->port, port) == 0;
}

bool jobs_over(struct world *world)
{
	list_for_each(node, &world->jobs)
		if (!job_at(node)->over)
			return false;
	return true;
}

/* A subscriber checks every byte of every record, each gap, and the end. */
#include <errno.h>

#include "sim/world.h"

static bool is_ready(const struct subscriber *subscriber)
{
	return subscriber->job.slot->progress & RP_PROGRESS_READY;
}

static void verify(struct subscriber *subscriber, const char *when)
{
	const struct rp_message *got = &subscriber->held;
	struct rp_message wanted = topic_record(subscriber->topic, got->tag);
	const struct app *publisher = subscriber->topic->venue.owner;

	require(publisher->world,
		publisher->hostile || (got->length == wanted.length &&
				       memcmp(got->data, wanted.data, wanted.length) == 0),
		"%s finds record %u damaged %s", subscriber->job.name, got->tag, when);
}

static void release(struct subscriber *subscriber)
{
	if (!subscriber->held.data)
		return;
	verify(subscriber, "while it is held");
	subscriber->held.data = NULL;
	rp_reader_release(&subscriber->reader);
}

/* The latest record that may be its first. A link that is being overrun delays the start. */
static uint32_t latest_start(const struct subscriber *subscriber)
{
	const struct topic *topic = subscriber->topic;

	if (topic->counted_all)
		return 0;
	if (topic->skips && subscriber->job.task.app->node != topic->venue.owner->node)
		return NO_NUMBER;
	return subscriber->owed_from;
}

static void judge_number(struct subscriber *subscriber, uint32_t number)
{
	const struct topic *topic = subscriber->topic;
	struct world *world = topic->venue.owner->world;
	const char *name = subscriber->job.name;

	require(world, number < topic->sent, "%s gets record %u, which was never published", name,
		number);
	if (!subscriber->received) {
		require(world, number <= latest_start(subscriber),
			"%s misses the start: its first record is %u, not %u", name, number,
			latest_start(subscriber));
	} else if (number != subscriber->next) {
		require(world, topic->skips && number > subscriber->next,
			"%s gets record %u in place of %u", name, number, subscriber->next);
		count(world, EVENT_RECORDS_SKIPPED);
	}
}

static void take(struct subscriber *subscriber)
{
	struct world *world = subscriber->job.task.app->world;

	trace(world, "%s: receives record %u", subscriber->job.name, subscriber->held.tag);
	count(world, EVENT_RECORD);
	job_judge_admission(&subscriber->job);
	if (!subscriber->topic->venue.owner->hostile)
		judge_number(subscriber, subscriber->held.tag);
	verify(subscriber, "on arrival");
	if (one_in(world, 16))
		fault_tempt(world);
	subscriber->received++;
	subscriber->next = subscriber->held.tag + 1;
}

static void judge_topic_end(struct subscriber *subscriber, int error)
{
	const struct topic *topic = subscriber->topic;
	struct world *world = topic->venue.owner->world;
	const struct job *job = &subscriber->job;
	bool started = is_ready(subscriber);
	uint32_t reached = subscriber->received ? subscriber->next
			   : topic->counted_all ? 0
						: subscriber->owed_from;

	if (error == ESHUTDOWN && started)
		job_judge_error(job, error, topic->closed);
	else if (error == ESHUTDOWN || error == ECONNREFUSED)
		job_judge_error(job, error, !started && topic->venue.closing);
	else
		job_judge_error(job, error, error == ECONNRESET && topic->job.killed);
	if (!started || topic->venue.owner->hostile || (error != ESHUTDOWN && job_may_lose(job)))
		return;
	count(world, EVENT_TOPIC_END);
	require(world, reached >= topic->sent, "%s gets the end after %u of %u records", job->name,
		reached, topic->sent);
	require(world, !rp_reader_torn(&subscriber->reader), "%s gets part of a record", job->name);
}

static void leave(struct subscriber *subscriber)
{
	job_close(&subscriber->job, subscriber->job.index, RP_APP_SHUTDOWN);
	job_end(&subscriber->job);
}

static bool waits_in_vain(const struct subscriber *subscriber)
{
	return subscriber->topic->job.over && !subscriber->job.slot->open;
}

static void read_record(struct subscriber *subscriber)
{
	struct job *job = &subscriber->job;
	/* The error is stored after the last data, so it is loaded before. */
	int end = (int)job->slot->recv_error, err;

	if (subscriber->owed_from == NO_NUMBER && is_ready(subscriber))
		subscriber->owed_from = subscriber->topic->sent;
	err = rp_reader_receive(&subscriber->reader, NULL, &subscriber->held);
	if (!err) {
		take(subscriber);
		job_carry_on(job);
		return;
	}
	subscriber->held.data = NULL;
	if (err != -EAGAIN)
		job_judge_error(job, -err, false);
	else if (end)
		judge_topic_end(subscriber, end);
	if (err != -EAGAIN || end || waits_in_vain(subscriber))
		leave(subscriber);
	else
		job_wait(job);
}

static void subscriber_step(struct job *job)
{
	struct subscriber *subscriber = container_of(job, struct subscriber, job);

	if (!job->slot) {
		job_request(job, RP_REQUEST_OPEN,
			    &(struct rp_request){ .role = RP_ROLE_SUBSCRIPTION,
						  .window_bytes = subscriber->window_bytes });
		return;
	}
	if (subscriber->dozes && subscriber->received && !subscriber->topic->job.over)
		return;
	release(subscriber);
	if (subscriber->received < subscriber->reads_most)
		read_record(subscriber);
	else
		leave(subscriber);
}

static void subscriber_replied(struct job *job, const struct call *call)
{
	struct subscriber *subscriber = container_of(job, struct subscriber, job);

	if (call->result) {
		job_end(job);
		return;
	}
	job_hold(job, call);
	subscriber->end = job_ring_end(job);
	rp_reader_init(&subscriber->reader, &subscriber->end);
}

static bool subscriber_is_prompted(const struct job *job)
{
	const struct subscriber *subscriber = container_of(job, struct subscriber, job);

	return job->slot &&
	       (waits_in_vain(subscriber) || (subscriber->dozes && subscriber->topic->job.over));
}

static void subscriber_ended(struct job *job)
{
	rp_reader_fini(&container_of(job, struct subscriber, job)->reader);
}

const struct job_ops subscriber_ops = { subscriber_step, subscriber_replied, subscriber_is_prompted,
					subscriber_ended };

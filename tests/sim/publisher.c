/* A publisher opens its ring and its port, may wait for subscribers, writes, and closes both. */
#include <errno.h>

#include "sim/world.h"

struct topic *topic_of(struct world *world, const struct handle *handle)
{
	if (handle->type->kind != KIND_FEED)
		return NULL;
	return &world->topics[container_of(handle, struct channel, handle)->saved.port[1] - '0'];
}

struct rp_message topic_record(const struct topic *topic, uint32_t number)
{
	return noise_message(topic->venue.owner->world, UINT64_C(1) << 24 | topic->index << 20,
			     number, topic->size_most);
}

void topic_observe_feed(struct topic *topic, struct node *to, uint64_t name, uint64_t offset)
{
	struct crossing *crossing = &topic->crossings[to->index];
	uint32_t readers = 0;

	fault_tempt(to->world);
	for (uint32_t i = 0; i < topic->subscriber_count; i++) {
		const struct subscriber *subscriber = &topic->subscribers[i];

		if (subscriber->job.task.app->node != to)
			continue;
		/* Once all have left, the next one has a new feed, which may overlap the old. */
		if (subscriber->job.over || job_may_lose(&subscriber->job))
			return;
		readers += subscriber->received > 0;
	}
	if (crossing->feed != name)
		*crossing = (struct crossing){ name, RP_STREAM_ORIGIN, crossing->bytes };
	crossing->bytes += offset - min_u64(offset, crossing->feed_offset);
	crossing->feed_offset = max_u64(offset, crossing->feed_offset);
	if (readers > 1)
		count(to->world, EVENT_FEED_SHARED);
	require(to->world,
		topic->venue.owner->hostile ||
			crossing->bytes <= topic->writer.head - RP_STREAM_ORIGIN,
		"%s has published %" PRId64 " bytes, but %" PRIu64 " have crossed to %s",
		topic->job.name, relative(topic->writer.head), crossing->bytes, to->name);
}

static struct rp_slot *port_of(const struct topic *topic)
{
	return &topic->venue.owner->control->slots[topic->port_slot];
}

static bool has_audience(const struct topic *topic)
{
	uint32_t expected = 0;

	for (uint32_t i = 0; i < topic->subscriber_count; i++)
		expected += !topic->subscribers[i].job.over;
	return port_of(topic)->backlog >= expected;
}

static void await_audience(struct topic *topic)
{
	struct world *world = topic->venue.owner->world;
	uint32_t backlog = port_of(topic)->backlog, asked = 0;

	for (uint32_t i = 0; i < topic->subscriber_count; i++)
		asked += topic->subscribers[i].job.asked;
	require(world, backlog <= asked, "%s counts %u subscribers, of %u", topic->job.name,
		backlog, asked);
	if (!has_audience(topic)) {
		task_wait(&topic->job.task, topic->port_slot, &port_of(topic)->in.head_bell);
		return;
	}
	topic->counted_all = backlog == topic->subscriber_count;
	topic->waits = false;
	job_carry_on(&topic->job);
}

static void publish(struct topic *topic)
{
	struct rp_message record = topic_record(topic, topic->sent);
	struct world *world = topic->venue.owner->world;
	struct job *job = &topic->job;
	int err = rp_writer_send(&topic->writer, record.tag, record.data, record.length);

	require(world, !err || err == -EAGAIN, "%s: the writer gives \"%s\"", job->name,
		strerror(-err));
	if (err) {
		task_wait(&job->task, job->index, &job->slot->out.tail_bell);
		return;
	}
	trace(world, "%s: publishes record %u, to %" PRId64, job->name, topic->sent,
	      relative(topic->writer.head));
	topic->sent++;
	job_carry_on(job);
}

/* The daemon may see the ring or the port close first. */
static void close_topic(struct topic *topic)
{
	struct job *job = &topic->job;

	topic->venue.closing = true;
	if (topic->port_slot != NO_SLOT && (topic->closed || one_in(job->task.app->world, 2))) {
		job_request(job, RP_REQUEST_UNLISTEN,
			    &(struct rp_request){ .slot = topic->port_slot });
	} else if (!topic->closed) {
		topic->closed = true;
		job_close(job, job->index, RP_APP_SHUTDOWN);
		actor_wake(&job->task.actor);
	} else {
		job_end(job);
	}
}

static void publisher_step(struct job *job)
{
	struct topic *topic = container_of(job, struct topic, job);

	if (!job->slot) {
		job_request(job, RP_REQUEST_OPEN,
			    &(struct rp_request){ .role = RP_ROLE_PUBLISHER,
						  .flags = topic->skips ? RP_REQUEST_SKIP : 0,
						  .window_bytes = topic->window_bytes });
	} else if (topic->venue.closing || (topic->port_slot != NO_SLOT && !topic->waits &&
					    topic->sent == topic->planned)) {
		close_topic(topic);
	} else if (topic->port_slot == NO_SLOT) {
		job_listen(job, &(struct rp_request){ .role = RP_ROLE_SUBSCRIPTION,
						      .port_slot = job->index });
	} else if (job->slot->send_error) {
		job_judge_error(job, (int)job->slot->send_error, false);
		close_topic(topic);
	} else if (topic->waits) {
		await_audience(topic);
	} else {
		publish(topic);
	}
}

static void publisher_replied(struct job *job, const struct call *call)
{
	struct topic *topic = container_of(job, struct topic, job);

	if (call->result && !job->slot) {
		job_end(job);
	} else if (call->result) {
		topic->venue.closing = true;
	} else if (call->type == RP_REQUEST_OPEN) {
		job_hold(job, call);
		topic->end = job_ring_end(job);
		rp_writer_init(&topic->writer, &topic->end);
	} else if (call->type == RP_REQUEST_LISTEN) {
		topic->port_slot = call->slot;
	} else {
		app_put_slot(job->task.app, topic->port_slot);
		topic->port_slot = NO_SLOT;
	}
}

static bool publisher_is_prompted(const struct job *job)
{
	const struct topic *topic = container_of(job, struct topic, job);

	return topic->waits && topic->port_slot != NO_SLOT && has_audience(topic);
}

static void publisher_ended(struct job *job)
{
	job->venue->closing = true;
	rp_writer_fini(&container_of(job, struct topic, job)->writer);
}

const struct job_ops publisher_ops = { publisher_step, publisher_replied, publisher_is_prompted,
				       publisher_ended };

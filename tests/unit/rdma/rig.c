#include "unit/rdma/rig.h"

#include <errno.h>
#include <event2/event.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Events may take a turn to show: one callback activates the next. */
#define QUIET_TURNS 8

static void submit(struct host *host, enum job_lane lane, struct job *job)
{
	(void)lane;
	list_append(&container_of(host, struct rig, host)->jobs, &job->node);
}

void rig_init(struct rig *rig)
{
	*rig = (struct rig){
		.host = { .events = event_base_new(), .log = &rig->log, .submit = submit },
	};
	list_init(&rig->host.pollers);
	list_init(&rig->jobs);
	memset(rig->tickets.connector, 'c', RDMA_TICKET_BYTES);
	memset(rig->tickets.acceptor, 'a', RDMA_TICKET_BYTES);
}

void rig_add_nodes(struct rig *rig, const struct rdma_settings *settings)
{
	struct cause cause;

	ck_assert_msg(!rdma_new(&rig->host, settings, &rig->dialling, &cause), "%s", cause.text);
	ck_assert_msg(!rdma_new(&rig->host, settings, &rig->accepting, &cause), "%s", cause.text);
	rig->endpoint_count = rdma_endpoints(rig->accepting, NULL, rig->endpoints, &cause);
	ck_assert_msg(rig->endpoint_count, "%s", cause.text);
}

void rig_start(struct rig *rig, int variant)
{
	rig_init(rig);
	fabric_start(rig, variant);
	rig_add_nodes(rig, &(struct rdma_settings){ .device = "" });
}

void rig_start_linked(struct rig *rig, int variant)
{
	rig_start(rig, variant);
	rig_link(rig, &rig->pair, "peer");
}

static void free_node(struct rig *rig, struct rdma *rdma)
{
	if (!rdma)
		return;
	rig_until(rig, !report_of(rdma).queue_pairs);
	rig_settle(rig);
	ck_assert_uint_eq(report_of(rdma).link_bytes, 0);
	ck_assert_uint_eq(report_of(rdma).pinned_bytes, 0);
	ck_assert_uint_eq(report_of(rdma).regions, 0);
	rdma_free(rdma);
}

void rig_stop(struct rig *rig)
{
	pair_close(&rig->pair);
	free_node(rig, rig->dialling);
	free_node(rig, rig->accepting);
	ck_assert(list_empty(&rig->host.pollers));
	event_base_free(rig->host.events);
}

static bool run_job(struct rig *rig)
{
	struct job *job;

	if (rig->jobs_held || list_empty(&rig->jobs))
		return false;
	job = list_first(&rig->jobs, struct job, node);
	list_remove(&job->node);
	rig->in_job = true;
	job->run(job);
	rig->in_job = false;
	/* The loop may see what a job caused before it sees that the job is over. */
	event_base_loop(rig->host.events, EVLOOP_NONBLOCK);
	job->done(job);
	return true;
}

bool rig_turn(struct rig *rig)
{
	bool busy = fabric_step();

	event_base_loop(rig->host.events, EVLOOP_NONBLOCK);
	list_for_each(node, &rig->host.pollers) {
		struct poller *poller = container_of(node, struct poller, node);

		busy = true;
		if (!poller->poll(poller) && poller->arm(poller))
			list_remove(node);
	}
	busy |= run_job(rig);
	if (!busy)
		sched_yield();
	return busy;
}

void rig_settle(struct rig *rig)
{
	for (int quiet = 0; quiet < QUIET_TURNS;)
		quiet = rig_turn(rig) ? 0 : quiet + 1;
}

static void fill_frame(unsigned char *frame, size_t length, uint32_t serial)
{
	for (size_t i = 0; i < length; i++)
		frame[i] = (unsigned char)((serial >> i % 4 * 8) + i + length);
}

static void received(void *owner, const void *frame, size_t length)
{
	unsigned char expected[PATH_FRAME_MAX_BYTES];
	struct end *end = owner;

	fill_frame(expected, length, end->received++);
	if (end->failed || memcmp(frame, expected, length) != 0)
		ck_abort_msg("frame %u is wrong, or follows the failure", end->received);
	if (end->expected &&
	    memcmp(end->expected->base, end->actual->base, end->expected->length) != 0)
		ck_abort_msg("frame %u overtook a write", end->received);
}

static void writable(void *owner)
{
	((struct end *)owner)->writable = true;
}

static void failed(void *owner, const char *cause)
{
	struct end *end = owner;

	ck_assert(!end->failed);
	end->failed = true;
	cause_set(&end->cause, 0, "%s", cause);
}

static void attempt_done(void *context, struct path *path, const char *cause)
{
	static const struct path_events events = { .received = received,
						   .writable = writable,
						   .failed = failed };
	struct end *end = context;

	ck_assert(!end->attempt_over);
	end->attempt_over = true;
	end->attempt = NULL;
	end->path = path;
	if (!path) {
		cause_set(&end->cause, 0, "%s", cause);
		return;
	}
	path->events = &events;
	path->owner = end;
}

void rig_expect(struct rig *rig, struct end *end, const char *peer,
		const struct rdma_tickets *tickets)
{
	*end = (struct end){ 0 };
	ck_assert_int_eq(rdma_expect(rig->accepting, peer, tickets, attempt_done, end,
				     &end->attempt, &end->cause),
			 0);
}

void rig_dial(struct rig *rig, struct end *end, const char *peer,
	      const struct rdma_tickets *tickets)
{
	*end = (struct end){ 0 };
	ck_assert_int_eq(rdma_dial(rig->dialling, peer, rig->endpoints, rig->endpoint_count,
				   tickets, attempt_done, end, &end->attempt, &end->cause),
			 0);
	ck_assert(!end->attempt_over);
}

static void await_end(struct rig *rig, struct end *end)
{
	rig_until(rig, end->attempt_over);
	ck_assert_msg(end->path, "%s", end->cause.text);
	rig_until(rig, end->failed || end_room(end) >= 0);
	ck_assert_msg(!end->failed, "%s", end->cause.text);
}

void rig_await(struct rig *rig, struct pair *pair)
{
	await_end(rig, &pair->connector);
	await_end(rig, &pair->acceptor);
}

void rig_link(struct rig *rig, struct pair *pair, const char *peer)
{
	rig_expect(rig, &pair->acceptor, peer, &rig->tickets);
	rig_dial(rig, &pair->connector, peer, &rig->tickets);
	rig_await(rig, pair);
}

static void end_close(struct end *end)
{
	if (end->attempt)
		rdma_attempt_cancel(end->attempt);
	if (end->path)
		end->path->ops->close(end->path);
	end->attempt = NULL;
	end->path = NULL;
}

void pair_close(struct pair *pair)
{
	end_close(&pair->connector);
	end_close(&pair->acceptor);
}

int end_room(struct end *end)
{
	return end->path->ops->room(end->path);
}

void end_send(struct end *end, size_t length)
{
	unsigned char frame[PATH_FRAME_MAX_BYTES];

	fill_frame(frame, length, end->sent++);
	end->path->ops->send(end->path, frame, length);
}

void end_flush(struct end *end)
{
	end->path->ops->flush(end->path);
}

static void send_and_wait(struct rig *rig, struct end *from, struct end *to)
{
	rig_until(rig, from->failed || end_room(from) >= 0);
	end_send(from, 64);
	end_flush(from);
	rig_until(rig, from->failed || to->failed || to->received == from->sent);
	ck_assert_msg(!from->failed && !to->failed, "%s %s", from->cause.text, to->cause.text);
}

void rig_exchange(struct rig *rig, struct pair *pair)
{
	send_and_wait(rig, &pair->connector, &pair->acceptor);
	send_and_wait(rig, &pair->acceptor, &pair->connector);
}

void region_init(struct region *region, enum region_use use, uint64_t length)
{
	unsigned char *base =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(base, MAP_FAILED);
	for (uint64_t i = 0; use == REGION_SOURCE && i < length; i++)
		base[i] = (unsigned char)(i % 251 + 1);
	*region = (struct region){ .base = base, .length = length, .use = use };
}

void region_fini(struct rig *rig, struct rdma *rdma, struct region *region)
{
	rdma_unpin(rdma, region);
	ck_assert_ptr_null(region->pins);
	rig_until(rig, list_empty(&rig->jobs));
	munmap(region->base, region->length);
}

int end_pin(struct end *end, struct region *region)
{
	struct region_key key;

	return end->path->ops->pin(end->path, region, &key);
}

struct region_key rig_pin(struct rig *rig, struct end *end, struct region *region)
{
	struct region_key key;

	rig_until(rig, end_pin(end, region) != -EINPROGRESS);
	ck_assert_int_eq(end->path->ops->pin(end->path, region, &key), 0);
	return key;
}

void end_write(struct end *end, struct region *source, struct region_key target, uint64_t offset,
	       uint32_t length)
{
	struct path_write write = {
		.source = source, .source_offset = offset, .length = length, .target = target
	};

	write.target.address += offset;
	end->path->ops->write(end->path, &write);
}

struct rdma_report report_of(const struct rdma *rdma)
{
	struct rdma_report report;

	rdma_report(rdma, &report);
	return report;
}

void assert_says(const struct cause *cause, const char *words)
{
	ck_assert_msg(strstr(cause->text, words), "\"%s\" lacks \"%s\"", cause->text, words);
}

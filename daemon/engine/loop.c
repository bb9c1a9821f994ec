#include "engine/loop.h"

#include <errno.h>
#include <time.h>

#include "shm/pages.h"

#define US_PER_S (NS_PER_S / NS_PER_US)

/* Longer than this, and a process that shares the core waits for nothing. */
#define SPIN_NS NS_PER_US
/* A yield that takes longer has run somebody else. Then there is no spinning for a few more. */
#define YIELD_ALONE_NS 1500
#define YIELDS_BEFORE_SPINNING 8

#define LINGER_MIN_NS (60 * NS_PER_US)
#define LINGER_MAX_NS (480 * NS_PER_US)

/* Beside a process that never yields, each yield costs a time slice, and a sleep is quicker. */
#define SLOW_YIELD_NS NS_PER_MS
#define SLOW_YIELDS_MAX 4
#define NO_YIELD_NS (50 * NS_PER_MS)

/* How long it works without a break before it lets apps on its core fill and empty their rings. */
#define YIELD_GAP_NS (100 * NS_PER_US)
/* After a slow yield, it works for this many times as long as that took. */
#define SLOW_YIELD_GAP_FACTOR 4

/* A look at the descriptors is a system call, so a loop that is awake spaces its looks out. */
#define LOOK_GAP_NS (20 * NS_PER_US)
/* The gap grows to this while no more than LOOK_GAP_NS passes without work. */
#define WORKING_LOOK_GAP_NS (100 * NS_PER_US)
#define BUSY_POLL_WORKING_LOOK_GAP_NS NS_PER_MS
/* With busy_poll, it is also at most this fraction of the time since a descriptor was ready. */
#define BUSY_POLL_BACKOFF_DIVISOR 8
#define BUSY_POLL_LOOK_GAP_MIN_NS (4 * NS_PER_US)

/* The pollers that have not had their turn after this long come first in the next. */
#define POLLERS_TURN_NS (50 * NS_PER_US)

/* A poller without work for this long is armed. */
#define POLLER_QUIET_NS NS_PER_MS
#define BUSY_POLL_POLLER_QUIET_NS (5 * NS_PER_S)

static void submit(struct host *host, enum job_lane lane, struct job *job)
{
	workers_submit(container_of(host, struct loop, host)->workers, lane, job);
}

static bool withdraw(struct host *host, enum job_lane lane, struct job *job)
{
	return workers_withdraw(container_of(host, struct loop, host)->workers, lane, job);
}

static void before_callback(struct host *host, bool descriptor_ready)
{
	struct loop *loop = container_of(host, struct loop, host);

	loop_update_time(loop);
	if (descriptor_ready)
		loop->ready_ns = host->now_ns;
}

/* Ending the sleep was all that it had to do. */
static void on_deadline(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	(void)context;
}

static struct event_base *events_new(void)
{
	struct event_config *config = event_config_new();
	struct event_base *events;

	if (!config)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
					      EVENT_BASE_FLAG_PRECISE_TIMER);
	events = event_base_new_with_config(config);
	event_config_free(config);
	return events;
}

int loop_init(struct loop *loop, struct log *log, const struct loop_ops *ops, void *context,
	      struct cause *cause)
{
	int err;

	*loop = (struct loop){ .host = { .events = events_new(),
					 .log = log,
					 .submit = submit,
					 .withdraw = withdraw,
					 .fault_in = pages_fault_in,
					 .before_callback = before_callback },
			       .ops = ops,
			       .context = context,
			       .linger_ns = LINGER_MIN_NS };
	list_init(&loop->host.pollers);
	sched_getaffinity(0, sizeof(loop->cpus), &loop->cpus);

	err = loop->host.events ? workers_new(&loop->host, &loop->workers) : -ENOMEM;
	if (err) {
		if (loop->host.events)
			event_base_free(loop->host.events);
		return cause_set(
			cause, err,
			"cannot start the event loop: %s; check the limits on open files, threads and memory",
			strerror(-err));
	}
	host_timer_init(&loop->deadline, &loop->host, on_deadline, NULL);
	loop_update_time(loop);
	return 0;
}

void loop_fini(struct loop *loop)
{
	if (!loop->workers)
		return;
	workers_drain(loop->workers);
	workers_free(loop->workers);
	event_base_free(loop->host.events);
	loop->workers = NULL;
}

int loop_pin(struct loop *loop, int cpu, struct cause *cause)
{
	cpu_set_t cpus = loop->cpus;

	if (cpu >= 0) {
		CPU_ZERO(&cpus);
		CPU_SET(cpu, &cpus);
	}
	if (sched_setaffinity(0, sizeof(cpus), &cpus) && cpu >= 0)
		return cause_set(cause, -errno,
				 "cannot run on CPU %d: %s; set cpu to one that the daemon may use",
				 cpu, strerror(errno));
	return 0;
}

void loop_update_time(struct loop *loop)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	loop->host.now_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
	loop->host.log->now_ns = loop->host.now_ns;
	loop->ops->set_time(loop->context, loop->host.now_ns);
}

static uint64_t loop_look_gap_ns(const struct loop *loop)
{
	uint64_t now_ns = loop->host.now_ns, backoff_ns;
	bool working = now_ns - loop->worked_ns < LOOK_GAP_NS;

	if (!loop->busy_poll)
		return working ? WORKING_LOOK_GAP_NS : LOOK_GAP_NS;

	/* Requests, accepts and handshakes come in runs, so one descriptor foretells the next. */
	backoff_ns = max_u64((now_ns - loop->ready_ns) / BUSY_POLL_BACKOFF_DIVISOR,
			     BUSY_POLL_LOOK_GAP_MIN_NS);
	return min_u64(backoff_ns, working ? BUSY_POLL_WORKING_LOOK_GAP_NS : LOOK_GAP_NS);
}

/* Runs the callbacks that are due, once each, and does not sleep. */
static void loop_look_if_due(struct loop *loop)
{
	if (loop->host.now_ns - loop->looked_ns < loop_look_gap_ns(loop))
		return;
	event_base_loop(loop->host.events, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	loop->looked_ns = loop->host.now_ns;
}

static bool poller_arm_and_remove(struct poller *poller)
{
	if (!poller->arm(poller))
		return false;
	list_remove(&poller->node);
	return true;
}

static bool loop_poll(struct loop *loop)
{
	uint64_t quiet_ns = loop->busy_poll ? BUSY_POLL_POLLER_QUIET_NS : POLLER_QUIET_NS;
	uint64_t now_ns = loop->host.now_ns;
	bool worked = false;

	list_for_each(node, &loop->host.pollers) {
		struct poller *poller = container_of(node, struct poller, node);

		/* One that refuses to be armed has found work. */
		if (poller->poll(poller) ||
		    (now_ns - poller->active_ns >= quiet_ns && !poller_arm_and_remove(poller))) {
			poller->active_ns = now_ns;
			worked = true;
		}
		if (node_next == &loop->host.pollers)
			break;
		loop_update_time(loop);
		if (loop->host.now_ns - now_ns >= POLLERS_TURN_NS) {
			list_append(node_next, &loop->host.pollers);
			break;
		}
	}
	return loop->ops->poll(loop->context) || worked;
}

/* The core goes last, because arming a poller may hand it work. */
static bool loop_arm(struct loop *loop)
{
	list_for_each(node, &loop->host.pollers)
		if (!poller_arm_and_remove(container_of(node, struct poller, node)))
			return false;
	return loop->ops->arm(loop->context) && list_empty(&loop->host.pollers);
}

static void loop_yield(struct loop *loop)
{
	uint64_t before_ns = loop->host.now_ns, yield_took_ns;

	sched_yield();
	loop_update_time(loop);
	yield_took_ns = loop->host.now_ns - before_ns;
	loop->yield_due_ns = loop->host.now_ns + (yield_took_ns < SLOW_YIELD_NS
							  ? YIELD_GAP_NS
							  : SLOW_YIELD_GAP_FACTOR * yield_took_ns);
	if (yield_took_ns >= YIELD_ALONE_NS)
		loop->yields_before_spinning = YIELDS_BEFORE_SPINNING;
	else if (loop->yields_before_spinning)
		loop->yields_before_spinning--;
	if (yield_took_ns < SLOW_YIELD_NS)
		loop->slow_yields = 0;
	else if (++loop->slow_yields >= SLOW_YIELDS_MAX)
		loop->no_yield_until_ns = loop->host.now_ns + NO_YIELD_NS;
}

static void loop_set_deadline(struct loop *loop, uint64_t deadline_ns)
{
	uint64_t left_ns = deadline_ns - min_u64(deadline_ns, loop->host.now_ns);
	uint64_t left_us = (left_ns + NS_PER_US - 1) / NS_PER_US;
	const struct timeval left = { .tv_sec = (time_t)(left_us / US_PER_S),
				      .tv_usec = (suseconds_t)(left_us % US_PER_S) };

	/* Without the timer it must not sleep at all. */
	if (event_add(&loop->deadline.event, &left))
		event_active(&loop->deadline.event, EV_TIMEOUT, 0);
}

/* Sleeps until callbacks are due or the deadline comes, and runs them. */
static void loop_sleep(struct loop *loop)
{
	uint64_t deadline_ns = loop->ops->deadline_ns(loop->context);

	if (deadline_ns != UINT64_MAX)
		loop_set_deadline(loop, deadline_ns);
	event_base_loop(loop->host.events, EVLOOP_ONCE);
	event_del(&loop->deadline.event);

	loop_update_time(loop);
	loop->looked_ns = loop->host.now_ns;
	loop->yield_due_ns = max_u64(loop->yield_due_ns, loop->host.now_ns + YIELD_GAP_NS);

	/* Linger for longer if that would have saved this sleep. */
	if (loop->host.now_ns - loop->worked_ns < LINGER_MAX_NS)
		loop->linger_ns = min_u64(loop->linger_ns * 2, LINGER_MAX_NS);
	else
		loop->linger_ns = max_u64(loop->linger_ns - loop->linger_ns / 4, LINGER_MIN_NS);
}

static void loop_note_work(struct loop *loop, uint64_t since_ns)
{
	loop_update_time(loop);
	if (loop->ops->worked)
		loop->ops->worked(loop->context, loop->host.now_ns - since_ns);
	if (!loop->busy_poll &&
	    loop->host.now_ns >= max_u64(loop->yield_due_ns, loop->no_yield_until_ns))
		loop_yield(loop);
	loop->worked_ns = loop->host.now_ns;
}

/* Lets time pass after a turn without work. Returns true once all is armed for a sleep. */
static bool loop_idle(struct loop *loop)
{
	uint64_t idle_ns = loop->host.now_ns - loop->worked_ns;

	if (loop->busy_poll || (idle_ns < SPIN_NS && !loop->yields_before_spinning))
		loop_update_time(loop);
	else if (idle_ns < loop->linger_ns && loop->host.now_ns >= loop->no_yield_until_ns)
		loop_yield(loop);
	else if (loop_arm(loop))
		return true;
	else
		loop_note_work(loop, loop->host.now_ns);
	return false;
}

void loop_run(struct loop *loop)
{
	bool armed = false;

	loop->leaving = false;
	loop_update_time(loop);
	while (!loop->leaving) {
		uint64_t start_ns;

		if (armed)
			loop_sleep(loop);
		else
			loop_look_if_due(loop);
		armed = false;
		start_ns = loop->host.now_ns;
		if (loop_poll(loop) || loop->leaving)
			loop_note_work(loop, start_ns);
		else
			armed = loop_idle(loop);
	}
}

void loop_leave(struct loop *loop)
{
	loop->leaving = true;
}

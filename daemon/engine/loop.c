#include "engine/loop.h"

#include <errno.h>
#include <time.h>

/* Longer than this, and a process that shares the core waits for nothing. */
#define SPIN_NS NS_PER_US
/* A yield that takes longer has run somebody else. Then there is no spinning for a few more. */
#define YIELD_ALONE_NS 1500
#define SHARED_YIELDS 8

#define LINGER_MIN_NS (60 * NS_PER_US)
#define LINGER_MAX_NS (480 * NS_PER_US)

/* Beside a process that never yields, each yield costs a time slice, and a sleep is quicker. */
#define SLOW_YIELD_NS NS_PER_MS
#define SLOW_YIELDS_MAX 4
#define CROWDED_NS (50 * NS_PER_MS)

/* How long it works without a break before it lets apps on its core fill and empty their rings. */
#define STINT_NS (100 * NS_PER_US)
/* After a slow yield, the next stint is this many times as long as that. */
#define SLOW_STINT_FACTOR 4

struct pace {
	uint64_t dispatch_ns;	   /* between looks at the descriptors, while there is work */
	uint64_t idle_ns;	   /* there has been none for this long: */
	uint64_t idle_dispatch_ns; /* then this holds instead */
	uint64_t quiet_ns;	   /* a poller without work for this long is armed */
};

static const struct pace *loop_pace(const struct loop *loop)
{
	static const struct pace shared = { 100 * NS_PER_US, 20 * NS_PER_US, 20 * NS_PER_US,
					    NS_PER_MS };
	static const struct pace dedicated = { NS_PER_MS, NS_PER_MS, 20 * NS_PER_US, 5 * NS_PER_S };

	return loop->busy_poll ? &dedicated : &shared;
}

static void submit(struct host *host, enum job_lane lane, struct job *job)
{
	workers_submit(container_of(host, struct loop, host)->workers, lane, job);
}

int loop_init(struct loop *loop, struct log *log, const struct loop_ops *ops, void *context,
	      struct cause *cause)
{
	int err;

	*loop = (struct loop){ .host = { .log = log, .submit = submit },
			       .ops = ops,
			       .context = context,
			       .linger_ns = LINGER_MIN_NS };
	list_init(&loop->host.pollers);
	sched_getaffinity(0, sizeof(loop->cpus), &loop->cpus);

	err = waiter_init(&loop->waiter);
	if (!err) {
		err = workers_new(loop->waiter.events, &loop->workers);
		if (err)
			waiter_fini(&loop->waiter);
	}
	if (err)
		return cause_set(
			cause, err,
			"cannot start the event loop: %s; check the limits on open files, threads and memory",
			strerror(-err));
	loop->host.events = loop->waiter.events;
	loop_update_time(loop);
	return 0;
}

void loop_fini(struct loop *loop)
{
	if (!loop->workers)
		return;
	workers_settle(loop->workers);
	workers_free(loop->workers);
	waiter_fini(&loop->waiter);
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

static void loop_dispatch_if_due(struct loop *loop)
{
	const struct pace *pace = loop_pace(loop);
	uint64_t now_ns = loop->host.now_ns;
	bool idle = now_ns - loop->worked_ns >= pace->idle_ns;

	if (now_ns - loop->dispatched_ns < (idle ? pace->idle_dispatch_ns : pace->dispatch_ns))
		return;
	loop->dispatched_ns = now_ns;
	waiter_dispatch(&loop->waiter);
}

static bool poller_retire(struct poller *poller)
{
	if (!poller->arm(poller))
		return false;
	list_remove(&poller->node);
	return true;
}

static bool loop_poll(struct loop *loop)
{
	uint64_t now_ns = loop->host.now_ns;
	bool worked = false;

	list_for_each(node, &loop->host.pollers) {
		struct poller *poller = container_of(node, struct poller, node);

		/* One that refuses to be armed has found work. */
		if (poller->poll(poller) ||
		    (now_ns - poller->active_ns >= loop_pace(loop)->quiet_ns &&
		     !poller_retire(poller))) {
			poller->active_ns = now_ns;
			worked = true;
		}
	}
	return loop->ops->poll(loop->context) || worked;
}

/* The core goes last, because arming a poller may hand it work. */
static bool loop_arm(struct loop *loop)
{
	list_for_each(node, &loop->host.pollers)
		if (!poller_retire(container_of(node, struct poller, node)))
			return false;
	return loop->ops->arm(loop->context) && list_empty(&loop->host.pollers);
}

static void loop_yield(struct loop *loop)
{
	uint64_t before_ns = loop->host.now_ns, away_ns;

	sched_yield();
	loop_update_time(loop);
	away_ns = loop->host.now_ns - before_ns;
	loop->stint_end_ns = loop->host.now_ns +
			     (away_ns < SLOW_YIELD_NS ? STINT_NS : SLOW_STINT_FACTOR * away_ns);
	if (away_ns >= YIELD_ALONE_NS)
		loop->shared_yields = SHARED_YIELDS;
	else if (loop->shared_yields)
		loop->shared_yields--;
	if (away_ns < SLOW_YIELD_NS)
		loop->slow_yields = 0;
	else if (++loop->slow_yields >= SLOW_YIELDS_MAX)
		loop->crowded_ns = loop->host.now_ns + CROWDED_NS;
}

static void loop_sleep(struct loop *loop)
{
	uint64_t deadline_ns = loop->ops->deadline_ns(loop->context);
	uint64_t now_ns = loop->host.now_ns;

	if (deadline_ns > now_ns)
		waiter_sleep(&loop->waiter,
			     deadline_ns == UINT64_MAX ? UINT64_MAX : deadline_ns - now_ns);
	loop_update_time(loop);
	loop->dispatched_ns = 0;
	loop->stint_end_ns = max_u64(loop->stint_end_ns, loop->host.now_ns + STINT_NS);

	/* Linger for longer if that would have saved this sleep. */
	if (loop->host.now_ns - loop->worked_ns < LINGER_MAX_NS)
		loop->linger_ns = min_u64(loop->linger_ns * 2, LINGER_MAX_NS);
	else
		loop->linger_ns = max_u64(loop->linger_ns - loop->linger_ns / 4, LINGER_MIN_NS);
}

static void loop_note_work(struct loop *loop)
{
	loop_update_time(loop);
	if (!loop->busy_poll && loop->host.now_ns >= max_u64(loop->stint_end_ns, loop->crowded_ns))
		loop_yield(loop);
	loop->worked_ns = loop->host.now_ns;
}

/* Lets time pass after a turn without work. */
static void loop_rest(struct loop *loop)
{
	uint64_t idle_ns = loop->host.now_ns - loop->worked_ns;

	if (loop->busy_poll || (idle_ns < SPIN_NS && !loop->shared_yields))
		loop_update_time(loop);
	else if (idle_ns < loop->linger_ns && loop->host.now_ns >= loop->crowded_ns)
		loop_yield(loop);
	else if (loop_arm(loop))
		loop_sleep(loop);
	else
		loop_note_work(loop);
}

void loop_run(struct loop *loop)
{
	loop->leaving = false;
	loop_update_time(loop);
	while (!loop->leaving) {
		loop_dispatch_if_due(loop);
		if (loop_poll(loop) || loop->leaving)
			loop_note_work(loop);
		else
			loop_rest(loop);
	}
}

void loop_leave(struct loop *loop)
{
	loop->leaving = true;
}

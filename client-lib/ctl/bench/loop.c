#include "ctl/bench/loop.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>

#include "ctl/bench/pacer.h"

#define EVENTS_MAX 64
#define NS_PER_MS 1000000LL
/* A sleep ends late, and that would count as latency. So it ends this much early. */
#define WAKE_EARLY_NS 150000
#define SLEEP_MIN_NS 100000

struct loop {
	struct watcher watcher; /* of the control channel */
	struct rank *rank;
	struct rp_channel *control;
	struct pacer pacer;
	int64_t progress_ns, done_ns; /* when the next is due; 0 until it is done */
	bool stopped;
};

static int control_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	(void)rank;
	(void)events;
	((struct loop *)watcher)->stopped = true;
	return 0;
}

static int send_message(struct loop *loop, enum message_kind kind)
{
	int err = protocol_send(loop->control, kind,
				json_pack("{sI}", "operations", (json_int_t)loop->rank->finished));

	return err ? rank_fail(loop->rank, "lost the director: %s", protocol_cause(err)) : 0;
}

static int report(struct loop *loop, int64_t now_ns)
{
	if (!loop->done_ns && pacer_is_done(&loop->pacer)) {
		loop->done_ns = now_ns;
		return send_message(loop, MESSAGE_DONE);
	}
	if (now_ns < loop->progress_ns)
		return 0;
	loop->progress_ns = now_ns + PROGRESS_INTERVAL_MS * NS_PER_MS;
	return send_message(loop, MESSAGE_PROGRESS);
}

/* Waits for events until @due_ns at the latest, which rp_poll() alone is too coarse for. */
static int poll_until(struct rp_client *client, struct rp_event *events, int64_t due_ns,
		      int64_t now_ns)
{
	int64_t sleep_ns = due_ns - now_ns - WAKE_EARLY_NS;
	int count;

	if (sleep_ns >= PROGRESS_INTERVAL_MS * NS_PER_MS)
		return rp_poll(client, events, EVENTS_MAX, PROGRESS_INTERVAL_MS);
	/* It can overrun its time-out by up to a millisecond. */
	if (sleep_ns >= 2 * NS_PER_MS)
		return rp_poll(client, events, EVENTS_MAX, (int)(sleep_ns / NS_PER_MS) - 1);
	count = rp_poll(client, events, EVENTS_MAX, 0);
	if (count != -EAGAIN || due_ns <= now_ns)
		return count;
	if (sleep_ns >= SLEEP_MIN_NS)
		ppoll(&(struct pollfd){ .fd = rp_fd(client), .events = POLLIN }, 1,
		      &(struct timespec){ .tv_nsec = sleep_ns }, NULL);
	else
		sched_yield();
	return count;
}

static int loop_turn(struct loop *loop)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), due_ns;
	struct rp_event events[EVENTS_MAX];
	struct rank *rank = loop->rank;
	int count;

	if (pacer_step(&loop->pacer, now_ns) || report(loop, now_ns))
		return -1;
	due_ns = pacer_next_ns(&loop->pacer);
	if (due_ns > now_ns && due_ns != PACER_NEVER)
		now_ns = clock_ns(CLOCK_MONOTONIC);
	count = poll_until(rank->client, events, due_ns, now_ns);
	if (count < 0 && count != -EAGAIN && count != -ETIMEDOUT && count != -EINTR)
		return rank_fail_to(rank, "poll");
	for (int i = 0; i < count; i++) {
		struct watcher *watcher = events[i].context;

		if (watcher->ready(rank, watcher, events[i].events))
			return -1;
	}
	return 0;
}

static json_t *pack_result(const struct loop *loop, json_t *cpu)
{
	const struct rank *rank = loop->rank;
	json_t *result =
		json_pack("{sIsIsIsIsIsoso}", "operations", (json_int_t)rank->finished, "unsent",
			  (json_int_t)loop->pacer.unsent, "arrived", (json_int_t)rank->arrived,
			  "verified", (json_int_t)rank->verified, "elapsed_ns",
			  (json_int_t)(loop->done_ns - loop->pacer.start_ns), "cpu", cpu, "latency",
			  histogram_pack(&rank->latency));

	if (!result)
		rank_fail(loop->rank, "out of memory");
	return result;
}

json_t *loop_run(struct rank *rank, struct rp_channel *control, struct cpu_meter *meter)
{
	struct loop loop = { .watcher = { control_ready }, .rank = rank, .control = control };
	int err = rp_watch(control, RP_IN, &loop) ? rank_fail_to(rank, "watch a channel") : 0;

	cpu_meter_start(meter);
	pacer_init(&loop.pacer, rank, clock_ns(CLOCK_MONOTONIC));
	loop.progress_ns = loop.pacer.start_ns + PROGRESS_INTERVAL_MS * NS_PER_MS;
	while (!err && !loop.stopped)
		err = loop_turn(&loop);
	rp_watch(control, 0, NULL);
	return err ? NULL : pack_result(&loop, cpu_meter_read(meter));
}

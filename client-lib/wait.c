#include "wait.h"

#include "error.h"
#include "ring/end.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Some hundreds of requests. */
#define LONG_QUEUE_BYTES (64U << 10)
#define SPINS_MAX 1024U
#define LOOKS_PER_CLOCK 32U
#define YIELD_FOR_NS 200000
/* A yield that takes longer than this has run somebody else. */
#define YIELD_ALONE_NS 1500
/* In a bell, the bits from here on mean nothing to whoever rings it. */
#define STAMP_SHIFT 8
/* With so many, the time to a stall is more than a day. */
#define SETBACKS_MAX 17U
/* A record of a stall is its time, with the retries that the next call has in the low bits. */
#define RETRIES_MASK UINT64_C(3)
#define RETRIES_MAX 2U
#define SIGNAL_CHECK_INTERVAL_NS RP_NS_PER_MS

int rp_slice_ms(uint64_t deadline_ns)
{
	int remaining_ms = rp_remaining_ms(deadline_ns);

	return remaining_ms < 0 || remaining_ms > RP_SLICE_MS ? RP_SLICE_MS : remaining_ms;
}

int rp_futex_wait(_Atomic uint32_t *word, uint32_t value, int timeout_ms)
{
	/* With a time-out, a handler interrupts it even under SA_RESTART. */
	struct timespec timeout = { .tv_sec = timeout_ms / 1000,
				    .tv_nsec = timeout_ms % 1000 * (long)RP_NS_PER_MS };

	if (!syscall(SYS_futex, word, FUTEX_WAIT, value, &timeout, NULL, 0))
		return 0;
	return errno == EINTR || errno == ETIMEDOUT ? -errno : 0;
}

void rp_futex_wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void rp_bell_wake(_Atomic uint32_t *bell)
{
	atomic_fetch_and(bell, ~(uint32_t)RP_BELL_FUTEX);
	rp_futex_wake(bell);
}

static uint32_t spin_budget(const struct rp_waiter *waiter)
{
	return waiter->spins ? atomic_load_explicit(waiter->spins, memory_order_relaxed) : 0;
}

/*
 * Spinning is harmless on a core that nobody else wants, and a yield shows whether this is one. The
 * kernel lets many a yield return at once although others wait, so trust is earned slowly.
 */
static void yield(struct rp_waiter *waiter)
{
	uint32_t spins = spin_budget(waiter);

	sched_yield();
	if (!waiter->spins)
		return;
	if (rp_clock_ns(CLOCK_MONOTONIC) - waiter->now_ns < YIELD_ALONE_NS)
		spins = rp_min(spins + 1, SPINS_MAX);
	else
		spins /= 4;
	atomic_store_explicit(waiter->spins, spins, memory_order_relaxed);
}

/* Returns @otherwise while the daemon is there. */
static int check_daemon(struct rp_waiter *waiter, int otherwise)
{
	if (!rp_client_check(waiter->client))
		return otherwise;
	if (waiter->saw_daemon_gone)
		return -ENOTCONN;
	waiter->saw_daemon_gone = true;
	return 0;
}

static bool expired(struct rp_waiter *waiter)
{
	waiter->now_ns = rp_clock_ns(CLOCK_MONOTONIC);
	if (!waiter->deadline_ns)
		waiter->deadline_ns = rp_deadline_ns(waiter->timeout_ms);
	return waiter->now_ns >= waiter->deadline_ns;
}

static void hold_signals(struct rp_progress *progress)
{
	/* The kernel ends a process that has blocked the signal for its own fault. */
	static const int faults[] = { SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
	sigset_t held;

	sigfillset(&held);
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		sigdelset(&held, faults[i]);
	progress->holding = !pthread_sigmask(SIG_BLOCK, &held, &progress->app_mask);
}

static void release_signals(struct rp_progress *progress)
{
	if (progress->holding)
		pthread_sigmask(SIG_SETMASK, &progress->app_mask, NULL);
	progress->holding = false;
}

/* Runs the handlers of the signals that are held. Returns whether there were any. */
static bool run_handlers(const struct rp_progress *progress)
{
	return ppoll(NULL, 0, &(struct timespec){ 0 }, &progress->app_mask) < 0 && errno == EINTR;
}

static void note_signal(struct rp_progress *progress)
{
	progress->signals++;
	release_signals(progress);
}

void rp_progress_check_signals(struct rp_progress *progress, uint64_t now_ns)
{
	if (!progress->holds_signals || progress->signals || now_ns < progress->next_check_ns)
		return;
	progress->next_check_ns = now_ns + SIGNAL_CHECK_INTERVAL_NS;
	if (!progress->holding)
		hold_signals(progress);
	else if (run_handlers(progress))
		note_signal(progress);
}

void rp_progress_end(struct rp_progress *progress, int err)
{
	uint32_t setbacks = atomic_load_explicit(progress->setbacks, memory_order_relaxed);

	release_signals(progress);
	if (err == -EINTR)
		setbacks = rp_min(setbacks + 1, SETBACKS_MAX);
	else if (!err && !progress->paused)
		setbacks = 0;
	atomic_store_explicit(progress->setbacks, setbacks, memory_order_relaxed);
}

void rp_progress_recall(struct rp_progress *progress, struct rp_client *client, const char *address)
{
	uint32_t hash = 0;
	uint64_t record;

	for (; *address; address++)
		hash = hash * 31 + (unsigned char)*address;
	progress->last_stall = &client->stalls[hash % RP_STALL_RECORDS];
	record = atomic_load_explicit(progress->last_stall, memory_order_relaxed);
	if (record && rp_clock_ns(CLOCK_MONOTONIC) < record + RP_STALL_MS * RP_NS_PER_MS)
		progress->retries = record & RETRIES_MASK;
}

static void record_stall(const struct rp_progress *progress, uint64_t now_ns)
{
	if (progress->last_stall)
		atomic_store_explicit(progress->last_stall,
				      (now_ns & ~RETRIES_MASK) |
					      rp_min(progress->retries + 1, RETRIES_MAX),
				      memory_order_relaxed);
}

/* When a signal that was noted ends the call, unless that gets on. */
static uint64_t stall_ns(const struct rp_progress *progress)
{
	uint32_t setbacks;

	if (!progress || !progress->signals)
		return RP_NEVER;
	setbacks = progress->setbacks ? atomic_load(progress->setbacks) : 0;
	if (progress->signals > 1)
		setbacks = rp_max(setbacks, progress->retries);
	return progress->still_since_ns + (RP_STALL_MS * RP_NS_PER_MS << setbacks);
}

static bool has_stalled(struct rp_progress *progress, uint64_t now_ns)
{
	if (!progress->still_since_ns)
		progress->still_since_ns = now_ns;
	rp_progress_check_signals(progress, now_ns);
	progress->paused |= now_ns - progress->still_since_ns >= RP_STALL_MS * RP_NS_PER_MS;
	return now_ns >= stall_ns(progress);
}

/* One more look comes first, since this thread may have had no processor since the last. */
static int give_up_if_still_stalled(struct rp_progress *progress, uint64_t now_ns)
{
	if (progress->stalled) {
		record_stall(progress, now_ns);
		return -EINTR;
	}
	progress->stalled = true;
	return 0;
}

int rp_waiter_signalled(struct rp_waiter *waiter)
{
	if (waiter->uninterruptible)
		return 0;
	if (!waiter->progress)
		return -EINTR;
	note_signal(waiter->progress);
	return 0;
}

uint64_t rp_waiter_wake_ns(const struct rp_waiter *waiter)
{
	return rp_min(waiter->deadline_ns, stall_ns(waiter->progress));
}

/* The daemon holds back requests while answers lie uncollected, and any wait may depend on one. */
static bool collect_answers(struct rp_client *client)
{
	if (!rp_completions_waiting(client))
		return false;
	rp_operations_collect(client);
	return true;
}

int rp_waiter_stay_awake(struct rp_waiter *waiter, bool *sleep)
{
	bool spin;

	*sleep = false;
	if (!waiter->timeout_ms) {
		collect_answers(waiter->client);
		return check_daemon(waiter, -EAGAIN);
	}

	spin = waiter->client->busy_poll ||
	       (!waiter->yield_until_ns && waiter->spun++ < spin_budget(waiter));
	if (spin && ++waiter->looks % LOOKS_PER_CLOCK) {
		rp_cpu_relax();
		return 0;
	}
	if (expired(waiter))
		return check_daemon(waiter, -ETIMEDOUT);
	if (waiter->progress && has_stalled(waiter->progress, waiter->now_ns))
		return check_daemon(waiter,
				    give_up_if_still_stalled(waiter->progress, waiter->now_ns));
	if (rp_client_status(waiter->client) || collect_answers(waiter->client) || spin)
		return check_daemon(waiter, 0);

	if (!waiter->yield_until_ns)
		waiter->yield_until_ns = waiter->now_ns + YIELD_FOR_NS;
	if (waiter->now_ns < waiter->yield_until_ns)
		yield(waiter);
	else
		*sleep = true;
	return 0;
}

void rp_waiter_progress(struct rp_waiter *waiter)
{
	waiter->spun = 0;
	waiter->yield_until_ns = 0;
	waiter->armed = NULL;
	waiter->idle = false;
	/* Progress may have taken long, so the next wait reads the clock. */
	waiter->looks = LOOKS_PER_CLOCK - 1;
}

/*
 * Several threads may wait at one of the daemon's bells. Whichever sets it leaves a new stamp, or
 * another that has yet to sleep would take it for a bell that has not been rung.
 */
static void arm(struct rp_waiter *waiter, _Atomic uint32_t *bell, bool local)
{
	static _Atomic uint32_t stamps;
	uint32_t value = atomic_load(bell), set = value | RP_BELL_FUTEX;

	if (!local && set != value)
		set = set % (1U << STAMP_SHIFT) | atomic_fetch_add(&stamps, 1) << STAMP_SHIFT;
	waiter->armed = atomic_compare_exchange_strong(bell, &value, set) ? bell : NULL;
	waiter->armed_value = set;
	rp_client_barrier(waiter->client, local);
}

/*
 * A futex that is woken does not tell of a signal that came too. So a call that is moving keeps
 * signals held, and sleeps briefly; unless the kernel would give them to another thread meanwhile.
 */
static int sleep_at_bell(struct rp_waiter *waiter, int slice_ms)
{
	struct rp_progress *progress = waiter->progress;
	int err;

	if (!progress || !progress->holding)
		return rp_futex_wait(waiter->armed, waiter->armed_value, slice_ms);
	if (!rp_may_have_threads() &&
	    waiter->now_ns - progress->still_since_ns < RP_SLICE_MS * RP_NS_PER_MS)
		return rp_futex_wait(waiter->armed, waiter->armed_value,
				     (int)rp_min(slice_ms, RP_BRIEF_SLICE_MS));
	if (run_handlers(progress))
		return -EINTR;
	release_signals(progress);
	err = rp_futex_wait(waiter->armed, waiter->armed_value, slice_ms);
	hold_signals(progress);
	return err;
}

int rp_waiter_wait(struct rp_waiter *waiter, _Atomic uint32_t *bell, bool local)
{
	bool sleep;
	int err = rp_waiter_stay_awake(waiter, &sleep), slice_ms;

	if (!sleep)
		return err;
	if (waiter->armed != bell || atomic_load(bell) != waiter->armed_value) {
		arm(waiter, bell, local);
		return 0;
	}
	slice_ms = rp_slice_ms(rp_waiter_wake_ns(waiter));
	/* Their answers may have to be collected, and do not ring any other bell. */
	if (slice_ms > RP_BRIEF_SLICE_MS && bell != &waiter->client->control->completions.bell &&
	    rp_submissions_waiting(waiter->client))
		slice_ms = RP_BRIEF_SLICE_MS;
	err = sleep_at_bell(waiter, slice_ms);
	/* Under a timer no slice ever runs out, so this has to look for the daemon too. */
	if (err == -EINTR)
		return check_daemon(waiter, rp_waiter_signalled(waiter));
	waiter->idle = err == -ETIMEDOUT;
	if (!waiter->idle)
		waiter->armed = NULL;
	return check_daemon(waiter, 0);
}

struct rp_time_limit rp_time_limit(int timeout_ms, int grace_ms)
{
	int allowed_ms = timeout_ms ? timeout_ms : grace_ms;

	return (struct rp_time_limit){ .deadline_ns = allowed_ms ? rp_deadline_ns(allowed_ms) : 0,
				       .interruptible = timeout_ms != 0,
				       .expiry = timeout_ms ? -ETIMEDOUT : -EAGAIN };
}

struct rp_time_limit rp_time_limit_with(struct rp_progress *progress, int timeout_ms, int grace_ms)
{
	struct rp_time_limit limit = rp_time_limit(timeout_ms, grace_ms);

	limit.progress = progress;
	return limit;
}

struct rp_time_limit rp_daemon_limit(const struct rp_client *client)
{
	return (struct rp_time_limit){ .deadline_ns = rp_deadline_ns(client->daemon_timeout_ms),
				       .expiry = -ETIMEDOUT };
}

void rp_time_limit_shorten(struct rp_time_limit limit, int *timeout_ms)
{
	if (*timeout_ms > 0 && !(*timeout_ms = rp_remaining_ms(limit.deadline_ns)))
		*timeout_ms = 1;
}

int rp_waiter_wait_within(struct rp_waiter *waiter, _Atomic uint32_t *bell,
			  struct rp_time_limit limit)
{
	int err;

	waiter->timeout_ms = limit.deadline_ns ? -1 : 0;
	waiter->deadline_ns = limit.deadline_ns;
	waiter->uninterruptible = !limit.interruptible;
	waiter->progress = limit.progress;
	err = rp_waiter_wait(waiter, bell, false);
	return err == -ETIMEDOUT ? limit.expiry : err;
}

int rp_operation_await(struct rp_client *client, struct rp_operation *operation,
		       struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = client };
	int err = 0;

	while (!err && rp_operation_result(client, operation) == -EINPROGRESS)
		err = rp_waiter_wait_within(&waiter, &client->control->completions.bell, limit);
	if (!err || rp_operation_result(client, operation) != -EINPROGRESS)
		return 0;
	return rp_operation_report_wait(err, limit);
}

int rp_backlog_await(struct rp_client *client, struct rp_time_limit limit)
{
	struct rp_waiter waiter = { .client = client };
	_Atomic uint32_t silent_bell = 0;
	struct rp_queue *queue;
	uint64_t tail, head;
	int err = 0;

	if (!limit.deadline_ns || rp_client_status(client))
		return 0;
	queue = &client->control->submissions;
	tail = atomic_load(&queue->tail);
	head = atomic_load(&queue->head);
	if (rp_likely(head - tail < LONG_QUEUE_BYTES))
		return 0;
	while (!err && (tail = atomic_load(&queue->tail)) < head) {
		if (limit.progress)
			rp_progress_note(limit.progress, tail);
		err = rp_waiter_wait_within(&waiter, &silent_bell, limit);
	}
	return rp_operation_report_wait(err, limit);
}

int rp_operation_report_wait(int err, struct rp_time_limit limit)
{
	if (err == limit.expiry && limit.deadline_ns)
		return rp_fail_with(
			err,
			"ringpostd has not answered in time; try again, and check that it is running");
	return rp_fail(err);
}

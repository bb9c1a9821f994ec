/*
 * Waiting for a word of shared memory to change: spin, then yield, then sleep.
 *
 *	while ((err = look()) == -EAGAIN && !(err = rp_waiter_wait(&waiter, bell, local)))
 *		;
 *
 * What a signal does to a wait is decided here, by what the call would lose if it returned:
 *
 *	nothing		it gives -EINTR at once. This is the default.
 *	its progress	the waiter has a struct rp_progress. It notes the signal, and gives -EINTR
 *			once the call has stalled.
 *	no say in it	the waiter is uninterruptible, as in a call that has no time-out.
 */
#ifndef RP_WAIT_H
#define RP_WAIT_H

#include "clock.h"
#include "operation.h"

#include <signal.h>

/* No sleep is longer, so that a daemon that has vanished is noticed. */
#define RP_SLICE_MS 250
/* For news that rings no bell, such as that the daemon has taken a request. */
#define RP_BRIEF_SLICE_MS 5

/* A call has stalled when it has made no progress for this long. */
#define RP_STALL_MS 1000

/* How one call is getting on, through all its waits. Starts zeroed, but for two fields. */
struct rp_progress {
	/*
	 * Optional, and kept from call to call: how many calls have lost their progress to a
	 * signal. Each doubles the time to a stall, so a retry gets past steps that are further
	 * apart.
	 */
	_Atomic uint32_t *setbacks;
	/*
	 * The call is awake for much of its time, and a handler that ran then would go unnoticed.
	 * So it blocks signals, and lets them in where it can tell, until the first has come.
	 */
	bool holds_signals;

	uint64_t mark;
	uint64_t still_since_ns; /* the first wait since @mark changed, or 0 */
	uint32_t signals;
	_Atomic uint64_t *last_stall; /* see rp_progress_recall(); or NULL */
	uint32_t retries;
	bool stalled; /* unless one more look finds progress */
	bool paused;  /* it has stood still for RP_STALL_MS at some point */

	bool holding;
	uint64_t next_check_ns;
	sigset_t app_mask;
};

/* Call after each look, with any number that changes whenever the call gets on. */
static inline void rp_progress_note(struct rp_progress *progress, uint64_t mark)
{
	if (mark == progress->mark)
		return;
	progress->mark = mark;
	progress->still_since_ns = 0;
	progress->stalled = false;
}

/*
 * For a call that asks @address, and has no handle to keep setbacks in. If it follows one that has
 * just stalled there, and signals keep coming, it waits for twice as long, up to a bound. So a
 * retry gets an answer that is slow, and a lone signal is as prompt as ever.
 */
void rp_progress_recall(struct rp_progress *progress, struct rp_client *client,
			const char *address);

/* For a call that holds signals, and may go on for long without a wait. */
void rp_progress_check_signals(struct rp_progress *progress, uint64_t now_ns);

/* For a call that had got somewhere, and ends with @err: updates its setbacks, and lets signals in.
 */
void rp_progress_end(struct rp_progress *progress, int err);

/* Set the first five, and zero the rest; or set @deadline_ns too, if time is running already. */
struct rp_waiter {
	struct rp_client *client;
	_Atomic uint32_t *spins; /* how long spinning pays here; kept from wait to wait; or NULL */
	int timeout_ms;
	bool uninterruptible;
	struct rp_progress *progress; /* NULL while the call has nothing to lose */

	uint32_t looks, spun;
	uint64_t now_ns, deadline_ns, yield_until_ns;
	_Atomic uint32_t *armed; /* the bell that was set before the last look */
	uint32_t armed_value;	 /* and what it held then */
	bool saw_daemon_gone;
	bool idle; /* a whole slice has passed in silence */
};

/*
 * Call after each look that found nothing. Returns 0 to look again, else -EAGAIN, -ETIMEDOUT,
 * -EINTR or -ENOTCONN; the last only after one more look. @local: an app may ring @bell.
 */
int rp_waiter_wait(struct rp_waiter *waiter, _Atomic uint32_t *bell, bool local);

/* For a waiter that sleeps in its own way: as above, but sets *@sleep once it is time to. */
int rp_waiter_stay_awake(struct rp_waiter *waiter, bool *sleep);

/* When such a waiter has to wake, at the latest. */
uint64_t rp_waiter_wake_ns(const struct rp_waiter *waiter);

/* A signal has interrupted its sleep. Returns -EINTR, or 0 to look again. */
int rp_waiter_signalled(struct rp_waiter *waiter);

/* The last look found something, if not enough: start again with spinning. */
void rp_waiter_progress(struct rp_waiter *waiter);

/* How long a call may wait for the daemon, in all its steps together. */
struct rp_time_limit {
	uint64_t deadline_ns; /* 0 if it may not wait at all */
	bool interruptible;
	int expiry; /* the result when the deadline passes: -ETIMEDOUT or -EAGAIN */
	struct rp_progress *progress; /* as in struct rp_waiter */
};

#define RP_NO_WAIT ((struct rp_time_limit){ .expiry = -EAGAIN })
#define RP_NO_LIMIT ((struct rp_time_limit){ .deadline_ns = RP_NEVER, .expiry = -EAGAIN })

/* For a call that has no time-out, and needs an answer from the daemon. */
struct rp_time_limit rp_daemon_limit(const struct rp_client *client);

/* For the public @timeout_ms. With 0, a daemon that works gets @grace_ms to answer. */
struct rp_time_limit rp_time_limit(int timeout_ms, int grace_ms);

/* The same, for a call that a retry would start from nothing. */
struct rp_time_limit rp_time_limit_with(struct rp_progress *progress, int timeout_ms, int grace_ms);

/* Sets a positive *@timeout_ms to what is left of @limit; but not to 0, which means another thing.
 */
void rp_time_limit_shorten(struct rp_time_limit limit, int *timeout_ms);

/* As rp_waiter_wait(), for a bell that the daemon rings. The waiter's own time-out is unused. */
int rp_waiter_wait_within(struct rp_waiter *waiter, _Atomic uint32_t *bell,
			  struct rp_time_limit limit);

/* Returns 0 once it has a result; or limit.expiry, -EINTR or -ENOTCONN, with its text. */
int rp_operation_await(struct rp_client *client, struct rp_operation *operation,
		       struct rp_time_limit limit);

/*
 * Starts a call that waits for the daemon anyway: lets that work off a long queue first, which may
 * hold all the room for requests, and all the slots. Returns 0, or an error with its text.
 */
int rp_backlog_await(struct rp_client *client, struct rp_time_limit limit);

/* Gives its text to the error @err of such a wait. */
int rp_operation_report_wait(int err, struct rp_time_limit limit);

/* How long the next sleep may be; 0 if @deadline_ns has passed. */
int rp_slice_ms(uint64_t deadline_ns);

/* Returns 0, -ETIMEDOUT or -EINTR. */
int rp_futex_wait(_Atomic uint32_t *word, uint32_t value, int timeout_ms);
void rp_futex_wake(_Atomic uint32_t *word);

/* Wakes the threads that sleep on @bell, for news that this process has stored. */
void rp_bell_wake(_Atomic uint32_t *bell);

static inline void rp_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb" ::: "memory");
#else
	atomic_signal_fence(memory_order_seq_cst);
#endif
}

#endif

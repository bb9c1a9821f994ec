/* One admin request and its answer, apart from the connection that carries them. */
#ifndef CONTROL_ADMIN_CALL_H
#define CONTROL_ADMIN_CALL_H

#include <jansson.h>
#include <sys/time.h>
#include <time.h>

#include "control/admin_setup.h"
#include "internal/admin.h"

#define ADMIN_PAUSE_PER_WORK 3

/* A command returns 0 and sets @answer, or a negative errno and sets @cause. */
struct admin_call {
	const struct admin_setup *setup;
	uint64_t started_ns; /* of this daemon */
	uint32_t uid;
	bool privileged;
	struct rp_admin_request request;

	json_t *answer; /* owned; NULL after a success means that memory ran out */
	uint64_t next;
	struct cause cause;
};

/* Finer than host->now_ns, which stands still within a turn of the loop. */
static inline uint64_t admin_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/*
 * When reports may go on, after one that began at @start_ns of CLOCK_THREAD_CPUTIME_ID. That is
 * processor time, so that being stopped or preempted earns no pause.
 */
static inline uint64_t admin_resume_ns(uint64_t start_ns)
{
	return admin_clock_ns(CLOCK_MONOTONIC) +
	       ADMIN_PAUSE_PER_WORK * (admin_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

static inline struct timeval admin_time_until(uint64_t then_ns)
{
	uint64_t now_ns = admin_clock_ns(CLOCK_MONOTONIC);
	uint64_t left_ns = max_u64(then_ns, now_ns) - now_ns;

	return (struct timeval){ (time_t)(left_ns / NS_PER_S),
				 (suseconds_t)(left_ns % NS_PER_S / NS_PER_US) };
}

static inline bool admin_may_see(const struct admin_call *call, uint32_t uid)
{
	return call->privileged || uid == call->uid;
}

#endif

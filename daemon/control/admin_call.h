/* One admin request and its answer, apart from the connection that carries them. */
#ifndef CONTROL_ADMIN_CALL_H
#define CONTROL_ADMIN_CALL_H

#include <jansson.h>
#include <sys/time.h>
#include <time.h>

#include "control/admin_setup.h"
#include "internal/admin.h"

#define ADMIN_PAUSE_PER_WORK 3
/* Until they have done this much, pieces follow each other at one for each turn of the loop. */
#define ADMIN_WORK_PER_PAUSE_NS NS_PER_MS

/*
 * A command returns 0 and sets @answer, or a negative errno and sets @cause. One whose answer takes
 * long writes it into @page instead, and returns -EINPROGRESS to be called again in a later turn.
 */
struct admin_call {
	const struct admin_setup *setup;
	uint64_t started_ns; /* of this daemon */
	uint32_t uid;
	bool privileged;
	struct rp_admin_request request;

	json_t *answer; /* owned; NULL after a success means that memory ran out */
	char *page;	/* RP_ADMIN_JSON_MAX_BYTES of room */
	size_t page_bytes;
	uint64_t next;	  /* the key of the last item in it; in the end, 0 if no other follows */
	bool has_heading; /* the family of metrics that @next lies in */
	struct cause cause;
};

/* Finer than host->now_ns, which stands still within a turn of the loop. */
static inline uint64_t admin_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* Keeps reports to their share of the loop. */
struct admin_pace {
	uint64_t worked_ns; /* since the last pause */
	uint64_t resume_ns; /* when they may go on */
};

/*
 * Counts a piece that began at @start_ns of CLOCK_THREAD_CPUTIME_ID. That is processor time, so
 * that being stopped or preempted earns no pause.
 */
static inline void admin_pace_count(struct admin_pace *pace, uint64_t start_ns)
{
	pace->worked_ns += admin_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	if (pace->worked_ns < ADMIN_WORK_PER_PAUSE_NS)
		return;
	pace->resume_ns = admin_clock_ns(CLOCK_MONOTONIC) + ADMIN_PAUSE_PER_WORK * pace->worked_ns;
	pace->worked_ns = 0;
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

/*
 * rp_poll(). A watched handle is hot or cold. Hot ones are in a list, and each poll looks at them
 * in turn, so that their senders need tell nobody. A cold one is not ready and has its bells set to
 * RP_BELL_MARK: it costs nothing until its slot appears in the events bitmap.
 */
#ifndef RP_POLLER_H
#define RP_POLLER_H

#include "handle.h"

#include <pthread.h>

/* Cooling may cost a barrier on every core, so it is done for many handles at a time. */
#define RP_MISSES_PER_COOLING 1024

/* A handle cools after this many looks in vain; sooner if it is one of a crowd. */
static inline uint32_t rp_idle_looks(uint32_t hot_count)
{
	const uint32_t crowd = 16, in_a_crowd = 32, among_few = 4096;

	return hot_count > crowd ? in_a_crowd : among_few;
}

/* A thread that sleeps outside rp_poll(), until one of its handles is marked. */
struct rp_dozer {
	_Atomic uint32_t nudges; /* a futex, while it is not the first */
	bool roused, polling;
	TAILQ_ENTRY(rp_dozer) node;
};

struct rp_poller {
	pthread_mutex_t lock;
	TAILQ_HEAD(, rp_handle) hot;
	uint32_t hot_count;
	uint32_t misses; /* looks in vain since the last cooling */
	uint32_t sleepers;
	struct rp_bitmap_cursor cursor;
	_Atomic uint32_t spins;

	/* Made on first use. */
	int kick_fd;	/* an eventfd, for news from this process's own threads */
	int epoll_fd;	/* holds that, the wake socket, and the control socket for its hang-up */
	bool exported;	/* the app has it from rp_fd() */
	bool unsettled; /* it was drained, and later news might not make it readable */

	/* Made by rp_poller_extend(). */
	int alarm_fd; /* a timerfd in @epoll_fd, set to @alarm_ns */
	int doze_fd;  /* an eventfd for the first dozer, which listens to the daemon for them all */
	uint64_t alarm_ns; /* no alarm is earlier; 0 if there is none */
	LIST_HEAD(, rp_handle) alarms;
	TAILQ_HEAD(, rp_dozer) dozers;
	_Atomic bool dozing;
};

void rp_poller_init(struct rp_poller *poller);

int rp_poller_watch(struct rp_handle *handle, uint32_t events, void *context);

/* Takes the handle off the client's list. No poll looks at it after this. */
void rp_poller_forget(struct rp_handle *handle);

/* Something that this process did may have made one of @events hold. Takes no lock. */
void rp_poller_touch(struct rp_handle *handle, uint32_t events);

/* Readies the poller for alarms and dozers. Returns 0, or an error with its text. */
int rp_poller_extend(struct rp_client *client);

/* For the rest, hold the poller's lock. */

/* From ops->arm: has the handle looked at again once CLOCK_MONOTONIC reaches @deadline_ns. */
void rp_poller_alarm(struct rp_handle *handle, uint64_t deadline_ns);

/* Takes the marks, which heats watched handles and stirs the owners of parts. */
void rp_poller_collect(struct rp_client *client);

/*
 * Sleeps without the lock until rp_poller_rouse() or the deadline, or less; it may collect first.
 * Returns 0 or -EINTR.
 */
int rp_poller_doze(struct rp_client *client, struct rp_dozer *dozer, uint64_t deadline_ns);
void rp_poller_rouse(struct rp_poller *poller, struct rp_dozer *dozer);

#endif

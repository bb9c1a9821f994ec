/*
 * A client's one poller. It takes the marks that the daemon and other threads leave in the events
 * bitmap, hands each to the set that its handle is in, and lets threads sleep on a set.
 *
 * The root set holds what the app watches, and rp_poll() runs it. A caller or a server is a nested
 * set. Of the threads that sleep, the first listens to the daemon for them all. An event loop that
 * sleeps on rp_fd() listens for itself, so whoever takes a wake-up from it passes that on.
 */
#ifndef RP_POLL_POLLER_H
#define RP_POLL_POLLER_H

#include "deadlines.h"
#include "poll/set.h"
#include "wait.h"

#include <pthread.h>

#define RP_ALL_EVENTS (RP_IN | RP_OUT | RP_END | RP_OPENED | RP_FLUSHED)

/* Marks @handle once CLOCK_MONOTONIC reaches its deadline. */
struct rp_alarm {
	struct rp_deadline deadline;
	struct rp_handle *handle;
};

struct rp_poller {
	pthread_mutex_t lock;
	struct rp_set root; /* its due time is that of the earliest alarm */
	struct rp_bitmap_cursor cursor;
	struct rp_deadlines alarms;

	/* What rp_client_watch() watches. It has no slot, since all may be taken. */
	struct rp_handle backlog;
	struct rp_alarm backlog_alarm;

	TAILQ_HEAD(, rp_sleeper) sleepers;
	_Atomic bool listening; /* the first of them sleeps, or is about to */
	int sleeper_fd;		/* an eventfd that wakes it; made on first use */

	/* Made by rp_fd(). */
	int epoll_fd; /* holds the next two, the wake socket, and the control socket's hang-up */
	_Atomic int kick_fd; /* an eventfd, for news from this process's own threads */
	int timer_fd;	     /* set to the root's due time */
	bool drained;	     /* a wake-up may have been taken from it, and not passed on */
};

/* NULL if there is no memory. */
struct rp_poller *rp_poller_new(struct rp_client *client);
void rp_poller_close_descriptors(struct rp_poller *poller);
void rp_poller_free(struct rp_poller *poller);

/* Gets it ready for sleepers, and takes its lock. After an error, with its text, it has neither. */
int rp_poller_enter(struct rp_client *client);
void rp_poller_lock(struct rp_client *client);
void rp_poller_unlock(struct rp_client *client);

/* For the public *_watch calls: puts @handle in the root set, or takes it out. */
int rp_poller_watch(struct rp_handle *handle, uint32_t events, void *context);

/* Changes what a member is watched for. Any thread, but one at a time for each member. */
void rp_poller_set_events(struct rp_handle *member, uint32_t events);

/* Something that this process did may have made one of @events hold. Takes no lock. */
void rp_poller_notify(struct rp_handle *handle, uint32_t events);

/* Takes the handle out of its set and off the client's list. No poll looks at it after this. */
void rp_poller_forget(struct rp_handle *handle);

/* As rp_waiter_wait(), for any member of @set or its due time. For its runner. */
int rp_poller_wait(struct rp_set *set, struct rp_waiter *waiter);

/* For the rest, hold the lock. */

/* Takes the completions and the marks. */
void rp_poller_collect(struct rp_client *client);

/* @handle may have news. For one without a slot, which rp_poller_notify() needs. */
void rp_poller_mark(struct rp_handle *handle);

/* Sets @alarm, or clears it for RP_NEVER. */
void rp_poller_set_alarm(struct rp_alarm *alarm, uint64_t due_ns);
/* Marks the handles whose alarms are due. */
void rp_poller_ring_alarms(struct rp_client *client);

/* Makes the descriptor of rp_fd(). Returns 0, or an error with its text. */
int rp_poller_export(struct rp_client *client);
/* Arranges for any news to make that readable. Returns false if there is some already. */
bool rp_poller_arm_descriptor(struct rp_client *client);
/* Makes it readable again, if a wake-up was taken from it and later news might not. */
void rp_poller_pass_on(struct rp_client *client);

#endif

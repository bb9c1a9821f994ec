/* What the event loop offers to the parts below it. Event-loop thread only, but for job->run. */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include "base/list.h"
#include "base/log.h"
#include "base/tree.h"

struct event_base;

/*
 * A source of work that is cheaper to poll than to wait for, while it is busy. Its owner appends it
 * to host->pollers when its descriptor fires. The loop polls it at every turn, and removes it once
 * it has been quiet for a while and arm() has agreed. Its owner may remove it at any time outside
 * a poller's callback.
 */
struct poller {
	struct list node;
	/* Does a bounded amount of work; returns whether there was any. */
	bool (*poll)(struct poller *poller);
	/* Makes further work fire the descriptor; returns false if some came meanwhile. */
	bool (*arm)(struct poller *poller);
	uint64_t active_ns; /* the loop's own */
};

/*
 * In every lane but the last, the jobs of one user run one at a time, in the order given. Users
 * take turns, and one whose job blocks keeps one thread. Lanes do not wait for each other.
 */
enum job_lane {
	JOB_MEMORY, /* registering and punching; an app that locks its memfd blocks its user's */
	JOB_FILL,   /* giving pages to new slabs */
	JOB_LOCAL,  /* punching the file of a local channel, which either of its apps can lock */
	JOB_CLOSE,  /* closing memfds, which frees their pages and needs no lock */
	JOB_LOOKUP, /* each on its own thread: DNS and the like, which may hang, and benchmarks */
	JOB_LANES
};

/* Slow work. run() is called on another thread, then done() on the loop's, which may free it. */
struct job {
	struct list node;
	void (*run)(struct job *job);
	void (*done)(struct job *job);
	uint32_t uid; /* whose turn it takes */
	bool again;   /* run() sets this to do its next piece in its user's next turn */

	/* The host's. */
	struct tree_entry by_user;
	bool started, withdrawn; /* run() has been called for the present piece; no more will be */
};

struct host {
	struct event_base *events; /* make its events with base/host_event.h */
	struct log *log;
	struct list pollers;
	uint64_t now_ns; /* monotonic, as of this turn of the loop */
	/* Cannot fail, and never calls back before it returns. */
	void (*submit)(struct host *host, enum job_lane lane, struct job *job);
	/*
	 * Takes back a job whose done() has not been called, which then never is. Returns false if
	 * a piece has started: that one is the last, and done() follows.
	 */
	bool (*withdraw)(struct host *host, enum job_lane lane, struct job *job);
	/* Optional, and for any thread. Maps the pages of a range, in steps that spare the loop. */
	int (*fault_in)(void *base, uint64_t bytes);
	/* Optional. An event's callback is about to run, for a descriptor or else for a timer. */
	void (*before_callback)(struct host *host, bool descriptor_ready);
};

#endif

/* What the event loop offers to the parts below it. Event-loop thread only, but for job->run. */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include "base/list.h"
#include "base/log.h"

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

enum job_lane {
	JOB_MEMORY, /* registering and freeing; these run one at a time, in the order given */
	JOB_LOOKUP, /* each on its own thread: DNS and the like, which may hang, and benchmarks */
};

/* Slow work. run() is called on another thread, then done() on the loop's, which may free it. */
struct job {
	struct list node;
	void (*run)(struct job *job);
	void (*done)(struct job *job);
};

struct host {
	struct event_base *events; /* make its events with base/host_event.h */
	struct log *log;
	struct list pollers;
	uint64_t now_ns; /* monotonic, as of this turn of the loop */
	/* Cannot fail, and never calls back before it returns. */
	void (*submit)(struct host *host, enum job_lane lane, struct job *job);
	/* Optional. An event's callback is about to run, for a descriptor or else for a timer. */
	void (*before_callback)(struct host *host, bool descriptor_ready);
};

#endif

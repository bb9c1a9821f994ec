/* The event loop: it polls while there is work, lingers a little, and then sleeps. */
#ifndef ENGINE_LOOP_H
#define ENGINE_LOOP_H

#include "base/cause.h"
#include "base/host_event.h"
#include "engine/workers.h"

/* The work that the loop drives, besides pollers and events. */
struct loop_ops {
	/* Called before anything else sees the new time. */
	void (*set_time)(void *context, uint64_t now_ns);
	/* As in struct poller. */
	bool (*poll)(void *context);
	bool (*arm)(void *context);
	/* When poll() is next due without an event; UINT64_MAX for never. */
	uint64_t (*deadline_ns)(void *context);
	/* Optional. The pollers and poll() have found work, and that has taken this long. */
	void (*worked)(void *context, uint64_t took_ns);
};

struct loop {
	struct host host;
	struct host_event deadline; /* ends a sleep when poll() is due */
	struct workers *workers;
	const struct loop_ops *ops;
	void *context;

	bool busy_poll; /* never yield or sleep; the owner may change it */
	bool leaving;
	cpu_set_t cpus; /* those that it started with */

	uint64_t worked_ns; /* when a turn last found work */
	uint64_t looked_ns; /* when it last looked at its descriptors and timers */
	uint64_t ready_ns;  /* when a descriptor was last ready */

	uint64_t linger_ns;    /* how long it yields before it sleeps */
	uint64_t yield_due_ns; /* from then on it yields even with work to do */
	uint64_t no_yield_until_ns;
	unsigned int slow_yields; /* in a row */
	unsigned int yields_before_spinning;
};

int loop_init(struct loop *loop, struct log *log, const struct loop_ops *ops, void *context,
	      struct cause *cause);
void loop_fini(struct loop *loop);

/* Binds the calling thread to @cpu, or frees it if that is -1. */
int loop_pin(struct loop *loop, int cpu, struct cause *cause);

/* Reads the clock, and tells everyone. */
void loop_update_time(struct loop *loop);

/* Runs until a callback calls loop_leave(). */
void loop_run(struct loop *loop);
void loop_leave(struct loop *loop);

#endif

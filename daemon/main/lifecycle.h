/* Signals, the watchdog, and the steps by which a daemon ends. */
#ifndef MAIN_LIFECYCLE_H
#define MAIN_LIFECYCLE_H

#include <stdbool.h>
#include <stdint.h>

struct daemon;

enum phase {
	PHASE_SERVING,
	PHASE_DRAINING,
	PHASE_FAREWELL, /* the core has stopped, and its last words are on their way */
	PHASE_LEAVING,	/* for a successor, once the admin has had the answer */
};

struct lifecycle {
	enum phase phase;
	bool real_stop;
	int status;	       /* the exit status */
	uint64_t phase_end_ns; /* at the latest */
	uint64_t signals_seen; /* a bit for each number */
	int signal_fd;
	struct event *signals, *step, *watchdog;
};

int lifecycle_init(struct daemon *daemon);
void lifecycle_fini(struct lifecycle *lifecycle);

/* Ends shortly, without draining: the successor carries on where this daemon stops. */
void lifecycle_hand_over(struct daemon *daemon);

#endif

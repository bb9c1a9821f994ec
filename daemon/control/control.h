/* Admits clients, and serves their requests (internal/control.h). */
#ifndef CONTROL_CONTROL_H
#define CONTROL_CONTROL_H

#include "control/remnants.h"
#include "core/client.h"
#include "engine/settings.h"
#include "store/store.h"

/* Everything here is borrowed. */
struct control_setup {
	struct host *host;
	struct core *core;
	const struct settings *settings;
	struct store *store;
	int listener;
	bool fenced; /* the daemon's barrier does not reach the apps */

	/* Takes over a connection whose first request, still unread, is RP_REQUEST_ADMIN. */
	void (*adopt_admin)(void *context, int fd, const struct credentials *credentials);
	void *context;
};

struct control {
	struct control_setup setup;
	struct event *accepting, *pause;
	struct list silent; /* connections that have not said who they are, oldest first */
	struct list known;  /* those that have a client */
	struct remnants remnants;
	uint64_t requester_holds; /* during a request: about how many descriptors its tenant has */
};

/* Call it before core_restore(). */
int control_new(const struct control_setup *setup, struct control **result);
/* Call it after core_restore(): ends the clients whose connections were lost, and admits more. */
int control_start(struct control *control);
/* Admits no more clients; they wait for a successor, if there is one. */
void control_pause(struct control *control);
/* For a real stop: hangs up on everyone. Apps can still read what has been delivered. */
void control_hang_up_all(struct control *control);
/* Call it after core_free(), with no JOB_MEMORY job outstanding. Hangs up on nobody. */
void control_free(struct control *control);

#endif

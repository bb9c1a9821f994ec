/*
 * Watches the descriptors of a user who has very many, in an epoll set of that user's own. The loop
 * sees one descriptor however many are ready, and they are reported a few at a time, in the user's
 * turns. That costs one more system call, so a user's first clients do without.
 */
#ifndef CONTROL_WATCH_GROUP_H
#define CONTROL_WATCH_GROUP_H

#include "base/host_event.h"
#include "core/memory/quota.h"

/* Starts zeroed, but for @host. */
struct watch_groups {
	struct host *host;
	struct tree by_uid;
};

/* Starts zeroed. */
struct grouped_watch {
	struct watch_group *group; /* NULL unless it is watching */
	int fd;
	event_callback_fn callback;
	void *context;
};

/*
 * Calls @callback each time that @fd gains something to read. That must not stop any watch. @tenant
 * must live for as long as the loop runs with this watch started.
 */
int grouped_watch_start(struct grouped_watch *watch, struct watch_groups *groups,
			struct tenant *tenant, int fd, event_callback_fn callback, void *context);
/* Harmless if it is not watching. Call it before the descriptor is closed. */
void grouped_watch_stop(struct grouped_watch *watch);

#endif

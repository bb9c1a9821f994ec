/* What the connections of all clients share. control.c owns it. */
#ifndef CONTROL_CONTEXT_H
#define CONTROL_CONTEXT_H

#include "control/closer.h"
#include "control/watch_group.h"
#include "core/channel/client.h"
#include "engine/settings.h"
#include "store/store.h"

struct app;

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
	struct event *accepting, *pause, *unbacked;
	struct list silent; /* connections that have not said who they are, oldest first */
	struct list known;  /* those that have a client */
	struct closer closer;
	struct watch_groups watch_groups;

	/* How a connection reports that its socket is readable. It may free @app. */
	int (*serve_next)(struct app *app);
};

#endif

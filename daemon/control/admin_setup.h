/* The parts of the daemon that admin commands and the metrics report on, or act on. */
#ifndef CONTROL_ADMIN_SETUP_H
#define CONTROL_ADMIN_SETUP_H

#include "base/host.h"
#include "core/channel/client.h"
#include "engine/settings.h"
#include "rdma/rdma.h"

struct fabric;

/* Starts something off the loop, which ends in @done. That may come after admin_free(). */
typedef void admin_task(void *context, void (*done)(void *caller, int err, const char *cause),
			void *caller);

/* Everything here is borrowed. */
struct admin_setup {
	struct host *host;
	struct core *core;
	const struct settings *settings;
	struct rdma *rdma; /* or NULL, and then @no_rdma says why */
	const char *no_rdma;
	const char *supervisor;	   /* "systemd", "supervise" or "none" */
	const char *metrics_error; /* why the exporter does not listen; admin_new() sets it */
	bool uses_membarrier;
	struct fabric *fabric;

	void *context;
	/* Hangs up on a client. */
	void (*drop_client)(void *context, struct client *client);
	/* Reads the configuration again. */
	admin_task *reload;
	/* Arranges for the installed binary to take over shortly, or says why it cannot. */
	admin_task *upgrade;
};

#endif

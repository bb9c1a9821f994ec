/* Serves ringpostctl: connections whose first request is RP_REQUEST_ADMIN (internal/admin.h). */
#ifndef CONTROL_ADMIN_H
#define CONTROL_ADMIN_H

#include "base/host.h"
#include "core/client.h"
#include "engine/settings.h"
#include "rdma/rdma.h"

struct admin;
struct exporter;
struct fabric;

/* Starts something off the loop, which ends in @done. That may come after admin_free(). */
typedef void admin_errand(void *context, void (*done)(void *caller, int err, const char *cause),
			  void *caller);

/* Everything here is borrowed. */
struct admin_setup {
	struct host *host;
	struct core *core;
	const struct settings *settings;
	struct rdma *rdma; /* or NULL, and then @no_rdma says why */
	const char *no_rdma;
	const char *supervisor;	   /* "systemd", "supervise" or "none" */
	struct exporter *exporter; /* admin_new() sets it, in its own copy */
	struct fabric *fabric;

	void *context;
	/* Hangs up on a client. */
	void (*drop_client)(void *context, struct client *client);
	/* Reads the configuration again. */
	admin_errand *reload;
	/* Arranges for the installed binary to take over shortly, or says why it cannot. */
	admin_errand *upgrade;
};

int admin_new(const struct admin_setup *setup, struct admin **admin);
void admin_free(struct admin *admin);

/* For a node that had no RDMA at first. */
void admin_gain_rdma(struct admin *admin, struct rdma *rdma);

/* Opens, moves or closes the metrics endpoint, as the settings say. Returns a failure, or "". */
const char *admin_configure(struct admin *admin);

/* Takes over @fd, a non-blocking socket whose first request is still unread. */
void admin_adopt(struct admin *admin, int fd, const struct credentials *credentials);

/* Call it after each core_poll(). It costs one test unless a ping is outstanding. */
void admin_poll(struct admin *admin);

#endif

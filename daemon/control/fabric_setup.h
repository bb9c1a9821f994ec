/* What fabric benchmarks need from the rest of the daemon. */
#ifndef CONTROL_FABRIC_SETUP_H
#define CONTROL_FABRIC_SETUP_H

#include "base/cause.h"
#include "base/host.h"
#include "core/context.h"

/* Sends back all that one channel brings, as an ordinary client. */
struct echo_request {
	char port[RP_PORT_NAME_BYTES];
	uint32_t uid; /* who may open the port */
	atomic_bool stopped;
};

struct fabric_setup {
	struct host *host;
	struct core *core;
	/* Runs on another thread, until the channel ends or @request is stopped. */
	int (*echo)(int listener, const struct echo_request *request, struct cause *cause);
	int listener; /* the daemon's socket for clients */
};

#endif

/*
 * Arranges fabric benchmarks: leads one for an admin, or follows one for a linked peer. A daemon
 * takes part in one at a time. The timing is in rdma/probe/, and docs/fabric.md describes the
 * whole.
 */
#ifndef CONTROL_FABRIC_H
#define CONTROL_FABRIC_H

#include "control/admin_call.h"
#include "wire/frame.h"

struct fabric;

/* Sends back all that one channel brings, as an ordinary client. */
struct echo_order {
	char port[RP_PORT_NAME_BYTES];
	uint32_t uid; /* who may open the port */
	atomic_bool stopped;
};

struct fabric_setup {
	struct host *host;
	struct core *core;
	/* Runs on another thread, until the channel ends or @order is stopped. */
	int (*echo)(int listener, const struct echo_order *order, struct cause *cause);
	int listener; /* the daemon's socket for clients */
};

/* Ends a request that fabric_serve() left in progress. It may call fabric_leave(). */
typedef void fabric_reply(void *caller, int result, struct admin_call *call);

int fabric_new(const struct fabric_setup *setup, struct fabric **fabric);
/* Ends any run, and refuses further ones. */
void fabric_stop(struct fabric *fabric);
/* Whether the jobs of a run have yet to end. */
bool fabric_is_busy(const struct fabric *fabric);
/* After fabric_stop(). If it is still busy, it is left to the end of the process. */
void fabric_free(struct fabric *fabric);

/* RP_ADMIN_FABRIC and RP_ADMIN_FABRIC_STEP. Returns -EINPROGRESS, or fails and sets the cause. */
int fabric_serve(struct fabric *fabric, struct admin_call *call, fabric_reply *reply, void *caller);
/* Ends the run of @caller, if it has one. No reply follows. */
void fabric_leave(struct fabric *fabric, const void *caller);

/* core_ops.take_fabric */
void fabric_take(struct fabric *fabric, struct link *link, const struct wire_entry *entry);

#endif

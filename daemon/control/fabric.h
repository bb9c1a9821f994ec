/*
 * Arranges fabric benchmarks: leads one for an admin, or follows one for a linked peer. A daemon
 * takes part in one at a time. The timing is in rdma/probe/, and docs/fabric.md describes the
 * whole.
 */
#ifndef CONTROL_FABRIC_H
#define CONTROL_FABRIC_H

#include "control/fabric_setup.h"
#include "wire/frame.h"

struct fabric;

int fabric_new(const struct fabric_setup *setup, struct fabric **fabric);
/* Ends any run, and refuses further ones. */
void fabric_stop(struct fabric *fabric);
/* Whether the jobs of a run have yet to end. */
bool fabric_is_busy(const struct fabric *fabric);
/* After fabric_stop(). If it is still busy, it is left to the end of the process. */
void fabric_free(struct fabric *fabric);

/* core_ops.take_fabric */
void fabric_take(struct fabric *fabric, struct link *link, const struct wire_entry *entry);

#endif

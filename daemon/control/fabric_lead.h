/* The admin's side of a fabric benchmark: it dials, asks the peer, connects, and takes steps. */
#ifndef CONTROL_FABRIC_LEAD_H
#define CONTROL_FABRIC_LEAD_H

#include "control/fabric_run.h"

/* RP_ADMIN_FABRIC and RP_ADMIN_FABRIC_STEP. Returns -EINPROGRESS, or fails and sets the cause. */
int fabric_serve(struct fabric *fabric, struct admin_call *call, fabric_reply *reply, void *caller);
/* Ends the run of @caller, if it has one. No reply follows. */
void fabric_leave(struct fabric *fabric, const void *caller);

/* WIRE_FABRIC_GRANT */
void lead_take_grant(struct run *run, const struct wire_entry *entry);

#endif

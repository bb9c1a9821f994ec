/* The daemon's figures in Prometheus's text format, a piece at a time. */
#ifndef CONTROL_METRICS_H
#define CONTROL_METRICS_H

#include "control/admin_call.h"

struct evbuffer;

/*
 * Appends the piece that starts at call->next, 0 for the first, and moves that on. It has the
 * series of those users whom the caller may see. Returns -EINPROGRESS, 0 after the last, or
 * -ENOMEM.
 */
int metrics_write(struct admin_call *call, struct evbuffer *text);

/* RP_ADMIN_METRICS */
int admin_metrics(struct admin_call *call);

#endif

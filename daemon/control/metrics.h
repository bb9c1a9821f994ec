/* The daemon's figures in Prometheus's text format, a page at a time. */
#ifndef CONTROL_METRICS_H
#define CONTROL_METRICS_H

#include "control/admin_call.h"

struct evbuffer;

/*
 * Appends the page that starts at call->request.id, 0 for the first, and sets call->next, 0 after
 * the last. It has the series of those users whom the caller may see. Returns 0 or -ENOMEM.
 */
int metrics_page(struct admin_call *call, struct evbuffer *text);

/* RP_ADMIN_METRICS */
int admin_metrics(struct admin_call *call);

#endif

/* The node as a whole: its status, its memory and its tenants. */
#ifndef CONTROL_ADMIN_STATUS_H
#define CONTROL_ADMIN_STATUS_H

#include "control/admin_page.h"

int admin_status(struct admin_call *call);
int admin_memory(struct admin_call *call);
int admin_tenants(struct admin_call *call);

/* The metrics repeat it. */
extern const struct admin_listing admin_tenant_listing;

#endif

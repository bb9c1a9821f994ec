/* The node as a whole: its status, its memory and its tenants. */
#ifndef CONTROL_ADMIN_STATUS_H
#define CONTROL_ADMIN_STATUS_H

#include "control/admin_page.h"

int admin_status(struct admin_call *call);
int admin_memory(struct admin_call *call);
int admin_tenants(struct admin_call *call);

/* Parts of the listing, which the metrics repeat. */
void admin_add_tenants(struct admin_page *page);
json_t *admin_describe_tenant(const struct admin_item *item);

#endif

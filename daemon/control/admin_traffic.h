/* Reports on who has moved the bytes on the links. */
#ifndef CONTROL_ADMIN_TRAFFIC_H
#define CONTROL_ADMIN_TRAFFIC_H

#include "control/admin_page.h"

/* The bytes of each user who holds something, or has moved any. */
extern const struct admin_listing admin_user_traffic_listing;

int admin_traffic(struct admin_call *call);

#endif

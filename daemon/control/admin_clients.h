/* Clients and their channels: who holds what, and taking it from them. */
#ifndef CONTROL_ADMIN_CLIENTS_H
#define CONTROL_ADMIN_CLIENTS_H

#include "control/admin_call.h"

int admin_clients(struct admin_call *call);
int admin_channels(struct admin_call *call);
int admin_close(struct admin_call *call);
int admin_drop(struct admin_call *call);

#endif

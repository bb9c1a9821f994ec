/* Serves ringpostctl: connections whose first request is RP_REQUEST_ADMIN (internal/admin.h). */
#ifndef CONTROL_ADMIN_H
#define CONTROL_ADMIN_H

#include "control/admin_setup.h"

struct admin;

int admin_new(const struct admin_setup *setup, struct admin **admin);
void admin_free(struct admin *admin);

/* For a node that had no RDMA at first. */
void admin_gain_rdma(struct admin *admin, struct rdma *rdma);

/* Opens, moves or closes the metrics endpoint, as the settings say. Returns a failure, or "". */
const char *admin_configure(struct admin *admin);

/* Takes over @fd, a non-blocking socket whose first request is still unread. */
void admin_adopt(struct admin *admin, int fd, const struct credentials *credentials);

/* Call it after each core_poll(). It costs one test unless a ping has just ended. */
void admin_poll(struct admin *admin);

#endif

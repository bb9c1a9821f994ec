/* One port of an RDMA device: its state, its addresses and GIDs, and its MTU. */
#ifndef CTL_DOCTOR_PORTS_H
#define CTL_DOCTOR_PORTS_H

#include "ctl/doctor/findings.h"

/* Returns whether links can use it. What keeps them from it is found as LEVEL_FAILURE. */
bool check_port(struct doctor *doctor, const char *device, const char *number, bool iwarp);

#endif

/* The checks of "ringpostctl doctor", in their order. Each has a file of its own. */
#ifndef CTL_DOCTOR_CHECKS_H
#define CTL_DOCTOR_CHECKS_H

#include "ctl/doctor/findings.h"

/* Also reports on the daemon, the file and the versions. */
void survey_node(struct doctor *doctor);
void check_host(struct doctor *doctor);
void check_keys(struct doctor *doctor);
void check_rdma(struct doctor *doctor);
void check_memlock(struct doctor *doctor);
void check_peers(struct doctor *doctor);

#endif

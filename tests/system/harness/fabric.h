/* A short "ringpostctl bench fabric", with a check of all that it reports. */
#ifndef SYSTEM_FABRIC_H
#define SYSTEM_FABRIC_H

#include "system/harness/rig.h"

void fabric_expect_figures(struct daemon *from, const struct daemon *to, const struct user *user);

#endif

/* What the daemon's user may do with files. */
#ifndef CTL_DOCTOR_ACCESS_H
#define CTL_DOCTOR_ACCESS_H

#include "ctl/doctor/findings.h"

/* Whether the daemon's user has the @wanted access, of R_OK and W_OK, to the file at @path. */
bool daemon_may_open(const struct doctor *doctor, const char *path, int wanted);
/* That user's name, or else its number. */
void daemon_user_name(const struct doctor *doctor, char *name, size_t size);

#endif

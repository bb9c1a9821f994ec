/* Lists the services for the rows below, and holds their tables. */
#ifndef CORE_SERVICES_SERVICES_H
#define CORE_SERVICES_SERVICES_H

#include "core/context.h"

/* Returns 0 or -ENOMEM. Call services_fini() in either case. */
int services_init(struct core *core);
void services_fini(struct core *core);

#endif

/* Rebuilds the core from the saved state, and finishes what a predecessor left half done. */
#ifndef CORE_RESTORE_H
#define CORE_RESTORE_H

#include "core/context.h"

/* Call it once, after core_new(), also on an empty state. After a failure, only free the core. */
int core_restore(struct core *core, struct cause *cause);

#endif

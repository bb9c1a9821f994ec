/* The system calls behind the bells of internal/layout.h. */
#ifndef ENGINE_BELL_H
#define ENGINE_BELL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

void bell_wake(_Atomic uint32_t *bell);

/* Whether bell_barrier() can fence the apps too. If not, they must fence for themselves. */
bool bell_barrier_reaches_apps(void);
void bell_barrier(bool reaches_apps);

#endif

/*
 * Counts the times that the daemon brings itself down, by a fault, an abort or an endless loop.
 * A signal from another process is not counted. For the main thread only.
 */
#ifndef MAIN_CRASH_GUARD_H
#define MAIN_CRASH_GUARD_H

#include <stdatomic.h>
#include <stdint.h>

struct crash_guard;

/* Returns NULL, and guards nothing, if resources are short. @cpu_limit_s is processor time. */
struct crash_guard *crash_guard_begin(_Atomic uint32_t *crashes, unsigned int cpu_limit_s);
/* Harmless for NULL. */
void crash_guard_end(struct crash_guard *guard);

#endif

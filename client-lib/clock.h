/* The time, in nanoseconds, and deadlines on CLOCK_MONOTONIC. */
#ifndef RP_CLOCK_H
#define RP_CLOCK_H

#include <stdint.h>
#include <time.h>

#define RP_NS_PER_MS UINT64_C(1000000)
#define RP_NS_PER_S (1000 * RP_NS_PER_MS)
#define RP_NEVER UINT64_MAX

uint64_t rp_clock_ns(clockid_t clock);

/* RP_NEVER for a negative @timeout_ms. */
uint64_t rp_deadline_ns(int timeout_ms);

/* The time until @deadline_ns, rounded up: 0 if it has passed, and -1 for RP_NEVER. */
int rp_remaining_ms(uint64_t deadline_ns);

#endif

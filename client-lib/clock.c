#include "clock.h"

uint64_t rp_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * RP_NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t rp_deadline_ns(int timeout_ms)
{
	if (timeout_ms < 0)
		return RP_NEVER;
	return rp_clock_ns(CLOCK_MONOTONIC) + (uint64_t)timeout_ms * RP_NS_PER_MS;
}

int rp_remaining_ms(uint64_t deadline_ns)
{
	uint64_t now;

	if (deadline_ns == RP_NEVER)
		return -1;
	now = rp_clock_ns(CLOCK_MONOTONIC);
	return now >= deadline_ns ? 0
				  : (int)((deadline_ns - now + RP_NS_PER_MS - 1) / RP_NS_PER_MS);
}

/* The kernel's barrier for all processes, which stands in for a fence in each. See layout.h. */
#ifndef RP_INTERNAL_BARRIER_H
#define RP_INTERNAL_BARRIER_H

#include <linux/membarrier.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

static inline long rp_membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0);
}

/*
 * Whether a kernel that answers MEMBARRIER_CMD_QUERY with @commands has a barrier that does
 * something. gVisor's reports success and reaches no other process. That kernel gives its name, or
 * poses as a Linux from before the barrier came in 4.16.
 */
static inline bool rp_membarrier_credible(long commands, const struct utsname *kernel)
{
	const long needed =
		MEMBARRIER_CMD_GLOBAL_EXPEDITED | MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED;

	return commands > 0 && (commands & needed) == needed &&
	       strverscmp(kernel->release, "4.16") >= 0 && !strcasestr(kernel->release, "gvisor");
}

static inline bool rp_membarrier_works(void)
{
	struct utsname kernel;

	return !uname(&kernel) &&
	       rp_membarrier_credible(rp_membarrier(MEMBARRIER_CMD_QUERY), &kernel);
}

#endif

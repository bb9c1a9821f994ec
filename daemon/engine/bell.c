#include "engine/bell.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal/barrier.h"

void bell_wake(_Atomic uint32_t *bell)
{
	syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

bool bell_barrier_reaches_apps(void)
{
	return rp_membarrier_works() && !rp_membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}

void bell_barrier(bool reaches_apps)
{
	atomic_thread_fence(memory_order_seq_cst);
	/* It can run out of memory; the slow kind needs none. */
	if (reaches_apps && rp_membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED))
		rp_membarrier(MEMBARRIER_CMD_GLOBAL);
}

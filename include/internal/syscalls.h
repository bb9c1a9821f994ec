/* System calls and flags that glibc 2.28, the oldest that this builds against, has no name for. */
#ifndef RP_INTERNAL_SYSCALLS_H
#define RP_INTERNAL_SYSCALLS_H

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

/* Since Linux 5.1, a new call has one number everywhere, but for an offset on Alpha and MIPS. */
#if !defined(__alpha__) && !defined(__mips__)
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#endif

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

/* gettid() */
static inline pid_t own_thread_id(void)
{
	return (pid_t)syscall(SYS_gettid);
}

#endif

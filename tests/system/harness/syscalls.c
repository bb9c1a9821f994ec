#include "system/harness/syscalls.h"

#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF_IS(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(action)
#define UNLESS_IS(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(action)

static struct app *counted;

static void on_trap(int signal)
{
	(void)signal;
	counted->count++;
}

static void install(struct app *app, struct sock_filter *filter, size_t length)
{
	const struct sock_fprog program = { .len = (unsigned short)length, .filter = filter };

	counted = app;
	EXPECT_SYSCALL(sigaction(SIGSYS, &(struct sigaction){ .sa_handler = on_trap }, NULL));
	EXPECT_SYSCALL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EXPECT_SYSCALL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

void count_waits(struct app *app)
{
	struct sock_filter filter[] = {
		LOAD(nr),      IF_IS(SYS_sched_yield, TRAP), UNLESS_IS(SYS_futex, ALLOW),
		LOAD(args[1]), IF_IS(FUTEX_WAIT, TRAP),	     RETURN(ALLOW),
	};

	install(app, filter, array_length(filter));
}

void count_syscalls(struct app *app)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		IF_IS(SYS_brk, ALLOW),
		IF_IS(SYS_mmap, ALLOW),
		IF_IS(SYS_munmap, ALLOW),
		IF_IS(SYS_clock_gettime, ALLOW),
		IF_IS(SYS_clock_nanosleep, ALLOW),
		IF_IS(SYS_rt_sigreturn, ALLOW),
		IF_IS(SYS_exit_group, ALLOW),
		RETURN(TRAP),
	};

	install(app, filter, array_length(filter));
}

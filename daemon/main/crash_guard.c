#include "main/crash_guard.h"

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"
#include "internal/syscalls.h"

static const int fatal_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGXCPU };

struct crash_guard {
	/* The handler's, in case the fault is an overflow. It finds the guard through this. */
	char stack[128 * KIB];
	_Atomic uint32_t *crashes;
	stack_t old_stack;
	struct sigaction old_actions[array_length(fatal_signals)];
	timer_t timer;
};

static void restore_actions(const struct crash_guard *guard)
{
	for (size_t i = 0; i < array_length(fatal_signals); i++)
		sigaction(fatal_signals[i], &guard->old_actions[i], NULL);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context)
{
	bool sent = info->si_code <= 0;
	stack_t stack;

	(void)context;
	if (own_thread_id() == getpid() && !sigaltstack(NULL, &stack)) {
		const struct crash_guard *guard = stack.ss_sp;

		if (!sent || info->si_code == SI_TIMER || info->si_pid == getpid())
			atomic_fetch_add(guard->crashes, 1);
		restore_actions(guard);
	} else {
		signal(number, SIG_DFL);
	}
	/* A fault comes again by itself, with its address. */
	if (sent || number == SIGTRAP || number == SIGXCPU)
		raise(number);
}

struct crash_guard *crash_guard_begin(_Atomic uint32_t *crashes, unsigned int cpu_limit_s)
{
	struct sigaction action = { .sa_sigaction = on_fatal_signal,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK };
	struct sigevent expiry = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU };
	struct crash_guard *guard = malloc(sizeof(*guard));

	if (!guard || timer_create(CLOCK_THREAD_CPUTIME_ID, &expiry, &guard->timer)) {
		free(guard);
		return NULL;
	}
	guard->crashes = crashes;
	sigaltstack(&(stack_t){ .ss_sp = guard->stack, .ss_size = sizeof(guard->stack) },
		    &guard->old_stack);
	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < array_length(fatal_signals); i++)
		sigaction(fatal_signals[i], &action, &guard->old_actions[i]);
	timer_settime(guard->timer, 0, &(struct itimerspec){ .it_value.tv_sec = cpu_limit_s },
		      NULL);
	return guard;
}

void crash_guard_end(struct crash_guard *guard)
{
	if (!guard)
		return;
	timer_delete(guard->timer);
	restore_actions(guard);
	sigaltstack(&guard->old_stack, NULL);
	free(guard);
}

#include "unwind_guard.h"

#include "fork.h"

#include <unwind.h>

/* Under the fork lock. The order of frames relies on stacks that grow downwards. */
static LIST_HEAD(, rp_guard) guards;

void rp_guard_init(struct rp_guard *guard, void (*repair)(struct rp_guard *guard))
{
	*guard = (struct rp_guard){ .repair = repair };
	rp_fork_lock();
	LIST_INSERT_HEAD(&guards, guard, node);
	rp_fork_unlock();
}

void rp_guard_fini(struct rp_guard *guard)
{
	rp_fork_lock();
	LIST_REMOVE(guard, node);
	rp_fork_unlock();
}

static void repair(struct rp_guard *guard)
{
	guard->repair(guard);
	atomic_store(&guard->frame, 0);
}

static bool ran_on_this_thread(struct rp_guard *guard)
{
	return pthread_equal(atomic_load(&guard->thread), pthread_self());
}

/* 32-bit Arm unwinds in a way of its own. There, every way out is treated as longjmp() is. */
#if defined(__GCC_HAVE_DWARF2_CFI_ASM) && !defined(__arm__)

/* The innermost run that this thread is in. */
static struct rp_guard *enclosing_guard(void)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0), nearest = UINTPTR_MAX;
	struct rp_guard *found = NULL;

	rp_fork_lock();
	for (struct rp_guard *guard = LIST_FIRST(&guards); guard; guard = LIST_NEXT(guard, node)) {
		uintptr_t frame = atomic_load(&guard->frame);

		if (frame > here && frame < nearest && ran_on_this_thread(guard)) {
			nearest = frame;
			found = guard;
		}
	}
	rp_fork_unlock();
	return found;
}

/* Only the assembler names it. The arguments that follow these two are of no use here. */
__attribute__((used, visibility("hidden"))) _Unwind_Reason_Code
rp_guard_personality(int version, _Unwind_Action actions);

_Unwind_Reason_Code rp_guard_personality(int version, _Unwind_Action actions)
{
	struct rp_guard *guard = actions & _UA_CLEANUP_PHASE ? enclosing_guard() : NULL;

	(void)version;
	if (guard)
		repair(guard);
	return _URC_CONTINUE_UNWIND;
}

/* The encoding is DW_EH_PE_pcrel | DW_EH_PE_sdata4. */
#define SET_PERSONALITY() __asm__ volatile(".cfi_personality 0x1b, rp_guard_personality")
#else
#define SET_PERSONALITY() ((void)0)
#endif

__attribute__((noinline)) int
rp_guard_run(struct rp_guard *guard, int (*run)(struct rp_guard *guard, int argument), int argument)
{
	int result;

	SET_PERSONALITY();
	atomic_store_explicit(&guard->thread, pthread_self(), memory_order_relaxed);
	atomic_store_explicit(&guard->frame, (uintptr_t)__builtin_frame_address(0),
			      memory_order_release);
	result = run(guard, argument);
	atomic_store_explicit(&guard->frame, 0, memory_order_release);
	return result;
}

/* A coroutine has a stack of its own, whose place says nothing about the run. */
static bool on_this_threads_stack(uintptr_t low, uintptr_t high)
{
	pthread_attr_t attributes;
	size_t bytes = 0;
	void *base = NULL;

	if (pthread_getattr_np(pthread_self(), &attributes))
		return false;
	pthread_attr_getstack(&attributes, &base, &bytes);
	pthread_attr_destroy(&attributes);
	return low >= (uintptr_t)base && high < (uintptr_t)base + bytes;
}

bool rp_guard_repair_jump(struct rp_guard *guard, const void *frame)
{
	uintptr_t left = atomic_load(&guard->frame);

	if (!left)
		return true;
	if (!ran_on_this_thread(guard) || (uintptr_t)frame < left ||
	    !on_this_threads_stack(left, (uintptr_t)frame))
		return false;
	repair(guard);
	return true;
}

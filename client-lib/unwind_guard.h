/*
 * Notices that the app's code has left a call of the library without returning: by an exception,
 * pthread_exit(), pthread_cancel() or longjmp().
 *
 * The compiler's own clean-ups would tie the library to libgcc_s. So rp_guard_run() gives its frame
 * a personality routine, which every unwinder calls as it passes, and which needs nothing from it.
 * longjmp() unwinds nothing, and shows only in the thread's next call.
 */
#ifndef RP_UNWIND_GUARD_H
#define RP_UNWIND_GUARD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct rp_guard {
	/* Puts right what a run has left half done. It comes on the thread of that run. */
	void (*repair)(struct rp_guard *guard);
	_Atomic uintptr_t frame; /* of the run that is under way, or 0 */
	_Atomic pthread_t thread;
	LIST_ENTRY(rp_guard) node;
};

void rp_guard_init(struct rp_guard *guard, void (*repair)(struct rp_guard *guard));
void rp_guard_fini(struct rp_guard *guard);

/* Returns what @run does. One run at a time. */
int rp_guard_run(struct rp_guard *guard, int (*run)(struct rp_guard *guard, int argument),
		 int argument);

static inline bool rp_guard_running(struct rp_guard *guard)
{
	return atomic_load_explicit(&guard->frame, memory_order_acquire);
}

/*
 * Repairs and ends the run if it was left by longjmp(), and returns whether it was. @frame is that
 * of the public call that asks. This is certain only if it lies further out than the run did.
 */
bool rp_guard_repair_jump(struct rp_guard *guard, const void *frame);

#endif

#include "fork.h"

#include <pthread.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define MAY_HAVE_THREADS (!__libc_single_threaded)
#else
#define MAY_HAVE_THREADS true
#endif

static struct {
	pthread_once_t once;
	int err; /* of installing the handlers */
	pthread_mutex_t lock;
	int cancel_state; /* of the thread that holds the lock */
	bool had_threads; /* at a fork */
	LIST_HEAD(, rp_fork_hook) hooks;
} process = { .once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER };

void rp_fork_lock(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&process.lock);
	process.cancel_state = cancel_state;
}

void rp_fork_unlock(void)
{
	int cancel_state = process.cancel_state;

	pthread_mutex_unlock(&process.lock);
	pthread_setcancelstate(cancel_state, &cancel_state);
}

static void before_fork(void)
{
	rp_fork_lock();
	process.had_threads |= MAY_HAVE_THREADS;
}

bool rp_may_have_threads(void)
{
	return MAY_HAVE_THREADS;
}

bool rp_fork_had_threads(void)
{
	bool had_threads;

	rp_fork_lock();
	had_threads = process.had_threads;
	rp_fork_unlock();
	return had_threads;
}

static void in_child(void)
{
	for (struct rp_fork_hook *hook = LIST_FIRST(&process.hooks); hook;
	     hook = LIST_NEXT(hook, node))
		hook->disown(hook->context);
	rp_fork_unlock();
}

static void install_handlers(void)
{
	process.err = -pthread_atfork(before_fork, rp_fork_unlock, in_child);
}

int rp_fork_add(struct rp_fork_hook *hook)
{
	pthread_once(&process.once, install_handlers);
	if (process.err)
		return process.err;

	rp_fork_lock();
	LIST_INSERT_HEAD(&process.hooks, hook, node);
	rp_fork_unlock();
	return 0;
}

void rp_fork_remove(struct rp_fork_hook *hook)
{
	rp_fork_lock();
	LIST_REMOVE(hook, node);
	hook->disown(hook->context);
	rp_fork_unlock();
}

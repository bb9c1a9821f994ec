/*
 * Keeps a child from holding its parent's sockets and memory, which would hide the parent's death.
 * For that the process needs one list of its clients.
 */
#ifndef RP_FORK_H
#define RP_FORK_H

#include <stdbool.h>
#include <sys/queue.h>

struct rp_fork_hook {
	/* Closes the owner's descriptors, and makes it unusable. Comes under the fork lock. */
	void (*disown)(void *context);
	void *context;
	LIST_ENTRY(rp_fork_hook) node;
};

/*
 * Holds off fork(). Take it from before a descriptor or mapping comes to exist until it is stored
 * where a hook finds it, closed, or marked MADV_DONTFORK. Take no other lock under it. Its
 * holder cannot be cancelled.
 */
void rp_fork_lock(void);
void rp_fork_unlock(void);

/* False only if the process is known to have one thread. */
bool rp_may_have_threads(void);

/* In a child: whether other threads of its parent may have been inside the library. */
bool rp_fork_had_threads(void);

/* Has @hook run in each child. Returns 0 or -ENOMEM. */
int rp_fork_add(struct rp_fork_hook *hook);
/* Runs it once more, here. */
void rp_fork_remove(struct rp_fork_hook *hook);

#endif

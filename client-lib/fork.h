/*
 * Keeps a child from holding its parent's sockets and memory, which would hide the parent's death.
 * For that the process needs one list of its clients.
 */
#ifndef RP_FORK_H
#define RP_FORK_H

struct rp_client;

/*
 * Holds off fork(). Take it from before a descriptor or mapping comes to exist until it is stored
 * in a listed client, closed, or marked MADV_DONTFORK. Take no other lock under it.
 */
void rp_fork_lock(void);
void rp_fork_unlock(void);

/* Returns 0 or -ENOMEM. */
int rp_fork_add(struct rp_client *client);
/* Also closes its descriptors. */
void rp_fork_remove(struct rp_client *client);

#endif

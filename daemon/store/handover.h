/*
 * What passes between `ringpostd --supervise` and its child, which may be a later version.
 *
 * The child inherits the stored descriptors, a memfd that lists them, and a SOCK_SEQPACKET socket
 * on which it adds and removes some. The environment has only the numbers of the last two, so its
 * size sets no limit.
 */
#ifndef STORE_HANDOVER_H
#define STORE_HANDOVER_H

#include "base/cause.h"
#include "store/fd_table.h"

/* In the supervisor, between fork() and exec(). The descriptors must not be close-on-exec. */
int handover_export(const struct fd_table *fd_table, int socket);
/* Applies one packet. Returns -EAGAIN if there is none, and -EPIPE if there will be no more. */
int handover_receive(int socket, struct fd_table *fd_table);

/* In the child. */
bool handover_present(void);
int handover_import(struct fd_table *fd_table, int *socket, struct cause *cause);
/* Adds @fd, or removes the name if @fd is negative. Waits if the supervisor is far behind. */
int handover_send(int socket, uint32_t kind, uint64_t id, int fd);

#endif

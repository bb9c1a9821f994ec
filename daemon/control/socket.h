/* The Unix socket that clients connect to, and what the kernel says about them. */
#ifndef CONTROL_SOCKET_H
#define CONTROL_SOCKET_H

#include <sys/types.h>

#include "base/cause.h"
#include "state/records.h"

/*
 * Returns a listening socket that every user may connect to, or a negative errno. Makes the
 * directory, and replaces a socket on which nobody listens.
 */
int socket_listen(const char *path, struct cause *cause);

/* Checks and prepares a listener that another process made. */
int socket_adopt(int listener, struct cause *cause);

/* Stops listening, and removes the name unless another daemon has taken it. */
void socket_withdraw(int listener, const char *path);

/* Has the kernel refuse descriptors that are sent to @fd, if it can (Linux 6.16). */
void socket_refuse_descriptors(int fd);

/*
 * Looks at what is next on @fd, and gives its whole length. Gives -EBADMSG if descriptors come
 * with it: it must then not be read, since that would close them here, which can block.
 */
ssize_t socket_peek(int fd, void *buffer, size_t capacity);

/* Whether the other end has yet to read something that was sent to it. */
bool socket_unread(int fd);

int socket_credentials(int fd, struct credentials *credentials);

/* A pidfd for the process that connected. -ESRCH: it has ended. Otherwise it cannot be had. */
int socket_process(int fd);

#endif

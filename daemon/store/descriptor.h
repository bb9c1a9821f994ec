/* Passing, rationing and closing descriptors. Any thread. */
#ifndef STORE_DESCRIPTOR_H
#define STORE_DESCRIPTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DESCRIPTORS_PER_PACKET 2

/* Sends one packet with @count descriptors. Raises no SIGPIPE. */
int descriptor_send(int socket, const void *data, size_t length, const int *fds, size_t count,
		    int flags);

/*
 * Closes @fd, unless it is negative. A socket's queue can hold descriptors that a stranger sent,
 * and closing those can wait for as long as the stranger likes (SO_LINGER). This cuts it short.
 */
void descriptor_close(int fd);

/* Raises the limit on open files as far as it goes. */
void descriptor_raise_limit(void);

/*
 * Whether the new descriptor @fd may be kept for a tenant that already has about @tenant_fds. The
 * kernel gives out the lowest free number, so the number tells how many are left. The highest are
 * kept for admins and peers, and the next highest for tenants that hold few.
 */
bool descriptor_within_budget(int fd, uint64_t tenant_fds);

/* How many are kept for admins and peers. */
uint64_t descriptor_reserve(void);

#endif

/* Turns a system call's EFAULT into the daemon's own fault, which finds the arena to blame. */
#ifndef TCP_TOUCH_H
#define TCP_TOUCH_H

#include <sys/uio.h>

#include "base/util.h"

/* Otherwise the same hole would break each new path, and so hold up every user (shm/holes.h). */
static inline void touch_pieces(const struct iovec *pieces, size_t count)
{
	const size_t page_bytes = 4 * KIB;

	for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
		const volatile char *bytes = piece->iov_base;

		for (size_t at = 0; at < piece->iov_len;
		     at += page_bytes - (uintptr_t)(bytes + at) % page_bytes)
			(void)bytes[at];
	}
}

#endif

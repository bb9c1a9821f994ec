#include "ctl/io.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/uio.h>

/* Takes up to @bytes from the front of @part, and returns the rest of them. */
static size_t advance(struct iovec *part, size_t bytes)
{
	size_t taken = bytes < part->iov_len ? bytes : part->iov_len;

	if (taken) {
		part->iov_base = (char *)part->iov_base + taken;
		part->iov_len -= taken;
	}
	return bytes - taken;
}

int write_all(int fd, const void *data, size_t length, const char *ending)
{
	struct iovec parts[] = { { (void *)data, length }, { (void *)ending, strlen(ending) } };

	while (parts[0].iov_len || parts[1].iov_len) {
		ssize_t written = writev(fd, parts, 2);

		if (written >= 0)
			advance(&parts[1], advance(&parts[0], (size_t)written));
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

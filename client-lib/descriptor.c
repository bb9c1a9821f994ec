#include "descriptor.h"

#include "fork.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define STANDARD_COUNT 3

/* Under the fork lock. */
static bool is_stand_in[STANDARD_COUNT];

void rp_descriptors_lock(void)
{
	rp_fork_lock();
	for (int fd = 0; fd < STANDARD_COUNT; fd++) {
		int opened = fcntl(fd, F_GETFD) < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;

		if (opened >= STANDARD_COUNT)
			close(opened);
		else if (opened >= 0)
			is_stand_in[opened] = true;
	}
}

void rp_descriptors_unlock(void)
{
	for (int fd = 0; fd < STANDARD_COUNT; fd++) {
		int flags = is_stand_in[fd] ? fcntl(fd, F_GETFL) : -1;

		/* The app may have put a file of its own there meanwhile, with dup2(). */
		if (flags >= 0 && flags & O_PATH)
			close(fd);
		is_stand_in[fd] = false;
	}
	rp_fork_unlock();
}

int rp_descriptor_adopt(int fd)
{
	int copy;

	if (fd < 0 || fd >= STANDARD_COUNT)
		return fd;
	copy = fcntl(fd, F_DUPFD_CLOEXEC, STANDARD_COUNT);
	close(fd);
	if (copy < 0)
		errno = EMFILE;
	return copy;
}

void rp_descriptor_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

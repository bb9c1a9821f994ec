#include "store/descriptor.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"
#include "internal/syscalls.h"

#define RESERVE_MAX 8192
#define CLOSE_TIMEOUT_NS (200 * NS_PER_US)

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

int descriptor_send(int socket, const void *data, size_t length, const int *fds, size_t count,
		    int flags)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(DESCRIPTORS_PER_PACKET * sizeof(int))];
	} rights = { .bytes = { 0 } };
	struct iovec part = { .iov_base = (void *)data, .iov_len = length };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	if (count) {
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		memcpy(CMSG_DATA(&rights.header), fds, count * sizeof(int));
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static void on_interrupt(int number)
{
	(void)number;
}

/* One pending signal ends every wait that the rest of the system call would make. */
static void close_interrupted(int fd)
{
	const struct itimerspec period = { { 0, CLOSE_TIMEOUT_NS }, { 0, CLOSE_TIMEOUT_NS } };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };
	const struct sigaction action = { .sa_handler = on_interrupt, .sa_flags = SA_RESTART };
	sigset_t interrupt, before;
	timer_t timer;

	event.sigev_notify_thread_id = own_thread_id();
	if (sigaction(SIGRTMIN, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer)) {
		close(fd);
		return;
	}
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGRTMIN);
	pthread_sigmask(SIG_UNBLOCK, &interrupt, &before);
	timer_settime(timer, 0, &period, NULL);
	close(fd);
	timer_delete(timer);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void descriptor_close(int fd)
{
	struct stat status;

	if (fd < 0)
		return;
	if (!fstat(fd, &status) && S_ISSOCK(status.st_mode))
		close_interrupted(fd);
	else
		close(fd);
}

void descriptor_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static uint64_t descriptor_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? INT_MAX : min_u64(limit.rlim_cur, INT_MAX);
}

static uint64_t reserve_within(uint64_t limit)
{
	return min_u64(limit / 8, RESERVE_MAX);
}

uint64_t descriptor_reserve(void)
{
	return reserve_within(descriptor_limit());
}

bool descriptor_within_budget(int fd, uint64_t tenant_fds)
{
	uint64_t limit = descriptor_limit();
	uint64_t share = limit - reserve_within(limit);

	if (tenant_fds > share / 16)
		share -= share / 8;
	return (uint64_t)fd < share;
}

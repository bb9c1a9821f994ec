/* The floor: one byte asks for all pages, which go by sendmsg() on one blocking TCP socket. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/pages.h"
#include "bench/tcp_pair.h"

#define PAGES_PER_CALL 1000

_Static_assert(PAGE_COUNT % PAGES_PER_CALL == 0 && PAGES_PER_CALL <= IOV_MAX, "whole calls");

static struct iovec parts[PAGE_COUNT];
static int fd;

void *pages_open(const struct job *job)
{
	char *pages = allocate(PAGE_COUNT * job->message_bytes);

	for (size_t i = 0; i < PAGE_COUNT; i++)
		parts[i] = (struct iovec){ pages + i * job->message_bytes, job->message_bytes };
	fd = tcp_pair_open(job);
	return pages;
}

static void move_all(const struct job *job)
{
	for (size_t i = 0; i < PAGE_COUNT; i += PAGES_PER_CALL) {
		struct msghdr message = { .msg_iov = parts + i, .msg_iovlen = PAGES_PER_CALL };
		ssize_t moved =
			job->serves ? sendmsg(fd, &message, 0) : recvmsg(fd, &message, MSG_WAITALL);

		if ((size_t)moved != PAGES_PER_CALL * job->message_bytes)
			die("moving pages", moved < 0 ? strerror(errno) : "the call stopped short");
	}
}

void pages_serve(const struct job *job)
{
	char request;

	while (read(fd, &request, 1) == 1)
		move_all(job);
}

void pages_fetch(const struct job *job)
{
	if (write(fd, "", 1) != 1)
		die("asking", strerror(errno));
	move_all(job);
}

void pages_finish(const struct job *job)
{
	(void)job;
	close(fd);
}

/* A floor: one blocking TCP socket, and a system call for each message on each side. */
#include <sys/socket.h>
#include <unistd.h>

#include "bench/tcp_pair.h"

struct backend {
	const struct job *job;
	int fd;
	void *received;
};

struct backend *backend_open(const struct job *job)
{
	struct backend *backend = allocate(sizeof(*backend));

	backend->job = job;
	backend->received = allocate(job->message_bytes);
	backend->fd = tcp_pair_open(job);
	return backend;
}

void backend_send(struct backend *backend, const void *message)
{
	size_t bytes = backend->job->message_bytes;

	for (size_t done = 0; done < bytes;)
		done += check_call(write(backend->fd, (const char *)message + done, bytes - done),
				   "sending");
}

const void *backend_receive(struct backend *backend)
{
	ssize_t got =
		recv(backend->fd, backend->received, backend->job->message_bytes, MSG_WAITALL);

	expect_length(backend->job, check_call(got, "receiving"));
	return backend->received;
}

void backend_finish(struct backend *backend)
{
	close(backend->fd);
}

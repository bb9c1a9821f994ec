/* A floor: one blocking TCP socket, and a system call for each message on each side. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/harness.h"

struct backend {
	const struct job *job;
	int fd;
	void *received;
};

static ssize_t check(ssize_t result, const char *what)
{
	if (result < 0)
		die(what, strerror(errno));
	return result;
}

struct backend *backend_open(const struct job *job)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct backend *backend = allocate(sizeof(*backend));
	int fd = (int)check(socket(AF_INET, SOCK_STREAM, 0), "making a socket"), on = 1;
	socklen_t length = sizeof(address);

	backend->job = job;
	backend->received = allocate(job->message_bytes);
	if (job->serves) {
		check(bind(fd, (struct sockaddr *)&address, length), "binding");
		check(listen(fd, 1), "listening");
		check(getsockname(fd, (struct sockaddr *)&address, &length), "finding the port");
		rendezvous_put(job, &address, length);
		backend->fd = (int)check(accept(fd, NULL, NULL), "accepting");
		close(fd);
	} else {
		rendezvous_get(job, &address, length);
		check(connect(fd, (struct sockaddr *)&address, length), "connecting");
		backend->fd = fd;
	}
	check(setsockopt(backend->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "TCP_NODELAY");
	return backend;
}

void backend_send(struct backend *backend, const void *message)
{
	size_t bytes = backend->job->message_bytes;

	for (size_t done = 0; done < bytes;)
		done += check(write(backend->fd, (const char *)message + done, bytes - done),
			      "sending");
}

const void *backend_receive(struct backend *backend)
{
	ssize_t got =
		recv(backend->fd, backend->received, backend->job->message_bytes, MSG_WAITALL);

	expect_length(backend->job, check(got, "receiving"));
	return backend->received;
}

void backend_finish(struct backend *backend)
{
	close(backend->fd);
}

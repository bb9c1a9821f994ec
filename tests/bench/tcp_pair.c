#include "bench/tcp_pair.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

ssize_t check_call(ssize_t result, const char *what)
{
	if (result < 0)
		die(what, strerror(errno));
	return result;
}

int tcp_pair_open(const struct job *job)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = (int)check_call(socket(AF_INET, SOCK_STREAM, 0), "making a socket"), on = 1;
	socklen_t length = sizeof(address);

	if (job->serves) {
		int listener = fd;

		check_call(bind(fd, (struct sockaddr *)&address, length), "binding");
		check_call(listen(fd, 1), "listening");
		check_call(getsockname(fd, (struct sockaddr *)&address, &length),
			   "finding the port");
		rendezvous_put(job, &address, length);
		fd = (int)check_call(accept(listener, NULL, NULL), "accepting");
		close(listener);
	} else {
		rendezvous_get(job, &address, length);
		check_call(connect(fd, (struct sockaddr *)&address, length), "connecting");
	}
	check_call(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "TCP_NODELAY");
	return fd;
}

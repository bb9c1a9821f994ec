#include "unit/host/supervisor.h"

#include <check.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "main/invocation.h"
#include "store/descriptor.h"
#include "store/handover.h"

void supervisor_init(struct supervisor *supervisor)
{
	FILE *config;

	*supervisor = (struct supervisor){ .directory = "/tmp/ringpost-host.XXXXXX" };
	ck_assert_ptr_nonnull(mkdtemp(supervisor->directory));
	snprintf(supervisor->socket_path, sizeof(supervisor->socket_path), "%s/socket",
		 supervisor->directory);
	snprintf(supervisor->config_path, sizeof(supervisor->config_path), "%s/config",
		 supervisor->directory);
	config = fopen(supervisor->config_path, "we");
	ck_assert_ptr_nonnull(config);
	fprintf(config, "node: a\nsocket: %s\n", supervisor->socket_path);
	ck_assert_int_eq(fclose(config), 0);
	fd_table_init(&supervisor->fd_table);
	descriptor_raise_limit();
}

void supervisor_fini(struct supervisor *supervisor)
{
	ck_assert_int_eq(supervisor_end(supervisor, SIGNAL_FINAL_STOP), 0);
	fd_table_fini(&supervisor->fd_table);
	ck_assert_int_eq(unlink(supervisor->config_path), 0);
	ck_assert_int_eq(rmdir(supervisor->directory), 0);
}

void supervisor_start(struct supervisor *supervisor)
{
	const struct rlimit limit = { supervisor->descriptor_limit, supervisor->descriptor_limit };
	int pair[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), 0);
	supervisor->daemon = fork();
	ck_assert_int_ge(supervisor->daemon, 0);
	if (!supervisor->daemon) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!handover_export(&supervisor->fd_table, dup(pair[1])) &&
		    (!limit.rlim_max || !setrlimit(RLIMIT_NOFILE, &limit)))
			execl("./ringpostd", "ringpostd", "-c", supervisor->config_path, NULL);
		_exit(EX_OSERR);
	}
	close(pair[1]);
	supervisor->socket = pair[0];
}

static int supervisor_receive(struct supervisor *supervisor)
{
	poll(&(struct pollfd){ .fd = supervisor->socket, .events = POLLIN }, 1, -1);
	return handover_receive(supervisor->socket, &supervisor->fd_table);
}

int supervisor_end(struct supervisor *supervisor, int signal)
{
	int status;

	kill(supervisor->daemon, signal);
	while (!supervisor_receive(supervisor))
		continue;
	close(supervisor->socket);
	ck_assert_int_eq(waitpid(supervisor->daemon, &status, 0), supervisor->daemon);
	return status;
}

void supervisor_await_stored(struct supervisor *supervisor, size_t count)
{
	while (!handover_receive(supervisor->socket, &supervisor->fd_table))
		continue;
	while (supervisor->fd_table.names.count != count)
		ck_assert_int_eq(supervisor_receive(supervisor), 0);
}

int supervisor_stored(struct supervisor *supervisor, enum stored_kind kind, uint64_t id)
{
	struct table_entry *entry = table_find(&supervisor->fd_table.names, kind, id);

	ck_assert_ptr_nonnull(entry);
	return container_of(entry, struct fd_table_item, by_name)->fd;
}

int supervisor_connect(const struct supervisor *supervisor)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	memcpy(address.sun_path, supervisor->socket_path, sizeof(supervisor->socket_path));
	ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

void request_send(int fd, enum rp_request_type type)
{
	const struct rp_request request = { .header = { RP_CONTROL_VERSION, type, 1 } };

	send(fd, &request, sizeof(request), MSG_NOSIGNAL);
}

int reply_await(int fd)
{
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(DESCRIPTORS_PER_PACKET * sizeof(int))];
	struct rp_reply reply;
	struct msghdr message = { .msg_iov = &(struct iovec){ &reply, sizeof(reply) },
				  .msg_iovlen = 1,
				  .msg_control = rights,
				  .msg_controllen = sizeof(rights) };

	return recvmsg(fd, &message, MSG_CMSG_CLOEXEC) == sizeof(reply) ? reply.result : -EPIPE;
}

int supervisor_admit(const struct supervisor *supervisor)
{
	int fd = supervisor_connect(supervisor), err;

	request_send(fd, RP_REQUEST_HELLO);
	err = reply_await(fd);
	if (!err) {
		request_send(fd, RP_REQUEST_CONFIRM);
		err = reply_await(fd);
	}
	if (err)
		close(fd);
	return err ? err : fd;
}

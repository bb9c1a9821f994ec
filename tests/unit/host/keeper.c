#include "unit/host/keeper.h"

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

void keeper_init(struct keeper *keeper)
{
	FILE *config;

	*keeper = (struct keeper){ .directory = "/tmp/ringpost-host.XXXXXX" };
	ck_assert_ptr_nonnull(mkdtemp(keeper->directory));
	snprintf(keeper->socket_path, sizeof(keeper->socket_path), "%s/socket", keeper->directory);
	snprintf(keeper->config_path, sizeof(keeper->config_path), "%s/config", keeper->directory);
	config = fopen(keeper->config_path, "we");
	ck_assert_ptr_nonnull(config);
	fprintf(config, "node: a\nsocket: %s\n", keeper->socket_path);
	ck_assert_int_eq(fclose(config), 0);
	shelf_init(&keeper->shelf);
	descriptor_raise_limit();
}

void keeper_fini(struct keeper *keeper)
{
	ck_assert_int_eq(keeper_end(keeper, SIGNAL_REAL_STOP), 0);
	shelf_fini(&keeper->shelf);
	ck_assert_int_eq(unlink(keeper->config_path), 0);
	ck_assert_int_eq(rmdir(keeper->directory), 0);
}

void keeper_start(struct keeper *keeper)
{
	const struct rlimit limit = { keeper->descriptor_limit, keeper->descriptor_limit };
	int pair[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), 0);
	keeper->daemon = fork();
	ck_assert_int_ge(keeper->daemon, 0);
	if (!keeper->daemon) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!handover_offer(&keeper->shelf, dup(pair[1])) &&
		    (!limit.rlim_max || !setrlimit(RLIMIT_NOFILE, &limit)))
			execl("./ringpostd", "ringpostd", "-c", keeper->config_path, NULL);
		_exit(EX_OSERR);
	}
	close(pair[1]);
	keeper->socket = pair[0];
}

static int keeper_hear(struct keeper *keeper)
{
	poll(&(struct pollfd){ .fd = keeper->socket, .events = POLLIN }, 1, -1);
	return handover_hear(keeper->socket, &keeper->shelf);
}

int keeper_end(struct keeper *keeper, int signal)
{
	int status;

	kill(keeper->daemon, signal);
	while (!keeper_hear(keeper))
		continue;
	close(keeper->socket);
	ck_assert_int_eq(waitpid(keeper->daemon, &status, 0), keeper->daemon);
	return status;
}

void keeper_await_stored(struct keeper *keeper, size_t count)
{
	while (!handover_hear(keeper->socket, &keeper->shelf))
		continue;
	while (keeper->shelf.names.count != count)
		ck_assert_int_eq(keeper_hear(keeper), 0);
}

int keeper_stored(struct keeper *keeper, enum stored_kind kind, uint64_t id)
{
	struct table_entry *entry = table_find(&keeper->shelf.names, kind, id);

	ck_assert_ptr_nonnull(entry);
	return container_of(entry, struct shelf_item, by_name)->fd;
}

int keeper_connect(const struct keeper *keeper)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	memcpy(address.sun_path, keeper->socket_path, sizeof(keeper->socket_path));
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

int keeper_admit(const struct keeper *keeper)
{
	int fd = keeper_connect(keeper), err;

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

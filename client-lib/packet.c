#include "packet.h"

#include "descriptor.h"
#include "ring/end.h"

#include <errno.h>
#include <sys/socket.h>

int rp_packet_receive(int socket, int flags, struct rp_packet *packet)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(packet->fds))];
	} control;
	struct iovec data = { .iov_base = &packet->reply, .iov_len = sizeof(packet->reply) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *header;
	ssize_t length;

	*packet = (struct rp_packet){ .fds = { -1, -1 } };
	flags |= MSG_DONTWAIT | MSG_CMSG_CLOEXEC;
	length = recvmsg(socket, &message, flags);
	/* A refusal can lie behind the reset that an unread request causes. */
	if (length < 0 && errno == ECONNRESET)
		length = recvmsg(socket, &message, flags);
	if (length <= 0)
		return length < 0 && errno == EAGAIN ? -EAGAIN : -ENOTCONN;

	header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		memcpy(packet->fds, CMSG_DATA(header),
		       rp_min(header->cmsg_len - CMSG_LEN(0), sizeof(packet->fds)));
	packet->fds_lost = message.msg_flags & MSG_CTRUNC;
	for (unsigned int i = 0; i < RP_PACKET_MAX_FDS; i++) {
		if (packet->fds[i] < 0)
			continue;
		packet->fds[i] = rp_descriptor_adopt(packet->fds[i]);
		packet->fds_lost |= packet->fds[i] < 0;
	}
	packet->reply.cause[RP_CAUSE_BYTES - 1] = '\0';
	packet->reply.node[RP_NODE_NAME_BYTES - 1] = '\0';
	return 0;
}

void rp_packet_drop(int socket)
{
	char byte;

	if (recv(socket, &byte, 1, MSG_DONTWAIT) < 0 && errno == ECONNRESET)
		recv(socket, &byte, 1, MSG_DONTWAIT);
}

void rp_packet_fini(struct rp_packet *packet)
{
	for (unsigned int i = 0; i < RP_PACKET_MAX_FDS; i++)
		rp_descriptor_close(&packet->fds[i]);
}

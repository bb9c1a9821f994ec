#include "store/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "store/descriptor.h"

#define HANDOVER_VERSION 1
#define SOCKET_VARIABLE "RINGPOST_SUPERVISOR_FD"
#define LIST_VARIABLE "RINGPOST_STORED_FD"

/*
 * An entry of the list, and a packet. A supervisor outlives the upgrades of its daemon, so this
 * layout is fixed. It grows by new kinds, which the supervisor stores without knowing them.
 */
struct handover_entry {
	uint16_t version, kind;
	int32_t fd; /* negative in a packet that removes */
	uint64_t id;
};

static int export_number(const char *variable, int number)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", number);
	return setenv(variable, text, 1) ? -errno : 0;
}

static int import_number(const char *variable)
{
	const char *text = getenv(variable);
	char *end = NULL;
	long number = text ? strtol(text, &end, 10) : -1;
	bool valid = text && *text && !*end && number > STDERR_FILENO && number <= INT32_MAX;

	unsetenv(variable);
	return valid && !fcntl((int)number, F_SETFD, FD_CLOEXEC) ? (int)number : -EBADF;
}

static int list_write(const struct fd_table *fd_table, int fd)
{
	struct handover_entry *entries = calloc(fd_table->names.count + 1, sizeof(*entries));
	size_t count = 0;
	ssize_t written;

	if (!entries)
		return -ENOMEM;
	list_for_each(node, &fd_table->items) {
		const struct fd_table_item *item = container_of(node, struct fd_table_item, node);

		entries[count++] =
			(struct handover_entry){ HANDOVER_VERSION, item->kind, item->fd, item->id };
	}
	written = pwrite(fd, entries, count * sizeof(*entries), 0);
	free(entries);
	return written == (ssize_t)(count * sizeof(*entries)) ? 0 : -ENOSPC;
}

int handover_export(const struct fd_table *fd_table, int socket)
{
	int fd = memfd_create("ringpost-stored", 0);
	int err = fd < 0 ? -errno : list_write(fd_table, fd);

	if (!err)
		err = export_number(LIST_VARIABLE, fd);
	if (!err)
		err = export_number(SOCKET_VARIABLE, socket);
	if (err)
		descriptor_close(fd);
	return err;
}

int handover_receive(int socket, struct fd_table *fd_table)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} rights;
	struct handover_entry entry = { 0 };
	struct iovec part = { .iov_base = &entry, .iov_len = sizeof(entry) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_DONTWAIT));
	int fd = -1;

	if (length <= 0)
		return length && errno == EAGAIN ? -EAGAIN : -EPIPE;
	if (CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(&rights.header), sizeof(fd));
	if (length != sizeof(entry) || entry.version != HANDOVER_VERSION) {
		descriptor_close(fd);
		return -EPROTO;
	}
	if (entry.fd >= 0)
		return fd < 0 ? -EMFILE : fd_table_put(fd_table, entry.kind, entry.id, fd);
	descriptor_close(fd_table_take(fd_table, entry.kind, entry.id));
	return 0;
}

bool handover_present(void)
{
	return getenv(SOCKET_VARIABLE);
}

static int list_read(struct fd_table *fd_table, int fd)
{
	struct handover_entry entries[256];
	ssize_t length;

	while ((length = read(fd, entries, sizeof(entries))) > 0) {
		for (size_t i = 0; i < (size_t)length / sizeof(entries[0]); i++) {
			const struct handover_entry *entry = &entries[i];

			if (entry->version != HANDOVER_VERSION)
				return -EPROTONOSUPPORT;
			if (fcntl(entry->fd, F_SETFD, FD_CLOEXEC))
				return -errno;
			if (fd_table_put(fd_table, entry->kind, entry->id, entry->fd))
				return -ENOMEM;
		}
	}
	return length ? -errno : 0;
}

int handover_import(struct fd_table *fd_table, int *socket, struct cause *cause)
{
	int list = import_number(LIST_VARIABLE);
	int fd = import_number(SOCKET_VARIABLE);
	int err = list < 0 || fd < 0 ? -EBADF : list_read(fd_table, list);

	descriptor_close(list);
	if (err) {
		descriptor_close(fd);
		return cause_set(
			cause, err,
			"cannot take over the supervisor's descriptors: %s; restart the supervisor, or unset " SOCKET_VARIABLE
			" if there is none",
			strerror(-err));
	}
	*socket = fd;
	return 0;
}

int handover_send(int socket, uint32_t kind, uint64_t id, int fd)
{
	const struct handover_entry entry = { HANDOVER_VERSION, kind, fd, id };

	return descriptor_send(socket, &entry, sizeof(entry), &fd, fd >= 0, 0);
}

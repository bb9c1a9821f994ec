#include "control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "internal/syscalls.h"
#include "store/descriptor.h"

#define LOCK_TRIES 200
#define LOCK_PAUSE_US 1000

/* Newer than some C libraries. Only these two architectures number them differently. */
#if !defined(__sparc__) && !defined(__hppa__)
#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif
#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif
#endif

static struct sockaddr_un address_of(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	return address;
}

static int socket_new(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/*
 * Makes the directories above the socket, and locks the last, so that two daemons cannot both find
 * it stale. Any user can hold that lock, so it is not waited for long. Close the result.
 */
static int directory_lock(struct sockaddr_un address)
{
	char *path = address.sun_path, *last = strrchr(path, '/');
	int fd;

	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (!mkdir(path, 0755))
			chmod(path, 0755);
		else if (errno != EEXIST && access(path, F_OK))
			return -1;
		*slash = '/';
	}
	if (last)
		last[1] = '\0';
	fd = open(last ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	for (int i = 0; fd >= 0 && i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB); i++)
		usleep(LOCK_PAUSE_US);
	return fd;
}

static int remove_if_stale(const struct sockaddr_un *address, struct cause *cause)
{
	const char *path = address->sun_path;
	struct stat status;
	bool stale;
	int probe;

	if (lstat(path, &status))
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return cause_set(cause, -EEXIST,
				 "%s exists and is not a socket; remove it, or set another socket",
				 path);
	probe = socket_new();
	stale = connect(probe, (const struct sockaddr *)address, sizeof(*address)) &&
		errno == ECONNREFUSED;
	descriptor_close(probe);
	if (!stale)
		return cause_set(
			cause, -EADDRINUSE,
			"another daemon is listening on %s; stop it, or set another socket", path);
	unlink(path);
	return 0;
}

static int socket_bind(const struct sockaddr_un *address, struct cause *cause)
{
	int fd = socket_new(), err = 0;
	mode_t mask;

	socket_refuse_descriptors(fd);
	/* Unlike a chmod() afterwards, this leaves no moment at which a client is refused. */
	mask = umask(0111);
	if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof(*address)) ||
	    listen(fd, SOMAXCONN))
		err = -errno;
	umask(mask);
	if (!err)
		return fd;
	descriptor_close(fd);
	return cause_set(
		cause, err,
		"cannot listen on %s: %s; set socket to a path in a directory that this user can write",
		address->sun_path, strerror(-err));
}

int socket_listen(const char *path, struct cause *cause)
{
	const struct sockaddr_un address = address_of(path);
	int lock = directory_lock(address);
	int result = remove_if_stale(&address, cause);

	if (!result)
		result = socket_bind(&address, cause);
	descriptor_close(lock);
	return result;
}

static int option_of(int fd, int name)
{
	socklen_t length = sizeof(int);
	int value;

	return getsockopt(fd, SOL_SOCKET, name, &value, &length) ? -errno : value;
}

int socket_adopt(int listener, struct cause *cause)
{
	if (option_of(listener, SO_DOMAIN) != AF_UNIX ||
	    option_of(listener, SO_TYPE) != SOCK_SEQPACKET ||
	    option_of(listener, SO_ACCEPTCONN) != 1 || fcntl(listener, F_SETFL, O_NONBLOCK))
		return cause_set(
			cause, -ENOTSOCK,
			"the socket that systemd passed is of the wrong kind; give the socket unit one ListenSequentialPacket= and Accept=no");
	socket_refuse_descriptors(listener);
	return 0;
}

void socket_withdraw(int listener, const char *path)
{
	const struct sockaddr_un address = address_of(path);
	int lock = directory_lock(address);

	shutdown(listener, SHUT_RDWR);
	remove_if_stale(&address, NULL);
	descriptor_close(lock);
}

void socket_refuse_descriptors(int fd)
{
#ifdef SO_PASSRIGHTS
	setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){ 0 }, sizeof(int));
#else
	(void)fd;
#endif
}

ssize_t socket_peek(int fd, void *buffer, size_t capacity)
{
	struct iovec part = { .iov_base = buffer, .iov_len = capacity };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	ssize_t length = recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT | MSG_TRUNC);

	if (length < 0)
		return -errno;
	return message.msg_flags & MSG_CTRUNC ? -EBADMSG : length;
}

bool socket_unread(int fd)
{
	int bytes;

	return !ioctl(fd, SIOCOUTQ, &bytes) && bytes > 0;
}

/* Groups beyond GROUPS_MAX are left out, which can only deny access. */
static int add_groups(int fd, struct credentials *credentials)
{
	socklen_t length = 0;
	gid_t *groups;
	int err = 0;

	if (!getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &length) || errno != ERANGE)
		return 0;
	groups = malloc(length);
	if (!groups)
		return -ENOMEM;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &length))
		err = -errno;
	for (size_t i = 0; !err && i < length / sizeof(*groups); i++)
		if (groups[i] != credentials->groups[0] && credentials->group_count < GROUPS_MAX)
			credentials->groups[credentials->group_count++] = groups[i];
	free(groups);
	return err;
}

int socket_credentials(int fd, struct credentials *credentials)
{
	socklen_t length = sizeof(struct ucred);
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length))
		return -errno;
	*credentials = (struct credentials){
		.uid = peer.uid, .pid = (uint32_t)peer.pid, .group_count = 1, .groups = { peer.gid }
	};
	return add_groups(fd, credentials);
}

int socket_process(int fd)
{
	socklen_t length = sizeof(struct ucred);
	struct ucred peer;
	int pidfd;

#ifdef SO_PEERPIDFD
	pidfd = option_of(fd, SO_PEERPIDFD);
	if (pidfd >= 0)
		return pidfd;
#endif
	/*
	 * The number may have passed to another process. But only if the client has ended, and the
	 * pidfd serves only to say that it has. It is 0 outside this pid namespace.
	 */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) || peer.pid <= 0)
		return -ENOTSUP;
	pidfd = (int)syscall(SYS_pidfd_open, peer.pid, 0);
	return pidfd < 0 ? -errno : pidfd;
}

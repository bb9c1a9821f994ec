#include "ctl/query.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "ctl/lost_socket.h"

#define DEFAULT_TIMEOUT_MS 30000
#define ATTEMPTS 5

struct packet {
	struct rp_admin_reply reply;
	char json[RP_ADMIN_JSON_MAX_BYTES];
};

__attribute__((format(printf, 3, 4))) static int explain(struct query *query, int err,
							 const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(query->cause, sizeof(query->cause), format, arguments);
	va_end(arguments);
	return err;
}

static const char *socket_path(const struct query *query)
{
	const char *path = query->socket ? query->socket : getenv("RINGPOST_SOCKET");

	return path && *path ? path : RP_DEFAULT_SOCKET;
}

static int timeout_ms(const struct query *query)
{
	return query->timeout_ms ? query->timeout_ms : DEFAULT_TIMEOUT_MS;
}

static int explain_errno(struct query *query, int error)
{
	const char *path = socket_path(query);

	query->socket_lost = error == ENOENT && socket_is_lost(path);
	if (query->socket_lost)
		return explain(
			query, -ENOTCONN,
			"a daemon is running, but its socket file %s has been deleted; it puts that back within a second if it may write there, so try again, and then read its log or, under systemd, restart the unit ringpostd.socket",
			path);
	switch (error) {
	case EAGAIN:
		return explain(
			query, -ETIMEDOUT,
			"the daemon at %s gave no answer within %g s; check that it is not stopped, and read its log",
			path, timeout_ms(query) / 1000.0);
	case EPIPE:
	case ECONNRESET:
		return explain(query, -ECONNRESET,
			       "the daemon at %s hung up; read its log, and try again", path);
	case EACCES:
		return explain(
			query, -EACCES,
			"cannot connect to %s: permission denied; check the modes of the socket and its directory",
			path);
	default:
		return explain(
			query, -ENOTCONN,
			"no daemon answers at %s (%s); start ringpostd, or name its socket with -s or RINGPOST_SOCKET",
			path, strerror(error));
	}
}

/* Returns the length of the reply, or -1 and errno. */
static ssize_t exchange(const struct query *query, int fd, bool connected, struct packet *packet)
{
	struct timeval timeout = { timeout_ms(query) / 1000, timeout_ms(query) % 1000 * 1000L };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct rp_admin_request request = {
		.header = { RP_CONTROL_VERSION, RP_REQUEST_ADMIN, 1 },
		.version = RP_ADMIN_VERSION,
		.command = query->command,
		.id = query->id,
	};
	ssize_t length;

	snprintf(request.node, sizeof(request.node), "%s", query->node ? query->node : "");
	errno = ENAMETOOLONG;
	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path(query)) >=
		    (int)sizeof(address.sun_path) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    (!connected && connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) ||
	    send(fd, &request, RP_ADMIN_REQUEST_MIN_BYTES, MSG_NOSIGNAL) < 0)
		return -1;
	do
		length = recv(fd, packet, sizeof(*packet), 0);
	while (length < 0 && errno == EINTR);
	if (length == 0)
		errno = ECONNRESET;
	return length > 0 ? length : -1;
}

static int take_reply(struct query *query, const struct packet *packet, size_t length)
{
	const struct rp_admin_reply *reply = &packet->reply;

	if (length >= offsetof(struct rp_admin_reply, reserved) && reply->result < 0)
		return explain(query, reply->result, "%.*s", RP_CAUSE_BYTES, reply->cause);
	query->answer = length > sizeof(*reply)
				? json_loadb(packet->json, length - sizeof(*reply), 0, NULL)
				: NULL;
	if (!query->answer)
		return explain(
			query, -EPROTO,
			"the reply from %s makes no sense; check that it is ringpostd's socket",
			socket_path(query));
	query->next = reply->next;
	return 0;
}

static int attempt(struct query *query)
{
	struct packet *packet = malloc(sizeof(*packet));
	bool connected = query->kept_fd && *query->kept_fd >= 0;
	int fd = connected ? *query->kept_fd : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	ssize_t length = packet && fd >= 0 ? exchange(query, fd, connected, packet) : -1;
	int err = length < 0 ? explain_errno(query, errno)
			     : take_reply(query, packet, (size_t)length);

	if (query->kept_fd)
		*query->kept_fd = fd;
	else if (fd >= 0)
		close(fd);
	free(packet);
	return err;
}

int query_try(struct query *query)
{
	/* A restart cuts requests short. Those that change nothing can go to the successor. */
	int attempts = query->command == RP_ADMIN_UPGRADE || query->command == RP_ADMIN_CLOSE ||
				       query->command == RP_ADMIN_DROP || query->kept_fd
			       ? 1
			       : ATTEMPTS;
	int err;

	if (query->node && strlen(query->node) >= RP_NODE_NAME_BYTES)
		return explain(query, -EINVAL, "a node's name has at most %d characters",
			       RP_NODE_NAME_BYTES - 1);
	do
		err = attempt(query);
	while (err == -ECONNRESET && --attempts);
	return err;
}

json_t *query_object(const struct invocation *invocation, enum rp_admin_command command,
		     uint64_t id)
{
	struct query query = { .socket = invocation->socket, .command = command, .id = id };

	if (query_try(&query) == 0)
		return query.answer;
	fail("%s", query.cause);
	return NULL;
}

static json_t *join_pages(struct query query, bool may_be_unknown)
{
	json_t *items = json_array();
	int err;

	while ((err = query_try(&query)) == 0) {
		if (json_array_extend(items, json_object_get(query.answer, "items")) != 0 ||
		    (query.next && query.next <= query.id))
			err = explain(&query, -EPROTO, "cannot join the pages of the listing");
		json_decref(query.answer);
		if (err)
			break;
		if (!query.next)
			return items;
		query.id = query.next;
	}
	if (err == -EOPNOTSUPP && may_be_unknown)
		return items;
	fail("%s", query.cause);
	json_decref(items);
	return NULL;
}

json_t *query_list(const struct invocation *invocation, enum rp_admin_command command,
		   const char *node)
{
	return join_pages(
		(struct query){ .socket = invocation->socket, .command = command, .node = node },
		false);
}

json_t *query_list_if_known(const struct invocation *invocation, enum rp_admin_command command)
{
	return join_pages((struct query){ .socket = invocation->socket, .command = command }, true);
}

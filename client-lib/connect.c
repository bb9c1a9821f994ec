/* The start and the end of a client. */
#include "descriptor.h"
#include "error.h"
#include "internal/barrier.h"
#include "mapping.h"
#include "operation.h"
#include "packet.h"
#include "poll/poller.h"
#include "slots.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define DEFAULT_DAEMON_TIMEOUT_MS 30000
/* A daemon that is killed during the greeting forgets the client, which then starts again. */
#define CONNECT_ATTEMPTS 16
#define CONTROL_HEADER_BYTES offsetof(struct rp_control_area, slots)

static void client_disown(void *context)
{
	struct rp_client *client = context;

	atomic_store(&client->error, -ECHILD);
	rp_descriptor_close(&client->control_fd);
	rp_descriptor_close(&client->arena_fd);
	rp_descriptor_close(&client->wake_fd);
	rp_poller_close_descriptors(client->poller);
}

static void client_free_parts(struct rp_client *client)
{
	rp_poller_free(client->poller);
	rp_operations_free(client->operations);
	rp_slots_free(client->slots);
	free(client);
}

static int client_new(struct rp_client **out)
{
	struct rp_client *client = aligned_alloc(_Alignof(struct rp_client), sizeof(*client));
	const char *busy_poll = getenv("RINGPOST_BUSY_POLL");

	if (!client)
		return -ENOMEM;
	memset(client, 0, sizeof(*client));
	client->control_fd = client->arena_fd = client->wake_fd = -1;
	client->busy_poll = busy_poll && !strcmp(busy_poll, "1");
	client->slots = rp_slots_new();
	client->operations = rp_operations_new();
	client->poller = rp_poller_new(client);
	client->fork_hook = (struct rp_fork_hook){ .disown = client_disown, .context = client };
	if (!client->slots || !client->operations || !client->poller ||
	    rp_fork_add(&client->fork_hook)) {
		client_free_parts(client);
		return -ENOMEM;
	}
	*out = client;
	return 0;
}

static void client_free(struct rp_client *client)
{
	rp_arena_unmap_rings(client);
	rp_slots_unmap(client);
	rp_operations_stop(client);
	rp_control_unmap(client, client->control, CONTROL_HEADER_BYTES);
	rp_fork_remove(&client->fork_hook);
	client_free_parts(client);
}

static int connect_failure(const char *path, int error)
{
	char text[128];
	const char *remedy = "start ringpostd, or name its socket in RINGPOST_SOCKET";

	if (error == ENOENT)
		remedy =
			"start ringpostd, or name its socket in RINGPOST_SOCKET; if it is running, ask `ringpostctl doctor`";
	if (error == EACCES || error == EPERM)
		remedy = "ask the admin for access to the socket and its directory";
	if (error == EAGAIN) {
		error = ETIMEDOUT;
		remedy = "check that ringpostd is not stopped";
	}
	return rp_fail_with(-error, "cannot connect to ringpostd at %s: %s; %s", path,
			    strerror_r(error, text, sizeof(text)), remedy);
}

/* Waits for room in the daemon's backlog. Returns 0 or a positive errno. */
static int connect_until(int fd, const struct sockaddr_un *address, uint64_t deadline_ns)
{
	int left_ms;

	while ((left_ms = rp_remaining_ms(deadline_ns))) {
		struct timeval timeout = { .tv_sec = left_ms / 1000,
					   .tv_usec = left_ms % 1000 * 1000L };

		/* No send ever waits, so this bounds nothing else. */
		setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
		if (!connect(fd, (const struct sockaddr *)address, sizeof(*address)))
			return 0;
		if (errno != EINTR)
			return errno;
	}
	return EAGAIN;
}

static int client_dial(struct rp_client *client, const struct sockaddr_un *address,
		       uint64_t deadline_ns)
{
	int err;

	rp_descriptors_lock();
	client->control_fd = rp_descriptor_adopt(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
	err = client->control_fd < 0 ? rp_fail_errno("create a socket") : 0;
	rp_descriptors_unlock();
	if (err)
		return err;

	err = connect_until(client->control_fd, address, deadline_ns);
	return err ? connect_failure(address->sun_path, err) : 0;
}

static int take_greeting(struct rp_client *client, struct rp_packet *packet)
{
	if (packet->fds_lost)
		return -EMFILE;
	client->arena_fd = packet->fds[0];
	client->wake_fd = packet->fds[1];
	packet->fds[0] = packet->fds[1] = -1;
	client->uid = packet->reply.uid;
	memcpy(client->node, packet->reply.node, sizeof(client->node));
	return 0;
}

/* Returns 0, -EAGAIN if no reply has come, or an error with its text. */
static int take_reply(struct rp_client *client, enum rp_request_type type)
{
	struct rp_packet packet;
	int err;

	rp_descriptors_lock();
	err = rp_packet_receive(client->control_fd, 0, &packet);
	if (!err && !packet.reply.result && type == RP_REQUEST_HELLO)
		err = take_greeting(client, &packet);
	rp_packet_fini(&packet);
	rp_descriptors_unlock();
	if (err || !packet.reply.result)
		return rp_fail(err);
	return rp_fail_with(packet.reply.result, "%s", packet.reply.cause);
}

/* HELLO and CONFIRM, the two requests that go on the socket. */
static int client_ask(struct rp_client *client, enum rp_request_type type, uint64_t deadline_ns)
{
	struct rp_request request = { .header = { .version = RP_CONTROL_VERSION, .type = type } };
	struct pollfd reply = { .fd = client->control_fd, .events = POLLIN };
	int err;

	/* A hang-up is found by reading, after any reply that explains it. */
	if (send(client->control_fd, &request, sizeof(request), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
	    errno != EPIPE && errno != ECONNRESET)
		return rp_fail_errno("greet ringpostd");
	do {
		poll(&reply, 1, rp_remaining_ms(deadline_ns));
		err = take_reply(client, type);
	} while (err == -EAGAIN && rp_remaining_ms(deadline_ns));
	if (err == -EAGAIN)
		return rp_fail_with(
			-ETIMEDOUT,
			"ringpostd has not answered in time; try again, and check that it is running");
	return err;
}

/* A registration lasts as long as the process, so there is none unless the daemon has use for it.
 */
static void client_choose_fences(struct rp_client *client)
{
	client->unregistered = atomic_load(&client->control->fenced) || !rp_membarrier_works() ||
			       rp_membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
	client->fenced = client->unregistered ? &client->unregistered : &client->control->fenced;
}

static int client_map(struct rp_client *client)
{
	struct rp_control_area *control = rp_control_map(client, 0, CONTROL_HEADER_BYTES);

	if (!control)
		return rp_fail_errno("map the memory that ringpostd shares");
	client->control = control;
	if (control->version != RP_LAYOUT_VERSION)
		return rp_fail_with(
			-EPROTO,
			"ringpostd lays out shared memory in version %u, and this library in version %u; install matching releases",
			control->version, RP_LAYOUT_VERSION);
	if (!(control->features & RP_FEATURE_QUEUES))
		return rp_fail_with(
			-EPROTONOSUPPORT,
			"this node's ringpostd is older than this libringpost; upgrade the daemon, with `ringpostctl upgrade`");
	client_choose_fences(client);
	client->maps_whole_files = !rp_can_copy_mappings(client);
	return rp_fail(rp_operations_start(client));
}

static int client_connect(const struct sockaddr_un *address, int timeout_ms, uint64_t deadline_ns,
			  struct rp_client **out)
{
	struct rp_client *client;
	int err = client_new(&client);

	if (err)
		return rp_fail(err);
	client->daemon_timeout_ms = timeout_ms;
	err = client_dial(client, address, deadline_ns);
	if (!err)
		err = client_ask(client, RP_REQUEST_HELLO, deadline_ns);
	if (!err)
		err = client_map(client);
	if (!err)
		err = client_ask(client, RP_REQUEST_CONFIRM, deadline_ns);
	if (err)
		client_free(client);
	else
		*out = client;
	return err;
}

static int daemon_timeout_read(int *timeout_ms)
{
	const char *text = secure_getenv("RINGPOST_DAEMON_TIMEOUT_MS");
	char *end;
	long value;

	if (!text || !*text)
		return 0;
	value = strtol(text, &end, 10);
	if (*end || value < 1 || value > INT_MAX)
		return rp_fail_with(
			-EINVAL,
			"RINGPOST_DAEMON_TIMEOUT_MS is \"%.40s\"; give a number of milliseconds from 1 to %d, or unset it",
			text, INT_MAX);
	*timeout_ms = (int)value;
	return 0;
}

int rp_connect(const char *socket_path, struct rp_client **client)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = socket_path;
	int timeout_ms = DEFAULT_DAEMON_TIMEOUT_MS, attempts = 0, err;
	uint64_t deadline_ns;

	if (!client)
		return rp_fail(-EINVAL);
	if (!path) {
		path = secure_getenv("RINGPOST_SOCKET");
		if (!path || !*path)
			path = RP_DEFAULT_SOCKET;
	}
	if (!*path || strlen(path) >= sizeof(address.sun_path))
		return rp_fail_with(-EINVAL,
				    "the socket's path \"%.200s\" must have 1 to %zu bytes", path,
				    sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));

	err = daemon_timeout_read(&timeout_ms);
	if (err)
		return err;
	deadline_ns = rp_deadline_ns(timeout_ms);
	do
		err = client_connect(&address, timeout_ms, deadline_ns, client);
	while (err == -ENOTCONN && ++attempts < CONNECT_ATTEMPTS);
	return err;
}

static void drop_handles(struct rp_client *client)
{
	for (uint32_t index = 0; index < client->slots->used; index++) {
		struct rp_handle *handle = atomic_load(&client->slots->uses[index].handle);

		/* A caller or a server drops its own members. */
		if (handle && (!handle->set || handle->set == &client->poller->root))
			handle->ops->drop(handle);
	}
}

void rp_disconnect(struct rp_client *client)
{
	if (!client)
		return;
	/* A thread that the child lacks may have left a handle half made, or half freed. */
	if (!rp_client_inherited(client) || !rp_fork_had_threads())
		drop_handles(client);
	client_free(client);
}

const char *rp_node_name(struct rp_client *client)
{
	return client ? client->node : NULL;
}

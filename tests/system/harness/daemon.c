#include "system/harness/daemon.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "system/harness/rig.h"

/* Each machine on a wire has one daemon, whose port the other must know. */
#define WIRE_PORT 7471

/* Makes a TCP socket, and binds or connects it with @attach. */
static int daemon_socket(const struct daemon *daemon,
			 int (*attach)(int fd, const struct sockaddr *address, socklen_t length))
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST };
	struct addrinfo *found;
	int fd, on = 1;

	EXPECT_THAT(
		!getaddrinfo(daemon->host, text(daemon->rig, "%u", daemon->port), &hints, &found),
		"%s is not an IP address", daemon->host);
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	EXPECT_SYSCALL(fd);
	EXPECT_SYSCALL(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	EXPECT_THAT(!attach(fd, found->ai_addr, found->ai_addrlen), "%s: %s",
		    daemon_endpoint(daemon), strerror(errno));
	freeaddrinfo(found);
	return fd;
}

static int attach_bind(int fd, const struct sockaddr *address, socklen_t length)
{
	return bind(fd, address, length);
}

static int attach_connect(int fd, const struct sockaddr *address, socklen_t length)
{
	return connect(fd, address, length);
}

static void daemon_hold_port(struct daemon *daemon)
{
	struct sockaddr_in6 bound = { 0 }; /* the port lies at the same place in both families */
	socklen_t length = sizeof(bound);

	daemon->port_holder = daemon_socket(daemon, attach_bind);
	EXPECT_SYSCALL(getsockname(daemon->port_holder, (struct sockaddr *)&bound, &length));
	daemon->port = ntohs(bound.sin6_port);
}

void daemon_init(struct daemon *daemon, struct rig *rig, const char *name, const char *host)
{
	*daemon = (struct daemon){
		.rig = rig,
		.name = name,
		.socket = text(rig, "%s/%s/run/socket", rig->directory, name),
		.config = text(rig, "%s/%s/ringpost.yaml", rig->directory, name),
		.key_file = text(rig, "%s/%s/cluster.key", rig->directory, name),
		.log = text(rig, "%s/daemon-%s.log", rig->directory, name),
		.port_holder = -1,
		.program = "ringpostd",
		.host = host,
		.transport = rig->route->transport,
		.key = rig->route->place == ON_SHM ? NULL : "a key for tests, and for nothing else",
		.settings = "",
	};
	EXPECT_SYSCALL(mkdir(name, 0755));
	EXPECT_SYSCALL(mkdir(text(rig, "%s/run", name), 0755));
	if (rig->route->place == ON_WIRE)
		daemon->port = WIRE_PORT;
	else
		daemon_hold_port(daemon);
}

const char *daemon_endpoint(const struct daemon *daemon)
{
	return text(daemon->rig, strchr(daemon->host, ':') ? "[%s]:%u" : "%s:%u", daemon->host,
		    daemon->port);
}

static const char *daemon_peers(const struct daemon *daemon)
{
	struct rig *rig = daemon->rig;
	const char *peers = "";

	if (daemon->peers)
		return daemon->peers;
	for (size_t i = 0; i < rig->daemon_count; i++)
		peers = text(rig, "%s  %s: \"%s\"\n", peers, rig->daemons[i].name,
			     daemon_endpoint(&rig->daemons[i]));
	return peers;
}

bool daemons_busy_poll(void)
{
	return setting("RINGPOST_TEST_BUSY_POLL", 0);
}

void daemon_configure(struct daemon *daemon)
{
	struct rig *rig = daemon->rig;
	const char *yaml =
		text(rig, "node: %s\nsocket: %s\nlisten: \"%s\"\ntransport: %s\n%s", daemon->name,
		     daemon->socket, daemon_endpoint(daemon), daemon->transport, daemon->settings);

	if (daemons_busy_poll())
		yaml = text(rig, "%sbusy_poll: true\n", yaml);
	if (daemon->key) {
		file_write(daemon->key_file, daemon->key, strlen(daemon->key), 0600);
		yaml = text(rig, "%skey_file: %s\npeers:\n%s", yaml, daemon->key_file,
			    daemon_peers(daemon));
	}
	file_write(daemon->config, yaml, strlen(yaml), 0644);
	if (!daemon->user)
		return;
	EXPECT_SYSCALL(chown(text(rig, "%s/run", daemon->name), daemon->user->uid, (gid_t)-1));
	if (daemon->key)
		EXPECT_SYSCALL(chown(daemon->key_file, daemon->user->uid, (gid_t)-1));
}

void daemon_spawn(struct daemon *daemon)
{
	const struct rlimit memlock = { daemon->memlock_bytes, daemon->memlock_bytes };

	EXPECT(!daemon->pid);
	daemon->pid = fork();
	EXPECT_SYSCALL(daemon->pid);
	if (daemon->pid)
		return;
	redirect(STDERR_FILENO, daemon->log, O_WRONLY | O_CREAT | O_APPEND);
	EXPECT_SYSCALL(dup2(STDERR_FILENO, STDOUT_FILENO));
	if (daemon->memlock_bytes)
		EXPECT_SYSCALL(setrlimit(RLIMIT_MEMLOCK, &memlock));
	become(daemon->user);
	execlp(daemon->program, daemon->program, "-c", daemon->config,
	       daemon->supervised ? "--supervise" : NULL, NULL);
	FAIL("cannot run %s: %s", daemon->program, strerror(errno));
}

static bool daemon_serves(const struct daemon *daemon)
{
	struct rp_client *client;

	EXPECT_THAT(process_state(daemon->pid) != 'Z', "daemon %s has exited", daemon->name);
	if (rp_connect(daemon->socket, &client))
		return false;
	rp_disconnect(client);
	return true;
}

void daemon_await(struct daemon *daemon)
{
	WAIT_UNTIL(daemon_serves(daemon));
}

void daemon_start(struct daemon *daemon)
{
	daemon_configure(daemon);
	daemon_spawn(daemon);
	daemon_await(daemon);
}

void daemon_stop(struct daemon *daemon)
{
	int status;

	EXPECT(daemon->pid > 0);
	EXPECT_SYSCALL(kill(daemon->pid, SIGTERM));
	status = reap(daemon->pid);
	daemon->pid = 0;
	EXPECT_THAT(status == 0, "daemon %s ended with status %d", daemon->name, status);
}

pid_t daemon_worker(struct daemon *daemon)
{
	pid_t worker = daemon->pid;

	EXPECT(worker > 0);
	if (daemon->supervised)
		WAIT_UNTIL((worker = process_child(daemon->pid)) > 0);
	return worker;
}

void daemon_kill(struct daemon *daemon)
{
	pid_t worker = daemon_worker(daemon);

	EXPECT_SYSCALL(kill(worker, SIGKILL));
	if (daemon->supervised) {
		WAIT_UNTIL(!process_state(worker));
		return;
	}
	EXPECT_NUMBER(reap(worker), ==, 128 + SIGKILL);
	daemon->pid = 0;
}

void daemon_await_log(struct daemon *daemon, const char *part)
{
	for (uint64_t since_ms = now_ms(); !file_count(daemon->log, part);)
		test_wait(__FILE__, __LINE__,
			  text(daemon->rig, "\"%s\" in the log of %s", part, daemon->name),
			  since_ms);
}

int daemon_dial(const struct daemon *daemon)
{
	return daemon_socket(daemon, attach_connect);
}

int daemon_connect_raw(const struct daemon *daemon)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	EXPECT_SYSCALL(fd);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", daemon->socket);
	EXPECT_SYSCALL(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

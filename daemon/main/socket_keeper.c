#include "main/socket_keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/host_event.h"
#include "control/socket.h"
#include "main/listeners.h"
#include "store/descriptor.h"

#define PERIOD_S 1

struct socket_keeper {
	struct job job;
	struct daemon *daemon; /* NULL once it has stopped: a job that hangs outlives it */
	struct event *timer;
	bool looking;  /* the worker has the fields below */
	bool reported; /* the present trouble is in the log */

	char path[sizeof(((struct sockaddr_un *)NULL)->sun_path) + 1];
	pid_t maker;	  /* of the listener; whoever connects to it is told the same number */
	struct stat file; /* the listener's; all zero until that is known */
	int fresh;	  /* a new listener, or -1 */
	int err;
	struct cause cause;
};

static pid_t peer_pid(int fd)
{
	struct ucred peer = { .pid = -1 };
	socklen_t length = sizeof(peer);

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length);
	return peer.pid;
}

/* Nothing tells which file a listener is bound to, so the way to find out is to connect. */
static bool leads_to_listener(const struct socket_keeper *keeper)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool leads;

	memcpy(address.sun_path, keeper->path, sizeof(address.sun_path));
	/* A full backlog, or a lack of descriptors, says nothing against it. */
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)))
		leads = errno != ECONNREFUSED && errno != ENOENT;
	else
		leads = peer_pid(fd) == keeper->maker;
	descriptor_close(fd);
	return leads;
}

static bool is_in_place(struct socket_keeper *keeper)
{
	struct stat file;

	if (stat(keeper->path, &file))
		return errno != ENOENT && errno != ENOTDIR;
	if (!keeper->file.st_mode && leads_to_listener(keeper))
		keeper->file = file;
	return file.st_dev == keeper->file.st_dev && file.st_ino == keeper->file.st_ino;
}

static void look_run(struct job *job)
{
	struct socket_keeper *keeper = container_of(job, struct socket_keeper, job);
	int result;

	keeper->fresh = -1;
	keeper->err = 0;
	if (is_in_place(keeper))
		return;
	result = socket_listen(keeper->path, &keeper->cause);
	if (result < 0)
		keeper->err = result;
	else
		keeper->fresh = result;
}

/* The descriptor keeps its number, which other parts of the daemon hold. */
static int adopt_listener(struct socket_keeper *keeper)
{
	struct daemon *daemon = keeper->daemon;
	int err;

	control_pause(daemon->control);
	err = dup3(keeper->fresh, daemon->client_listener, O_CLOEXEC) < 0 ? -errno : 0;
	control_resume(daemon->control);
	if (err)
		return cause_set(&keeper->cause, err, "%s; check the limit on open files",
				 strerror(-err));
	keeper->maker = peer_pid(daemon->client_listener);
	keeper->file = (struct stat){ 0 };
	log_warning(daemon->log, "socket-restored",
		    "%s had been removed, and is back; keep whatever removed it away from there%s",
		    keeper->path,
		    daemon->socket_activated ? ", and run \"systemctl restart ringpostd.socket\""
					     : "");
	listeners_store_again(daemon);
	return 0;
}

static void report_trouble(struct socket_keeper *keeper)
{
	if (keeper->daemon->socket_activated && keeper->err != -EADDRINUSE)
		log_error(
			keeper->daemon->log, "socket-lost",
			"no new app can connect, as %s has been removed, and belongs to systemd; run \"systemctl restart ringpostd.socket\"",
			keeper->path);
	else
		log_error(keeper->daemon->log, "socket-lost",
			  "no new app can connect, as the socket's file has gone: %s",
			  keeper->cause.text);
}

static void look_done(struct job *job)
{
	struct socket_keeper *keeper = container_of(job, struct socket_keeper, job);
	bool serving = keeper->daemon && keeper->daemon->lifecycle.phase == PHASE_SERVING;

	keeper->looking = false;
	if (keeper->fresh >= 0 && serving)
		keeper->err = adopt_listener(keeper);
	else if (keeper->fresh >= 0)
		socket_withdraw(keeper->fresh, keeper->path);
	descriptor_close(keeper->fresh);
	if (!keeper->daemon) {
		free(keeper);
		return;
	}
	if (keeper->err && !keeper->reported)
		report_trouble(keeper);
	keeper->reported = keeper->err;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct socket_keeper *keeper = context;
	struct host *host = &keeper->daemon->loop.host;

	(void)fd;
	(void)what;
	if (keeper->looking || keeper->daemon->lifecycle.phase != PHASE_SERVING)
		return;
	keeper->looking = true;
	keeper->job = (struct job){ .run = look_run, .done = look_done };
	host->submit(host, JOB_LOOKUP, &keeper->job);
}

int socket_keeper_start(struct daemon *daemon)
{
	struct sockaddr_un address = { 0 };
	socklen_t length = sizeof(address);
	struct socket_keeper *keeper;

	/* systemd may have bound it elsewhere than the settings say, or to no file. */
	if (getsockname(daemon->client_listener, (struct sockaddr *)&address, &length) ||
	    !*address.sun_path)
		return 0;
	keeper = calloc(1, sizeof(*keeper));
	if (!keeper)
		return -ENOMEM;
	daemon->socket_keeper = keeper;
	keeper->daemon = daemon;
	keeper->maker = peer_pid(daemon->client_listener);
	memcpy(keeper->path, address.sun_path, sizeof(address.sun_path));
	keeper->timer = host_event_new(&daemon->loop.host, -1, EV_PERSIST, on_timer, keeper);
	if (!keeper->timer || event_add(keeper->timer, &(struct timeval){ .tv_sec = PERIOD_S }))
		return -ENOMEM;
	/* An inherited listener may have lost its file while no daemon ran. */
	on_timer(-1, EV_TIMEOUT, keeper);
	return 0;
}

void socket_keeper_stop(struct daemon *daemon)
{
	struct socket_keeper *keeper = daemon->socket_keeper;

	if (!keeper)
		return;
	if (keeper->timer)
		host_event_free(keeper->timer);
	keeper->daemon = NULL;
	daemon->socket_keeper = NULL;
	if (!keeper->looking)
		free(keeper);
}

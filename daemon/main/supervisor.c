#include "main/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "store/handover.h"

/* A child that keeps ending by itself within the first time is restarted after the second. */
#define QUICK_EXIT_NS (500 * NS_PER_MS)
#define RESTART_PAUSE_MS 1000
#define QUICK_EXITS_MAX 8

struct supervisor {
	const struct invocation *invocation;
	struct log *log;
	struct fd_table fd_table;
	int signals;

	pid_t child; /* 0 while there is none */
	int socket;  /* to it, or -1 */
	uint64_t started_ns;
	unsigned int quick_exits; /* in a row */

	bool stopping, last_child;
};

static uint64_t supervisor_now_ns(struct supervisor *supervisor)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	supervisor->log->now_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
	return supervisor->log->now_ns;
}

/* The blocked signals stay so across exec(), and wait there until the daemon is ready for them. */
static _Noreturn void child_main(const struct supervisor *supervisor, pid_t parent, int socket)
{
	const struct invocation *invocation = supervisor->invocation;
	const char *arguments[] = { invocation->program, invocation->config_path ? "-c" : NULL,
				    invocation->config_path, NULL };

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() == parent && !fcntl(socket, F_SETFD, 0) &&
	    !handover_export(&supervisor->fd_table, socket)) {
		execv(invocation->program, (char *const *)arguments);
		/* It has been removed, or is half written. This process's own file still works. */
		execv("/proc/self/exe", (char *const *)arguments);
	}
	_exit(EX_OSERR);
}

static int child_start(struct supervisor *supervisor)
{
	pid_t parent = getpid(), child;
	int pair[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	child = fork();
	if (!child)
		child_main(supervisor, parent, pair[1]);
	err = -errno;
	close(pair[1]);
	if (child < 0) {
		close(pair[0]);
		return err;
	}
	supervisor->child = child;
	supervisor->socket = pair[0];
	supervisor->started_ns = supervisor_now_ns(supervisor);
	supervisor->last_child = supervisor->stopping;
	if (supervisor->stopping)
		kill(child, SIGNAL_FINAL_STOP);
	return 0;
}

static void child_hang_up(struct supervisor *supervisor)
{
	if (supervisor->socket >= 0)
		close(supervisor->socket);
	supervisor->socket = -1;
}

static void child_receive(struct supervisor *supervisor)
{
	while (supervisor->socket >= 0) {
		int err = handover_receive(supervisor->socket, &supervisor->fd_table);

		if (err == -EAGAIN)
			return;
		if (err == -EPIPE)
			child_hang_up(supervisor);
		else if (err)
			log_error(
				supervisor->log, "store-failed",
				"the supervisor cannot keep a descriptor: %s; a restart will cost a client or a channel",
				strerror(-err));
	}
}

/* Handles one round of signals and packets. */
static void supervisor_wait(struct supervisor *supervisor, int timeout_ms)
{
	struct pollfd sources[] = { { .fd = supervisor->signals, .events = POLLIN },
				    { .fd = supervisor->socket, .events = POLLIN } };
	struct signalfd_siginfo signal;

	poll(sources, array_length(sources), timeout_ms);
	supervisor_now_ns(supervisor);
	child_receive(supervisor);
	while (sources[0].revents && read(supervisor->signals, &signal, sizeof(signal)) > 0) {
		if (signal.ssi_signo == SIGCHLD)
			continue;
		if (signal.ssi_signo != SIGHUP)
			supervisor->stopping = true;
		if (supervisor->child)
			kill(supervisor->child,
			     signal.ssi_signo == SIGHUP ? SIGHUP : SIGNAL_FINAL_STOP);
	}
}

/* Returns its wait status, once all that it sent has been applied. */
static int child_await(struct supervisor *supervisor)
{
	int status;

	while (waitpid(supervisor->child, &status, WNOHANG) != supervisor->child)
		supervisor_wait(supervisor, -1);
	supervisor->child = 0;
	child_receive(supervisor);
	child_hang_up(supervisor);
	return status;
}

static void supervisor_prepare_restart(struct supervisor *supervisor, int status)
{
	bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
	bool asked = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FOR_SUCCESSOR;
	bool brief = supervisor_now_ns(supervisor) - supervisor->started_ns < QUICK_EXIT_NS;

	if (WIFSIGNALED(status))
		log_warning(supervisor->log, "restarting", "the daemon died by signal %d (%s)",
			    WTERMSIG(status), strsignal(WTERMSIG(status)));
	else if (!asked)
		log_warning(supervisor->log, "restarting", "the daemon exited with status %d",
			    WEXITSTATUS(status));
	supervisor->quick_exits = brief && !killed && !asked ? supervisor->quick_exits + 1 : 0;
	if (supervisor->quick_exits > QUICK_EXITS_MAX)
		supervisor_wait(supervisor, RESTART_PAUSE_MS);
}

/*
 * A child can end for a successor just as the stop begins, as when a whole process group is
 * signalled. One more is then started, only to tell the peers and the clients.
 */
static int supervisor_loop(struct supervisor *supervisor)
{
	for (;;) {
		int err = child_start(supervisor), status;

		if (err) {
			log_error(
				supervisor->log, "start-failed",
				"cannot start the daemon: %s; check the limits on processes and memory",
				strerror(-err));
			if (supervisor->stopping || list_empty(&supervisor->fd_table.items))
				return EXIT_FAILURE;
			supervisor_wait(supervisor, RESTART_PAUSE_MS);
			continue;
		}
		status = child_await(supervisor);
		if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_CANNOT_START)
			return EXIT_CANNOT_START;
		if (supervisor->last_child || (supervisor->stopping && !status))
			return status ? EXIT_FAILURE : EXIT_SUCCESS;
		supervisor_prepare_restart(supervisor, status);
	}
}

int supervisor_run(const struct invocation *invocation, struct log *log)
{
	struct supervisor supervisor = { .invocation = invocation, .log = log, .socket = -1 };
	sigset_t signals;
	int status;

	invocation_signals(&signals);
	sigaddset(&signals, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	supervisor.signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (supervisor.signals < 0) {
		log_error(log, "start-failed",
			  "cannot watch for signals: %s; raise the limit on open files",
			  strerror(errno));
		return EXIT_CANNOT_START;
	}
	fd_table_init(&supervisor.fd_table);
	status = supervisor_loop(&supervisor);
	fd_table_fini(&supervisor.fd_table);
	close(supervisor.signals);
	return status;
}

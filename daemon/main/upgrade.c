#include "main/upgrade.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "main/daemon.h"
#include "main/lifecycle.h"

#define CHECK_TIMEOUT_MS 20000

struct upgrade {
	struct job job;
	struct daemon *daemon;
	struct invocation invocation; /* a copy, because a hung job outlives the daemon */
	void (*done)(void *caller, int err, const char *cause);
	void *caller;
	int err;
	struct cause cause;
};

/* Returns the child, or a negative errno. Its complaints go to @errors. */
static pid_t check_start(const struct invocation *invocation, int errors)
{
	char version[32];
	const char *arguments[] = {
		invocation->program,	 "--check", version, invocation->config_path ? "-c" : NULL,
		invocation->config_path, NULL
	};
	posix_spawn_file_actions_t actions;
	pid_t child;
	int err = posix_spawn_file_actions_init(&actions);

	if (err)
		return -err;
	snprintf(version, sizeof(version), "--state-version=%u", STATE_VERSION);
	err = posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
	if (!err)
		err = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null",
						       O_WRONLY, 0);
	if (!err)
		err = posix_spawn(&child, invocation->program, &actions, NULL,
				  (char *const *)arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return err ? -err : child;
}

/* Keeps the first line. Returns false if the child neither ends nor speaks, or says too much. */
static bool check_read_errors(int errors, struct cause *first_line)
{
	struct pollfd source = { .fd = errors, .events = POLLIN };
	size_t length = 0;
	ssize_t count = 1;

	while (count > 0 && length < sizeof(first_line->text) - 1 &&
	       poll(&source, 1, CHECK_TIMEOUT_MS) > 0) {
		count = read(errors, first_line->text + length,
			     sizeof(first_line->text) - 1 - length);
		length += count > 0 ? (size_t)count : 0;
	}
	first_line->text[strcspn(first_line->text, "\n")] = '\0';
	return !count;
}

static int check_new_binary(const struct invocation *invocation, struct cause *cause)
{
	struct cause first_line = { 0 };
	int ends[2], status = -1;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC))
		return cause_set(cause, -errno, "cannot try the new binary: %s; try again later",
				 strerror(errno));
	child = check_start(invocation, ends[1]);
	close(ends[1]);
	if (child > 0) {
		if (!check_read_errors(ends[0], &first_line))
			kill(child, SIGKILL);
		waitpid(child, &status, 0);
	}
	close(ends[0]);
	if (child < 0)
		return cause_set(cause, child, "cannot run %s: %s; install it again",
				 invocation->program, strerror(-child));
	if (status)
		return cause_set(cause, -EINVAL, "%s cannot take over: %s", invocation->program,
				 first_line.text[0]
					 ? first_line.text
					 : "it failed its --check; install a working binary");
	return 0;
}

static void upgrade_run(struct job *job)
{
	struct upgrade *upgrade = container_of(job, struct upgrade, job);

	upgrade->err = check_new_binary(&upgrade->invocation, &upgrade->cause);
}

static void upgrade_done(struct job *job)
{
	struct upgrade *upgrade = container_of(job, struct upgrade, job);
	struct daemon *daemon = upgrade->daemon;

	if (!upgrade->err && daemon->lifecycle.phase != PHASE_SERVING)
		upgrade->err = cause_set(&upgrade->cause, -EBUSY,
					 "the daemon is ending already; wait for the next one");
	if (upgrade->err) {
		log_error(daemon->log, "upgrade-refused", "%s", upgrade->cause.text);
	} else {
		log_info(daemon->log, "upgrading", "handing over to %s",
			 upgrade->invocation.program);
		lifecycle_hand_over(daemon);
	}
	upgrade->done(upgrade->caller, upgrade->err, upgrade->cause.text);
	free(upgrade);
}

void upgrade_begin(void *context, void (*done)(void *caller, int err, const char *cause),
		   void *caller)
{
	struct daemon *daemon = context;
	struct upgrade *upgrade;

	if (daemon->store->manager == MANAGER_NONE) {
		done(caller, -ENOTSUP,
		     "nothing would start a successor; run ringpostd under systemd, or with --supervise");
		return;
	}
	upgrade = malloc(sizeof(*upgrade));
	if (!upgrade) {
		done(caller, -ENOMEM, "the daemon is out of memory; try again later");
		return;
	}
	*upgrade = (struct upgrade){ .job = { .run = upgrade_run, .done = upgrade_done },
				     .daemon = daemon,
				     .invocation = *daemon->invocation,
				     .done = done,
				     .caller = caller };
	daemon->loop.host.submit(&daemon->loop.host, JOB_LOOKUP, &upgrade->job);
}

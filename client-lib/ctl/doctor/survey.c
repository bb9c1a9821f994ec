/* The running daemon, the configuration as the installed one reads it, and their versions. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/doctor/checks.h"

#define SERVICE_USER "ringpost"
#define STATUS_TIMEOUT_MS 10000
/* Time for a daemon to put its socket back. */
#define SOCKET_WAIT_MS 3000
#define SOCKET_PAUSE_US 50000

/* The one that was installed or built with this program, or else a name for the PATH. */
static void locate_daemon(char program[PATH_MAX])
{
	static const char *const places[] = { "ringpostd", "../sbin/ringpostd" };
	char own[PATH_MAX];
	const char *directory = realpath("/proc/self/exe", own) ? dirname(own) : NULL;

	for (size_t i = 0; directory && i < sizeof(places) / sizeof(places[0]); i++)
		if (snprintf(program, PATH_MAX, "%s/%s", directory, places[i]) < PATH_MAX &&
		    access(program, X_OK) == 0)
			return;
	snprintf(program, PATH_MAX, "ringpostd");
}

/* Returns what "ringpostd --describe" prints, or NULL. */
static json_t *describe(const char *config)
{
	char program[PATH_MAX];
	const char *arguments[] = { program, "--describe", *config ? "-c" : NULL, config, NULL };
	posix_spawn_file_actions_t actions;
	json_t *description = NULL;
	int ends[2], err;
	pid_t pid;

	locate_daemon(program);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return NULL;
	posix_spawn_file_actions_init(&actions);
	err = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	if (!err)
		err = posix_spawnp(&pid, program, &actions, NULL, (char **)arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (!err)
		description = json_loadfd(ends[0], 0, NULL);
	close(ends[0]);
	if (!err)
		waitpid(pid, NULL, 0);
	return description;
}

static int ask_status(struct doctor *doctor, struct query *query)
{
	int64_t end_ms =
		now_ms() + (doctor->wait_ms < SOCKET_WAIT_MS ? doctor->wait_ms : SOCKET_WAIT_MS);
	int err;

	*query = (struct query){ .socket = doctor->socket,
				 .command = RP_ADMIN_STATUS,
				 .timeout_ms = doctor->wait_ms < STATUS_TIMEOUT_MS
						       ? doctor->wait_ms
						       : STATUS_TIMEOUT_MS };
	while ((err = query_try(query)) && query->socket_lost && now_ms() < end_ms)
		usleep(SOCKET_PAUSE_US);
	doctor->status = err ? NULL : query->answer;
	return err;
}

static void report_daemon(struct doctor *doctor, const struct query *query)
{
	const json_t *status = doctor->status;

	if (!status) {
		doctor_find_cause(doctor, LEVEL_FAILURE, "daemon", query->cause,
				  "read the daemon's log");
		return;
	}
	doctor_find(doctor, LEVEL_OK, "daemon", NULL, "node %s answers, as process %llu",
		    doctor_text(status, "node"), (unsigned long long)doctor_number(status, "pid"));
	if (strcmp(doctor_text(status, "supervisor"), "none") == 0)
		doctor_find(doctor, LEVEL_NOTE, "daemon",
			    "run it under systemd, or with --supervise",
			    "it has no supervisor, so channels would not outlive a restart");
	if (*doctor_text(status, "metrics_error"))
		doctor_find_cause(doctor, LEVEL_WARNING, "metrics",
				  doctor_text(status, "metrics_error"), "check metrics.listen");
}

static void report_config(struct doctor *doctor, const json_t *description, const char *config)
{
	if (!description)
		doctor_find(doctor, doctor->status ? LEVEL_NOTE : LEVEL_WARNING, "config",
			    "install it with ringpostctl, or add its directory to PATH",
			    "cannot run ringpostd, so the configuration and the keys go unchecked");
	else if (doctor->settings && *doctor_text(description, "config"))
		doctor_find(doctor, LEVEL_OK, "config", NULL, "%s is valid",
			    doctor_text(description, "config"));
	else if (doctor->settings)
		doctor_find(doctor, LEVEL_OK, "config", NULL,
			    "there is no file, so the defaults hold");
	else if (*config && doctor->status && access(config, R_OK) < 0 &&
		 (errno == EACCES || !command_option(doctor->invocation, "config")))
		doctor_find(doctor, errno == EACCES ? LEVEL_NOTE : LEVEL_WARNING, "config",
			    errno == EACCES ? "run this as root"
					    : "put the file back before a restart",
			    "cannot read %s: %s", config, strerror(errno));
	else /* A running daemon carries on with the settings that it has. */
		doctor_find_cause(doctor, doctor->status ? LEVEL_WARNING : LEVEL_FAILURE, "config",
				  doctor_text(description, "error"), "correct the file");
}

static void report_versions(struct doctor *doctor, const json_t *description)
{
	const char *installed = doctor_text(description, "version");
	const char *running = doctor_text(doctor->status, "version");
	const char *daemon = *installed ? installed : running;

	if (*running && strcmp(running, daemon) != 0)
		doctor_find(doctor, LEVEL_WARNING, "version", "run \"ringpostctl upgrade\"",
			    "ringpostd %s is running, but %s is installed", running, installed);
	else if (*daemon && strcmp(daemon, PACKAGE_VERSION) != 0)
		doctor_find(doctor, LEVEL_WARNING, "version", "install the same release of both",
			    "ringpostd is %s, but ringpostctl is " PACKAGE_VERSION, daemon);
	else if (*daemon)
		doctor_find(doctor, LEVEL_OK, "version", NULL, "ringpostd and ringpostctl are %s",
			    daemon);
}

/* With the daemon down: the service's user for a file in /etc, and otherwise the caller. */
static uid_t likely_uid(const struct doctor *doctor)
{
	const struct passwd *service = getpwnam(SERVICE_USER);

	if (json_object_get(doctor->status, "uid"))
		return (uid_t)doctor_number(doctor->status, "uid");
	if (service && strncmp(doctor_text(doctor->settings, "config"), "/etc/", 5) == 0)
		return service->pw_uid;
	return getuid();
}

void survey_node(struct doctor *doctor)
{
	const char *given = command_option(doctor->invocation, "config"), *config = given;
	const char *variable = getenv("RINGPOST_SOCKET"), *configured;
	bool socket_named = doctor->invocation->socket || (variable && *variable);
	struct query query = { 0 };
	json_t *description;
	int err = -ENOTCONN;

	doctor->socket = doctor->invocation->socket;
	if (socket_named || !given)
		err = ask_status(doctor, &query);
	if (!config)
		config = doctor_text(doctor->status, "config");
	description = describe(config);
	if (description && !*doctor_text(description, "error"))
		doctor->settings = json_incref(description);

	configured = doctor_text(doctor->settings, "socket");
	if (!socket_named && err == -ENOTCONN && !query.socket_lost) {
		doctor->socket = *configured ? configured : NULL;
		ask_status(doctor, &query);
	}
	doctor->uid = likely_uid(doctor);

	report_daemon(doctor, &query);
	report_config(doctor, description, config);
	report_versions(doctor, description);
	json_decref(description);
}

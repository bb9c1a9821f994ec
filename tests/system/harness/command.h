/* Runs programs, ringpostctl above all. What these return belongs to the rig. */
#ifndef SYSTEM_COMMAND_H
#define SYSTEM_COMMAND_H

#include <jansson.h>

#include "system/harness/daemon.h"

struct command {
	/* Optional, and set by the test. */
	const struct user *user;
	const char *input_file;

	struct rig *rig;
	pid_t pid;
	const char *output_file, *errors_file;
	const char *output, *errors; /* once it has ended */
	size_t output_bytes;
};

/* @line is split at spaces; no shell sees it. */
void command_start(struct rig *rig, struct command *command, const char *line);
/* Returns its exit status. */
int command_wait(struct command *command);
int command_run(struct rig *rig, struct command *command, const char *line);
/* Fails the test unless it exits with 0; returns its output. */
const char *must_run(struct rig *rig, const struct user *user, const char *line);
/* It must fail with one line of text, which contains @part. */
void command_expect_refusal(struct rig *rig, struct command *command, const char *line,
			    const char *part);

/* The command line that gives @arguments to ringpostctl, for @daemon. */
const char *ctl_line(const struct daemon *daemon, const char *arguments);
/* These two must succeed. */
const char *ctl(const struct daemon *daemon, const char *arguments);
json_t *ctl_json(const struct daemon *daemon, const struct user *user, const char *arguments);

/* @path is a key, or several joined by dots. A missing or mistyped field fails the test. */
json_t *field(json_t *object, const char *path);
long long number_field(json_t *object, const char *path);
const char *text_field(json_t *object, const char *path);
/* The first row in which @key, a string or a number, reads @value; NULL if there is none. */
json_t *find_row(json_t *rows, const char *key, const char *value);

/* A number from what "ringpostctl @report --json" says now. */
long long ctl_number(const struct daemon *daemon, const char *report, const char *path);
size_t ctl_rows(const struct daemon *daemon, const struct user *user, const char *report);
/* What @daemon says about its link to @peer. */
json_t *ctl_peer(const struct daemon *daemon, const struct daemon *peer);
bool link_is_up(const struct daemon *daemon, const struct daemon *peer, const char *transport);

/* Opens @path as descriptor @fd. */
void redirect(int fd, const char *path, int flags);

#endif

#include "system/harness/command.h"

#include <fcntl.h>

#include "system/harness/rig.h"

#define ARGUMENTS_MAX 32

void redirect(int fd, const char *path, int flags)
{
	int opened = open(path, flags, 0644);

	EXPECT_THAT(opened >= 0, "cannot open %s: %s", path, strerror(errno));
	EXPECT_SYSCALL(dup2(opened, fd));
	if (opened != fd)
		close(opened);
}

static _Noreturn void command_exec(const struct command *command, char *line)
{
	char *arguments[ARGUMENTS_MAX + 1] = { 0 };

	for (size_t i = 0; line; i++) {
		EXPECT(i < ARGUMENTS_MAX);
		arguments[i] = strsep(&line, " ");
	}
	EXPECT(arguments[0]);
	redirect(STDIN_FILENO, command->input_file ? command->input_file : "/dev/null", O_RDONLY);
	redirect(STDOUT_FILENO, command->output_file, O_WRONLY | O_CREAT | O_TRUNC);
	redirect(STDERR_FILENO, command->errors_file, O_WRONLY | O_CREAT | O_TRUNC);
	become(command->user);
	execvp(arguments[0], arguments);
	FAIL("cannot run %s: %s", arguments[0], strerror(errno));
}

void command_start(struct rig *rig, struct command *command, const char *line)
{
	unsigned int number = rig->command_count++;

	command->rig = rig;
	command->output_file = text(rig, "command-%d-%u.out", getpid(), number);
	command->errors_file = text(rig, "command-%d-%u.log", getpid(), number);
	command->pid = fork();
	EXPECT_SYSCALL(command->pid);
	if (!command->pid)
		command_exec(command, text(rig, "%s", line));
}

int command_wait(struct command *command)
{
	int status = reap(command->pid);

	command->output =
		rig_keep(command->rig, file_read(command->output_file, &command->output_bytes));
	command->errors = rig_keep(command->rig, file_read(command->errors_file, NULL));
	return status;
}

int command_run(struct rig *rig, struct command *command, const char *line)
{
	command_start(rig, command, line);
	return command_wait(command);
}

const char *must_run(struct rig *rig, const struct user *user, const char *line)
{
	struct command command = { .user = user };
	int status = command_run(rig, &command, line);

	EXPECT_THAT(status == 0, "\"%s\" ended with status %d: %s", line, status, command.errors);
	return command.output;
}

void command_expect_refusal(struct rig *rig, struct command *command, const char *line,
			    const char *part)
{
	int status = command_run(rig, command, line);
	const char *newline = strchr(command->errors, '\n');

	EXPECT_THAT(status > 0 && status < 126, "\"%s\" ended with status %d", line, status);
	EXPECT_TEXT(command->errors, part);
	EXPECT_THAT(newline && !newline[1], "not one line: %s", command->errors);
}

const char *ctl_line(const struct daemon *daemon, const char *arguments)
{
	return text(daemon->rig, "ringpostctl -s %s %s", daemon->socket, arguments);
}

const char *ctl(const struct daemon *daemon, const char *arguments)
{
	return must_run(daemon->rig, NULL, ctl_line(daemon, arguments));
}

json_t *ctl_json(const struct daemon *daemon, const struct user *user, const char *arguments)
{
	struct rig *rig = daemon->rig;
	const char *output =
		must_run(rig, user, ctl_line(daemon, text(rig, "%s --json", arguments)));
	json_t *json = json_loads(output, 0, NULL);

	EXPECT_THAT(json, "\"%s --json\" printed: %s", arguments, output);
	json_array_append_new(rig->reports, json);
	return json;
}

json_t *field(json_t *object, const char *path)
{
	size_t length = strcspn(path, ".");
	json_t *value = json_object_getn(object, path, length);

	while (value && path[length]) {
		path += length + 1;
		length = strcspn(path, ".");
		value = json_object_getn(value, path, length);
	}
	EXPECT_THAT(value, "no \"%s\" in %s", path, json_dumps(object, 0));
	return value;
}

long long number_field(json_t *object, const char *path)
{
	json_t *value = field(object, path);

	EXPECT_THAT(json_is_integer(value), "\"%s\" is not a whole number", path);
	return json_integer_value(value);
}

const char *text_field(json_t *object, const char *path)
{
	json_t *value = field(object, path);

	EXPECT_THAT(json_is_string(value) || json_is_null(value), "\"%s\" is not text", path);
	return json_is_null(value) ? "" : json_string_value(value);
}

json_t *find_row(json_t *rows, const char *key, const char *value)
{
	json_t *row;
	size_t i;

	EXPECT(json_is_array(rows));
	json_array_foreach(rows, i, row) {
		if (json_is_integer(field(row, key))
			    ? number_field(row, key) == strtoll(value, NULL, 10)
			    : !strcmp(text_field(row, key), value))
			return row;
	}
	return NULL;
}

long long ctl_number(const struct daemon *daemon, const char *report, const char *path)
{
	return number_field(ctl_json(daemon, NULL, report), path);
}

size_t ctl_rows(const struct daemon *daemon, const struct user *user, const char *report)
{
	json_t *rows = ctl_json(daemon, user, report);

	EXPECT(json_is_array(rows));
	return json_array_size(rows);
}

json_t *ctl_peer(const struct daemon *daemon, const struct daemon *peer)
{
	json_t *row = find_row(ctl_json(daemon, NULL, "peers"), "node", peer->name);

	EXPECT_THAT(row, "%s does not list %s", daemon->name, peer->name);
	return row;
}

bool link_is_up(const struct daemon *daemon, const struct daemon *peer, const char *transport)
{
	json_t *row = ctl_peer(daemon, peer);

	return !strcmp(text_field(row, "state"), "up") &&
	       !strcmp(text_field(row, "transport"), transport);
}

/* The configurations, the ringpostctl commands and the health check that docs/ shows. */
#include <ctype.h>
#include <glob.h>

#include "system/harness/rig.h"

#define DOCS "../source/docs/"
#define TOOL "ringpostctl "

static char *page(struct rig *rig, const char *path)
{
	return rig_keep(rig, file_read(path, NULL));
}

static size_t for_each_page(struct rig *rig, size_t (*try)(struct rig *rig, char *contents))
{
	size_t tried = 0;
	glob_t pages;

	EXPECT(!glob(DOCS "*.md", 0, NULL, &pages));
	for (size_t i = 0; i < pages.gl_pathc; i++)
		tried += try(rig, page(rig, pages.gl_pathv[i]));
	globfree(&pages);
	return tried;
}

/* Writes the next fenced block that follows @opening to @path, and returns what comes after. */
static char *extract(char *contents, const char *opening, const char *path)
{
	char *start = strstr(contents, opening), *end = start ? strstr(start + 1, "\n```") : NULL;

	if (!end)
		return NULL;
	start = strchr(start, '\n') + 1;
	file_write(path, start, (size_t)(end + 1 - start), 0755);
	return end + 2;
}

static size_t try_configurations(struct rig *rig, char *contents)
{
	size_t count = 0;

	for (; (contents = extract(contents, "```yaml\n", "example.yaml")); count++) {
		struct command check = { 0 };

		EXPECT_THAT(!command_run(rig, &check, "ringpostd --describe -c example.yaml"),
			    "%s%s", page(rig, "example.yaml"), check.output);
	}
	return count;
}

TEST(every_configuration_is_valid, ON_SHM)
{
	EXPECT_NUMBER(for_each_page(rig, try_configurations), >=, 4);
}

/* Up to where a shell, or the sentence, would go on with something else. */
static const char *arguments_at(struct rig *rig, const char *start)
{
	size_t length = strcspn(start, "`|<>&;)#\n");

	while (length && (start[length - 1] == ' ' || !strncmp(start + length - 2, " 2>", 3)))
		length--;
	return text(rig, "%.*s", (int)length, start);
}

static bool starts_with(const char *arguments, const char *name)
{
	return strcspn(arguments, " ") == strlen(name) && !strncmp(arguments, name, strlen(name));
}

/* One with a placeholder or an absolute path, or that is only named, has just its options checked.
 */
static bool is_runnable(const char *arguments)
{
	static const char *const whole[] = { "status", "peers",	  "clients", "channels",
					     "memory", "top",	  "metrics", "doctor",
					     "reload", "upgrade", "keygen" };
	static const char *const with_operand[] = { "send", "recv", "ping" };

	if (strstr(arguments, " /"))
		return false;
	for (const char *c = arguments; *c; c++)
		if (isupper((unsigned char)c[0]) && isupper((unsigned char)c[1]))
			return false;
	for (size_t i = 0; i < array_length(whole); i++)
		if (starts_with(arguments, whole[i]))
			return true;
	for (size_t i = 0; i < array_length(with_operand); i++)
		if (starts_with(arguments, with_operand[i]))
			return strchr(arguments, ' ');
	return false;
}

/* Node a runs them, but for a receiver, which node b runs for the sender that must follow. */
static size_t try_commands(struct rig *rig, char *contents)
{
	struct command receiver = { 0 };
	size_t count = 0;

	for (const char *at = contents; (at = strstr(at, TOOL)); at++) {
		const char *arguments = arguments_at(rig, at + strlen(TOOL));
		const char *done = text(rig, "\n%s\n", arguments);
		struct command command = { .input_file = "/etc/passwd" };

		if (at == contents || !strchr(" `(\n", at[-1]) ||
		    !islower((unsigned char)*arguments) || file_count("done", done))
			continue;
		if (!is_runnable(arguments))
			arguments = text(rig, "%s --help", arguments);
		else if (starts_with(arguments, "recv"))
			command_start(rig, &receiver, ctl_line(rig->b, arguments));
		if (receiver.pid && starts_with(arguments, "recv"))
			continue;
		EXPECT_THAT(!command_run(rig, &command, ctl_line(rig->a, arguments)), "%s: %s%s",
			    arguments, command.output, command.errors);
		if (receiver.pid) {
			EXPECT(!command_wait(&receiver) &&
			       !strcmp(receiver.output, page(rig, "/etc/passwd")));
			receiver.pid = 0;
		}
		done = text(rig, "%s%s", page(rig, "done"), done);
		file_write("done", done, strlen(done), 0644);
		count++;
	}
	EXPECT(!receiver.pid);
	return count;
}

TEST(every_command_runs, ON_TCP)
{
	rig_start_supervised(rig, "");
	file_write("done", "", 0, 0644);
	EXPECT_NUMBER(for_each_page(rig, try_commands), >=, 15);
}

TEST(every_command_is_in_both_manuals, ON_SHM)
{
	const char *guide = page(rig, DOCS "ringpostctl.md"),
		   *man = page(rig, DOCS "man/ringpostctl.1");
	char *rest = text(rig, "%s", must_run(rig, NULL, "ringpostctl --help")), *line;
	size_t count = 0;

	while ((line = strsep(&rest, "\n"))) {
		const char *name;

		if (strncmp(line, "  ", 2) != 0 || !islower((unsigned char)line[2]))
			continue;
		name = text(rig, "%.*s", (int)strcspn(line + 2, " "), line + 2);
		EXPECT_THAT(strstr(guide, text(rig, "\n| `%s", name)), "ringpostctl.md lacks %s",
			    name);
		EXPECT_THAT(strstr(man, text(rig, " %s\n", name)) ||
				    strstr(man, text(rig, " %s \"", name)),
			    "ringpostctl.1 lacks %s", name);
		count++;
	}
	EXPECT_NUMBER(count, >=, 16);
}

TEST(the_health_check_drains_only_a_sick_node, ON_TCP)
{
	static const char scontrol[] = "#!/bin/sh\necho \"$@\"\n";

	EXPECT(extract(page(rig, DOCS "deployment.md"), "```sh\n#!/bin/sh\n", "health"));
	file_write("scontrol", scontrol, strlen(scontrol), 0755);
	EXPECT_SYSCALL(setenv("PATH", text(rig, "%s:%s", rig->directory, getenv("PATH")), 1));
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->a->socket, 1));
	EXPECT_SYSCALL(setenv("SLURMD_NODENAME", "a", 1));
	rig_start(rig, "");
	EXPECT(!*must_run(rig, NULL, "./health"));
	daemon_stop(rig->a);
	EXPECT_TEXT(
		must_run(rig, NULL, "./health"),
		"update NodeName=a State=DRAIN Reason=ringpost: failure daemon no daemon answers");
}

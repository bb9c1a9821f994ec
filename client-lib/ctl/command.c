#include "ctl/command.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MESSAGE_BYTES 1024
/* What getopt gives for the first of a command's long options. */
#define FIRST_OPTION 256

int fail(const char *format, ...)
{
	char text[MESSAGE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_plain(text);
	fprintf(stderr, "ringpostctl: %s\n", text);
	return EXIT_FAILURE;
}

int fail_usage(const struct command *command, const char *format, ...)
{
	char text[MESSAGE_BYTES / 2];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fail("%s; see \"ringpostctl %s%s--help\"", text, command ? command->name : "",
	     command ? " " : "");
	return EXIT_USAGE;
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int option_count(const struct command *command)
{
	int count = 0;

	while (count < COMMAND_OPTIONS_MAX && command->options[count].name)
		count++;
	return count;
}

static int take_option(struct invocation *invocation, int found, const char *argument)
{
	const struct command *command = invocation->command;

	if (found == ':')
		return fail_usage(command, "%s needs a value", argument);
	if (found == 's')
		invocation->socket = optarg;
	if (found == 'h')
		invocation->wants_help = true;
	if (found == 's' || found == 'h')
		return 0;
	for (int i = 0; i < option_count(command); i++) {
		if (found == FIRST_OPTION + i || found == command->options[i].letter) {
			invocation->values[i] = command->options[i].value ? optarg : "";
			return 0;
		}
	}
	if (optopt > 0 && optopt < FIRST_OPTION)
		return fail_usage(command, "%s has no option -%c", command->name, optopt);
	return fail_usage(command, "%s has no option %s", command->name, argument);
}

const struct command *command_under(const struct command *command, const char *word)
{
	for (size_t i = 0; command->subcommands && command->subcommands[i]; i++)
		if (strcmp(command->subcommands[i]->name + strlen(command->name) + 1, word) == 0)
			return command->subcommands[i];
	return NULL;
}

static int take_operand(struct invocation *invocation, int count, char **operands)
{
	const struct command *command = invocation->command;
	int most = (command->operand != NULL) + (command->second_operand != NULL);

	if (count && command_under(command, operands[0]))
		return fail_usage(command, "put \"%s\" straight after \"%s\"", operands[0],
				  command->name);
	if (count > most)
		return fail_usage(command, "\"%s\" is one argument too many", operands[most]);
	invocation->operand = count ? operands[0] : NULL;
	if (count ? !*operands[0] : command->operand && *command->operand != '[')
		return fail_usage(command, "%s needs %s", command->name, command->operand);
	invocation->second_operand = count > 1 ? operands[1] : NULL;
	if (command->second_operand && count < 2)
		return fail_usage(command, "%s needs %s", command->name, command->second_operand);
	return 0;
}

int command_parse(struct invocation *invocation, int argc, char **argv)
{
	const struct command *command = invocation->command;
	struct option names[COMMAND_OPTIONS_MAX + 3] = {
		{ "help", no_argument, NULL, 'h' }, { "socket", required_argument, NULL, 's' }
	};
	char letters[2 * COMMAND_OPTIONS_MAX + 8] = ":hs:";
	char *end = letters + strlen(letters);
	int found, status = 0;

	for (int i = 0; i < option_count(command); i++) {
		const struct command_option *option = &command->options[i];

		names[i + 2] = (struct option){ option->name, option->value != NULL, NULL,
						FIRST_OPTION + i };
		if (option->letter)
			*end++ = option->letter;
		if (option->letter && option->value)
			*end++ = ':';
	}

	optind = 0;
	while (!status && (found = getopt_long(argc, argv, letters, names, NULL)) != -1)
		status = take_option(invocation, found, argv[optind - 1]);
	if (status || invocation->wants_help)
		return status;
	return take_operand(invocation, argc - optind, argv + optind);
}

static void print_option(const struct command_option *option)
{
	char form[64];

	snprintf(form, sizeof(form), "%s %s", option->name, option->value ? option->value : "");
	if (option->letter)
		printf("  -%c, --%-18s%s\n", option->letter, form, option->help);
	else
		printf("      --%-18s%s\n", form, option->help);
}

void command_help(const struct command *command)
{
	printf("Usage: ringpostctl %s [OPTIONS]", command->name);
	if (command->operand)
		printf(" %s", command->operand);
	if (command->second_operand)
		printf(" %s", command->second_operand);
	printf("\n\n%s.\n", command->summary);
	if (command->details)
		printf("\n%s\n", command->details);
	for (size_t i = 0; command->subcommands && command->subcommands[i]; i++)
		printf("%s  %-10s%s\n", i ? "" : "\nCommands:\n",
		       command->subcommands[i]->name + strlen(command->name) + 1,
		       command->subcommands[i]->summary);
	printf("\nOptions:\n");
	for (int i = 0; i < option_count(command); i++)
		print_option(&command->options[i]);
	print_option(&(struct command_option){ "socket", 's', "SOCKET", "the daemon's socket" });
	print_option(&(struct command_option){ "help", 'h', NULL, "print this help" });
}

const char *command_option(const struct invocation *invocation, const char *name)
{
	for (int i = 0; i < option_count(invocation->command); i++)
		if (strcmp(invocation->command->options[i].name, name) == 0)
			return invocation->values[i];
	return NULL;
}

int command_count(const struct invocation *invocation, const char *what, const char *text,
		  uint64_t *count)
{
	uint64_t value;

	if (!text)
		return 0;
	errno = 0;
	value = strtoull(text, NULL, 10);
	if (errno || !value || text[strspn(text, "0123456789")])
		return fail_usage(invocation->command,
				  "%s must be a whole number from 1, not \"%s\"", what, text);
	*count = value;
	return 0;
}

int command_seconds(const struct invocation *invocation, const char *what, const char *text,
		    int most_s, int *milliseconds)
{
	double value;
	char *end;

	if (!text)
		return 0;
	value = strtod(text, &end);
	if (end == text || *end || !(value >= 0 && value <= most_s))
		return fail_usage(invocation->command,
				  "%s must be from 0 to %d seconds, not \"%s\"", what, most_s,
				  text);
	*milliseconds = (int)(value * 1000);
	return 0;
}

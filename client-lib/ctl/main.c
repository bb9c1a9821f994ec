/* ringpostctl: finds the command, and runs it. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/command.h"
#include "internal/control.h"

static const struct command *const commands[] = {
	&command_send,	 &command_recv,	   &command_ping,
	&command_bench,	 &command_keygen,  &command_status,
	&command_peers,	 &command_clients, &command_channels,
	&command_memory, &command_top,	   &command_metrics,
	&command_doctor, &command_close,   &command_drop,
	&command_reload, &command_upgrade, NULL
};

static int print_help(void)
{
	printf("Usage: ringpostctl [-s SOCKET] COMMAND [OPTIONS] [ARGUMENT]\n\nCommands:\n");
	for (size_t i = 0; commands[i]; i++)
		printf("  %-10s%s\n", commands[i]->name, commands[i]->summary);
	printf("\nOptions:\n"
	       "  -s, --socket SOCKET  the daemon's socket; by default $RINGPOST_SOCKET, or else\n"
	       "                       " RP_DEFAULT_SOCKET "\n"
	       "  -h, --help           print this help; after a command, that command's\n"
	       "  -V, --version        print the version\n");
	return EXIT_SUCCESS;
}

static int run_command(struct invocation *invocation, int argc, char **argv)
{
	int status;

	if (argc > 0 && strcmp(argv[0], "help") == 0) {
		invocation->wants_help = true;
		argc--;
		argv++;
	}
	if (argc == 0)
		return invocation->wants_help ? print_help() : fail_usage(NULL, "give a command");

	for (size_t i = 0; commands[i]; i++)
		if (strcmp(commands[i]->name, argv[0]) == 0)
			invocation->command = commands[i];
	if (!invocation->command)
		return fail_usage(NULL, "there is no command \"%s\"", argv[0]);
	if (argc > 1 && command_under(invocation->command, argv[1])) {
		invocation->command = command_under(invocation->command, argv[1]);
		argc--;
		argv++;
	}

	status = command_parse(invocation, argc, argv);
	if (status)
		return status;
	if (!invocation->wants_help)
		return invocation->command->run(invocation);
	command_help(invocation->command);
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "socket", required_argument, NULL, 's' },
						 { "help", no_argument, NULL, 'h' },
						 { "version", no_argument, NULL, 'V' },
						 { 0 } };
	struct invocation invocation = { 0 };
	int found;

	while ((found = getopt_long(argc, argv, "+:s:hV", options, NULL)) != -1) {
		switch (found) {
		case 's':
			invocation.socket = optarg;
			break;
		case 'h':
			invocation.wants_help = true;
			break;
		case 'V':
			printf("ringpostctl " PACKAGE_VERSION "\n");
			return EXIT_SUCCESS;
		case ':':
			return fail_usage(NULL, "%s needs a value", argv[optind - 1]);
		default:
			if (optopt)
				return fail_usage(NULL, "there is no option -%c", optopt);
			return fail_usage(NULL, "there is no option %s before the command",
					  argv[optind - 1]);
		}
	}
	return run_command(&invocation, argc - optind, argv + optind);
}

/*
 * A socket must not take the number of a closed standard stream. Each stand-in is open the wrong
 * way round, so that using it still fails.
 */
static bool reserve_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	int status = reserve_standard_streams() ? run(argc, argv) : EXIT_FAILURE;

	if (fflush(stdout) != 0 || ferror(stdout))
		return fail("cannot write to standard output: %s", strerror(errno));
	return status;
}

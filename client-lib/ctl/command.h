/*
 * The commands of ringpostctl. To add one, define a struct command, declare it here and list it in
 * main.c: its options are parsed, and its help is written, from that definition.
 */
#ifndef CTL_COMMAND_H
#define CTL_COMMAND_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/plain.h"

#define EXIT_USAGE 2
#define COMMAND_OPTIONS_MAX 16

struct command_option {
	const char *name;
	char letter;	   /* or 0 */
	const char *value; /* what the help calls it; NULL if it takes none */
	const char *help;
};

#define OPTION_JSON                                                                                \
	{                                                                                          \
		"json", 0, NULL, "print JSON"                                                      \
	}

struct invocation {
	const struct command *command;
	const char *socket;  /* NULL for $RINGPOST_SOCKET or the default */
	const char *operand; /* NULL if there is none */
	const char *second_operand;
	const char *values[COMMAND_OPTIONS_MAX];
	bool wants_help;
};

struct command {
	const char *name;
	const char *operand;	    /* what the help calls it, in brackets if optional; or NULL */
	const char *second_operand; /* likewise, but never optional */
	const char *summary, *details;
	struct command_option options[COMMAND_OPTIONS_MAX];
	/* NULL, or a list that ends with NULL. Their names are this one's, and one more word. */
	const struct command *const *subcommands;
	/* Returns the exit status. */
	int (*run)(const struct invocation *invocation);
};

extern const struct command command_send, command_recv, command_ping, command_keygen,
	command_status, command_peers, command_clients, command_channels, command_memory,
	command_close, command_drop, command_reload, command_upgrade;
extern const struct command command_metrics, command_top, command_doctor, command_bench,
	command_bench_serve, command_bench_fabric;

/* The subcommand that @word names, or NULL. */
const struct command *command_under(const struct command *command, const char *word);
/* Reads the arguments after argv[0] for invocation->command. Returns 0 or EXIT_USAGE. */
int command_parse(struct invocation *invocation, int argc, char **argv);
void command_help(const struct command *command);

/* The option's value, "" if it takes none, or NULL if it was not given. */
const char *command_option(const struct invocation *invocation, const char *name);

/* These leave the output alone if @text is NULL, and return 0 or EXIT_USAGE. */
int command_count(const struct invocation *invocation, const char *what, const char *text,
		  uint64_t *count);
int command_seconds(const struct invocation *invocation, const char *what, const char *text,
		    int most_s, int *milliseconds);

/* Both print one line on standard error. They return EXIT_FAILURE and EXIT_USAGE. */
__attribute__((format(printf, 1, 2))) int fail(const char *format, ...);
__attribute__((format(printf, 2, 3))) int fail_usage(const struct command *command,
						     const char *format, ...);

/* On the monotonic clock. */
int64_t now_ms(void);

#endif

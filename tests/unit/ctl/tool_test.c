/* ringpostctl without a daemon: its arguments, its tables, and keygen. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/util.h"
#include "ctl/view.h"
#include "unit/unit.h"

#define OUTPUT_BYTES 4096

/* Runs a shell command in a new directory, with the built tool as $ctl and no daemon. */
static int run(const char *command, char output[OUTPUT_BYTES])
{
	char script[1024];
	FILE *shell;

	snprintf(
		script, sizeof(script),
		"ctl=$PWD/ringpostctl; d=$(mktemp -d) && cd \"$d\" || exit 99; trap 'rm -r \"$d\"' 0;"
		"export RINGPOST_SOCKET=absent; exec 2>&1 </dev/null; %s",
		command);
	shell = popen(script, "r"); // NOLINT(cert-env33-c): the commands are this file's
	ck_assert_ptr_nonnull(shell);
	output[fread(output, 1, OUTPUT_BYTES - 1, shell)] = '\0';
	return WEXITSTATUS(pclose(shell));
}

static const struct {
	const char *command;
	int status;
	const char *output;
} uses[] = {
	{ "\"$ctl\" --version", 0, "ringpostctl " PACKAGE_VERSION "\n" },
	{ "\"$ctl\" help ping", 0, "--count COUNT" },
	{ "for c in $(\"$ctl\" -h | sed -n 's/^  \\([a-z][a-z]*\\) .*/\\1/p'); do "
	  "\"$ctl\" $c --help | grep \"^Usage: ringpostctl $c \" || exit 1; done",
	  0, "Usage: ringpostctl upgrade" },
	{ "\"$ctl\"", 2, "give a command" },
	{ "\"$ctl\" \"$(printf 'a\\033b')\"", 2, "no command \"a?b\"" },
	{ "\"$ctl\" -s", 2, "-s needs a value" },
	{ "\"$ctl\" status --jsno", 2, "no option --jsno" },
	{ "\"$ctl\" status extra", 2, "\"extra\" is one argument too many" },
	{ "\"$ctl\" send", 2, "send needs ADDRESS" },
	{ "\"$ctl\" ping b -c 0", 2, "whole number" },
	{ "\"$ctl\" ping -W nan b", 2, "seconds" },
	{ "\"$ctl\" help bench serve", 0, "Usage: ringpostctl bench serve [OPTIONS]\n" },
	{ "\"$ctl\" bench fabric", 2, "bench fabric needs NODE" },
	{ "\"$ctl\" bench stream", 2, "bench needs NODES" },
	{ "\"$ctl\" bench stream a b", 2, "\"b\" is one argument too many" },
	{ "\"$ctl\" bench -s other serve", 2, "put \"serve\" straight after \"bench\"" },
	{ "\"$ctl\" bench serve -s other", 1, "other" },
	{ "\"$ctl\" close 12x", 2, "CHANNEL-ID must be" },
	{ "\"$ctl\" status", 1, "no daemon answers at absent" },
	{ "\"$ctl\" peers --json -s other", 1, "no daemon answers at other" },
	{ "\"$ctl\" -s other recv p", 1, "other" },
	{ "\"$ctl\" --help >/dev/full", 1, "No space left" },
	{ "umask 0; \"$ctl\" keygen k && stat -c '%a %s' k", 0, "600 65\n" },
	{ "umask 0; \"$ctl\" keygen >k && stat -c '%a %s' k", 0, "600 65\n" },
	{ "{ \"$ctl\" keygen; \"$ctl\" keygen; } | sort -u | grep -cx '[0-9a-f]\\{64\\}'", 0,
	  "2\n" },
	{ "echo old >k; ! \"$ctl\" keygen k && cat k", 0, "choose another name\nold\n" },
	{ "ln -s target k; ! \"$ctl\" keygen k && test ! -e target", 0, "never overwritten" },
};

START_TEST(a_use_gives_its_status_and_words)
{
	char output[OUTPUT_BYTES];
	int status = run(uses[_i].command, output);

	ck_assert_msg(status == uses[_i].status && strstr(output, uses[_i].output),
		      "%s gave %d: %s", uses[_i].command, status, output);
}
END_TEST

START_TEST(tables_line_up_and_stay_plain)
{
	static const struct column columns[] = { { "NAME", "name", view_text },
						 { "SIZE", "held.bytes", view_bytes },
						 { "PORTS", "ports", view_text },
						 { 0 } };
	json_t *rows = json_pack("[{sss{si}s[ss]}{sssns[]}]", "name", "a\033[2J\n\xc2\x9b", "held",
				 "bytes", 1536, "ports", "p", "q", "name", "b", "held", "ports");
	char output[OUTPUT_BYTES] = "";
	FILE *saved = stdout;

	stdout = fmemopen(output, sizeof(output), "w");
	view_table(columns, rows);
	fclose(stdout);
	stdout = saved;
	ck_assert_str_eq(output, "NAME      SIZE  PORTS\n"
				 "a?[2J???  1.5K  p,q\n"
				 "b         -     -\n");
	json_decref(rows);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_use_gives_its_status_and_words, 0, array_length(uses));
	tcase_add_test(tests, tables_line_up_and_stay_plain);
}

/* What ringpostctl does only for a person: progress, top's screen, and bash completion. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "system/harness/stream.h"

#define HEIGHT 14
#define SHOWN_MAX_BYTES MIB

struct terminal {
	int keyboard, line; /* the two sides */
	pid_t pid;
	char *shown;
	size_t length;
};

/* Runs a shell command on a terminal of its own. */
static struct terminal terminal_start(struct rig *rig, const char *command)
{
	struct terminal terminal = { .keyboard = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC),
				     .shown = rig_alloc(rig, SHOWN_MAX_BYTES) };

	EXPECT_SYSCALL(unlockpt(terminal.keyboard));
	terminal.line = open(ptsname(terminal.keyboard), O_RDWR | O_NOCTTY | O_CLOEXEC);
	EXPECT_SYSCALL(ioctl(terminal.line, TIOCSWINSZ, &(struct winsize){ HEIGHT, 80, 0, 0 }));
	EXPECT_SYSCALL(terminal.pid = fork());
	if (terminal.pid)
		return terminal;
	become(NULL);
	EXPECT_SYSCALL(setsid());
	EXPECT_SYSCALL(ioctl(terminal.line, TIOCSCTTY, 0));
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		EXPECT_SYSCALL(dup2(terminal.line, fd));
	EXPECT_SYSCALL(setenv("TERM", "xterm", 1));
	execlp("sh", "sh", "-c", text(rig, "exec %s", command), NULL);
	FAIL("cannot run sh: %s", strerror(errno));
}

static const char *terminal_await(struct terminal *terminal, const char *part)
{
	while (!strstr(terminal->shown, part)) {
		ssize_t more = 0;

		if (poll(&(struct pollfd){ terminal->keyboard, POLLIN, 0 }, 1, PATIENCE_MS) == 1)
			more = read(terminal->keyboard, terminal->shown + terminal->length,
				    SHOWN_MAX_BYTES - terminal->length);
		EXPECT_THAT(more > 0, "no \"%s\" in: %.500s", part, terminal->shown);
		terminal->length += (size_t)more;
	}
	return strstr(terminal->shown, part);
}

static bool echoes(const struct terminal *terminal)
{
	struct termios modes;

	EXPECT_SYSCALL(tcgetattr(terminal->line, &modes));
	return modes.c_lflag & ECHO;
}

TEST(send_shows_progress_on_a_terminal_only, ON_SHM)
{
	struct command quiet = { .input_file = "data" }, recv = { 0 };
	struct pair pair = pair_start(rig);
	struct terminal terminal;
	struct rp_channel *channel;

	file_write("data", rig_alloc(rig, MIB), MIB, 0644);
	terminal = terminal_start(rig, ctl_line(rig->a, "send --raw ./pair <data"));
	channel = must_accept(pair.listener);
	terminal_await(&terminal, "waiting for the receiver");
	EXPECT_TEXT(terminal.shown, "sent ");
	EXPECT_TEXT(terminal.shown, "%) at ");
	while (!next_result(channel, PATIENCE_MS))
		rp_release(channel);
	EXPECT_NUMBER(reap(terminal.pid), ==, 0);

	command_start(rig, &recv, ctl_line(rig->a, "recv --raw other"));
	EXPECT_NUMBER(command_run(rig, &quiet, ctl_line(rig->a, "send --raw ./other")), ==, 0);
	EXPECT(!*quiet.errors && !command_wait(&recv));
}

TEST(top_fits_the_screen_and_leaves_the_terminal_as_it_was, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct terminal terminal;
	size_t lines = 0;

	for (size_t i = 0; i < HEIGHT; i++)
		pair_another(&pair);
	terminal = terminal_start(rig, ctl_line(rig->a, "top -i 0.05"));
	for (const char *end = terminal_await(&terminal, "\033[?7h"), *at = terminal.shown;
	     at < end; at++)
		lines += *at == '\n';
	EXPECT_NUMBER(lines, ==, HEIGHT - 1);
	EXPECT_SYSCALL(write(terminal.keyboard, "q", 1));
	EXPECT_NUMBER(reap(terminal.pid), ==, 0);
	EXPECT(echoes(&terminal));

	terminal = terminal_start(rig, ctl_line(rig->a, "top -i 1000"));
	WAIT_UNTIL(!echoes(&terminal));
	EXPECT_SYSCALL(kill(terminal.pid, SIGTERM));
	EXPECT_NUMBER(reap(terminal.pid), ==, 128 + SIGTERM);
	EXPECT(echoes(&terminal));
}

/* What bash offers for the last of @words, with a space after each. */
static const char *complete(struct rig *rig, const char *words)
{
	const char *script = text(rig,
				  ". ../source/client-lib/ctl/completion/ringpostctl\n"
				  "COMP_WORDS=(%s)\nCOMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n"
				  "_ringpostctl ringpostctl\nprintf '%%s ' \"${COMPREPLY[@]}\"\n",
				  ctl_line(rig->a, words));

	file_write("complete.sh", script, strlen(script), 0644);
	return must_run(rig, NULL, "bash complete.sh");
}

TEST(bash_completes_commands_options_nodes_and_files, ON_TCP)
{
	static const char *const offers[][2] = {
		{ "d", "doctor drop " },  { "me", "memory metrics " },
		{ "top --j", "--json " }, { "doctor --st", "--strict " },
		{ "peers ''", "b " },	  { "send ''", "./ b/ " },
		{ "ping -c ''", " " },	  { "doctor -c comple", "complete.sh " },
	};

	rig_start(rig, "");
	for (size_t i = 0; i < array_length(offers); i++) {
		const char *offered = complete(rig, offers[i][0]);

		EXPECT_THAT(!strcmp(offered, offers[i][1]), "\"%s\" gave \"%s\"", offers[i][0],
			    offered);
	}
}

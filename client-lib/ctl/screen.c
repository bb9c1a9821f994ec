#include "ctl/screen.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "ctl/command.h"

#define HOME_AND_ERASE "\033[H\033[J"
#define CUT_LINES "\033[?7l"
#define WRAP_LINES "\033[?7h"
#define USUAL_HEIGHT 24

int screen_begin(void)
{
	struct winsize size = { 0 };

	fputs(HOME_AND_ERASE CUT_LINES, stdout);
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return size.ws_row ? size.ws_row : USUAL_HEIGHT;
}

void screen_end(void)
{
	fputs(WRAP_LINES, stdout);
	fflush(stdout);
}

/* Ends early when a signal is pending, or a key has been typed. */
static bool await_key(int signals, int duration_ms)
{
	struct pollfd sources[] = { { signals, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
	char key = 0;

	if (poll(sources, 2, duration_ms) <= 0 || !sources[1].revents)
		return true;
	return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
}

bool screen_pause(int duration_ms)
{
	static const int held[] = { SIGINT, SIGQUIT, SIGTERM, SIGTSTP };
	struct termios modes, by_key;
	sigset_t blocked, mask;
	bool going_on;
	int signals;

	if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &modes) < 0) {
		poll(NULL, 0, duration_ms);
		return true;
	}
	/* These take their course only once the modes are back. */
	sigemptyset(&blocked);
	for (size_t i = 0; i < sizeof(held) / sizeof(held[0]); i++)
		sigaddset(&blocked, held[i]);
	sigprocmask(SIG_BLOCK, &blocked, &mask);
	signals = signalfd(-1, &blocked, SFD_CLOEXEC);

	by_key = modes;
	by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	by_key.c_cc[VMIN] = 1;
	tcsetattr(STDIN_FILENO, TCSANOW, &by_key);
	going_on = await_key(signals, duration_ms);
	tcsetattr(STDIN_FILENO, TCSANOW, &modes);

	if (signals >= 0)
		close(signals);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return going_on;
}

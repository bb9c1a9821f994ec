#include "system/harness/app.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "system/harness/rig.h"

void become(const struct user *user)
{
	if (user) {
		EXPECT_SYSCALL(setgroups(user->extra_group ? 1 : 0, &user->extra_group));
		EXPECT_SYSCALL(setresgid(user->gid, user->gid, user->gid));
		EXPECT_SYSCALL(setresuid(user->uid, user->uid, user->uid));
		/* As after an exec: the process may look at itself in /proc. */
		EXPECT_SYSCALL(prctl(PR_SET_DUMPABLE, 1));
	}
	EXPECT_SYSCALL(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

int reap(pid_t pid)
{
	int status = 0;

	WAIT_UNTIL(waitpid(pid, &status, WNOHANG) == pid);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void freeze(pid_t pid)
{
	EXPECT(pid > 0);
	EXPECT_SYSCALL(kill(pid, SIGSTOP));
	WAIT_UNTIL(process_state(pid) == 'T');
}

void thaw(pid_t pid)
{
	EXPECT(pid > 0);
	EXPECT_SYSCALL(kill(pid, SIGCONT));
}

bool app_fork(struct rig *rig, const struct user *user, struct app **app)
{
	pid_t pid;

	EXPECT(rig->app_count < RIG_APPS);
	*app = &rig->apps[rig->app_count++];
	pid = fork();
	EXPECT_SYSCALL(pid);
	if (pid) {
		(*app)->pid = pid;
		return false;
	}
	become(user);
	return true;
}

void app_exit(void)
{
	_exit(EXIT_SUCCESS);
}

void app_linger(void)
{
	for (;;)
		pause();
}

void app_announce(struct app *app, unsigned int step)
{
	app->step = step;
}

static bool app_ended(const struct app *app)
{
	siginfo_t info = { 0 };

	return !waitid(P_PID, (id_t)app->pid, &info, WEXITED | WNOHANG | WNOWAIT) && info.si_pid;
}

void app_await(struct app *app, unsigned int step)
{
	WAIT_UNTIL(app->step >= step || app_ended(app));
	EXPECT_THAT(app->step >= step, "an app ended before step %u", step);
}

void app_await_sleep(struct app *app, unsigned int step)
{
	app_await(app, step);
	WAIT_UNTIL(process_state(app->pid) == 'S' || app_ended(app));
	app_expect_alive(app);
}

void app_expect_alive(struct app *app)
{
	EXPECT_THAT(!app_ended(app), "an app ended early, with status %d", reap(app->pid));
}

void app_join(struct app *app)
{
	int status = reap(app->pid);

	app->pid = 0;
	EXPECT_THAT(status == 0, "an app ended with status %d", status);
}

void app_kill(struct app *app)
{
	int status;

	EXPECT(app->pid > 0);
	EXPECT_SYSCALL(kill(app->pid, SIGKILL));
	status = reap(app->pid);
	app->pid = 0;
	EXPECT_THAT(status == 128 + SIGKILL, "an app had already ended, with status %d", status);
}

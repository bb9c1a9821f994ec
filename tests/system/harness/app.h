/* Child processes of a test, as this user or another. */
#ifndef SYSTEM_APP_H
#define SYSTEM_APP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct rig;

/* Numbers alone: none of these needs an account. NULL stands for whoever runs the suite. */
struct user {
	uid_t uid;
	gid_t gid, extra_group; /* 0 for none */
};

#define STAFF_GID 61100
#define ALICE (&(const struct user){ 61001, 61001, 0 })
#define BOB (&(const struct user){ 61002, 61002, 0 })
#define CAROL (&(const struct user){ 61003, 61003, STAFF_GID })
#define SERVICE (&(const struct user){ 61009, 61009, 0 })

/* Lies in memory that the app shares with the test. */
struct app {
	pid_t pid; /* 0 once it has been reaped */
	_Atomic unsigned int step;
	_Atomic uint64_t count;
	_Atomic bool stop;
};

/* Runs the block that follows in a new process, which exits at its end. */
#define IN_APP(app, rig, user) for (; app_fork(rig, user, &(app)); app_exit())

/* Returns true in the child. */
bool app_fork(struct rig *rig, const struct user *user, struct app **app);
/* Closes nothing: to a daemon, this is a death. */
_Noreturn void app_exit(void);
/* Waits, in the app, to be killed. */
_Noreturn void app_linger(void);

/* Steps order the two sides: either one announces a step, and the other waits for it. */
void app_announce(struct app *app, unsigned int step);
void app_await(struct app *app, unsigned int step);
/* Waits until the app has announced @step and then gone to sleep. */
void app_await_sleep(struct app *app, unsigned int step);

/* Fails the test if the app has ended. */
void app_expect_alive(struct app *app);
/* Waits for it to end well. */
void app_join(struct app *app);
void app_kill(struct app *app);

/* For a new child. It also dies with its parent. */
void become(const struct user *user);
/* Waits for a child to end; returns its exit status, or 128 plus the signal. */
int reap(pid_t pid);
/* Sends SIGSTOP, and waits until it has taken effect. */
void freeze(pid_t pid);
void thaw(pid_t pid);

#endif

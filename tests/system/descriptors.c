/* The descriptors that the library takes in an app's process, and what it does when there are none.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

#include "system/harness/calling.h"

#define DESCRIPTORS_LOOKED_AT 256

/* Returns a copy of standard error, so that a failure can be reported afterwards. */
static int close_standard_streams(void)
{
	int kept = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);

	EXPECT_SYSCALL(kept);
	for (int fd = 0; fd < 3; fd++)
		close(fd);
	return kept;
}

static void use_every_descriptor(struct rig *rig)
{
	struct pair pair = pair_open(rig);

	EXPECT_NUMBER(rp_fd(pair.far_client), >, STDERR_FILENO);
	pair_exchange(&pair);
}

TEST(closed_standard_streams_stay_closed, ON_HOST)
{
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL) {
		bool was_open[DESCRIPTORS_LOOKED_AT];
		size_t made = 0;

		close_standard_streams();
		for (int fd = 0; fd < DESCRIPTORS_LOOKED_AT; fd++)
			was_open[fd] = fcntl(fd, F_GETFD) >= 0;
		use_every_descriptor(rig);
		for (int fd = 0; fd < DESCRIPTORS_LOOKED_AT; fd++) {
			if (was_open[fd] || fcntl(fd, F_GETFD) < 0)
				continue;
			EXPECT_NUMBER(fd, >, STDERR_FILENO);
			EXPECT_NUMBER(fcntl(fd, F_GETFD), ==, FD_CLOEXEC);
			made++;
		}
		EXPECT_NUMBER(made, >=, 10);
	}
	app_join(app);
}

static void *print_all_the_time(void *context)
{
	struct app *app = context;

	while (!app->stop)
		for (int fd = 0; fd < 3; fd++)
			app->count += write(fd, "warning\n", 8) >= 0 || errno != EBADF;
	return NULL;
}

TEST(a_print_from_another_thread_never_reaches_the_library, ON_SHM)
{
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL) {
		struct pair pair = pair_open(rig);
		pthread_t printer;

		close_standard_streams();
		EXPECT_OK(pthread_create(&printer, NULL, print_all_the_time, app));
		for (int i = 0; i < 40; i++) {
			struct pair another = pair_another(&pair);
			struct rp_client *client = rig_connect(rig->a);

			EXPECT_NUMBER(rp_fd(client), >, STDERR_FILENO);
			rig_disconnect(rig, client);
			pair_exchange(&another);
		}
		app->stop = true;
		EXPECT_OK(pthread_join(printer, NULL));
	}
	app_join(app);
	EXPECT_NUMBER(app->count, ==, 0);
}

static pid_t run_without_streams(char *const arguments[])
{
	pid_t pid = fork();

	EXPECT_SYSCALL(pid);
	if (pid)
		return pid;
	become(NULL);
	close_standard_streams();
	execvp(arguments[0], arguments);
	_exit(127);
}

TEST(the_daemon_and_the_tool_run_without_standard_streams, ON_SHM)
{
	char *config = text(rig, "%s", rig->a->config), *socket = text(rig, "%s", rig->a->socket);
	struct rp_client *client;
	struct pair pair;

	daemon_configure(rig->a);
	rig->a->pid = run_without_streams((char *[]){ "ringpostd", "-c", config, NULL });
	WAIT_UNTIL(!rp_connect(socket, &client));
	rp_disconnect(client);
	pair = pair_open(rig);
	/* The daemon logs this one. The tool has nowhere to print, and its status says so. */
	ctl(rig->a, "reload");
	EXPECT_NUMBER(reap(run_without_streams(
			      (char *[]){ "ringpostctl", "-s", socket, "status", NULL })),
		      ==, 1);
	pair_exchange(&pair);
	EXPECT_NUMBER(ctl_number(rig->a, "status", "counters.violations"), ==, 0);
}

/* Leaves room for @spare more. Returns the limit that held before. */
static struct rlimit limit_descriptors(int spare)
{
	struct rlimit before;
	int limit = 0;

	for (; spare || fcntl(limit, F_GETFD) >= 0; limit++)
		spare -= fcntl(limit, F_GETFD) < 0;
	EXPECT_SYSCALL(getrlimit(RLIMIT_NOFILE, &before));
	EXPECT_SYSCALL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, before.rlim_max }));
	return before;
}

TEST(a_connect_at_the_limit_says_so_and_keeps_nothing, ON_SHM)
{
	size_t held;

	rig_start(rig, "");
	held = process_descriptors(getpid(), "", NULL);
	for (int spare = 0; spare < 3; spare++) {
		struct rlimit before = limit_descriptors(spare);
		struct rp_client *client;
		int err = rp_connect(rig->a->socket, &client);

		EXPECT_SYSCALL(setrlimit(RLIMIT_NOFILE, &before));
		EXPECT_RESULT(err, -EMFILE);
		EXPECT_TEXT(rp_last_error(), "ulimit -n");
		EXPECT_NUMBER(process_descriptors(getpid(), "", NULL), ==, held);
	}
}

TEST(an_accept_at_the_limit_loses_no_channel, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct rp_channel *near = must_open(pair.near_client, pair.address, NULL), *far;
	struct rp_listener *other = must_listen(pair.near_client, "other", NULL);
	struct rlimit before;

	send_numbered(near, 0, 100);
	before = limit_descriptors(0);
	/* More refusals than the control socket has room for files. */
	for (int i = 0; i < 30; i++) {
		EXPECT_RESULT(rp_accept(pair.listener, PATIENCE_MS, &far), -EMFILE);
		EXPECT_TEXT(rp_last_error(), "ulimit -n");
		EXPECT_RESULT(rp_open(pair.far_client, "./other", NULL, PATIENCE_MS, &far),
			      -EMFILE);
	}
	pair_exchange(&pair);
	EXPECT_SYSCALL(setrlimit(RLIMIT_NOFILE, &before));

	rp_close(must_open(pair.far_client, "./other", NULL));
	rp_unlisten(other);
	far = must_accept(pair.listener);
	expect_numbered(far, 0, 100);
	send_numbered(far, 1, 100);
	expect_numbered(near, 1, 100);
}

TEST(a_listener_can_be_given_up_at_the_limit, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct rp_channel *near = must_open(pair.near_client, pair.address, NULL), *far;
	struct rlimit before = limit_descriptors(0);

	EXPECT_RESULT(rp_accept(pair.listener, PATIENCE_MS, &far), -EMFILE);
	rp_unlisten(pair.listener);
	EXPECT_RESULT(next_result(near, PATIENCE_MS), -ECONNRESET);
	EXPECT_SYSCALL(setrlimit(RLIMIT_NOFILE, &before));
	pair.listener = must_listen(pair.far_client, "pair", NULL);
	pair = pair_another(&pair);
	pair_exchange(&pair);
}

static int32_t give_seven(void *context, struct rp_incoming *request)
{
	(void)context;
	(void)request;
	return 7;
}

TEST(a_server_at_the_limit_is_told_and_keeps_its_caller, ON_SHM)
{
	struct rp_server *server;
	struct rlimit before;
	struct app *caller;
	int result;

	rig_start(rig, "");
	server = must_serve(rig_connect(rig->b), NULL);
	EXPECT_OK(rp_handle(server, 1, give_seven, NULL));
	IN_APP(caller, rig, NULL)
		EXPECT_NUMBER(status_of(reach(rig), 1), ==, 7);

	before = limit_descriptors(0);
	for (int told = 0; told < 2; told++) {
		WAIT_UNTIL((result = rp_dispatch(server, PATIENCE_MS)));
		EXPECT_RESULT(result, -EMFILE);
		EXPECT_TEXT(rp_last_error(), "ulimit -n");
	}
	EXPECT_SYSCALL(setrlimit(RLIMIT_NOFILE, &before));
	WAIT_UNTIL((result = rp_dispatch(server, PATIENCE_MS)));
	EXPECT_RESULT(result, 1);
	app_join(caller);
}

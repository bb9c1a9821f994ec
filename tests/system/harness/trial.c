#include "system/harness/trial.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define HANG_TIMEOUT_S 300
#define LOG_TAIL_BYTES 6000

/* The linker's names for the ends of the section that TEST() fills. */
extern const struct test *const first_test[] __asm__("__start_system_tests");
extern const struct test *const end_of_tests[] __asm__("__stop_system_tests");

const struct test *const *all_tests(size_t *count)
{
	*count = ((uintptr_t)end_of_tests - (uintptr_t)first_test) / sizeof(void *);
	return first_test;
}

void test_title(const struct test *test, char *title, size_t capacity)
{
	const char *file = basename(test->file);

	snprintf(title, capacity, "%.*s.%s", (int)strcspn(file, "."), file, test->name);
}

struct route route_from_environment(void)
{
	static const struct {
		const char *name, *transport;
		unsigned int place;
	} places[] = {
		{ "shm", "tcp", ON_SHM },	   { "tcp", "tcp", ON_TCP },
		{ "rdma", "rdma", ON_RDMA },	   { "wire", "rdma", ON_WIRE },
		{ "systemd", "rdma", ON_SYSTEMD },
	};
	const char *name = getenv("RINGPOST_TEST_PLACE");
	struct route route = {
		.hosts = { getenv("RINGPOST_TEST_ADDRESS_A"), getenv("RINGPOST_TEST_ADDRESS_B") },
		.emulated = getenv("LAB_NODE"),
		.side = (int)setting("RINGPOST_TEST_SIDE", 1) - 1,
		.shared = getenv("RINGPOST_TEST_SHARED"),
		.cut = getenv("RINGPOST_TEST_CUT"),
		.mend = getenv("RINGPOST_TEST_MEND"),
	};

	for (size_t i = 0; name && route.hosts[0] && route.hosts[1] && i < array_length(places);
	     i++) {
		if (strcmp(name, places[i].name) != 0)
			continue;
		route.place = places[i].place;
		route.transport = places[i].transport;
		return route;
	}
	fputs("Start this suite through tests/system/run.\n", stderr);
	exit(2);
}

/* Check passes a test one number and nothing else: here, its place among all_tests(). */
START_TEST(run_in_rig)
{
	const struct route route = route_from_environment();
	const struct test *test = first_test[_i];
	char directory[256];
	struct rig rig;

	redirect(STDERR_FILENO, "test.log", O_WRONLY | O_CREAT | O_APPEND);
	become(NULL);
	if (test->flags & AS_ROOT && geteuid() != 0)
		test_skip("needs root, to act as other users");
	EXPECT(getcwd(directory, sizeof(directory)));
	rig_init(&rig, &route, test->name, directory);
	test->run(&rig);
	rig_fini(&rig);
}
END_TEST

/* Returns NULL if it passed, and otherwise text that the caller frees. */
static char *run_under_check(const struct test *test)
{
	Suite *suite = suite_create("system");
	TCase *tcase = tcase_create(test->name);
	SRunner *runner = srunner_create(suite);
	char *failure = NULL;
	int index = 0;

	while (first_test[index]->run != test->run)
		index++;
	tcase_set_timeout(tcase, (double)setting("RINGPOST_TEST_TIMEOUT_S", HANG_TIMEOUT_S));
	tcase_add_loop_test(tcase, run_in_rig, index, index + 1);
	suite_add_tcase(suite, tcase);
	srunner_set_fork_status(runner, CK_FORK);
	srunner_run(runner, "system", test->name, CK_SILENT);
	if (srunner_ntests_run(runner) != 1) {
		failure = strdup("check did not run it: unset CK_INCLUDE_TAGS and CK_EXCLUDE_TAGS");
	} else if (srunner_ntests_failed(runner)) {
		TestResult **results = srunner_failures(runner);

		failure = strdup(tr_msg(results[0]));
		free(results);
	}
	srunner_free(runner);
	return failure;
}

/* As a subreaper, this process inherits whatever the test left running. */
static void end_descendants(void)
{
	while (waitpid(-1, NULL, WNOHANG) >= 0) {
		pid_t child = process_child(getpid());

		if (child > 0 && !kill(child, SIGKILL))
			waitpid(child, NULL, 0);
	}
}

/* A supervisor hides a crash from the test, and so does an app that the test kills. */
static const char *find_crash(const glob_t *logs)
{
	for (size_t i = 0; i < logs->gl_pathc; i++) {
		const char *log = logs->gl_pathv[i];

		if (file_count(log, "Sanitizer") || file_count(log, "runtime error:"))
			return "a sanitizer has reported";
		if (file_count(log, "died by signal") > file_count(log, "died by signal 9 ") ||
		    file_count(log, "the daemon exited with status"))
			return "a supervised daemon has crashed";
	}
	return NULL;
}

static void print_logs(const glob_t *logs)
{
	for (size_t i = 0; i < logs->gl_pathc; i++) {
		size_t length = 0;
		char *log = file_read(logs->gl_pathv[i], &length), *line;
		char *rest = length > LOG_TAIL_BYTES ? log + length - LOG_TAIL_BYTES : log;

		while ((line = strsep(&rest, "\n")))
			if (*line)
				printf("    %s| %s\n", logs->gl_pathv[i], line);
		free(log);
	}
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
	(void)status, (void)kind, (void)where;
	return remove(path);
}

bool trial_run(const struct test *test)
{
	char directory[] = "test-XXXXXX", title[160], *failure, *skipped;
	uint64_t start_ms = now_ms();
	glob_t logs = { 0 };
	const char *crash;
	bool passed;

	test_title(test, title, sizeof(title));
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) || !mkdtemp(directory) || chmod(directory, 0755) ||
	    chdir(directory)) {
		printf("FAIL %s: cannot make its directory: %s\n", title, strerror(errno));
		return false;
	}
	failure = run_under_check(test);
	end_descendants();
	glob("*.log", 0, NULL, &logs);
	crash = find_crash(&logs);
	skipped = file_read(SKIP_FILE, NULL);
	passed = !failure && !crash;

	if (!passed) {
		printf("FAIL %s: %s\n", title, failure ? failure : crash);
		print_logs(&logs);
	} else if (skipped) {
		printf("SKIP %s: %s\n", title, skipped);
	} else {
		printf("pass %s (%.1f s)\n", title, (double)(now_ms() - start_ms) / 1000);
	}
	globfree(&logs);
	free(failure);
	free(skipped);
	if (!chdir(".."))
		nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return passed;
}

/* suite [--list] [FILTER]: picks the tests of one place, and runs a few at a time. */
#include <regex.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "system/harness/trial.h"

/* Many tests mostly wait for a timer of the daemon's. */
#define DEFAULT_JOBS 3

/* The machines on a wire must agree on the order. */
static int test_compare(const void *left, const void *right)
{
	const struct test *a = left, *b = right;
	int order = (int)(a->flags & LAST) - (int)(b->flags & LAST);

	if (!order)
		order = strcmp(a->file, b->file);
	return order ? order : a->line - b->line;
}

static size_t choose(const struct route *route, const regex_t *filter, struct test *chosen)
{
	size_t total, count = 0;
	const struct test *const *tests = all_tests(&total);

	for (size_t i = 0; i < total; i++) {
		char title[160];

		test_title(tests[i], title, sizeof(title));
		if (tests[i]->flags & route->place && !regexec(filter, title, 0, NULL, 0))
			chosen[count++] = *tests[i];
	}
	qsort(chosen, count, sizeof(*chosen), test_compare);
	return count;
}

static void start(const struct test *test)
{
	pid_t pid = fork();
	bool passed;

	if (pid < 0) {
		perror("cannot start a test");
		exit(EXIT_FAILURE);
	}
	if (pid)
		return;
	become(NULL);
	passed = trial_run(test);
	fflush(stdout);
	_exit(passed ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool run(const struct test *tests, size_t count, size_t jobs)
{
	size_t started = 0, ended = 0;
	bool passed = true;
	int status;

	while (ended < count) {
		if (started < count && started - ended < jobs) {
			start(&tests[started++]);
			continue;
		}
		if (wait(&status) < 0 || status)
			passed = false;
		ended++;
	}
	return passed;
}

static void list(const struct test *tests, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char title[160];

		test_title(&tests[i], title, sizeof(title));
		puts(title);
	}
}

int main(int argc, char **argv)
{
	static char output[1 << 16]; /* holds a whole report, so that reports do not interleave */
	const struct route route = route_from_environment();
	bool listing = argc > 1 && !strcmp(argv[1], "--list"), passed = true;
	const char *pattern = argc > 1 + listing ? argv[1 + listing] : "";
	size_t jobs = route.place & ON_ALL ? setting("RINGPOST_TEST_JOBS", DEFAULT_JOBS) : 1;
	struct test *tests;
	regex_t filter;
	size_t count;

	if (regcomp(&filter, pattern, REG_EXTENDED | REG_NOSUB)) {
		fprintf(stderr, "The filter \"%s\" is not a regular expression.\n", pattern);
		return 2;
	}
	all_tests(&count);
	tests = calloc(count, sizeof(*tests));
	if (!tests)
		return EXIT_FAILURE;
	count = choose(&route, &filter, tests);
	regfree(&filter);
	setvbuf(stdout, output, _IOFBF, sizeof(output));
	umask(022);
	if (listing)
		list(tests, count);
	else
		passed = run(tests, count, jobs);
	free(tests);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

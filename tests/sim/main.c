/* Runs seeds in a child process, so that one that crashes is named and the rest still run. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/world.h"

#define QUICK_SEEDS 4500
#define SEED_CPU_MOST_S 20

/* Shared with the child. */
struct progress {
	uint64_t seed, steps;
	uint64_t events[EVENT_KINDS];
};

struct options {
	uint64_t first, count, most_failures;
	bool tracing, show_events, need_events;
};

static void run_seeds(const struct options *options, struct progress *progress)
{
	struct stage stage;

	stage_init(&stage);
	for (; progress->seed - options->first < options->count; progress->seed++) {
		setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = SEED_CPU_MOST_S },
			  NULL);
		progress->steps +=
			world_run(&stage, progress->seed, options->tracing, progress->events);
	}
}

static uint64_t run_all(const struct options *options, struct progress *progress)
{
	uint64_t failures = 0;

	progress->seed = options->first;
	while (progress->seed - options->first < options->count &&
	       failures < options->most_failures) {
		pid_t child = fork();
		int status = 0;

		if (child == 0) {
			run_seeds(options, progress);
			_exit(EXIT_SUCCESS);
		}
		if (child < 0 || waitpid(child, &status, 0) < 0) {
			perror("cannot run a child process");
			exit(EXIT_FAILURE);
		}
		if (WIFSIGNALED(status))
			printf("seed %" PRIu64 ": %s\n", progress->seed,
			       strsignal(WTERMSIG(status)));
		else if (status && WEXITSTATUS(status) != EXIT_SEED_FAILED)
			printf("seed %" PRIu64 ": crashed\n", progress->seed);
		if (status) {
			failures++;
			progress->seed++;
		}
	}
	return failures;
}

#define EVENT_NAME(name) #name,

static bool report_events(const struct options *options, const struct progress *progress)
{
	static const char *const names[] = { EVENTS(EVENT_NAME) };
	bool all = true;

	for (int i = 0; i < EVENT_KINDS; i++) {
		if (options->show_events)
			printf("%12" PRIu64 " %s\n", progress->events[i], names[i]);
		if (options->need_events && !progress->events[i]) {
			printf("no run had the event %s\n", names[i]);
			all = false;
		}
	}
	return all;
}

_Noreturn static void usage(void)
{
	fputs("usage: sim [-t] [-e] [-f FAILURES] [SEED [COUNT]]\n"
	      "Runs COUNT seeds (default 1) from SEED on; with no SEED, the quick set.\n"
	      "  -t  trace every step\n"
	      "  -e  count the events of each kind\n"
	      "  -f  stop after this many failed seeds (default 10)\n",
	      stderr);
	exit(2);
}

static uint64_t number(const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end == text || *end)
		usage();
	return value;
}

static struct options parse(int argc, char **argv)
{
	struct options options = { .first = 1, .most_failures = 10 };
	int option;

	while ((option = getopt(argc, argv, "tef:")) != -1) {
		if (option == 't')
			options.tracing = true;
		else if (option == 'e')
			options.show_events = true;
		else if (option == 'f')
			options.most_failures = number(optarg);
		else
			usage();
	}
	options.need_events = optind == argc;
	options.count = options.need_events ? QUICK_SEEDS : 1;
	if (optind < argc)
		options.first = number(argv[optind++]);
	if (optind < argc)
		options.count = number(argv[optind++]);
	if (optind < argc || !options.most_failures)
		usage();
	return options;
}

int main(int argc, char **argv)
{
	struct options options = parse(argc, argv);
	struct progress *progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t failures;
	bool complete;

	if (progress == MAP_FAILED) {
		perror("cannot map memory");
		return EXIT_FAILURE;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	failures = run_all(&options, progress);
	complete = report_events(&options, progress);
	printf("%" PRIu64 " seeds, %" PRIu64 " failed; %" PRIu64 " steps, %" PRIu64 " messages\n",
	       progress->seed - options.first, failures, progress->steps,
	       progress->events[EVENT_MESSAGE]);
	return failures || !complete ? EXIT_FAILURE : EXIT_SUCCESS;
}

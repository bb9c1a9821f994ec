#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/plain.h"
#include "main/config_describe.h"
#include "main/config_file.h"
#include "main/host_check.h"
#include "main/log_writer.h"
#include "main/run.h"
#include "main/supervisor.h"
#include "shm/size_limit.h"
#include "store/descriptor.h"
#include "store/handover.h"

#define EXIT_USAGE 2
#define KEEP_RUNNING (-1)

static const char usage[] =
	"Usage: ringpostd [-c FILE] [--check | --describe | --supervise]\n"
	"\n"
	"Carries messages between the apps of this node and those of others.\n"
	"Runs in the foreground, logs to standard error, and ends on SIGTERM.\n"
	"\n"
	"  -c, --config FILE      read FILE instead of " CONFIG_DEFAULT_PATH "\n"
	"      --check            only check the configuration\n"
	"      --state-version N  with --check: also check that saved state of version N\n"
	"                         can be taken over\n"
	"      --describe         print the main settings as JSON, and open no key file\n"
	"      --supervise        restart the daemon whenever it dies, and keep its\n"
	"                         clients and channels meanwhile\n"
	"  -h, --help             show this text\n"
	"  -V, --version          show the version\n";

struct options {
	struct invocation invocation;
	bool check, describe, supervise;
	const char *state_version;
};

static int usage_error(const char *fault, const char *argument)
{
	fprintf(stderr, "ringpostd: %s %s; see ringpostd --help\n", fault, argument);
	return EXIT_USAGE;
}

/* Returns an exit status, or KEEP_RUNNING. */
static int options_parse(struct options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check", no_argument, NULL, 'k' },
		{ "state-version", required_argument, NULL, 't' },
		{ "describe", no_argument, NULL, 'd' },
		{ "supervise", no_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	for (;;) {
		const char *argument = argv[optind];

		switch (getopt_long(argc, argv, "+:c:hV", known, NULL)) {
		case 'c':
			options->invocation.config_path = optarg;
			break;
		case 'k':
			options->check = true;
			break;
		case 'd':
			options->describe = true;
			break;
		case 't':
			options->state_version = optarg;
			break;
		case 's':
			options->supervise = true;
			break;
		case 'h':
			return fputs(usage, stdout) < 0;
		case 'V':
			return puts("ringpostd " PACKAGE_VERSION) < 0;
		case ':':
			return usage_error("a value must follow", argument);
		case -1:
			if (options->state_version && !options->check)
				return usage_error("--state-version goes with", "--check");
			return optind < argc ? usage_error("unexpected argument", argv[optind])
					     : KEEP_RUNNING;
		default:
			return usage_error("unknown option", argument);
		}
	}
}

static int print_error(int status, const char *text)
{
	fprintf(stderr, "ringpostd: %s\n", text);
	return status;
}

static bool reads_state_version(const char *text)
{
	char *end;
	unsigned long version = strtoul(text, &end, 10);

	return !*end && version >= STATE_VERSION_MIN && version <= STATE_VERSION;
}

/* On standard output, since a daemon that tries an upgrade takes standard error for a refusal. */
static void print_warnings(struct settings *settings)
{
	host_check(settings, NULL);
	for (enum warning warning = 0; warning < WARNINGS; warning++) {
		char *text = settings->warnings[warning].text;

		make_plain(text);
		if (*text)
			printf("Warning: %s\n", text);
	}
}

static int check(const struct options *options)
{
	struct settings settings;
	struct cause cause;

	if (options->state_version && !reads_state_version(options->state_version)) {
		cause_set(
			&cause, 0,
			"this release reads saved state of versions %u to %u, not %.16s; stop the daemon and start it again, which ends its channels",
			STATE_VERSION_MIN, STATE_VERSION, options->state_version);
		return print_error(EXIT_FAILURE, cause.text);
	}
	if (invocation_load(&options->invocation, &settings, &cause))
		return print_error(EXIT_FAILURE, cause.text);
	/* A daemon starts in spite of this, so it must not hold up an upgrade either. */
	cause = options->state_version ? (struct cause){ 0 }
				       : settings.warnings[WARNING_PEER_ADDRESS];
	make_plain(cause.text);
	if (!*cause.text) {
		printf("The configuration of node %s is valid.\n", settings.core.node);
		print_warnings(&settings);
	}
	settings_fini(&settings);
	return *cause.text ? print_error(EXIT_FAILURE, cause.text) : EXIT_SUCCESS;
}

/* As it was given to exec(): a symbolic link may point to a new release by the next time. */
static const char *installed_path(const char *name)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel passes it */
	const char *path = (const char *)getauxval(AT_EXECFN);

	return path && !handover_present() ? path : name;
}

static void prepare_process(void)
{
	sigset_t signals;
	int fd;

	/* A closed standard stream would give its number, and the log, to a client's socket. */
	while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
		continue;
	descriptor_close(fd);
	descriptor_raise_limit();
	size_limit_raise();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	invocation_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
}

static int run(const struct options *options, struct store *store)
{
	struct log log = { .level = LOG_LEVEL_INFO };
	struct log_writer writer;
	int status;

	if (log_writer_start(&writer, &log))
		return print_error(EXIT_FAILURE,
				   "cannot start a thread; check the limits on threads and memory");
	status = store ? daemon_run(&options->invocation, store, &log)
		       : supervisor_run(&options->invocation, &log);
	log_writer_stop(&writer);
	return status;
}

int main(int argc, char **argv)
{
	struct options options = { .invocation.program = installed_path(argv[0]) };
	int status = options_parse(&options, argc, argv);
	struct cause cause;
	struct store store;

	if (status != KEEP_RUNNING)
		return status;
	if (sodium_init() < 0)
		return print_error(EXIT_FAILURE, "libsodium cannot start; check /dev/urandom");
	if (options.check)
		return check(&options);
	if (options.describe)
		return config_describe(&options.invocation, stdout) ? EXIT_SUCCESS : EXIT_FAILURE;

	prepare_process();
	if (options.supervise)
		return run(&options, NULL);
	status = store_init(&store, &cause) ? print_error(EXIT_FAILURE, cause.text)
					    : run(&options, &store);
	store_fini(&store);
	return status;
}

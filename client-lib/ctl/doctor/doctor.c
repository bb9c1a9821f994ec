/* The command: runs the checks, and prints what they found. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "ctl/doctor/checks.h"
#include "ctl/view.h"

#define WAIT_MAX_S 3600

static void view_findings(const struct column *unused, const json_t *report)
{
	const json_t *findings = json_object_get(report, "findings");

	(void)unused;
	for (size_t i = 0; i < json_array_size(findings); i++) {
		const json_t *finding = json_array_get(findings, i);

		printf("%-8s %-9s %s\n", doctor_text(finding, "level"),
		       doctor_text(finding, "check"), doctor_text(finding, "finding"));
		if (*doctor_text(finding, "remedy"))
			printf("%-8s %-9s %s\n", "", "  remedy:", doctor_text(finding, "remedy"));
	}
}

/* Takes doctor->findings. */
static int print_report(struct doctor *doctor)
{
	const struct invocation *invocation = doctor->invocation;
	enum level bad = command_option(invocation, "strict") ? LEVEL_WARNING : LEVEL_FAILURE;
	bool healthy = true;
	json_t *report;

	for (size_t i = json_array_size(doctor->findings); i-- > 0;) {
		if (finding_level(json_array_get(doctor->findings, i)) >= bad)
			healthy = false;
		else if (command_option(invocation, "quiet"))
			json_array_remove(doctor->findings, i);
	}
	report = json_pack("{sbso}", "healthy", healthy, "findings", doctor->findings);
	if (!report)
		return fail("out of memory");
	view_answer(invocation, report, view_findings, NULL);
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int read_options(struct doctor *doctor)
{
	const struct invocation *invocation = doctor->invocation;
	const char *peers = command_option(invocation, "peers");
	const char *config = command_option(invocation, "config");
	const char *root = command_option(invocation, "root");
	struct stat status;

	if (peers && strcmp(peers, "0") == 0)
		doctor->peers_max = 0;
	else if (command_count(invocation, "the number of peers, unless it is 0,", peers,
			       &doctor->peers_max))
		return EXIT_USAGE;
	if (command_seconds(invocation, "the wait", command_option(invocation, "wait"), WAIT_MAX_S,
			    &doctor->wait_ms))
		return EXIT_USAGE;
	if (doctor->wait_ms == 0)
		return fail_usage(invocation->command, "the wait must be at least 0.001 seconds");
	if (config && !*config)
		return fail_usage(invocation->command, "--config needs a file");
	if (root && (stat(root, &status) < 0 || !S_ISDIR(status.st_mode)))
		return fail_usage(invocation->command, "--root needs a directory, not \"%s\"",
				  root);
	doctor->root = root ? root : "";
	return 0;
}

static int run_doctor(const struct invocation *invocation)
{
	struct doctor doctor = { .invocation = invocation,
				 .peers_max = UINT64_MAX,
				 .wait_ms = 30000 };
	int status = read_options(&doctor);

	if (status)
		return status;
	doctor.findings = json_array();
	survey_node(&doctor);
	check_host(&doctor);
	check_keys(&doctor);
	check_rdma(&doctor);
	check_memlock(&doctor);
	check_peers(&doctor);
	status = print_report(&doctor);
	json_decref(doctor.status);
	json_decref(doctor.settings);
	return status;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "Check this node and its links, and give the remedy for what is wrong",
	.details =
		"It also works while the daemon is down. The exit status is 1 if jobs on this node\n"
		"would fail, and 0 if there are only notes and warnings.",
	.options = { { "config", 'c', "FILE",
		       "the configuration, if not the daemon's or the default" },
		     { "peers", 0, "COUNT", "dial only so many peers, at random; may be 0" },
		     { "wait", 'W', "SECONDS", "how long to spend on all the peers (30)" },
		     { "strict", 0, NULL, "fail on warnings too" },
		     { "quiet", 'q', NULL, "print only what makes it fail" },
		     { "root", 0, "DIRECTORY", "look for RDMA's /sys, /dev and /etc under this" },
		     OPTION_JSON },
	.run = run_doctor,
};

/* Whether the settings suit the host: as the daemon has found, or else as one would from here. */
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "ctl/doctor/checks.h"
#include "ctl/view.h"

static const struct {
	const char *name, *check;
	enum level level;
	bool inherited; /* depends on what the daemon's process is given by its parent */
} warnings[] = {
	{ "peer-unnamed", "config", LEVEL_WARNING, false },
	{ "peer-loopback", "peer", LEVEL_WARNING, false },
	{ "listen-loopback", "listen", LEVEL_WARNING, false },
	{ "budget-too-large", "memory", LEVEL_WARNING, true },
	{ "no-huge-pages", "memory", LEVEL_WARNING, false },
	{ "file-size-limit", "limits", LEVEL_FAILURE, true },
};

static void report_budget(struct doctor *doctor, const json_t *report)
{
	const char *source = doctor_text(report, "memory_budget_source");
	const char *whose = report == doctor->status ? "the daemon" : "a daemon started from here";
	char budget[16], limit[16];

	format_bytes((double)doctor_number(report, "memory_budget_bytes"), budget, sizeof(budget));
	format_bytes((double)doctor_number(report, "cgroup_limit_bytes"), limit, sizeof(limit));
	if (strcmp(source, "cgroup") == 0)
		doctor_find(doctor, LEVEL_OK, "memory", NULL,
			    "%s has a budget of %s, from its cgroup's limit of %s in %s", whose,
			    budget, limit, doctor_text(report, "cgroup_limit_file"));
	else if (*source && !*doctor_text(json_object_get(report, "warnings"), "budget-too-large"))
		doctor_find(doctor, LEVEL_OK, "memory", NULL, "%s has a budget of %s, %s", whose,
			    budget,
			    strcmp(source, "ram") == 0 ? "a quarter of RAM" : "from memory.budget");
}

void check_host(struct doctor *doctor)
{
	const json_t *running = json_object_get(doctor->status, "warnings");
	const json_t *planned = json_object_get(doctor->settings, "warnings");

	report_budget(doctor, doctor->status ? doctor->status : doctor->settings);
	for (size_t i = 0; i < array_length(warnings); i++) {
		const char *cause = doctor_text(running, warnings[i].name);
		enum level level = warnings[i].level;

		/* The file may have changed since the daemon read it. */
		if (!*cause && !(warnings[i].inherited && doctor->status))
			cause = doctor_text(planned, warnings[i].name);
		/* A service takes its limits from its unit. */
		if (warnings[i].inherited && !doctor->status && doctor->uid != getuid())
			level = LEVEL_NOTE;
		if (*cause)
			doctor_find_cause(doctor, level, warnings[i].check, cause,
					  "read the daemon's log");
	}
}

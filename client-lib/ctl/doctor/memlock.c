/* RLIMIT_MEMLOCK: the running daemon's, or else the one that it would inherit from here. */
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "ctl/doctor/checks.h"
#include "ctl/view.h"

#define MIN_BYTES MIB
#define AMPLE_BYTES (256 * MIB)
#define REMEDY                                                                                     \
	"set LimitMEMLOCK=infinity in the daemon's unit, or raise memlock in "                     \
	"/etc/security/limits.conf and start it from a new login"

static enum level level_of(uint64_t limit_bytes, uint64_t budget_bytes)
{
	if (limit_bytes >= budget_bytes)
		return LEVEL_OK;
	return limit_bytes >= AMPLE_BYTES ? LEVEL_NOTE : LEVEL_WARNING;
}

static void check_running(struct doctor *doctor, const json_t *memory)
{
	uint64_t limit_bytes = doctor_number(memory, "pin_limit_bytes");
	uint64_t budget_bytes = doctor_number(memory, "budget_bytes");
	unsigned long long refusals =
		doctor_number(json_object_get(doctor->status, "counters"), "memlock_refusals");
	enum level level = level_of(limit_bytes, budget_bytes);
	char limit[16], budget[16], pinned[16];

	if (!json_is_integer(json_object_get(memory, "pin_limit_bytes"))) {
		doctor_find(doctor, LEVEL_OK, "memlock", NULL, "no limit binds the daemon");
		return;
	}
	format_bytes((double)limit_bytes, limit, sizeof(limit));
	format_bytes((double)budget_bytes, budget, sizeof(budget));
	format_bytes((double)doctor_number(memory, "pinned_bytes"), pinned, sizeof(pinned));
	doctor_find(
		doctor, level, "memlock", level ? REMEDY : NULL,
		"the daemon's memlock limit lets channels pin %s, with %s in use; the memory budget is %s",
		limit, pinned, budget);
	if (refusals)
		doctor_find(
			doctor, LEVEL_WARNING, "memlock", REMEDY,
			"the memlock limit has refused %llu request%s, which apps saw as a quota (EDQUOT)",
			refusals, refusals == 1 ? "" : "s");
}

static void check_inherited(struct doctor *doctor)
{
	uint64_t budget_bytes = doctor_number(doctor->settings, "memory_budget_bytes");
	struct rlimit limit;
	enum level level;
	char size[16];

	if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
		return;
	if (limit.rlim_max == RLIM_INFINITY) {
		doctor_find(doctor, LEVEL_OK, "memlock", NULL,
			    "a daemon started from here has no limit");
		return;
	}
	level = limit.rlim_max < MIN_BYTES
			? doctor_level_without_rdma(doctor)
			: level_of(limit.rlim_max, budget_bytes ? budget_bytes : AMPLE_BYTES);
	/* A service takes its limit from its unit. */
	if (level && (doctor->uid != getuid() || doctor_level_without_rdma(doctor) == LEVEL_NOTE))
		level = LEVEL_NOTE;
	format_bytes((double)limit.rlim_max, size, sizeof(size));
	doctor_find(doctor, level, "memlock", level ? REMEDY : NULL,
		    "a daemon started from here has a memlock limit of %s%s", size,
		    limit.rlim_max < MIN_BYTES ? ", and RDMA needs at least 1M" : "");
}

void check_memlock(struct doctor *doctor)
{
	struct query query = { .socket = doctor->socket,
			       .command = RP_ADMIN_MEMORY,
			       .timeout_ms = doctor->wait_ms };

	if (strcmp(doctor_transport(doctor), "tcp") == 0)
		return;
	if (!doctor->status) {
		check_inherited(doctor);
		return;
	}
	/* If the limit is why it has no RDMA, check_rdma() has said so. */
	if (*doctor_text(doctor->status, "rdma_error"))
		return;
	if (query_try(&query)) {
		doctor_find(doctor, LEVEL_FAILURE, "daemon", "read the daemon's log", "%s",
			    query.cause);
		return;
	}
	check_running(doctor, query.answer);
	json_decref(query.answer);
}

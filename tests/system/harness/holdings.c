#include "system/harness/holdings.h"

static void measure(struct daemon *daemon, long long amounts[HOLDINGS])
{
	json_t *status = ctl_json(daemon, NULL, "status"),
	       *memory = ctl_json(daemon, NULL, "memory");
	pid_t pid = daemon_worker(daemon);

	amounts[HELD_CLIENTS] = number_field(status, "clients");
	amounts[HELD_CHANNELS] = number_field(status, "channels");
	amounts[HELD_PORTS] = number_field(status, "ports");
	amounts[HELD_BYTES] = number_field(memory, "used_bytes");
	amounts[HELD_SLABS] = number_field(memory, "slabs");
	amounts[HELD_REGIONS] = number_field(memory, "regions");
	amounts[HELD_PINNED_KIB] = process_status(pid, "VmPin:");
	amounts[HELD_DESCRIPTORS] = (long long)process_descriptors(pid, "", NULL);
	amounts[HELD_MEMFDS] = (long long)process_descriptors(daemon->pid, "memfd:", NULL);
	amounts[HELD_MAPPINGS] =
		(long long)file_count(text(daemon->rig, "/proc/%d/maps", pid), "/memfd:");
}

struct holdings holdings_at_start(struct rig *rig)
{
	struct holdings start;

	if (rig->a != rig->b)
		ctl(rig->a, "ping -c 1 b");
	WAIT_UNTIL(!ctl_number(rig->a, "status", "clients") &&
		   !ctl_number(rig->b, "status", "clients"));
	measure(rig->a, start.amounts[0]);
	measure(rig->b, start.amounts[1]);
	return start;
}

/* Returns NULL if there is none. */
static const char *find_excess(struct daemon *daemon, const long long start[HOLDINGS])
{
	static const char *const names[HOLDINGS] = {
		"clients", "channels",	 "ports",	"bytes",  "slabs",
		"regions", "pinned KiB", "descriptors", "memfds", "mappings",
	};
	long long now[HOLDINGS];

	measure(daemon, now);
	for (size_t i = 0; i < HOLDINGS; i++)
		if (now[i] > start[i])
			return text(daemon->rig, "%s to hold %lld %s again, not %lld", daemon->name,
				    start[i], names[i], now[i]);
	return NULL;
}

void holdings_await(struct rig *rig, const struct holdings *start)
{
	uint64_t since_ms = now_ms();
	const char *excess;

	while ((excess = find_excess(rig->a, start->amounts[0])) ||
	       (excess = find_excess(rig->b, start->amounts[1])))
		test_wait(__FILE__, __LINE__, excess, since_ms);
}

size_t resident_bytes(struct daemon *daemon)
{
	size_t bytes = 0;

	process_descriptors(daemon_worker(daemon), "memfd:", &bytes);
	return bytes;
}

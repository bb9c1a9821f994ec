#include "ctl/bench/cpu.h"

#include <stdio.h>
#include <string.h>

#include "ctl/query.h"

int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	return clock_gettime(clock, &now) ? -1 : (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* In another pid namespace, the daemon's number means some other process, or none. */
static bool is_daemon(pid_t pid)
{
	char path[32], name[32] = "";
	FILE *file;
	bool found;

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	file = fopen(path, "re");
	if (!file)
		return false;
	found = fgets(name, sizeof(name), file) && strstr(name, "ringpostd");
	fclose(file);
	return found;
}

void cpu_meter_init(struct cpu_meter *meter, const char *socket)
{
	struct query query = { .socket = socket, .command = RP_ADMIN_STATUS };
	pid_t pid;

	*meter = (struct cpu_meter){ 0 };
	if (query_try(&query))
		return;
	pid = (pid_t)json_integer_value(json_object_get(query.answer, "pid"));
	json_decref(query.answer);
	meter->sees_daemon = is_daemon(pid) && !clock_getcpuclockid(pid, &meter->daemon_clock);
}

static int64_t daemon_ns(const struct cpu_meter *meter)
{
	return meter->sees_daemon ? clock_ns(meter->daemon_clock) : -1;
}

void cpu_meter_start(struct cpu_meter *meter)
{
	meter->wall_ns = clock_ns(CLOCK_MONOTONIC);
	meter->thread_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	meter->daemon_ns = daemon_ns(meter);
}

static json_t *percent(int64_t start_ns, int64_t end_ns, int64_t wall_ns)
{
	if (start_ns < 0 || end_ns < start_ns || wall_ns <= 0)
		return json_null();
	return json_real(100.0 * (double)(end_ns - start_ns) / (double)wall_ns);
}

json_t *cpu_meter_read(const struct cpu_meter *meter)
{
	int64_t daemon_end_ns = daemon_ns(meter);
	int64_t thread_end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int64_t wall_ns = clock_ns(CLOCK_MONOTONIC) - meter->wall_ns;

	return json_pack("{soso}", "worker_cpu_percent",
			 percent(meter->thread_ns, thread_end_ns, wall_ns), "daemon_cpu_percent",
			 percent(meter->daemon_ns, daemon_end_ns, wall_ns));
}

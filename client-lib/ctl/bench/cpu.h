/* The CPU time of the calling thread and of its daemon, over a stretch of time. */
#ifndef BENCH_CPU_H
#define BENCH_CPU_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct cpu_meter {
	bool sees_daemon;
	clockid_t daemon_clock;
	int64_t wall_ns, thread_ns, daemon_ns; /* at the start */
};

/* Returns -1 if the clock cannot be read. */
int64_t clock_ns(clockid_t clock);

/* Asks the daemon at @socket for its process. */
void cpu_meter_init(struct cpu_meter *meter, const char *socket);
void cpu_meter_start(struct cpu_meter *meter);
/* Percentages of one core. The daemon's is null if its process is out of sight, or has ended. */
json_t *cpu_meter_read(const struct cpu_meter *meter);

#endif

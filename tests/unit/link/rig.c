#include "unit/link/rig.h"

#include <arpa/inet.h>
#include <check.h>
#include <event2/event.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void submit(struct host *host, enum job_lane lane, struct job *job)
{
	ck_assert_int_eq(lane, JOB_LOOKUP);
	list_append(&container_of(host, struct rig, host)->jobs, &job->node);
}

static void keep_line(void *context, enum log_level level, const char *line)
{
	struct rig *rig = context;
	size_t used = strlen(rig->lines);

	(void)level;
	snprintf(rig->lines + used, sizeof(rig->lines) - used, "%s\n", line);
}

static void read_clock(struct rig *rig)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	rig->host.now_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
	rig->log.now_ns = rig->host.now_ns;
}

void rig_init(struct rig *rig)
{
	memset(rig, 0, sizeof(*rig));
	rig->log = (struct log){ .level = LOG_LEVEL_DEBUG, .sink = keep_line, .context = rig };
	rig->host = (struct host){ .events = event_base_new(), .log = &rig->log, .submit = submit };
	ck_assert_ptr_nonnull(rig->host.events);
	list_init(&rig->host.pollers);
	list_init(&rig->jobs);
	read_clock(rig);
}

static void run_jobs(struct rig *rig)
{
	list_for_each(node, &rig->jobs) {
		struct job *job = container_of(node, struct job, node);

		list_remove(node);
		job->run(job);
		job->done(job);
	}
}

void rig_fini(struct rig *rig)
{
	run_jobs(rig);
	ck_assert(list_empty(&rig->host.pollers));
	event_base_free(rig->host.events);
}

void rig_turn(struct rig *rig)
{
	struct event_base *events = rig->host.events;

	if (list_empty(&rig->host.pollers)) {
		event_base_loopexit(events, &(struct timeval){ .tv_usec = 2000 });
		event_base_loop(events, EVLOOP_ONCE);
	} else {
		event_base_loop(events, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	}
	read_clock(rig);
	if (!rig->jobs_hang)
		run_jobs(rig);
	list_for_each(node, &rig->host.pollers) {
		struct poller *poller = container_of(node, struct poller, node);

		if (!poller->poll(poller) && poller->arm(poller))
			list_remove(node);
	}
}

uint16_t rig_port(int fd)
{
	struct sockaddr_in6 address = { 0 }; /* the port lies at the same offset in both families */
	socklen_t length = sizeof(address);

	ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &length), 0);
	return ntohs(address.sin6_port);
}

static int bound_socket(const char *source)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	ck_assert_int_eq(inet_pton(AF_INET, source ? source : "127.0.0.1", &address.sin_addr), 1);
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

int rig_connect(const char *source, uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = bound_socket(source);

	ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

void rig_socket_pair(int fds[2])
{
	int listener = bound_socket(NULL);

	ck_assert_int_eq(listen(listener, 1), 0);
	fds[0] = rig_connect(NULL, rig_port(listener));
	fds[1] = accept(listener, NULL, NULL);
	ck_assert_int_ge(fds[1], 0);
	close(listener);
}

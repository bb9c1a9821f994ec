/* One ringpostd, with a directory of its own for its socket, key and configuration. */
#ifndef SYSTEM_DAEMON_H
#define SYSTEM_DAEMON_H

#include <sys/resource.h>

#include "system/harness/app.h"

struct daemon {
	struct rig *rig;
	const char *name, *socket, *config, *key_file, *log;
	uint16_t port;
	int port_holder; /* keeps other programs off the port, also while the daemon is down */
	pid_t pid;	 /* the supervisor's if there is one; 0 while it is down */

	/* A test may change these before it starts the daemon. */
	const char *program, *host, *transport;
	const char *key;      /* NULL for none */
	const char *peers;    /* entries under "peers:"; NULL lists all the rig's daemons */
	const char *settings; /* more YAML */
	const struct user *user;
	rlim_t memlock_bytes; /* 0 leaves the limit alone */
	bool supervised;
	bool external; /* it runs on this machine, but something else has started it */
};

void daemon_init(struct daemon *daemon, struct rig *rig, const char *name, const char *host);
/* "host:port", as the configuration has it. */
const char *daemon_endpoint(const struct daemon *daemon);

/* Whether this pass of the suite gives every daemon "busy_poll: true". */
bool daemons_busy_poll(void);

/* Writes its files. */
void daemon_configure(struct daemon *daemon);
/* Runs it, and does not wait. */
void daemon_spawn(struct daemon *daemon);
/* Waits until it serves clients. */
void daemon_await(struct daemon *daemon);
/* All three. */
void daemon_start(struct daemon *daemon);

/* SIGTERM, after which it must exit with 0. */
void daemon_stop(struct daemon *daemon);
/* The process that does the work: under --supervise, the child. */
pid_t daemon_worker(struct daemon *daemon);
/* SIGKILL for the worker. Returns once it is gone, maybe before a successor serves. */
void daemon_kill(struct daemon *daemon);

void daemon_await_log(struct daemon *daemon, const char *part);
/* A new TCP connection to its peer port. */
int daemon_dial(const struct daemon *daemon);
/* A new connection to its client socket, without the library. */
int daemon_connect_raw(const struct daemon *daemon);

#endif

/* A small event loop and loopback sockets, for the tests of paths and the dialler. */
#ifndef TESTS_LINK_RIG_H
#define TESTS_LINK_RIG_H

#include "base/host.h"

struct rig {
	struct host host;
	struct log log;
	struct list jobs;
	bool jobs_hang;
	char lines[64 * KIB]; /* all that was logged */
};

void rig_init(struct rig *rig);
void rig_fini(struct rig *rig);

/* Runs events, jobs and pollers once, after a short wait if there is nothing to do. */
void rig_turn(struct rig *rig);

uint16_t rig_port(int fd);
/* Both give blocking sockets on 127.0.0.1. @source is another loopback address, or NULL. */
int rig_connect(const char *source, uint16_t port);
void rig_socket_pair(int fds[2]);

#endif

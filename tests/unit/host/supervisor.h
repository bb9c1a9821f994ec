/* Runs ./ringpostd as its supervisor would, so that a test can see and alter what is stored. */
#ifndef TESTS_HOST_KEEPER_H
#define TESTS_HOST_KEEPER_H

#include <sys/types.h>

#include "internal/control.h"
#include "store/fd_table.h"

struct supervisor {
	char directory[32], socket_path[64], config_path[64];
	struct fd_table fd_table;
	unsigned int descriptor_limit; /* the daemon's; 0 for the inherited one */
	pid_t daemon;
	int socket;
};

void supervisor_init(struct supervisor *supervisor);
/* Stops the daemon, which must end cleanly. */
void supervisor_fini(struct supervisor *supervisor);

void supervisor_start(struct supervisor *supervisor);
/* Sends @signal, unless it is 0, and returns the daemon's wait status. */
int supervisor_end(struct supervisor *supervisor, int signal);

/* Waits until the store holds exactly @count descriptors. */
void supervisor_await_stored(struct supervisor *supervisor, size_t count);
/* Borrows one. */
int supervisor_stored(struct supervisor *supervisor, enum stored_kind kind, uint64_t id);

/* Returns a connection on which nothing has been said. */
int supervisor_connect(const struct supervisor *supervisor);

void request_send(int fd, enum rp_request_type type);
/* Returns the result, or -EPIPE after a hang-up. Keeps the descriptors that come with it open. */
int reply_await(int fd);
/* Returns a confirmed client's connection, or the error that refused it. */
int supervisor_admit(const struct supervisor *supervisor);

#endif

/* Runs ./ringpostd as its supervisor would, so that a test can see and alter what is stored. */
#ifndef TESTS_HOST_KEEPER_H
#define TESTS_HOST_KEEPER_H

#include <sys/types.h>

#include "internal/control.h"
#include "store/shelf.h"

struct keeper {
	char directory[32], socket_path[64], config_path[64];
	struct shelf shelf;
	unsigned int descriptor_limit; /* the daemon's; 0 for the inherited one */
	pid_t daemon;
	int socket;
};

void keeper_init(struct keeper *keeper);
/* Stops the daemon, which must end cleanly. */
void keeper_fini(struct keeper *keeper);

void keeper_start(struct keeper *keeper);
/* Sends @signal, unless it is 0, and returns the daemon's wait status. */
int keeper_end(struct keeper *keeper, int signal);

/* Waits until the store holds exactly @count descriptors. */
void keeper_await_stored(struct keeper *keeper, size_t count);
/* Borrows one. */
int keeper_stored(struct keeper *keeper, enum stored_kind kind, uint64_t id);

/* Returns a connection on which nothing has been said. */
int keeper_connect(const struct keeper *keeper);

void request_send(int fd, enum rp_request_type type);
/* Returns the result, or -EPIPE after a hang-up. Keeps the descriptors that come with it open. */
int reply_await(int fd);
/* Returns a confirmed client's connection, or the error that refused it. */
int keeper_admit(const struct keeper *keeper);

#endif

/* Holds the settings against the host that they are to work on. */
#ifndef MAIN_HOST_CHECK_H
#define MAIN_HOST_CHECK_H

#include <sys/socket.h>

#include "engine/settings.h"

/* Where a daemon listens for other nodes. A reload changes neither. */
struct listening {
	struct endpoint configured;
	struct sockaddr_storage bound; /* of family AF_UNSPEC if there is no listener */
};

/* Asks @listener, which may be -1. */
struct listening listening_of(const struct settings *settings, int listener);

/*
 * Fills in settings->warnings. With a NULL @listening, it goes by where a daemon would listen if it
 * were started now. May block; any thread.
 */
void host_check(struct settings *settings, const struct listening *listening);

/* Returns how many there are. */
unsigned int host_check_log(const struct settings *settings, struct log *log);

#endif

/*
 * The sockets of connections that have ended. They are closed off the loop.
 *
 * Descriptors that were sent and not yet read count against the daemon's limit, even after it has
 * closed the socket. So a socket with unread replies is kept, and a user that piles them up is
 * refused new connections.
 */
#ifndef CONTROL_REMNANTS_H
#define CONTROL_REMNANTS_H

#include "base/host.h"

struct remnants {
	struct host *host;
	struct list kept;
	unsigned int closing; /* jobs */
	struct event *sweep;
};

int remnants_init(struct remnants *remnants, struct host *host);
/* No JOB_MEMORY job may be outstanding. */
void remnants_fini(struct remnants *remnants);

/* Takes over both descriptors. @wake is negative if the client was never sent any. */
void remnants_add(struct remnants *remnants, uint32_t uid, int socket, int wake);

/* Whether @uid has too many that are kept. */
bool remnants_excessive(struct remnants *remnants, uint32_t uid);

#endif

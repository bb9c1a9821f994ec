/*
 * The sockets of connections that have ended. They are closed off the loop.
 *
 * Descriptors that were sent and not yet read count against the daemon's limit, even after it has
 * closed the socket. So a socket with unread replies is kept, and a user that piles them up is
 * refused new connections.
 */
#ifndef CONTROL_CLOSER_H
#define CONTROL_CLOSER_H

#include "base/host.h"
#include "base/tree.h"

struct closer {
	struct host *host;
	struct list unread;
	struct tree by_uid;   /* the same; of one user's, the next to ask about comes first */
	unsigned int closing; /* jobs */
	struct event *sweep;
};

int closer_init(struct closer *closer, struct host *host);
/* No JOB_MEMORY job may be outstanding. */
void closer_fini(struct closer *closer);

/* Takes over both descriptors. @wake is negative if the client was never sent any. */
void closer_add(struct closer *closer, uint32_t uid, int socket, int wake);

/* Whether @uid has too many that are kept. */
bool closer_has_too_many(struct closer *closer, uint32_t uid);

#endif

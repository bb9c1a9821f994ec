/* Where opens meet ports: who is let in, who waits, and what becomes of them when a port closes. */
#ifndef CORE_CHANNEL_ADMISSION_H
#define CORE_CHANNEL_ADMISSION_H

#include "core/channel/channel.h"

/* For a WAITING end: admits it, refuses it, or leaves it waiting for a listener or refunds. */
void admission_begin(struct channel *channel, uint32_t owner_uid, const struct credentials *opener);
/* Opens a WAITING end for @client, at the opener's expense; or stops it or puts it off, and returns
 * false. */
bool channel_admit(struct channel *channel, struct client *client, struct port *port);

/* Admits the opens that have waited for a new port. */
void port_admit_waiting(struct port *port);
/* Gives the oldest channel of its backlog to its app, in slot @index. -EAGAIN if there is none. */
int port_accept(struct port *port, uint32_t index, struct cause *cause);
/* Resets one of its channels. Once none is left, frees it and returns true. */
bool port_close_some(struct port *port);

#endif

/* A path over a connected stream socket. docs/handshake.md gives its framing. */
#ifndef TCP_TCP_H
#define TCP_TCP_H

#include "base/host.h"
#include "path.h"

/* Owns @fd on success. The caller has authenticated the peer, and fills in the description. */
int tcp_path_new(struct host *host, int fd, struct path **path);

#endif

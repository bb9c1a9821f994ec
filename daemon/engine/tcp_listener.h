/* Listening TCP sockets, for peers and for the metrics. */
#ifndef ENGINE_TCP_LISTENER_H
#define ENGINE_TCP_LISTENER_H

#include "base/cause.h"
#include "engine/settings.h"

/*
 * Returns a non-blocking socket that listens at @endpoint, or a negative errno. @key names the
 * setting that gave @endpoint, for the remedy. A host name may block.
 */
int tcp_listener_open(const struct endpoint *endpoint, const char *key, struct cause *cause);

#endif

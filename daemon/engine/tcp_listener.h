/* Listening TCP sockets, for peers and for the metrics. */
#ifndef ENGINE_TCP_LISTENER_H
#define ENGINE_TCP_LISTENER_H

#include "base/cause.h"
#include "engine/dial_address.h"

/*
 * Returns a non-blocking socket that listens at @endpoint, or a negative errno. @key names the
 * setting that gave @endpoint, for the remedy. A host name may block.
 */
int tcp_listener_open(const struct endpoint *endpoint, const char *key, struct cause *cause);

/*
 * The addresses to try, in order; returns 0 or an EAI_* code. A host's own name often has a
 * loopback address too, which comes last.
 */
int tcp_listener_resolve(const struct endpoint *endpoint, struct dial_addresses *addresses);

#endif

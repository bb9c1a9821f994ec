/* Finds a peer's addresses, and connects to them in turn. */
#ifndef ENGINE_DIAL_CONNECT_H
#define ENGINE_DIAL_CONNECT_H

#include "engine/dial_attempt.h"

void dial_connect_start(struct attempt *attempt);
/* Goes on to the next address; there must be one. */
void dial_connect_next(struct attempt *attempt);
/* The socket has become writable. */
void dial_connect_finish(struct attempt *attempt);
void dial_connect_abandon_lookup(struct dial_peer *peer);

#endif

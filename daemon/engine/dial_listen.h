/* Accepts the connections of peers, and bounds those that have not authenticated. */
#ifndef ENGINE_DIAL_LISTEN_H
#define ENGINE_DIAL_LISTEN_H

#include "engine/dial_attempt.h"

int dial_listen_start(struct dialler *dialler);
void dial_listen_stop(struct dialler *dialler);
/* Drops one stranger, to free its descriptor; false if there is none. */
bool dial_listen_evict(struct dialler *dialler);

#endif

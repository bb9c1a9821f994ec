/* Takes over the saved state of a predecessor, or starts a new one. */
#ifndef MAIN_RECOVERY_H
#define MAIN_RECOVERY_H

#include "main/daemon.h"

/* Whether a predecessor has left one in the store. */
bool recovery_finds_state(const struct store *store);
/* Opens daemon->state. From here to recovery_end(), a crash counts against it. */
int recovery_begin(struct daemon *daemon, struct cause *cause);
/* Rebuilds the core, and drops the descriptors that nothing claims. */
int recovery_restore(struct daemon *daemon, struct cause *cause);
/* The state has proved sound. */
void recovery_end(struct daemon *daemon);

#endif

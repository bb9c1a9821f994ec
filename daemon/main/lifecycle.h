/* Signals, the watchdog, and the steps by which a daemon ends. */
#ifndef MAIN_LIFECYCLE_H
#define MAIN_LIFECYCLE_H

#include "main/daemon.h"

int lifecycle_init(struct daemon *daemon);
void lifecycle_fini(struct lifecycle *lifecycle);

/* Ends shortly, without draining: the successor carries on where this daemon stops. */
void lifecycle_hand_over(struct daemon *daemon);

#endif

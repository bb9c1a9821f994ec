/* Ends the clients in whose arenas the daemon has met a hole that the kernel would not fill. */
#ifndef CONTROL_UNBACKED_H
#define CONTROL_UNBACKED_H

#include "control/context.h"
#include "shm/holes.h"

/* Sets control->unbacked. */
int unbacked_init(struct control *control);

/* Serves as a hole_finder. */
struct hole_cover *unbacked_find(struct control *control, const void *address);

#endif

/* Admits clients, and serves their requests (internal/control.h). */
#ifndef CONTROL_CONTROL_H
#define CONTROL_CONTROL_H

#include "control/context.h"

/* Call it before core_restore(). */
int control_new(const struct control_setup *setup, struct control **result);
/* Call it after core_restore(): ends the clients whose connections were lost, and admits more. */
int control_start(struct control *control);
/* Admits no more clients; they wait for a successor, if there is one. */
void control_pause(struct control *control);
void control_resume(struct control *control);
/* For a real stop: hangs up on everyone. Apps can still read what has been delivered. */
void control_hang_up_all(struct control *control);
/* Call it after core_free(), with no JOB_MEMORY job outstanding. Hangs up on nobody. */
void control_free(struct control *control);

#endif

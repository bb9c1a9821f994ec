/* The far app of a fabric benchmark's last row: a thread that is a client of its own daemon. */
#ifndef MAIN_ECHO_H
#define MAIN_ECHO_H

#include "control/fabric_setup.h"

/* fabric_setup.echo. It fails only before it has a channel; the admin sees the rest there. */
int echo_serve(int listener, const struct echo_request *request, struct cause *cause);

#endif

/* Runs the requests of clients. */
#ifndef CONTROL_SERVE_H
#define CONTROL_SERVE_H

#include "control/connection.h"

/* Returns -EAGAIN if no request waits. After any other result, @connection may have been freed. */
int serve_next(struct connection *connection);

#endif

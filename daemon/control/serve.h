/* Runs the requests that come on a client's socket. */
#ifndef CONTROL_SERVE_H
#define CONTROL_SERVE_H

#include "control/app.h"

/*
 * Returns -EAGAIN if there is no request, or it waits for refunds. After any other result, @app may
 * have been freed.
 */
int serve_next(struct app *app);

#endif

/* Runs the requests of clients. */
#ifndef CONTROL_SERVE_H
#define CONTROL_SERVE_H

#include "control/app.h"

/* Returns -EAGAIN if no request waits. After any other result, @app may have been freed. */
int serve_next(struct app *app);

/* Serves core_ops.client_submit. */
bool serve_submission(struct app *app, const struct rp_submission *submission,
		      struct rp_completion *completion);

#endif

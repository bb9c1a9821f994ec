/* The first release's library sends each request on its socket. This runs one as a submission. */
#ifndef CORE_RELEASED_REQUEST_H
#define CORE_RELEASED_REQUEST_H

#include "core/channel/request.h"

/* The names in @request end in NUL. */
void released_request_translate(const struct rp_request *request, struct rp_submission *submission);

/* The slot of a refusal is free on return, as that library expects. */
void released_request_run(struct client *client, const struct rp_request *request,
			  struct request_answer *answer);

#endif

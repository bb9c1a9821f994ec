/*
 * Runs what a client asks for, whichever way the request came. Each request is checked in full, and
 * may be repeated after a restart: see internal/submission.h.
 */
#ifndef CORE_CHANNEL_REQUEST_H
#define CORE_CHANNEL_REQUEST_H

#include <errno.h>

#include "core/channel/client.h"
#include "internal/submission.h"

/* The result of a request that needs further turns. Tell the app nothing, and run it again. */
#define REQUEST_UNFINISHED (-EINPROGRESS)

struct request_answer {
	int result; /* 0 or a negative errno */
	struct cause cause;
	/* Of an OPEN or an ACCEPT that has succeeded: the other end, and a local channel's file. */
	uint32_t uid;
	const char *node;
	void *file;
};

void request_run(struct client *client, const struct rp_submission *submission,
		 struct request_answer *answer);
/* In place of that, for a request that uses something which this daemon does not know. */
void request_refuse_unknown(struct client *client, const struct rp_submission *submission,
			    struct request_answer *answer);

/* After a failure with @result: shows it in the slot that the request has taken, and frees that. */
void request_free_slot(struct client *client, const struct rp_submission *submission, int result);
/* After a success: rings the bells of the slot that the request has bound, if it has. */
void request_ring_slot(struct client *client, const struct rp_submission *submission);

#endif

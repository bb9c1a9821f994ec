/*
 * How this row learns of the services above it: the wiring lists their types here. Each entry is
 * NULL where there is no such thing.
 */
#ifndef CORE_CHANNEL_KINDS_H
#define CORE_CHANNEL_KINDS_H

#include "base/cause.h"
#include "internal/submission.h"
#include "state/records.h"

struct channel_type;
struct client;
struct handle_type;
struct port_type;

#define REQUEST_TYPES (RP_REQUEST_LAND + 1)

struct kinds {
	const struct handle_type *handles[KINDS];
	const struct channel_type *answers[KINDS]; /* what answers an OPEN from each kind */
	const struct port_type *ports[RP_ROLES];   /* by the role that they serve */
	/* The requests that services add, by enum rp_request_type. Each may be repeated. */
	int (*requests[REQUEST_TYPES])(struct client *client,
				       const struct rp_submission *submission, struct cause *cause);
};

#endif

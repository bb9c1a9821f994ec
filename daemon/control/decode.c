#include "control/decode.h"

#include <errno.h>

#include "base/util.h"

static bool type_suits(uint16_t type, enum connection_stage stage)
{
	switch (type) {
	case RP_REQUEST_HELLO:
	case RP_REQUEST_ADMIN:
		return stage == STAGE_SILENT;
	case RP_REQUEST_CONFIRM:
		return stage != STAGE_SILENT;
	case RP_REQUEST_LISTEN:
	case RP_REQUEST_UNLISTEN:
	case RP_REQUEST_OPEN:
	case RP_REQUEST_ACCEPT:
	case RP_REQUEST_EXPLAIN:
	case RP_REQUEST_LAND:
		return stage == STAGE_CONFIRMED;
	default:
		return false;
	}
}

static int malformed(struct cause *cause, const char *fault)
{
	return cause_set(cause, -EPROTO, "the request %s; speak to the daemon through libringpost",
			 fault);
}

int request_decode(const void *packet, size_t length, enum connection_stage stage,
		   struct rp_request *request, struct cause *cause)
{
	memset(request, 0, sizeof(*request));
	if (length < sizeof(request->header))
		return malformed(cause, "is too short");
	memcpy(request, packet, min_u64(length, sizeof(*request)));

	if (request->header.version != RP_CONTROL_VERSION)
		return cause_set(
			cause, -EPROTONOSUPPORT,
			"the client speaks control protocol %u and the daemon speaks %u; install the same release of both",
			request->header.version, RP_CONTROL_VERSION);
	if (!type_suits(request->header.type, stage))
		return malformed(cause, "is of an unknown type, or out of turn");
	if (request->header.type == RP_REQUEST_ADMIN)
		return 0;
	/* A later library may add fields, and must be content if they go unread. */
	if (length < sizeof(*request))
		return malformed(cause, "is too short");
	if (!memchr(request->port, 0, sizeof(request->port)) ||
	    !memchr(request->node, 0, sizeof(request->node)) ||
	    !memchr(request->key, 0, sizeof(request->key)))
		return malformed(cause, "holds a name without an end");
	return 0;
}

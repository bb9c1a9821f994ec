/* Turns a packet from a client into a request. A pure function of its arguments. */
#ifndef CONTROL_DECODE_H
#define CONTROL_DECODE_H

#include <stddef.h>

#include "base/cause.h"

enum connection_stage {
	STAGE_SILENT,	 /* HELLO or ADMIN is next */
	STAGE_GREETED,	 /* CONFIRM is next */
	STAGE_CONFIRMED, /* anything else; CONFIRM may be repeated, after a restart */
};

/*
 * @length is the packet's, of which @packet holds sizeof(struct rp_request) bytes at most.
 * On success the type suits @stage, and the names end in NUL; the core checks the rest.
 * On failure request->header is still set, for the reply.
 */
int request_decode(const void *packet, size_t length, enum connection_stage stage,
		   struct rp_request *request, struct cause *cause);

#endif

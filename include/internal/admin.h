/*
 * Requests from ringpostctl to the daemon, on a connection of their own to the control socket.
 *
 * Each request is one packet, and gets one packet in reply before the next is read: a struct
 * rp_admin_reply and, on success, a JSON object. docs/ringpostctl.md lists its fields.
 *
 * A listing comes in pages, each an object with an array "items". The daemon keeps nothing between
 * pages, and an item that lives throughout a listing appears in it exactly once.
 *
 * An upgrade has a new ringpostctl talk to an older daemon, so the protocol grows within version 1:
 *   - A new command takes the next number. An older daemon answers -EOPNOTSUPP.
 *   - A new field goes at the end of the request, and 0 means what its absence meant. ringpostctl
 *     sends it only when it is not 0, because an older daemon refuses a longer request.
 *   - A reply grows in its JSON alone, where readers ignore the members that they do not know.
 */
#ifndef RP_INTERNAL_ADMIN_H
#define RP_INTERNAL_ADMIN_H

#include <stddef.h>

#include "internal/control.h"

#define RP_ADMIN_VERSION 1U
#define RP_ADMIN_JSON_MAX_BYTES ((size_t)128 << 10)
/* The daemon hangs up on a connection that has made no request for this long. */
#define RP_ADMIN_IDLE_S 120

enum rp_admin_command {
	RP_ADMIN_STATUS = 1,
	RP_ADMIN_MEMORY,
	RP_ADMIN_PING, /* @node; gives "node", "transport" and "round_trip_ns" */

	/* Listings. */
	RP_ADMIN_PEERS, /* only @node, unless that is empty */
	RP_ADMIN_CLIENTS,
	RP_ADMIN_CHANNELS,
	RP_ADMIN_TENANTS,

	/* For admins. */
	RP_ADMIN_CLOSE, /* the channel @id */
	RP_ADMIN_DROP,	/* the client @id */
	RP_ADMIN_RELOAD,
	RP_ADMIN_UPGRADE, /* gives the status of the daemon that is leaving */

	RP_ADMIN_METRICS, /* comes in pages too, each an object with a string "text" */
	/* For admins. A benchmark with @node lasts as long as the connection that began it. */
	RP_ADMIN_FABRIC,
	RP_ADMIN_FABRIC_STEP, /* @id: see rp_fabric_step_pack() */

	RP_ADMIN_TRAFFIC, /* a listing of the bytes on links: each user's, then each process's */
};

/* Up to @version, the same in every version. */
struct rp_admin_request {
	struct rp_control_header header; /* of type RP_REQUEST_ADMIN */
	uint32_t version;
	uint32_t command;
	uint64_t id; /* for a listing: 0, or the @next of the page before */
	char node[RP_NODE_NAME_BYTES];
};

/* The request of the first release, which every daemon accepts. Missing fields read as 0. */
#define RP_ADMIN_REQUEST_MIN_BYTES (offsetof(struct rp_admin_request, node) + RP_NODE_NAME_BYTES)

/* Up to @cause, the same as struct rp_reply. */
struct rp_admin_reply {
	struct rp_control_header header;
	int32_t result; /* 0 or a negative errno; -EPROTONOSUPPORT for another version */
	char cause[RP_CAUSE_BYTES];
	uint32_t reserved;
	uint64_t next; /* 0 on the last page */
};

_Static_assert(offsetof(struct rp_admin_reply, cause) == offsetof(struct rp_reply, cause),
	       "a refusal reads the same, whichever part of the daemon sends it");

#endif

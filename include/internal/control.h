/*
 * Requests from the library to the daemon, one to a packet on a SOCK_SEQPACKET socket.
 *
 * A request carries a number, which its reply repeats. The daemon removes a request from the
 * socket only after replying, so its successor may reply again: the library drops replies that it
 * does not await. A request that binds a slot runs only while that slot is claimed under its
 * number; otherwise the result is -ESTALE, and a library that still waits asks afresh.
 */
#ifndef RP_INTERNAL_CONTROL_H
#define RP_INTERNAL_CONTROL_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "internal/layers.h"

#define RP_CONTROL_VERSION 1U
#define RP_DEFAULT_SOCKET "/run/ringpost/socket"

#define RP_NODE_NAME_BYTES 256
#define RP_PORT_NAME_BYTES 64
#define RP_CAUSE_BYTES 384
#define RP_ALLOW_MAX 64
#define RP_OWN_UID UINT32_MAX
#define RP_NO_SLOT UINT32_MAX

enum rp_request_type {
	/* Replied to with the arena and the app's end of the wake socket, a SOCK_STREAM pair. */
	RP_REQUEST_HELLO = 1,
	/* Makes the client outlive the daemon. Until its reply, a hang-up means: connect again. */
	RP_REQUEST_CONFIRM,
	RP_REQUEST_LISTEN,
	RP_REQUEST_UNLISTEN,
	/* These two are replied to with the channel's file if it is local. */
	RP_REQUEST_OPEN,
	RP_REQUEST_ACCEPT, /* -EAGAIN if nobody waits */
	/* The reply's cause says why @node cannot be reached. */
	RP_REQUEST_EXPLAIN,
	/* In place of HELLO, from ringpostctl: see admin.h. */
	RP_REQUEST_ADMIN,
	/* Gives the fetch in @slot its buffer; -EBUSY if another is being filled. */
	RP_REQUEST_LAND,
};

enum {
	RP_REQUEST_NOWAIT = 1,	/* OPEN */
	RP_REQUEST_FENCED = 2,	/* HELLO of the first release: no membarrier here */
	RP_REQUEST_PRESENT = 4, /* EXPLAIN: say nothing of a failure that is over */
	RP_REQUEST_SKIP = 8,	/* OPEN of a publisher */
};

/* Who may open a port, besides its owner. The library has turned names into numbers. */
struct rp_allow {
	uint32_t everyone;
	uint16_t user_count, group_count;
	uint32_t ids[RP_ALLOW_MAX]; /* users, then groups */
};

/* The same in every version, so that a mismatch can be reported. */
struct rp_control_header {
	uint16_t version, type;
	uint32_t number;
};

struct rp_request {
	struct rp_control_header header;
	uint32_t slot;
	uint32_t flags;
	uint32_t port_slot;			  /* ACCEPT */
	uint32_t owner_uid;			  /* OPEN: whose port, or RP_OWN_UID */
	uint64_t window_bytes, max_message_bytes; /* LISTEN, OPEN; 0 is the default */
	char port[RP_PORT_NAME_BYTES];
	char node[RP_NODE_NAME_BYTES]; /* "." is this node */
	struct rp_allow allow;	       /* LISTEN */

	/* For the services above channels: see layers.h. */
	uint32_t role;			 /* LISTEN, OPEN */
	uint32_t buffer_slot, note_slot; /* the first may be RP_NO_SLOT */
	int32_t status;
	uint64_t scope, offset, length, count;
	uint32_t deadline_ms, reserved;
	char key[RP_KEY_BYTES];
};

/* Up to @cause, the same in every version. */
struct rp_reply {
	struct rp_control_header header;
	int32_t result;		       /* 0 or a negative errno */
	char cause[RP_CAUSE_BYTES];    /* of a failure: one sentence, with the remedy */
	uint32_t uid;		       /* HELLO: the client's; OPEN, ACCEPT: the other end's */
	char node[RP_NODE_NAME_BYTES]; /* HELLO: this one; OPEN, ACCEPT: the other end's */
};

static inline bool rp_port_letter_valid(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
	       c == '.' || c == '_' || c == '-';
}

/* Reads RP_PORT_NAME_BYTES at most. */
static inline bool rp_port_name_valid(const char *name)
{
	size_t length = 0;

	while (length < RP_PORT_NAME_BYTES && rp_port_letter_valid(name[length]))
		length++;
	return length > 0 && length < RP_PORT_NAME_BYTES && !name[length];
}

#endif

/*
 * All that a daemon hands to its successor, as plain data. Free lists, quotas, tokens and keys are
 * rebuilt. Ids come from one counter and never repeat within an incarnation; 0 is no id.
 */
#ifndef STATE_RECORDS_H
#define STATE_RECORDS_H

#include "base/credentials.h"
#include "internal/control.h"
#include "internal/window.h"

#define NO_SLOT UINT32_MAX

struct saved_client {
	uint64_t id;
	uint32_t gone; /* its process has ended; it stays for what its channels still deliver */
	uint32_t reserved;
	struct credentials credentials;
};

struct saved_port {
	uint64_t id, client_id;
	uint64_t window_bytes, max_message_bytes;
	uint32_t slot;
	struct rp_allow allow;
	uint32_t role;	   /* the enum rp_role that it serves */
	uint64_t topic_id; /* its publisher's, if it is a topic */
	char name[RP_PORT_NAME_BYTES];
};

#define SCOPE_RANGES_MAX 128

/* The scopes that have ended at one producer's port, as sorted, disjoint ranges. */
struct saved_scopes {
	uint64_t port_id;
	uint32_t count, reserved;
	struct scope_range {
		uint64_t first, last;
		int32_t status; /* 0 if they were cleaned up */
		uint32_t reserved;
	} ranges[SCOPE_RANGES_MAX];
};

struct saved_link {
	uint64_t id;
	uint64_t incarnation; /* the peer's; 0 before the first path */
	char node[RP_NODE_NAME_BYTES];
};

struct saved_slab {
	uint64_t id, client_id;
	uint64_t group; /* the link or channel that it is reserved for, or 0 */
	uint64_t file_offset, chunk_bytes;
	uint64_t kept_offset, kept_bytes; /* if not 0 bytes, all that is left of it, unregistered */
	uint32_t chunk_count, payer_uid;
	uint32_t elastic, reserved;
};

/* The chunks of one stream. @home is its floor, held for life; it need not be among the rings. */
struct saved_window {
	struct rp_window live;
	uint64_t home;
};

enum {
	CHANNEL_OPENER = 1, /* this end asked for it */
	CHANNEL_OPEN = 2,   /* a listener has been found */
	CHANNEL_NOWAIT = 4,
	CHANNEL_FINISHED = 8,  /* this end will neither send nor take any more */
	CHANNEL_DETACHED = 16, /* nor will the other: the link has forgotten it */
	CHANNEL_SKIPS = 32,    /* its topic drops what a lagging subscriber has not taken */
};

/* How one end has ended, in positive errno values; 0 where it has not. */
struct ending {
	uint64_t final;	      /* where its stream ends, once @read_error is set */
	uint32_t read_error;  /* for the other app's receives, after that */
	uint32_t write_error; /* for the other app's sends: this end's app has let go */
};

/* What an end keeps for its role, if that is a layer's (core/role.h). */
struct saved_layer {
	uint32_t role, note_slot;
	uint64_t parent_id, buffer_id;
	uint64_t subject;     /* what its open asks for: a scope, or a topic's id */
	uint64_t answer;      /* a topic's id, a producer's identity, or a buffer's file offset */
	uint64_t offset;      /* within its buffer; or how far it has got in its topic */
	uint64_t length;      /* of its value, its buffer or its room; or the head of a feed */
	uint64_t remaining;   /* fetches: those that an offer has to go, or the one that a supply
				 claims */
	uint64_t served_id;   /* of an offer: the last supply that counted */
	uint64_t deadline_ns; /* of an offer or a fetch; 0 for none */
	int32_t status;
	uint32_t in_doubt; /* of an offer: a fetch has counted that was never confirmed */
	char key[RP_KEY_BYTES];
};

struct saved_channel {
	uint64_t id, client_id, link_id;
	uint64_t opener_id; /* names it on the wire, and names a local channel's file */
	uint64_t port_id;   /* until it is accepted */
	uint32_t slot;	    /* NO_SLOT before it is accepted, and after the app has let go */
	uint32_t flags;
	uint32_t peer_uid;
	uint32_t error; /* why it finished early; a positive errno value */
	uint64_t window_bytes, max_message_bytes;
	uint64_t peer_window_bytes, peer_max_message_bytes;
	struct ending own_end, peer_end;

	struct saved_window source;
	uint64_t acked, acked_consumed;

	struct saved_window receive;
	uint64_t delivered, consumed;

	char port[RP_PORT_NAME_BYTES];
	struct saved_layer layer;
};

#endif

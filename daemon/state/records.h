/*
 * All that a daemon hands to its successor, as plain data. Free lists, quotas, tokens and keys are
 * rebuilt. Ids come from one counter and never repeat within an incarnation; 0 is no id.
 *
 * Each struct is one part of a record (state/record.h), and grows only at its end. Errors are
 * positive errno values.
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

struct saved_link {
	uint64_t id;
	uint64_t incarnation; /* the peer's; 0 before the first path */
	char node[RP_NODE_NAME_BYTES];
	uint64_t away_ns; /* how long its channels have waited for a path, while a daemon ran */
};

struct saved_slab {
	uint64_t id, client_id;
	uint64_t group; /* the link or handle that it is reserved for, or 0 */
	uint64_t file_offset, chunk_bytes;
	uint64_t kept_offset, kept_bytes; /* if not 0 bytes, all that is left of it, unregistered */
	uint32_t chunk_count, payer_uid;
	uint32_t elastic, reserved;
};

/* A topic's port has a struct saved_topic as its second part. */
struct saved_port {
	uint64_t id, client_id;
	uint64_t window_bytes, max_message_bytes;
	uint32_t slot;
	uint32_t role; /* the enum rp_role that it serves */
	uint32_t formats, reserved;
	struct rp_allow allow;
	char name[RP_PORT_NAME_BYTES];
};

struct saved_topic {
	uint64_t publisher_id;
};

#define SCOPE_RANGES_MAX 128

/*
 * Some of the scopes that have ended at one producer's port, which may have many such records. The
 * part may end behind the last range. A struct saved_scopes_payer follows.
 */
struct saved_scopes {
	uint64_t port_id;
	uint32_t count, reserved;
	struct scope_range {
		uint64_t first, last;
		int32_t status; /* 0 if they were cleaned up */
		uint32_t reserved;
	} ranges[SCOPE_RANGES_MAX];
};

struct saved_scopes_payer {
	uint32_t is_not_owner, uid;
};

/*
 * What a handle is, and the parts that follow its struct saved_handle. "Channel" stands for a
 * saved_channel and two saved_streams, the sending one first. An OPEN entry gives its opener's
 * kind.
 */
enum handle_kind {
	KIND_CHANNEL = RP_ROLE_CHANNEL,		  /* channel */
	KIND_CALLS = RP_ROLE_CALLER,		  /* channel */
	KIND_PUBLISHER = RP_ROLE_PUBLISHER,	  /* publisher, stream */
	KIND_SUBSCRIPTION = RP_ROLE_SUBSCRIPTION, /* channel, subscription, tee_output, stream */
	KIND_BUFFER = RP_ROLE_BUFFER,		  /* buffer */
	KIND_OFFER = RP_ROLE_OFFER,		  /* operation, offer */
	KIND_FETCH = RP_ROLE_FETCH,		  /* channel, operation, fetch */
	KIND_SCOPE_END = RP_ROLE_SCOPE_END,	  /* channel, scope_end */

	/* No app holds these. */
	KIND_MEMBER = 16,	/* channel, topic */
	KIND_RELAY,		/* channel, relay */
	KIND_FEED,		/* channel, relay, tee_output */
	KIND_SUPPLY,		/* channel, supply */
	KIND_SCOPE_END_HANDLER, /* never saved */
	KINDS,
};

struct saved_handle {
	uint64_t id, client_id;
	uint32_t kind;
	uint32_t slot;	    /* NO_SLOT before it is accepted, and after the app has let go */
	uint32_t payer_uid; /* RP_OWN_UID if its client pays */
	uint32_t formats;   /* the RP_FORMAT_* that its library offers */
	uint32_t closed;    /* the app has let go, though @slot may not be free yet */
	uint32_t reserved;
};

/* The chunks of one stream. It holds @base_ring for life, whether or not that is in use. */
struct window {
	struct rp_window live;
	uint64_t base_ring;
};

/* The part ends before @window if the stream has no rings. */
struct saved_stream {
	uint64_t head, tail;
	uint64_t consumed; /* of a sender: the tail of the other app */
	struct window window;
};

/* See core/channel/life_cycle.h. */
enum channel_state {
	CHANNEL_OPENING = 1,
	CHANNEL_WAITING,
	CHANNEL_OPEN,
	CHANNEL_STOPPED,
	CHANNEL_FINISH_SENT,
	CHANNEL_FINISH_HEARD,
	CHANNEL_DRAINING,
	CHANNEL_DETACHED,
	CHANNEL_STATES
};

/* What one end's END entry says; 0 where it has not ended. */
struct ending {
	uint32_t read_error;  /* for the other app's receives, behind the last byte */
	uint32_t write_error; /* for the other app's sends: this end's app has let go */
};

struct saved_channel {
	uint64_t link_id;
	uint64_t opener_id; /* names it on the wire, and names a local channel's file */
	uint64_t port_id;   /* while it belongs to a port */
	uint8_t state;
	uint8_t opener;	  /* this end asked for it */
	uint8_t admitted; /* it has been open, whatever it is now */
	uint8_t nowait;	  /* it fails if nobody listens */
	uint32_t peer_uid, peer_formats;
	uint32_t error; /* why it stopped early */
	int32_t status; /* with ECONNABORTED the app's code, and with EDQUOT an enum rp_limit */
	uint32_t reserved;
	uint64_t window_bytes, max_message_bytes;
	uint64_t peer_window_bytes, peer_max_message_bytes;
	struct ending own_end, peer_end;
	uint64_t peer_final; /* where the other end's stream ends, once it has */
	char port[RP_PORT_NAME_BYTES];
};

struct saved_operation {
	uint64_t deadline_ns; /* 0 for none */
	uint64_t buffer_id, buffer_offset;
	uint32_t result; /* 0 while it runs; ESHUTDOWN for success */
	int32_t status;	 /* the app's code that goes with ECONNABORTED */
};

struct saved_buffer {
	uint64_t file_offset, length;
	uint32_t error, reserved;
};

struct saved_publisher {
	uint32_t error;	    /* why it stopped early */
	uint32_t end_error; /* what subscribers get behind its last record, once it has ended */
	uint32_t skips, reserved;
	char port[RP_PORT_NAME_BYTES];
};

struct saved_subscription {
	uint64_t publisher_id;
	uint32_t end_error, reserved;
};

/* Either end of the channel that brings a topic to a node. */
struct saved_relay {
	uint64_t publisher_id;
	uint32_t skips, reserved;
};

struct saved_tee_output {
	uint64_t input_id; /* the publisher or the relay that it copies from */
	uint64_t cursor;   /* how far it has got in that stream */
};

struct value_name {
	uint64_t scope;
	char key[RP_KEY_BYTES];
};

struct saved_offer {
	uint64_t port_id;
	uint64_t length;
	uint64_t fetches_left;
	uint64_t last_counted_id; /* the supply that used up a fetch most recently */
	uint32_t note_slot;
	uint32_t in_doubt; /* a fetch has counted that was never confirmed */
	struct value_name name;
	char port[RP_PORT_NAME_BYTES];
};

struct saved_fetch {
	uint64_t producer_identity;
	uint64_t max_length; /* 0 for all that its buffer holds */
	uint32_t note_slot, reserved;
	struct value_name name;
};

struct saved_supply {
	uint64_t producer_identity;
	uint64_t offer_id;
	uint32_t claims_fetch; /* one of the offer's fetches is set aside for it */
	uint32_t reserved;
	struct value_name name;
};

struct saved_scope_end {
	uint64_t scope;
	int32_t status; /* 0 to clean it up */
	uint32_t reserved;
};

#endif

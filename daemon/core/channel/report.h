/* What admins are told about a handle. */
#ifndef CORE_CHANNEL_REPORT_H
#define CORE_CHANNEL_REPORT_H

#include "core/channel/handle.h"

enum handle_phase {
	HANDLE_OPENING,
	HANDLE_QUEUED, /* it waits to be accepted */
	HANDLE_OPEN,
	HANDLE_CLOSING,
	HANDLE_STOPPED,
};

/* Byte counts run from the start of each stream. */
struct handle_report {
	enum handle_phase phase;
	uint32_t error; /* why it has stopped; 0 and ESHUTDOWN are good ends */
	int32_t limit;	/* with EDQUOT: the enum rp_limit */
	const char *port;
	bool opener;

	/* The other end. A handle that has none gives its own node and uid. */
	const char *node;
	uint32_t peer_uid;
	bool local;
	const struct client *peer_client; /* NULL unless it is on this node */

	uint64_t committed, delivered, consumed; /* its data: here, at the peer, and read there */
	uint64_t sent;			      /* of that, how much has left: at least @delivered */
	uint64_t received, released;	      /* the other end's data */
	uint64_t source_bytes, receive_bytes; /* the chunks that it holds */
	bool stalled_on_peer;		      /* its data waits for the other end's reader */
	bool stalled_here;		      /* the other end's data waits for its reader */
};

void handle_report(struct handle *handle, struct handle_report *report);

/* For handle_ops.report(). A stream that is not @live counts as stalled by nobody. */
void report_sender(struct handle_report *report, const struct sender *sender, bool live);
void report_receiver(struct handle_report *report, const struct receiver *receiver, bool live);
/* For a handle that has stopped if @error is not 0. */
void report_error(struct handle_report *report, uint32_t error);

static inline uint64_t bytes_from_origin(uint64_t offset)
{
	return offset > RP_STREAM_ORIGIN ? offset - RP_STREAM_ORIGIN : 0;
}

#endif

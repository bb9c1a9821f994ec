/*
 * One end of a probe, and its verbs objects. Only a job's thread touches it, so its functions may
 * block. They return 0, or a negative errno and set @cause.
 */
#ifndef RDMA_PROBE_ENDPOINT_H
#define RDMA_PROBE_ENDPOINT_H

#include <rdma/rdma_cma.h>

#include "rdma/address.h"
#include "rdma/probe/results.h"
#include "rdma/rdma.h"
#include "rdma/sizes.h"

#define ENDPOINT_SEND_DEPTH 32U
#define ENDPOINT_RECEIVE_DEPTH 8U
#define DATAGRAM_MAX_BYTES 4096U
/* The room for a routing header, before each datagram. */
#define DATAGRAM_HEADER_BYTES 40U
#define FLAG_BYTES 8U
#define PART __attribute__((aligned(4096)))

/* Each part is registered by itself. One message is under way at a time, so receives share. */
struct endpoint_memory {
	PART unsigned char pattern[RP_PATTERN_BYTES]; /* the peer reads it */
	PART struct {				      /* the peer writes it */
		unsigned char payload[RP_FABRIC_SIZE_MAX], flag[FLAG_BYTES];
	} target;
	PART struct {
		unsigned char inbox[RP_FABRIC_SIZE_MAX], outbox[64];
		unsigned char datagram[DATAGRAM_HEADER_BYTES + DATAGRAM_MAX_BYTES];
	} own;
};

/* With two queue pairs, and a completion queue that is smaller than one. */
#define ENDPOINT_PINNED_BYTES (sizeof(struct endpoint_memory) + 3 * QP_PINNED_BYTES)

struct queue_pair {
	struct ibv_qp *qp;
	uint32_t inline_bytes;
	uint32_t posted, signalled, completed; /* running counts of send requests */
	uint32_t receives;		       /* that are posted */
};

/* What the other end has said of itself. */
struct peer_info {
	uint64_t pattern_address, target_address;
	uint32_t pattern_key, target_key;
	uint32_t datagram_qp, datagram_key, datagram_bytes; /* no bytes: it has no UD */
};

struct probe_endpoint {
	atomic_bool stopped; /* the loop sets it */
	struct address local, remote;
	struct rdma_tickets tickets;
	uint8_t tos;
	struct rp_fabric_step step;
	struct probe_results results;
	struct cause cause;

	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener, *id;
	bool iwarp;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct endpoint_memory *memory;
	struct ibv_mr *pattern_mr, *target_mr, *own_mr;
	struct queue_pair rc, ud;
	struct ibv_ah *route; /* for datagrams */
	uint32_t datagram_key;
	struct cause no_datagrams; /* empty while they work */
	struct peer_info peer;
};

/* Gives @id its queue pair, in a domain where nothing can be reached from outside yet. */
int endpoint_create_qp(struct probe_endpoint *endpoint);
/* Once the peer has proved itself and is connected: opens memory to it, and tries for UD. */
int endpoint_open(struct probe_endpoint *endpoint);
/* Undoes any part of both. */
void endpoint_fini(struct probe_endpoint *endpoint);

/* "cannot @what", with errno's reason. */
int endpoint_fail(struct probe_endpoint *endpoint, const char *what);

#endif

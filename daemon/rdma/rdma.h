/* Paths over libibverbs and librdmacm. No verbs type leaves this directory. */
#ifndef RDMA_RDMA_H
#define RDMA_RDMA_H

#include <sys/socket.h>

#include "base/cause.h"
#include "base/host.h"
#include "path.h"

#define RDMA_TICKET_BYTES 16
#define RDMA_ENDPOINTS_MAX 8

struct rdma;
struct rdma_attempt;

struct rdma_settings {
	const char *device; /* "" for any */
	uint8_t tos;
	bool domain_per_peer;
};

/* Secrets from the handshake, good for one connection: each side shows its own. */
struct rdma_tickets {
	unsigned char connector[RDMA_TICKET_BYTES], acceptor[RDMA_TICKET_BYTES];
};

/* Ends an attempt, which is freed by then: with a path, or with NULL and the cause. */
typedef void rdma_attempt_done(void *context, struct path *path, const char *cause);

struct rdma_report {
	uint64_t pinned_bytes, pin_limit_bytes; /* of regions; the limit may be UINT64_MAX */
	uint64_t link_bytes;			/* pinned for the queues and frames of paths */
	uint64_t regions, domains, queue_pairs;
	char devices[128]; /* their names, with commas between */
};

/* With the remedy: -ENODEV if no device can be used now, -ENOMEM if RLIMIT_MEMLOCK is too low. */
int rdma_new(struct host *host, const struct rdma_settings *settings, struct rdma **rdma,
	     struct cause *cause);
/* Every attempt must have ended, every path be closed, and every job be done. */
void rdma_free(struct rdma *rdma);

/*
 * Gives the addresses, with ports, on which this node takes RDMA connections now, and returns how
 * many; with none, @cause says why. Looks at the devices afresh. @preferred, the local address of
 * the handshake, comes first if a device has it; loopback ones come only if it is one itself.
 */
size_t rdma_endpoints(struct rdma *rdma, const struct sockaddr_storage *preferred,
		      struct sockaddr_storage endpoints[RDMA_ENDPOINTS_MAX], struct cause *cause);

/*
 * Both start an attempt for the authenticated node @peer, and call @done later, within a bounded
 * time. rdma_dial() tries the endpoints in turn; rdma_expect() admits one connection.
 */
int rdma_dial(struct rdma *rdma, const char *peer, const struct sockaddr_storage *endpoints,
	      size_t count, const struct rdma_tickets *tickets, rdma_attempt_done *done,
	      void *context, struct rdma_attempt **attempt, struct cause *cause);
int rdma_expect(struct rdma *rdma, const char *peer, const struct rdma_tickets *tickets,
		rdma_attempt_done *done, void *context, struct rdma_attempt **attempt,
		struct cause *cause);
/* @done is not called. */
void rdma_attempt_cancel(struct rdma_attempt *attempt);

/*
 * Takes every registration from @region. They are gone before any JOB_MEMORY job of its user runs
 * that is submitted after this call. The struct itself is not touched again.
 */
void rdma_unpin(struct rdma *rdma, struct region *region);

/* The NUMA node of the first device, or -1. */
int rdma_numa_node(const struct rdma *rdma);
void rdma_report(const struct rdma *rdma, struct rdma_report *report);

#endif

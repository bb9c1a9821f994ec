/*
 * A strict stand-in for libibverbs and librdmacm, linked in their place. It takes every liberty
 * that a NIC may take, and fails the test at any call that a NIC might not forgive. Nothing moves
 * but in fake_step(). Each open context stands for a process, with a memlock account of its own.
 */
#ifndef TESTS_RDMA_FAKE_H
#define TESTS_RDMA_FAKE_H

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <sys/resource.h>

#include "base/list.h"
#include "rdma/address.h"

#define FAKE_DEVICES_MAX 4
#define FAKE_ADDRESSES 2

struct fake_model {
	enum ibv_transport_type transport;
	uint32_t max_inline, max_message_bytes;
	int max_qp_wr, max_cqe;
	uint32_t real_max_qp_wr; /* if lower than what it advertises */
};

struct fake_device {
	struct ibv_device device;
	struct ibv_context cm_context;
	struct fake_model model;
	struct address addresses[FAKE_ADDRESSES]; /* IPv4, then IPv6 */
	bool removed, port_down;
};

struct fake {
	/* What a test may set. */
	struct rlimit memlock;
	bool memlock_waived;
	bool silent;	   /* connection requests go unanswered */
	bool lose_confirm; /* the last message of an InfiniBand set-up is lost */
	int corrupt_byte;  /* counted from 1: this byte of each SEND is changed */
	bool race_arming;  /* the fabric moves just before a queue is armed */
	int fail_call;	   /* counts down the calls that can fail, and fails the one that hits 0 */
	bool strand_first; /* an iWARP acceptor sees the first SEND only when a second comes */
	const bool *in_job;

	/* What it may read. */
	unsigned int objects; /* of every kind, that exist now */
	unsigned int ids_created, registrations_tried, polls, notifications;
	unsigned int exposures; /* connectors' QPs that were opened in a domain with memory */
	uint8_t tos;

	struct fake_device devices[FAKE_DEVICES_MAX];
	size_t device_count;
	struct list contexts, mrs, qps, ids;
	uint32_t serial;
	unsigned int unacknowledged; /* events of every kind */
};

/* The verbs have no argument that could carry it. */
extern struct fake fake;

void fake_init(void);
/* Device N is "fakeN", with the addresses 198.51.100.N+1 and 2001:db8::N+1. */
struct fake_device *fake_add_device(const struct fake_model *model);
void fake_remove_device(struct fake_device *device);
/* Carries each QP's requests up to its next SEND. Returns whether there were any. */
bool fake_step(void);

/* The event goes to every context, QP, completion queue or id that it can concern. */
void fake_raise(enum ibv_event_type type);
void fake_raise_cm(enum rdma_cm_event_type type);
/* Ends the requests that went unanswered, as the kernel does in the end. */
void fake_time_out_requests(void);

#endif

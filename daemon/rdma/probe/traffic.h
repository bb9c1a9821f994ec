/* Posting and waiting on an endpoint, and the messages with which its leader steers it. */
#ifndef RDMA_PROBE_TRAFFIC_H
#define RDMA_PROBE_TRAFFIC_H

#include "rdma/probe/endpoint.h"

#define MESSAGE_WORDS 5

/* The follower answers each with one of the same type. */
enum message_type {
	MESSAGE_HELLO = 1, /* the fields of struct peer_info */
	MESSAGE_BEGIN,	   /* the step */
	MESSAGE_FINISH,	   /* in the answer: late, wrong */
};

struct message {
	uint64_t type, words[MESSAGE_WORDS];
};

struct arrival {
	enum arrival_kind {
		ARRIVED_NOTHING,
		ARRIVED_MESSAGE,
		ARRIVED_SEND,
		ARRIVED_IMMEDIATE,
		ARRIVED_DATAGRAM,
		ARRIVED_READ,
	} kind;
	uint32_t bytes;
};

/* Set the first two fields, and zero the rest. */
struct wait {
	uint64_t timeout_ns;
	bool may_sleep; /* nothing is being timed, so it may sleep */
	uint32_t turns;
	uint64_t since_ns, checked_ns;
};

uint64_t traffic_now_ns(void);

int traffic_post_receives(struct probe_endpoint *endpoint);
/* Posts a chain with one doorbell, and adds the flags. -EOPNOTSUPP if the device refuses it. */
int traffic_post(struct probe_endpoint *endpoint, struct queue_pair *pair,
		 struct ibv_send_wr *chain);
/*
 * One turn of a wait, which takes a completion if there is one. Fails with -ETIMEDOUT once
 * its time has run out, -ECONNRESET if the peer has left and -ECANCELED if the endpoint is stopped.
 */
int traffic_poll(struct probe_endpoint *endpoint, struct wait *wait, struct arrival *arrival);

int traffic_send(struct probe_endpoint *endpoint, const struct message *message);
/* Sends a byte that changes nothing at the other end. Only while a message awaits its answer. */
int traffic_send_noop(struct probe_endpoint *endpoint);
int traffic_receive(struct probe_endpoint *endpoint, enum message_type type, uint64_t timeout_ns,
		    struct message *message);
/* For a message that traffic_poll() has announced. */
int traffic_read_message(struct probe_endpoint *endpoint, enum message_type type,
			 struct message *message);

#endif

/* What the files of this directory share: the node's RDMA state, and its rdma_cm channel. */
#ifndef RDMA_NODE_H
#define RDMA_NODE_H

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "rdma/memlock.h"
#include "rdma/private_data.h"
#include "rdma/rdma.h"

struct event;

/* How the lower files reach the upper ones. lifecycle.c supplies these. */
struct node_events {
	/* A descriptor of the struct device @context is readable. */
	void (*async_event_ready)(int fd, short what, void *context);
	void (*completion_event_ready)(int fd, short what, void *context);
	/* After rdma_free(). Frees @rdma. */
	void (*last_job_done)(struct rdma *rdma);
};

struct rdma {
	const struct node_events *events;
	struct host *host;
	char device_name[IBV_SYSFS_NAME_MAX];
	uint8_t tos;
	bool domain_per_peer;

	struct rdma_event_channel *channel;
	struct event *channel_event;
	struct event *reaper; /* NULL once rdma_free() has been called */
	struct memlock memlock;

	struct list devices;
	struct list listeners;
	struct list expected;	   /* attempts that wait for a request */
	struct list connections;   /* all of them, abandoned ones too */
	struct list detached_pins; /* still in their regions' lists, but their domains are gone */
	uint64_t registrations, queue_pairs;
	unsigned int jobs;
};

/* A copy of an event that has been acknowledged, so that a handler may destroy the id. */
struct cm_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id;
	uint8_t responder_resources, initiator_depth;
	unsigned char private_data[PRIVATE_DATA_BYTES]; /* cut, or padded with zeros */
};

/* The context of every id. A request goes to the handler of its listener. */
struct cm_handler {
	void (*handle)(struct cm_handler *handler, const struct cm_event *event);
};

/* Copies @event, and acknowledges it. Any thread may call this. */
void node_take_event(struct rdma_cm_event *event, struct cm_event *copy);

/* Watches @fd, which is made non-blocking. Returns NULL on failure. */
struct event *node_watch(struct rdma *rdma, int fd, void (*ready)(int, short, void *),
			 void *context);
/* Harmless if *@event is NULL, which it is afterwards. */
void node_unwatch(struct event **event);

/* Frees the queues, domains and devices that nothing uses, later and outside any poller. */
void node_reap_soon(struct rdma *rdma);
/* The same, but only after the rest of the loop has had a turn. */
void node_reap_next_turn(struct rdma *rdma);

/* The done() of each job ends with node_job_done(), which may free @rdma. */
void node_submit(struct rdma *rdma, enum job_lane lane, struct job *job);
void node_job_done(struct rdma *rdma);

#endif

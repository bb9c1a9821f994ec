/* A topic's publisher and its subscribers. A record's tag is its number. */
#ifndef SIM_TOPIC_H
#define SIM_TOPIC_H

#include "sim/job.h"
#include "sim/node.h"

#define TOPICS_MAX 2
#define SUBSCRIBERS_MAX 4
#define NO_NUMBER UINT32_MAX

struct subscriber {
	struct job job;
	struct topic *topic;
	uint64_t window_bytes;
	uint32_t reads_most;
	bool dozes; /* after one record, until the publisher has finished */

	struct rp_end end;
	struct rp_reader reader;
	struct rp_message held; /* its data is NULL if there is none */
	uint32_t received, next;
	uint32_t owed_from; /* the first that was published after it was ready, or NO_NUMBER */
};

/* What has crossed the link to one node. */
struct crossing {
	uint64_t feed, feed_offset; /* the name of the latest feed, and how far it has come */
	uint64_t bytes;
};

struct topic {
	struct job job;
	struct venue venue;
	uint32_t index, planned, size_most;
	uint64_t window_bytes;
	bool skips;
	bool waits; /* for its subscribers, before the first record */

	struct rp_end end;
	struct rp_writer writer;
	uint32_t port_slot, sent;
	bool counted_all; /* the port counted every subscriber before the first record */
	bool closed;

	uint32_t subscriber_count;
	struct subscriber subscribers[SUBSCRIBERS_MAX];
	struct crossing crossings[NODES_MAX];
};

extern const struct job_ops publisher_ops, subscriber_ops;

/* The topic that @channel sends, or NULL unless it is a feed. */
struct topic *topic_of(struct world *world, const struct handle *handle);
struct rp_message topic_record(const struct topic *topic, uint32_t number);
/* The feed @name has sent its stream up to @offset. No byte of the topic may cross twice. */
void topic_observe_feed(struct topic *topic, struct node *to, uint64_t name, uint64_t offset);

/* How much of @resource goes to relays and feeds, which a user may be left with unasked. */
uint64_t topic_costs_of(struct node *node, const struct tenant *tenant, enum resource resource);
/* For a daemon that has nothing left to do: only subscribers that are still there pay. */
void topic_costs_check(struct node *node);

#endif

/*
 * What the operations of tests/bench/growth act on. A crowd puts its objects in the same places, so
 * that they are in the way of whatever scans. One thread plays both ends.
 */
#ifndef BENCH_GROWING_STAGE_H
#define BENCH_GROWING_STAGE_H

#include <errno.h>
#include <ringpost.h>

#include "bench/harness.h"

#define PATIENCE_MS 120000
#define HOUR_MS 3600000
#define BUFFER_BYTES 4096
#define TEXT_BYTES 64

/* Options of any kind. */
#define OPTIONS(type, ...) (&(struct type){ .size = sizeof(struct type), __VA_ARGS__ })
#define MUST(call) must(call, #call)
#define MUST_GIVE(call, wanted) must_give(call, wanted, #call)

struct stage {
	const char *near_socket, *far_socket, *far_node;
	struct rp_client *near, *far; /* what opens, calls or fetches, and what answers */
	uint64_t serial;	      /* for names and scopes that were never used */

	struct rp_listener *listener;
	struct rp_channel *out, *in;
	struct rp_server *server;
	struct rp_caller *caller;
	struct rp_incoming *held; /* the request that the server deferred last */
	uint64_t handled;
	struct rp_topic *topic, *wide_topic; /* the latter has the crowd's subscribers */
	struct rp_subscription *subscription;
	struct rp_producer *producer;
	void *near_buffer, *far_buffer;
	uint64_t crowd_scope;

	void **crowd; /* has room for twice @count */
	size_t count;
};

/* Leaves the stage as it was. */
struct operation {
	const char *name;
	void (*run)(struct stage *stage);
};

/* Objects of one kind. Each step is optional. */
struct crowd {
	const char *name;
	void (*make)(struct stage *stage, size_t index);
	void (*make_all)(struct stage *stage); /* for those that come at once */
	void (*visit)(struct stage *stage);    /* involves them all, and leaves them */
	void (*end)(struct stage *stage);      /* they may be made again after it */
};

struct subject {
	void (*set_up)(struct stage *stage);
	const struct operation *operations; /* each list ends with an empty entry */
	const struct crowd *crowds;
};

extern const struct subject channels_subject, calls_subject, topics_subject, values_subject;

struct text {
	char bytes[TEXT_BYTES];
};

int must(int result, const char *call);
void must_give(int result, int wanted, const char *call);
struct text numbered(const char *prefix, uint64_t number);
struct text far_address(const struct stage *stage, const char *port);

#endif

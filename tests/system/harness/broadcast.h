/* Topics whose every message is checked, or known to be missed. They are published on node b. */
#ifndef SYSTEM_BROADCAST_H
#define SYSTEM_BROADCAST_H

#include "system/harness/stream.h"

#define TOPIC_OPTIONS(...)                                                                         \
	(&(const struct rp_topic_options){ .size = sizeof(struct rp_topic_options), __VA_ARGS__ })

/* The port is "topic". */
struct rp_topic *must_create(struct rp_client *client, const struct rp_topic_options *options);
struct rp_subscription *must_subscribe(struct rp_client *client, const char *address);
/* As a new client of @daemon, to this user's topic. */
struct rp_subscription *subscribe_on(struct daemon *daemon);

int try_publish(struct rp_topic *topic, uint32_t number, size_t length, int timeout_ms);
void publish_series(struct rp_topic *topic, uint32_t count, size_t length);
/* Publishes a series until there has been no room for a moment; returns its count. */
uint32_t fill_topic(struct rp_topic *topic, size_t length);
void expect_published(struct rp_subscription *subscription, uint32_t number, size_t length);
/* What the next receive gives. */
int next_news(struct rp_subscription *subscription, int timeout_ms);
/* Receives a series, without loss, until that fails with @error; returns its count. */
uint32_t drain_topic(struct rp_subscription *subscription, size_t length, int error);

#define BROADCAST_READERS 3

/* Runs in the background, with messages of all sizes. The last reader is on node b. */
struct broadcast {
	/* Set by the test. */
	const char *port;
	bool skips; /* and its first reader stays behind until it has missed something */

	struct app *publisher, *readers[BROADCAST_READERS]; /* each counts its messages */
};

/* Starts the apps whose daemons run on this machine. */
void broadcast_start(struct rig *rig, struct broadcast *broadcast);
void broadcast_await_progress(struct broadcast *broadcast);
/* Ends the topic, and waits until each reader has accounted for every message. */
void broadcast_finish(struct broadcast *broadcast);

#endif

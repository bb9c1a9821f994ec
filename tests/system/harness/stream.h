/* Channels whose every byte is checked. A message's number is its tag, and decides its bytes. */
#ifndef SYSTEM_STREAM_H
#define SYSTEM_STREAM_H

#include "system/harness/rig.h"

#define CHANNEL_OPTIONS(...)                                                                       \
	(&(const struct rp_channel_options){ .size = sizeof(struct rp_channel_options),            \
					     __VA_ARGS__ })
#define LISTEN_OPTIONS(...)                                                                        \
	(&(const struct rp_listen_options){ .size = sizeof(struct rp_listen_options), __VA_ARGS__ })

void pattern_fill(void *data, size_t length, uint32_t number);
/* Fails the test unless @message is whole, aligned, and the one with this number and length. */
void pattern_check(const struct rp_message *message, uint32_t number, size_t length);

int try_numbered(struct rp_channel *channel, uint32_t number, size_t length, int timeout_ms);
void send_numbered(struct rp_channel *channel, uint32_t number, size_t length);
/* Receives, checks and releases. */
void expect_numbered(struct rp_channel *channel, uint32_t number, size_t length);
/* The same for the numbers from 0 to @count - 1. */
void send_series(struct rp_channel *channel, uint32_t count, size_t length);
void expect_series(struct rp_channel *channel, uint32_t count, size_t length);
/* Sends a series until there has been no room for @timeout_ms; returns its count. */
uint32_t fill(struct rp_channel *channel, size_t length, int timeout_ms);
/* The same, for a series of which @count have been sent. */
uint32_t fill_on(struct rp_channel *channel, uint32_t count, size_t length, int timeout_ms);
/* A slow daemon ends fill() as a stalled reader does, so this goes on until @condition holds. */
#define FILL_UNTIL(channel, count, length, condition)                                              \
	WAIT_UNTIL(((count) = fill_on(channel, count, length, MOMENT_MS), condition))
/* Receives a series until that fails, which it must with @error; returns its count. */
uint32_t drain(struct rp_channel *channel, size_t length, int error);

/* What the next receive gives. */
int next_result(struct rp_channel *channel, int timeout_ms);
/* Sends until that fails, and returns how. */
int send_until_error(struct rp_channel *channel);

struct rp_listener *must_listen(struct rp_client *client, const char *port,
				const struct rp_listen_options *options);
struct rp_channel *must_open(struct rp_client *client, const char *address,
			     const struct rp_channel_options *options);
struct rp_channel *must_accept(struct rp_listener *listener);
/* As a new client: opens @port from node a; listens on @port of node b and accepts once. */
struct rp_channel *open_to(struct rig *rig, const char *port);
struct rp_channel *accept_on(struct rig *rig, const char *port);

/* Both ends of a channel in this process: @near opened it on node a, @far accepted on b. */
struct pair {
	struct rp_client *near_client, *far_client;
	struct rp_listener *listener;
	struct rp_channel *near, *far;
	const char *address;
};

/* The port is "pair". Either of the options may be NULL. */
struct pair pair_open_with(struct rig *rig, const struct rp_channel_options *near,
			   const struct rp_listen_options *far);
struct pair pair_open(struct rig *rig);
/* Between two clients of @user, whose port admits everyone. */
struct pair pair_open_as(struct rig *rig, const struct user *user);
/* Starts the rig with no further settings first. */
struct pair pair_start(struct rig *rig);
/* One more channel between the same clients. */
struct pair pair_another(const struct pair *pair);
/* One message each way. */
void pair_exchange(const struct pair *pair);
/* Sends about @bytes from near to far as fast as it goes, so that the rings grow. */
void pair_pump(const struct pair *pair, size_t bytes);

#endif

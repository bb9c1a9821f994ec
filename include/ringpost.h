/* Ringpost: messages between unprivileged processes on a cluster. */
#ifndef RINGPOST_H
#define RINGPOST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rp_client;
struct rp_listener;
struct rp_channel;

struct rp_message {
	const void *data;
	size_t length;
	uint32_t tag, flags;
	uint64_t reserved[5];
};

struct rp_event {
	void *context;
	uint32_t events, reserved;
};

enum {
	RP_IN = 1,
	RP_OUT = 2,
	RP_END = 4
};
enum rp_stage {
	RP_DELIVERED = 1,
	RP_CONSUMED = 2
};
enum {
	RP_OPEN_ASYNC = 1,
	RP_OPEN_NOWAIT = 2
};

struct rp_channel_options {
	uint32_t size, flags;
	uint64_t window_bytes, max_message_bytes;
};

struct rp_listen_options {
	uint32_t size, flags;
	uint64_t window_bytes, max_message_bytes;
	const char *allow;
};

struct rp_info {
	uint32_t size, uid;
	uint64_t window_bytes;
	char node[256];
};

int rp_connect(const char *socket_path, struct rp_client **client);
void rp_disconnect(struct rp_client *client);
int rp_listen(struct rp_client *client, const char *port, const struct rp_listen_options *options,
	      struct rp_listener **listener);
void rp_unlisten(struct rp_listener *listener);
int rp_accept(struct rp_listener *listener, int timeout_ms, struct rp_channel **channel);
int rp_open(struct rp_client *client, const char *address, const struct rp_channel_options *options,
	    int timeout_ms, struct rp_channel **channel);
int rp_channel_info(struct rp_channel *channel, struct rp_info *info);

int rp_send(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
	    int timeout_ms);
int rp_send_part(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
		 size_t *done, int timeout_ms);
int rp_reserve(struct rp_channel *channel, size_t length, void **data, int timeout_ms);
int rp_commit(struct rp_channel *channel, uint32_t tag, size_t length);
int rp_flush(struct rp_channel *channel, enum rp_stage stage, int timeout_ms);

int rp_recv(struct rp_channel *channel, struct rp_message *message, int timeout_ms);
int rp_recv_into(struct rp_channel *channel, void *buffer, size_t capacity,
		 struct rp_message *message, int timeout_ms);
void rp_release(struct rp_channel *channel);

int rp_shutdown(struct rp_channel *channel);
void rp_abort(struct rp_channel *channel);
void rp_close(struct rp_channel *channel);

int rp_watch(struct rp_channel *channel, uint32_t events, void *context);
int rp_listener_watch(struct rp_listener *listener, uint32_t events, void *context);
int rp_poll(struct rp_client *client, struct rp_event *events, int max, int timeout_ms);
int rp_fd(struct rp_client *client);
const char *rp_last_error(void);

#ifdef __cplusplus
}
#endif

#endif

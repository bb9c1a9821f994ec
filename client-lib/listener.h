/* A port, and the channels that wait there. Servers and producers are built on one. */
#ifndef RP_LISTENER_H
#define RP_LISTENER_H

#include "channel.h"

#include <pthread.h>

/* How long giving up a port waits to hear that its name is free. */
#define RP_UNLISTEN_WAIT_MS 2000

struct rp_listener {
	struct rp_handle handle;
	struct rp_operation listening;
	bool nonblocking;
	uint32_t role;
	uint64_t window_bytes, max_message_bytes;
	char port[RP_PORT_NAME_BYTES];

	/* One ACCEPT is under way at a time. Whichever caller finds its answer gets the channel. */
	pthread_mutex_t lock;
	_Atomic bool accepting;
	struct rp_operation acceptance;
	uint32_t acceptance_slot;
};

/* rp_listen(), for a layer. */
int rp_listen_as(struct rp_client *client, enum rp_role role, const char *port,
		 const struct rp_listen_options *options, struct rp_listener **listener);

/* Waits for the daemon to grant the port. Returns 0, or an error with its text. */
int rp_listener_await(struct rp_listener *listener, struct rp_time_limit limit);

/* Whether the daemon is known to have refused it. */
static inline bool rp_listener_refused(struct rp_listener *listener)
{
	int result = atomic_load(&listener->listening.result);

	return result && result != -EINPROGRESS;
}

/* rp_accept(), once the arguments have been checked. See rp_time_limit() for @grace_ms. */
int rp_listener_accept(struct rp_listener *listener, int timeout_ms, int grace_ms,
		       struct rp_channel **channel);

/* rp_unlisten(), which waits no longer than @wait_ms. */
void rp_listener_close(struct rp_listener *listener, int wait_ms);

/* Closes the port in the slot @index, and waits up to @wait_ms to hear that the name is free. */
void rp_port_give_up(struct rp_client *client, uint32_t index, int wait_ms);

#endif

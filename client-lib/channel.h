/* One end of a channel: the record writer and reader, and how it ends. */
#ifndef RP_CHANNEL_H
#define RP_CHANNEL_H

#include "client.h"
#include "internal/layers.h"
#include "ring/reader.h"
#include "ring/writer.h"

struct rp_channel {
	struct rp_handle handle;
	struct rp_end end;
	uint32_t uid; /* at the other end, as is @node */
	char *node;
	_Atomic uint32_t *peer_flags; /* the other app's RP_APP_*; on a remote channel, @no_flags */
	_Atomic uint32_t no_flags;
	_Atomic bool shut_down;
	void *layer; /* see rp_channel_wrap() */

	/* Negative errno values, each set once. */
	_Atomic int failure; /* this end has given up, and delivers nothing more */
	_Atomic int send_error, receive_error;

	_Alignas(64) struct rp_writer writer;
	uint64_t max_send_bytes;   /* the receiver's limit; 0 until it is known */
	uint64_t max_sent_early;   /* the largest message accepted before that */
	struct rp_buffer oversize; /* a reservation that no ring holds */
	size_t oversize_bytes;
	_Atomic uint32_t send_spins;

	_Alignas(64) struct rp_reader reader;
	uint32_t batch; /* messages received since the reader last caught up */
	_Atomic uint32_t receive_spins;
	_Atomic bool drained; /* the end was reported, so what a local writer adds is ignored */
};

/* rp_open() and rp_listen(), for a layer. A listener's first member is its handle. */
int rp_open_as(struct rp_client *client, enum rp_role role, const char *address,
	       const struct rp_channel_options *options, int timeout_ms,
	       struct rp_channel **channel);
int rp_listen_as(struct rp_client *client, enum rp_role role, const char *port,
		 const struct rp_listen_options *options, struct rp_listener **listener);

const char *rp_listener_port(const struct rp_listener *listener);

/* Closes the port in @handle's slot, and waits a while to hear that its name is free. */
void rp_port_give_up(struct rp_handle *handle);

/* Lets a new channel's handle stand for @layer, whose @ops may pass work on to those returned. */
const struct rp_handle_ops *rp_channel_wrap(struct rp_channel *channel,
					    const struct rp_handle_ops *ops, void *layer);

/* Makes the channel of a query that has succeeded, or undoes the query. */
int rp_channel_new(struct rp_client *client, struct rp_query *query, unsigned int side,
		   struct rp_channel **channel);

/* Makes a channel on which every call gives @failure. */
int rp_channel_new_failed(struct rp_client *client, const char *node, int failure,
			  struct rp_channel **channel);

/* Gives up with @failure, unless it has already, and aborts. Returns the failure that holds. */
int rp_channel_fail(struct rp_channel *channel, int failure);

/* Why nothing more will arrive, or 0. Look for data again after a result. */
int rp_channel_receive_error(struct rp_channel *channel);

/* Why nothing more will be taken from this end, or 0. Its own shutdown does not count. */
int rp_channel_send_error(struct rp_channel *channel);

/* As rp_fail(), with what the daemon knows of an absent node. -EPROTO ends the channel. */
int rp_channel_report(struct rp_channel *channel, int err);

/* Asks the daemon whether the link is to blame for @err. Returns false if it does not say so. */
bool rp_channel_explain(struct rp_channel *channel, int err, char cause[RP_CAUSE_BYTES]);

/* Whether shared memory may be touched: 0, -EINVAL, -ECHILD or this end's failure. */
static inline int rp_channel_usable(struct rp_channel *channel)
{
	if (rp_unlikely(!channel))
		return -EINVAL;
	if (rp_unlikely(rp_client_inherited(channel->handle.client)))
		return -ECHILD;
	return atomic_load_explicit(&channel->failure, memory_order_acquire);
}

static inline uint32_t rp_peek(_Atomic uint32_t *word)
{
	return atomic_load_explicit(word, memory_order_relaxed);
}

/* Whether @length bytes may be written with no further check. */
static inline bool rp_channel_all_is_well(struct rp_channel *channel, size_t length)
{
	return !rp_channel_usable(channel) && !rp_client_status(channel->handle.client) &&
	       length < channel->max_send_bytes && !channel->oversize_bytes &&
	       !atomic_load_explicit(&channel->shut_down, memory_order_relaxed) &&
	       !atomic_load_explicit(&channel->send_error, memory_order_relaxed) &&
	       !(rp_peek(&channel->handle.slot->send_error) |
		 (rp_peek(channel->peer_flags) & ~(uint32_t)RP_APP_SHUTDOWN));
}

#endif

/* One end of a channel: the record writer and reader, and how it ends. */
#ifndef RP_CHANNEL_H
#define RP_CHANNEL_H

#include "error.h"
#include "handle.h"
#include "ring/reader.h"
#include "ring/writer.h"
#include "wait.h"

struct rp_channel {
	struct rp_handle handle;
	struct rp_end end;
	uint32_t uid; /* at the other end, as is @node */
	char *node;
	_Atomic uint32_t *peer_flags; /* the other app's RP_APP_*; on a remote channel, @no_flags */
	_Atomic uint32_t no_flags;
	_Atomic bool shut_down;
	bool nonblocking; /* a call with no time to wait asks the daemon nothing */
	void *layer;	  /* see rp_channel_wrap() */

	/*
	 * -EINPROGRESS until the daemon's answer has said whether the channel is local. Whichever
	 * thread collects that answer sets up @end, @writer and @reader, so no other touches them.
	 * Then 0; or, for good, the failure with which this end has given up.
	 */
	_Atomic int status;
	_Atomic int send_error, receive_error; /* each is set once */
	_Atomic uint32_t unchecked_formats;    /* that the other end has yet to be seen to share */

	_Alignas(64) struct rp_writer writer;
	uint64_t max_send_bytes;   /* the receiver's limit; 0 until it is known */
	uint64_t max_sent_early;   /* the largest message accepted before that */
	struct rp_buffer oversize; /* a reservation that no ring holds */
	size_t oversize_bytes;
	_Atomic uint32_t send_spins;
	_Atomic uint32_t send_setbacks; /* see struct rp_progress */
	/* The stage of the last flush, if it was refused; and its offset, if the channel was open.
	 */
	_Atomic int flush_stage;
	_Atomic uint64_t flush_offset;

	_Alignas(64) struct rp_reader reader;
	uint32_t batch; /* messages received since the reader last caught up */
	_Atomic uint32_t receive_spins;
	_Atomic bool drained; /* the end was reported, so what a local writer adds is ignored */

	struct rp_operation opening;
};

/* Submits the OPEN in @submission, and waits for nothing. Errors come with text. */
int rp_channel_open(struct rp_client *client, struct rp_submission *submission,
		    struct rp_channel **channel);

/* Makes the channel of an ACCEPT that has succeeded. After -ENOMEM, nothing has changed. */
int rp_channel_accepted(struct rp_client *client, const struct rp_submission *submission,
			struct rp_operation *answer, struct rp_channel **channel);

/* Lets a new channel's handle stand for @layer, whose @ops may pass work on to those returned. */
const struct rp_handle_ops *rp_channel_wrap(struct rp_channel *channel,
					    const struct rp_handle_ops *ops, void *layer);

/* Gives up with @failure, unless it has already, and aborts. Returns the failure that holds. */
int rp_channel_fail(struct rp_channel *channel, int failure);

/* Collects the daemon's answer. Returns 0, -EAGAIN if there is none yet, or this end's failure. */
int rp_channel_status(struct rp_channel *channel);

/* Waits for that answer. Returns 0, or an error with its text. */
int rp_channel_await_answer(struct rp_channel *channel, struct rp_time_limit limit);

/* 0 once a listener has been found, -EAGAIN, or why none will be. */
int rp_channel_open_result(struct rp_channel *channel);

/* Fails a channel that has opened to a library with other formats. Returns 0 or the failure. */
int rp_channel_check_formats(struct rp_channel *channel);

/* The next two need the daemon's answer. */

/* Why nothing more will arrive, or 0. Look for data again after a result. */
int rp_channel_receive_error(struct rp_channel *channel);

/* Why nothing more will be taken from this end, or 0. Its own shutdown does not count. */
int rp_channel_send_error(struct rp_channel *channel);

/*
 * As rp_fail(). The daemon is asked what it knows of an absent node, unless the channel is
 * nonblocking and the call's @timeout_ms is 0. -EPROTO ends the channel.
 */
int rp_channel_report(struct rp_channel *channel, int err, int timeout_ms);

/* rp_slot_text() for @err, with which the daemon has ended the channel. */
static inline const char *rp_channel_text(struct rp_channel *channel, int err,
					  char text[RP_SLOT_TEXT_BYTES])
{
	return rp_slot_text(err, atomic_load(&channel->handle.slot->status), channel->node, text);
}

/* Asks the daemon whether the link is to blame for @err. Returns false if it does not say so. */
bool rp_channel_explain(struct rp_channel *channel, int err, char cause[RP_CAUSE_BYTES]);

/*
 * Starts a call on a channel that is not usable: waits for the daemon's answer, and takes that time
 * off *@timeout_ms. Returns 0, or an error with its text.
 */
int rp_channel_enter(struct rp_channel *channel, int *timeout_ms);

/* rp_reserve() for a later record of a layer's message, which has made @progress. */
int rp_channel_reserve_more(struct rp_channel *channel, size_t length, void **data, int timeout_ms,
			    struct rp_progress *progress);

/* Whether the streams may be touched: 0, -EINVAL, -ECHILD, -EINPROGRESS or this end's failure. */
static inline int rp_channel_usable(struct rp_channel *channel)
{
	if (rp_unlikely(!channel))
		return -EINVAL;
	if (rp_unlikely(rp_client_inherited(channel->handle.client)))
		return -ECHILD;
	return atomic_load_explicit(&channel->status, memory_order_acquire);
}

static inline uint32_t rp_peek(_Atomic uint32_t *word)
{
	return atomic_load_explicit(word, memory_order_relaxed);
}

/* Whether @length bytes may be written with no further check. */
static inline bool rp_channel_can_send_at_once(struct rp_channel *channel, size_t length)
{
	return !rp_channel_usable(channel) && !rp_client_status(channel->handle.client) &&
	       length < channel->max_send_bytes && !channel->oversize_bytes &&
	       !atomic_load_explicit(&channel->shut_down, memory_order_relaxed) &&
	       !atomic_load_explicit(&channel->send_error, memory_order_relaxed) &&
	       !(rp_peek(&channel->handle.slot->send_error) |
		 (rp_peek(channel->peer_flags) & ~(uint32_t)RP_APP_SHUTDOWN));
}

#endif

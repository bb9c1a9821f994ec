/*
 * One end of a channel as its link sees it: a name, two streams, and the entries that it owes the
 * other end. What the channel is for, and how it opens and ends, is left to link_events.
 */
#ifndef CORE_LINK_LINK_CHANNEL_H
#define CORE_LINK_LINK_CHANNEL_H

#include "core/link/scheduler.h"
#include "core/stream/receiver.h"

struct link_channel {
	struct link *link;
	uint64_t name;	      /* in the entries that this end sends */
	uint64_t join_number; /* link->joins, as of its own */
	struct sender sender;
	struct receiver receiver;
	struct scheduled_stream scheduled;
	struct list node, pending_node, draining_node;
	struct table_entry by_name;
	bool open;	       /* its streams may flow */
	uint64_t queued_bytes; /* its part of the link's */

	/* These hold for the present path. */
	bool resumed;		  /* it has caught up with a link that is ready */
	bool announced;		  /* the other daemon knows of it */
	uint32_t pending_entries; /* enum pending_entry */
	uint64_t
		write_fence; /* the path may read its memory until this many bytes have a receipt */
};

/* How a link reports to the row above. None of these may free a channel. */
struct link_events {
	/* An OPEN with a name that is not in use. False if it breaks the rules of the link. */
	bool (*open)(struct link *link, const struct wire_entry *entry);
	/* Any other entry that is not for an open stream. */
	void (*take)(struct link_channel *channel, const struct wire_entry *entry);
	/* Writes OPEN, OPENED, NOTE, END or FINISH. False if the frame is full. */
	bool (*put)(struct link_channel *channel, enum pending_entry entry,
		    struct wire_writer *writer);
	/* Its sender has put that many bytes on the path, or its receiver has taken them in. */
	void (*sent)(struct link_channel *channel, uint64_t bytes);
	void (*delivered)(struct link_channel *channel, uint64_t bytes);
	/* The peer has sent an entry of @type that cannot be true. */
	void (*violation)(struct link_channel *channel, unsigned int type);
	/* The end of link_channel_drain(). */
	void (*drained)(struct link_channel *channel);
	void (*path_lost)(struct link_channel *channel);
	/* Both sides have listed their channels on a new path. */
	void (*resumed)(struct link_channel *channel);
	/* Comes while the link has no path. */
	void (*reset)(struct link_channel *channel, enum link_reset reason);
};

/* @channel is zeroed. Its streams report to @owner. */
void link_channel_init(struct link_channel *channel, const struct stream_events *events,
		       void *owner);
/* Takes it off every list, and leaves its memory as it is. */
void link_channel_fini(struct link_channel *channel);

/* Makes it one of the link's channels. Set its @link and @name first. */
void link_channel_join(struct link_channel *channel);
/* The other daemon will touch it no more. Harmless if it has not joined. */
void link_channel_leave(struct link_channel *channel);
/* @name is as the peer sends it. */
struct link_channel *link_channel_find(struct link *link, uint64_t name);

/* Tells its streams of a change to @open, or to the link's path. */
void link_channel_update(struct link_channel *channel);
/* Forgets all that held for one path. */
void link_channel_reset(struct link_channel *channel);

/* Notes entries to send, unless it is not ready: then resumed() must note them again. */
void link_channel_owe(struct link_channel *channel, uint32_t entries);
/* Notes the entries that its streams want to send. */
void link_channel_collect(struct link_channel *channel);
/* Lets its streams act on what has changed, and asks for a turn if there is data to send. */
void link_channel_review(struct link_channel *channel);

/* Takes the ACK that is part of @entry; false if it cannot be true. */
bool link_channel_take_ack(struct link_channel *channel, const struct wire_entry *entry);
/* Starts a LISTING, an END or a FINISH, each of which acknowledges as well. */
struct wire_entry link_channel_status(const struct link_channel *channel, enum wire_type type);

/* Calls drained() once the path is done with its writes, which may be at once. */
void link_channel_drain(struct link_channel *channel);

/* Brings the link's count up to date, after its sender has been given bytes or has sent some. */
static inline void link_channel_count_queued(struct link_channel *channel)
{
	const struct sender *sender = &channel->sender;
	bool counts = list_linked(&channel->node) && !sender->stream.reader_gone;
	uint64_t bytes = counts ? sender->stream.head - sender->sent : 0;

	if (bytes == channel->queued_bytes)
		return;
	channel->link->queued_bytes += bytes - channel->queued_bytes;
	channel->queued_bytes = bytes;
}

/* Whether entries about it may be sent. */
static inline bool link_channel_is_ready(const struct link_channel *channel)
{
	return channel->resumed && link_is_ready(channel->link);
}

/* Whether the path may still read bytes of its sender. */
static inline bool link_channel_is_being_read(const struct link_channel *channel)
{
	return channel->write_fence && channel->sender.stream.tail < channel->sender.sent;
}

static inline bool link_channel_is_flowing(const struct link_channel *channel)
{
	return channel->sender.stream.flowing;
}

#endif

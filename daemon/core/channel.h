/* One end of a channel: its life from the open to the moment when nobody needs it. */
#ifndef CORE_CHANNEL_H
#define CORE_CHANNEL_H

#include "core/client.h"
#include "core/link.h"
#include "core/role.h"
#include "wire/frame.h"

#define CHANNEL_TOKENS 8
/* No stream gets this far in a lifetime, and sums of offsets below it cannot overflow. */
#define STREAM_OFFSET_MAX (UINT64_C(1) << 62)

/* What a channel has yet to tell the other end. Each entry is built from its state when sent. */
enum {
	TELL_OPEN = 1,
	TELL_OPENED = 2,
	TELL_NOTE = 4,
	TELL_END = 8,
	TELL_ACK = 16,
	TELL_GRANT = 32,
	TELL_WANT = 64,
	TELL_RECALL = 128,
	TELL_RETURN = 256,
	TELL_FINISH = 512,
};

/* A stream's use of elastic memory. */
struct ring_usage {
	uint64_t mark, mark_ns; /* its head at the start of the present period */
	uint64_t retry_ns;	/* no growth before this */
	uint64_t denied_ns;	/* since when it has been refused what it needs, or 0 */
	uint64_t cap_bytes;	/* its fair share, until @cap_ns */
	uint64_t cap_ns;
};

/* The sending half. Offsets: acked <= sent <= head <= limit; see also the saved ones. */
struct outflow {
	uint64_t head; /* the app's, checked */
	uint64_t sent;
	uint64_t want_room, want_delivered, want_consumed; /* the app's */
	uint64_t asked;	       /* the peer will acknowledge up to here unprompted */
	uint64_t told_waiting; /* the peer knows of data up to here */
	uint64_t fence; /* the path may read its chunks until the link has this many bytes acked */
	uint64_t peer_ring_bytes;
	uint64_t told_consumed; /* the peer knows that a flush waits for this */
	bool capped;		/* it has been refused memory for so long that the app is told */
	bool shrink_when_acked;
	struct wire_token tokens[CHANNEL_TOKENS]; /* in stream order */
	uint32_t token_count;
	struct ring_usage usage;
	struct share *share; /* NULL for a local channel */
	struct list turn_node;
};

/* The receiving half. Offsets: consumed <= delivered <= granted <= limit. */
struct inflow {
	uint64_t granted;	/* the peer has tokens up to here */
	uint64_t waiting;	/* the sender has data up to here */
	uint64_t want_consumed; /* the sender's flush waits for this; 0 if none does */
	uint64_t told_delivered, told_consumed;
	bool starved; /* the sender ran out of tokens, when it last spoke */
	bool recalling;
	struct ring_usage usage;
};

/* The file of a local channel, which its two ends share. */
struct local_file {
	struct table_entry by_id;
	void *file;
	uint32_t references;
};

/* One end's hold on another, which cannot be freed meanwhile. See core/kin.h. */
struct tie {
	struct channel *to; /* or NULL */
	struct list node;
};

struct channel {
	const struct role *role;
	struct core *core;
	struct saved_channel saved;
	uint32_t cell; /* NO_CELL until it has a client */
	struct link *link;
	struct client *client; /* NULL while it waits for a listener, or if it was refused */
	struct rp_slot *slot;  /* NULL unless an app holds it */
	struct port *port;     /* until it is accepted */
	struct knock *knock;
	struct local_file *local;   /* NULL for a remote channel */
	struct charge charge;	    /* one channel; the opener's until it is accepted */
	struct charge local_charge; /* the floor of a local channel */

	struct list node, client_node, link_node, port_node;
	struct list hot_node, telling_node, elastic_node, parked_node;
	struct table_entry by_slot, by_wire_name;
	uint64_t active_ns; /* when anything last happened to it */
	uint64_t moved_ns;  /* when bytes last did */
	bool armed;	    /* its bells are set, so it need not be polled */

	/* For the layers. */
	struct tie parent, buffer;
	struct list children, borrowers; /* the ends that have it as the one, or the other */
	struct table_entry by_name;
	struct list timed_node;
	bool named, counted; /* in core->named; in its port's count */
	uint32_t progress;   /* RP_PROGRESS_* */
	uint64_t parsed;     /* a topic's records are whole up to here */

	/* These hold for the present path. */
	uint32_t tell;
	bool announced; /* the other daemon knows of it */
	bool finish_sent, finish_heard;

	struct outflow out;
	struct inflow in;
};

/* For reports. Byte counts run from the start of each stream. */
struct channel_report {
	/* This app's data: here, at the peer, and read there. */
	uint64_t committed, delivered, consumed;
	uint64_t received, released;	      /* the other app's data */
	uint64_t source_bytes, receive_bytes; /* the chunks that it holds */
	bool stalled_on_peer;		      /* this app's data waits for the other end's reader */
	bool stalled_here;		      /* the other end's data waits for this end's reader */
};

void channel_report(struct channel *channel, struct channel_report *report);

/* Fails it here with the positive errno value @error; the other end gets ECONNRESET. */
void channel_fail(struct channel *channel, int error);

/* For the rest of the core. */

/* Fills in what every new end starts with. */
void channel_draft(struct saved_channel *saved, uint64_t id, const struct link *link);
/* Makes an end with no client. Returns NULL without memory. */
struct channel *channel_new(struct link *link, const struct saved_channel *saved);
void channel_save(struct channel *channel);
void channel_tell(struct channel *channel, uint32_t what);
/* Stops both streams, and says so to the other end. @error is 0 if nothing is being cut short. */
void channel_finish(struct channel *channel, int error);
/* The other daemon will touch it no more. */
void channel_detach(struct channel *channel);
/* Resets it, and takes it out of a backlog if it is in one. */
void channel_evict(struct channel *channel);
/* No app holds it any more. */
void channel_abandon(struct channel *channel, bool cleanly);
/* Finishes it if the other end has let go, and nothing remains to be delivered. */
void channel_settle(struct channel *channel);
/* Detaches it if both ends have said their last, and the path is done with its chunks. */
void channel_conclude(struct channel *channel);
/* Frees it if neither an app nor the other daemon needs it. Only the hot list's turn does this. */
bool channel_reap(struct channel *channel);
/* Has it polled until it is quiet again. */
void channel_warm(struct channel *channel);
/* Warms it after @delay_ns at the latest. */
void channel_park(struct channel *channel, uint64_t delay_ns);
void channel_destroy(struct channel *channel);
/* Forgets all that held for the path that has gone. */
void channel_lose_path(struct channel *channel);
/* Both sides have listed their channels on a new path. */
void channel_resume(struct channel *channel);

struct channel *channel_in_slot(struct client *client, uint32_t slot);
/* @name is as the peer sends it. */
struct channel *channel_on_wire(struct link *link, uint64_t name);

static inline bool channel_is(const struct channel *channel, uint32_t flag)
{
	return channel->saved.flags & flag;
}

/* Whether bytes may cross the link for it. */
static inline bool channel_flowing(const struct channel *channel)
{
	return (channel->saved.flags & (CHANNEL_OPEN | CHANNEL_FINISHED)) == CHANNEL_OPEN &&
	       !channel->role->wireless && link_ready(channel->link);
}

/* Whether its streams lie in a file of its own, which only the two apps touch. */
static inline bool channel_is_local(const struct channel *channel)
{
	return channel->role->plain && link_is_self(channel->link);
}

static inline bool channel_has_source(const struct channel *channel)
{
	return channel->saved.source.live.rings[0].place;
}

static inline bool channel_has_sink(const struct channel *channel)
{
	return channel->saved.receive.live.rings[0].place;
}

/* Its name in the entries that this end sends. */
static inline uint64_t channel_wire_name(const struct channel *channel)
{
	return wire_channel_name(channel->saved.opener_id, channel_is(channel, CHANNEL_OPENER));
}

#endif

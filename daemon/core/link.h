/* What joins this daemon to one other, over one path after another. */
#ifndef CORE_LINK_H
#define CORE_LINK_H

#include "core/core.h"
#include "wire/frame.h"

enum link_state {
	LINK_IDLE,
	LINK_CONNECTING,
	LINK_UP,
	LINK_DOWN
};

/* How long a stream waits before it asks again whether a region has been registered. */
#define PIN_WAIT_NS (500 * NS_PER_US)

struct link_counters {
	uint64_t sent_bytes, received_bytes; /* of streams */
	uint64_t copied_bytes; /* of those sent, the ones that travelled inside frames */
	uint64_t sent_frames, received_frames;
	uint64_t paths; /* how many it has had */
};

/* An entry of the core's owner, which waits for a frame. */
struct posting {
	struct list node;
	struct wire_entry entry;
	unsigned char tail[];
};

/* Lives as long as the core. */
struct link {
	struct core *core;
	struct saved_link saved;
	uint32_t cell;
	void *host; /* the owner's; NULL at first */
	struct list node, busy_node;
	struct table_entry by_name;

	struct path *path;	  /* NULL while there is none */
	enum path_kind last_kind; /* of the latest path, if counters.paths is not 0 */
	struct cause error;	  /* the latest; empty once a path is up */
	struct cause last_error;  /* the same, but kept */
	bool broken;		  /* @path is to be closed in the next turn */
	bool dialling;
	uint64_t redial_ns, backoff_ns;
	uint64_t heard_ns; /* when the peer last spoke, or the wait for it began */
	uint64_t attached_ns;
	uint64_t used_ns; /* when it last had a channel or a ping */

	struct list channels; /* all that are not detached */
	uint32_t channel_count;
	struct list telling;	/* channels with control entries to send */
	struct list concluding; /* finished channels that wait for a receipt */
	struct list shares;	/* tenants with data to send, in their turns */
	uint64_t share_ticks;	/* the clock of the one that is furthest ahead */
	struct list postings;

	/* On a new path each side lists its channels before it says anything else about them. */
	bool listed, peer_listed;

	uint64_t path_sent_bytes, path_acked_bytes; /* their difference is in flight */
	uint64_t path_asked_bytes; /* how much had been sent at the last request for a receipt */
	uint32_t path_received_bytes;
	bool needs_receipt;
	bool owe_receipt, owe_farewell, leaving;

	uint64_t ping_wanted, ping_sent, ping_answered; /* serial numbers */
	uint64_t ping_sent_ns, round_trip_ns;
	uint64_t pong_owed;
	bool ping_awaited; /* somebody asked for it, so it is worth dialling for */

	struct link_counters counters;
};

/* Finds the link to @node, or makes an idle one; NULL without memory. Names are compared exactly.
 */
struct link *link_get(struct core *core, const char *node);
struct link *link_find(struct core *core, const char *node);

enum link_state link_state(const struct link *link);

/*
 * Gives the link an authenticated path, which it now owns, and closes the one before. Also ends
 * an attempt that dial() began, whoever dialled this path.
 */
void link_attach(struct link *link, struct path *path, uint64_t incarnation);

/*
 * Ends an attempt, or reports a refusal of the peer's own. @refused says that trying again will
 * not help (key, name, version or transport): opens that wait fail at once, with -EACCES.
 */
void link_dial_failed(struct link *link, bool refused, const char *cause);

/*
 * Dials if need be, and sends a ping. It has been answered when link->ping_answered reaches the
 * returned number, in link->round_trip_ns. A failed attempt gives it up: link_state() is LINK_DOWN.
 */
uint64_t link_ping(struct link *link);

/*
 * Sends a copy of @entry, whose tail must fit any frame. It is lost with the path, or if there is
 * none, or if too many wait: whoever needs an answer must set a time for it.
 */
void link_post(struct link *link, const struct wire_entry *entry);

/* For the rest of the core. */

int link_new_self(struct core *core);
int link_restore(struct core *core, uint32_t cell, const struct saved_link *saved);
void link_destroy(struct link *link);
/* Asks for a turn. */
void link_kick(struct link *link);
/* Dials, if it is needed and has no path. */
void link_need(struct link *link);
/* Has the path closed in the next turn. */
void link_break(struct link *link, const char *cause);
/* The same, for a peer that has sent nonsense. */
void link_reject(struct link *link);
bool link_turn(struct link *link);
/* Heartbeats and time-outs. Returns whether it needs further ticks. */
bool link_tick(struct link *link, uint64_t stalled_ns);
void link_redial(struct link *link);
/* Starts over, on a path that is new. */
void link_begin(struct link *link);
/* Both sides have listed all their channels. */
void link_resume(struct link *link);

static inline bool link_is_self(const struct link *link)
{
	return link == link->core->self;
}

static inline bool link_ready(const struct link *link)
{
	return link->listed && link->peer_listed && !link->broken;
}

#endif

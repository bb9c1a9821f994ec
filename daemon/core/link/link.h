/* What joins this daemon to one other, over one path after another. */
#ifndef CORE_LINK_LINK_H
#define CORE_LINK_LINK_H

#include "core/context.h"
#include "wire/frame.h"

enum link_state {
	LINK_IDLE,
	LINK_CONNECTING,
	LINK_UP,
	LINK_DOWN
};

/* What is being done to each of a link's channels, oldest first, over as many turns as it takes. */
enum link_sweep {
	SWEEP_NONE,
	SWEEP_LIST,   /* on a new path; the frame writer does this one */
	SWEEP_RESUME, /* both sides have listed */
	SWEEP_UNPLUG, /* the path is broken, and is closed once no stream points at it */
	SWEEP_LOSE,   /* it has been closed */
	SWEEP_RESET,
};

enum link_reset {
	LINK_RESET_RESTARTED, /* the peer is back without its state */
	LINK_RESET_REFUSED,   /* the peer will not link with this node */
	LINK_RESET_TIMED_OUT,
};

/* What the handshake of a path has settled. */
struct link_terms {
	uint64_t incarnation; /* the peer's */
	uint32_t version;     /* of the wire */
	uint64_t features;    /* the WIRE_FEATURE_* that both daemons offer */
};

struct link_counters {
	uint64_t sent_bytes, received_bytes; /* of streams */
	uint64_t copied_bytes; /* of those sent, the ones that travelled inside frames */
	uint64_t sent_frames, received_frames;
	uint64_t paths; /* how many it has had */
};

/* A frame that has arrived, and waits for its link's turn. */
struct held_frame {
	struct list node;
	struct wire_reader reader; /* zeroed until its header has been taken */
	size_t length;
	unsigned char bytes[];
};

/* An entry of the core's owner, which waits for a frame. */
struct posted_entry {
	struct list node;
	struct wire_entry entry;
	unsigned char tail[];
};

/* Time enough for a node to restart and dial again. A shorter peer time-out shortens it. */
#define LINK_LINGER_NS (10 * NS_PER_S)
/* So many links may linger. Beyond that, the oldest go early. */
#define LINKS_LINGERING_MAX 1024

/*
 * That of a configured peer stays, with its counters and its last error. Any other lingers once
 * nothing holds it, and is then freed. With no channel left there is nothing to resume, so a node
 * that comes back later simply gets a new link.
 */
struct link {
	struct core *core;
	struct saved_link saved;
	uint32_t cell;
	uint32_t holds;
	bool lingers;
	struct tree_entry by_expiry;
	void *host; /* the owner's; NULL at first */
	struct list node, busy_node, watch_node;
	struct tree_entry by_id, by_label, by_redial;
	struct table_entry by_name;

	struct path *path;	  /* NULL while there is none */
	enum path_kind last_kind; /* these two are of the latest path, if counters.paths is not 0 */
	struct link_terms terms;
	struct cause error;	 /* the latest; empty once a path is up */
	struct cause last_error; /* the same, but kept */
	bool broken;		 /* @path is to be closed in the next turn */
	bool dialling;
	bool counted_up; /* in core->links_up */
	uint64_t redial_ns, backoff_ns;
	uint64_t heard_ns;   /* when the peer last spoke, or the wait for it began */
	uint64_t stalled_ns; /* as much of the core's as @heard_ns allows for */
	uint64_t attached_ns;
	uint64_t used_ns; /* when it last had a channel or a ping */

	struct list channels; /* struct link_channel */
	uint32_t channel_count;
	uint64_t queued_bytes;	       /* that their apps have written, and it has not yet taken */
	struct list pending_channels;  /* have entries to send */
	struct list draining_channels; /* wait for a receipt that covers their writes */
	struct list shares;	       /* tenants with data to send, in their turns */
	uint64_t share_ticks;	       /* the clock of the one that is furthest ahead */
	struct list posted_entries;
	struct list held_frames;
	uint64_t held_bytes;

	uint64_t joins; /* how many channels it has had */
	enum link_sweep sweep;
	enum link_reset reset_reason;
	struct list *sweep_next; /* in @channels */
	uint64_t sweep_joins; /* channels that have joined since are left out, but from a resume */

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

/* Finds the link to @node, or makes an idle one; NULL without memory. Names must match exactly. */
struct link *link_get(struct core *core, const char *node);
struct link *link_find(struct core *core, const char *node);
/* The id 0 is the node's link to itself. */
struct link *link_find_by_id(struct core *core, uint64_t id);

/* The same for all names that may mean one node: short or full, and in any letter case. */
uint64_t link_label_key(const struct core *core, const char *node);

/* Sets core->self, with no path yet. */
int link_new_self(struct core *core);
int link_restore(struct core *core, uint32_t cell, const struct saved_link *saved);
void link_destroy(struct link *link);

/* For its path, its channels, and whoever else keeps a pointer to it beyond the present step. */
void link_hold(struct link *link);
/* Never frees it at once. */
void link_put(struct link *link);
/* The configuration has changed. The links of peers that it has lost do not linger. */
void links_review(struct core *core);
/* Has those freed that have lingered long enough. Returns whether any lingers. */
bool links_expire(struct core *core);

enum link_state link_state(const struct link *link);
/* Call it after a change to @path or @broken. */
void link_count_state(struct link *link);
void link_set_error(struct link *link, const char *cause);

/*
 * Sends a copy of @entry, whose tail must fit any frame. It is lost with the path, or if there is
 * none, or if too many wait: whoever needs an answer must set a time for it.
 */
void link_post(struct link *link, const struct wire_entry *entry);
void link_free_held(struct link *link, struct held_frame *held);
/* Frees the posted entries and the held frames, which are lost with their path. */
void link_drop_queued(struct link *link);

/* Has it ticked for as long as it has a path or a channel. */
void link_watch(struct link *link);

/* Asks for a turn. */
static inline void link_kick(struct link *link)
{
	if (!list_linked(&link->busy_node))
		list_append(&link->core->busy_links, &link->busy_node);
}

static inline bool link_is_self(const struct link *link)
{
	return link == link->core->self;
}

/* Whether entries about channels may be sent. */
static inline bool link_is_ready(const struct link *link)
{
	return link->listed && link->peer_listed && !link->broken;
}

/* Tells a successor for how long the peer has been waited for. */
void link_save_time_away(struct link *link, uint64_t away_ns);

#endif

/*
 * What every row of the core shares: the settings, the way out to its owner, the time, and the
 * lists and tables in which each row keeps its objects. It knows none of their types.
 */
#ifndef CORE_CONTEXT_H
#define CORE_CONTEXT_H

#include "base/list.h"
#include "base/log.h"
#include "base/table.h"
#include "base/tree.h"
#include "core/work.h"
#include "internal/layout.h"
#include "path.h"
#include "state/state.h"

struct client;
struct link;
struct pool;
struct refund_wait;
struct tenant;
struct tenant_limits;
struct wire_entry;

struct core_settings {
	char node[RP_NODE_NAME_BYTES];
	uint64_t peer_timeout_ns;
	uint64_t memory_bytes;	   /* the budget for all pools */
	uint64_t max_window_bytes; /* how far a ring grows by itself; a power of two */
	uint64_t inflight_bytes;   /* for each link */
	bool domain_per_peer;	   /* no slab serves two links */
	bool region_per_channel;   /* no slab serves two channels */
	bool busy_poll;		   /* the owner never sleeps, so no app need wake it */
	uint64_t hash_seed;
};

/* What the streams of a local channel hold; index 0 is the one that the opener writes. */
struct local_offsets {
	uint64_t head[2], tail[2];
	uint64_t tail_wanted[2]; /* the writer waits, or last waited, for this tail */
};

/* What the core asks of its owner. None of these may call back into the core before it returns. */
struct core_ops {
	/* @credentials may be a remote opener's. */
	void (*tenant_limits)(void *context, const struct credentials *credentials,
			      struct tenant_limits *limits);
	/* The name of the link for what an app calls @name, or NULL and the remedy. */
	const char *(*resolve_node)(void *context, const char *name, struct cause *cause);

	/*
	 * For core_restore(): sets client->control and client->host from client->saved. On failure
	 * the client is forgotten. If its connection is lost, call client_gone() after the restore.
	 */
	int (*client_restore)(void *context, struct client *client);
	/*
	 * Makes and stores an arena that no app can map, and sets client->control and client->host.
	 * From then on it is like any client that has gone.
	 */
	int (*client_provide)(void *context, struct client *client);
	/* Writes one byte to its wake socket. */
	void (*client_wake)(void *context, struct client *client);
	/*
	 * Sends the file for submission @number. After a failure, call client_ring() to try again.
	 */
	bool (*client_send_file)(void *context, struct client *client, uint32_t number, void *file);
	/* Whether its process has ended, though the owner has not said so yet. */
	bool (*client_has_died)(void *context, struct client *client);
	/* Optional. Whether the page at @address of its control area exists, and costs nothing. */
	bool (*client_has_page)(void *context, const void *address);
	/* The core has ended this client itself, so close its sockets. */
	void (*client_hang_up)(void *context, struct client *client);
	/* The client has gone, and its arena is no longer needed. */
	void (*client_release)(void *context, struct client *client);

	void (*futex_wake)(void *context, _Atomic uint32_t *bell);
	/* A full fence on this thread, and on every app that does not fence for itself. */
	void (*barrier)(void *context);

	/*
	 * Sets region->base to that range of the pool's arena. If @fresh, the range is a hole, and
	 * gets its memory here; otherwise its bytes must stay. A region whose base has been set
	 * must be released, even if this fails.
	 */
	int (*region_map)(void *context, struct pool *pool, struct region *region,
			  uint64_t file_offset, bool fresh);
	/*
	 * Deregisters the region, then gives back its pages, but for @kept_bytes at @kept_offset
	 * within it, then calls pool_region_released(), later. A region may be released twice:
	 * first with something kept, and when that has finished, whole.
	 */
	void (*region_release)(void *context, struct pool *pool, struct region *region,
			       uint64_t file_offset, uint64_t kept_offset, uint64_t kept_bytes);

	/* A local channel's file, named by @id. Creating it also stores it for a successor. */
	int (*local_create)(void *context, uint64_t id, uint64_t window_bytes,
			    const struct tenant *payer, void **file, struct cause *cause);
	int (*local_restore)(void *context, uint64_t id, const struct tenant *payer, void **file);
	void (*local_release)(void *context, uint64_t id, void *file);
	/* Rings every futex in it, because a slot has news. */
	void (*local_wake)(void *context, void *file);
	/* Untrusted values, good for reports and for guesses. */
	void (*local_inspect)(void *context, void *file, struct local_offsets *offsets);
	/* Gives back the unused pages of its large rings; false if it has to be tried again. */
	bool (*local_reclaim)(void *context, void *file);

	/* Starts one attempt, which ends later, in link_attach() or link_dial_failed(). */
	void (*dial)(void *context, struct link *link);
	/* Optional. Whether @link is that of a configured peer; without this, every link is. */
	bool (*link_is_configured)(void *context, const struct link *link);
	/* Goes with that. Nothing holds @link, which is about to be freed. */
	void (*link_forget)(void *context, struct link *link);
	/* A peer's FABRIC entry; NULL ignores it. Unlike the others, it may call link_post(). */
	void (*take_fabric)(void *context, struct link *link, const struct wire_entry *entry);
};

struct core_counters {
	uint64_t channels_opened, quota_refusals, violations;
	uint64_t memlock_refusals; /* among the quota refusals */
	uint64_t rings_grown, rings_shrunk;
};

/* What memory is taken for, which decides how far into a budget it may go: see memory/budget.h. */
enum purpose {
	PURPOSE_FLOOR,	/* the least that a channel needs */
	PURPOSE_RING,	/* a grown ring, which gives way when memory is short */
	PURPOSE_BUFFER, /* whatever else a user keeps for as long as it likes */
	PURPOSES
};

/* How short memory has been since it was last rebalanced. */
enum pressure {
	PRESSURE_NONE,
	PRESSURE_SHORT,	  /* idle rings give way */
	PRESSURE_STARVED, /* something lacks the least that it needs, so busy rings do too */
};

struct core {
	struct core_settings settings; /* the owner may change the limits and times in it */
	const struct core_ops *ops;
	void *context;
	struct state *state;
	struct log *log;
	uint64_t now_ns; /* the owner keeps it current, also for calls outside core_poll() */
	uint64_t tick_ns;
	struct core_counters counters;
	struct work_rounds work;
	struct tree timer_sets; /* by their earliest timer, and the first is due at @timer_ns */
	uint64_t timer_ns;
	struct timer_set *unowned_timers; /* those that have outlived their tenant */
	bool stopping;

	/* memory/ */
	struct list tenants;
	struct tree tenants_by_uid;
	struct table slabs; /* (pool, file offset) */
	uint64_t memory_used_bytes, slab_count;
	enum pressure pressure; /* on a budget that all tenants share */
	uint64_t relieve_ns, relieved_ns;
	uint64_t slab_bytes[PURPOSES];
	uint64_t releasing_bytes;	   /* among those */
	uint64_t closing_count, closed_ns; /* of struct closing; when the latest began */
	struct refund_wait *refund_wait;   /* of the request that is running, if that can wait */
	struct list awaited_refunds;
	uint64_t refund_ns, refund_ticks;

	/* stream/ */
	struct list elastic_tenants; /* have streams that hold more than their floor, or want to */
	uint64_t elastic_tenant_count;

	/* link/ */
	const struct link_events *link_events;
	struct list links;
	struct link *self;	/* joins the two ends of local channels; not among @links */
	struct list busy_links; /* have something to send, or a path to close */
	struct tree links_by_id;
	struct table links_by_name;
	struct tree links_by_label; /* (link_label_key(), id) */
	uint64_t links_up;
	uint64_t restored_ns; /* when it took over from an earlier daemon, or 0 */
	uint64_t pings_ended; /* answered or given up, so that nobody need look at each link */
	struct tree lingering_links; /* by when they are freed */
	struct work link_expiry;
	/* Those with a path or a channel, by whether the latest tick has got to them. */
	struct list watched_links, unticked_links;
	struct work link_ticking;
	uint64_t stalled_ns;	    /* for how long it has not run, in all */
	struct table link_channels; /* (link, name on the wire) */
	struct table shares;	    /* (link, uid) */
	struct tree redials;	    /* links that back off, by their time; none before @redial_ns */
	uint64_t redial_ns;
	unsigned char frame[PATH_FRAME_MAX_BYTES]; /* the one being built */

	/* channel/ */
	const struct kinds *kinds;
	struct list clients, handles;
	struct tree clients_by_id, handles_by_id;
	struct tree clients_by_user, handles_by_user; /* (the client's uid, id) */
	struct table handles_by_slot, ports_by_slot;  /* (client, slot) */
	struct table ports_by_id;
	struct table ports_by_name; /* (owner, port name) */
	struct tree pending_opens;  /* likewise, oldest first */
	struct table local_files;
	struct traffic_records *traffic;
	void (*serve_client)(struct work *work);
	struct list clientless_handles; /* those that are due */
	struct work clientless_work;
	struct list *settled_handles; /* if set, takes the unpolled handles that become due */
	uint64_t quiet_ns;	      /* what has been quiet since then is armed */
	uint64_t arm_ns;	      /* when @quiet_ns moves on */
	bool barrier_owed;	      /* bells have been set since the last one */

	/* services/ */
	struct topics *topics;
	struct rendezvous *rendezvous;
};

/* @core is zeroed. */
void context_init(struct core *core, const struct core_settings *settings,
		  const struct core_ops *ops, void *context, struct state *state, struct log *log,
		  uint64_t now_ns);

/* Ticks come at this interval, while anything asks for them. */
#define CORE_TICK_NS (500 * NS_PER_MS)
void core_need_tick(struct core *core);

/* Notes the @cost of what has just been done: see work.h. */
static inline void core_spend(struct core *core, uint64_t cost)
{
	core->work.spent += cost;
}

/* For the step of a struct work: whether it has to stop, and queue itself again. */
static inline bool core_turn_is_over(const struct core *core)
{
	return core->work.spent >= core->work.turn_end;
}

/* Fills @cause, and returns the error. */
int core_out_of_memory(struct cause *cause);
/* Likewise, for a @limit that has no figures of its own to show. Counts and logs the refusal. */
int core_refuse(struct core *core, uint32_t uid, enum rp_limit limit, struct cause *cause);

#endif

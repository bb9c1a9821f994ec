/*
 * The protocol logic of one node. It does no I/O and reads no clock: its owner feeds it events and
 * the time, and it acts through core_ops and through paths. One thread only.
 *
 * No operation in core_ops may call back into the core before it returns, unless it says so.
 */
#ifndef CORE_CORE_H
#define CORE_CORE_H

#include "base/list.h"
#include "base/log.h"
#include "base/table.h"
#include "core/quota.h"
#include "internal/layout.h"
#include "internal/submission.h"
#include "path.h"
#include "state/state.h"

struct client;
struct link;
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

struct core_ops {
	/* @credentials may be a remote opener's. */
	void (*tenant_limits)(void *context, const struct credentials *credentials,
			      struct tenant_limits *limits);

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
	/* Runs a submission, and sends its file. False if that must wait until client_ring(). */
	bool (*client_submit)(void *context, struct client *client,
			      const struct rp_submission *submission,
			      struct rp_completion *completion);
	/* Writes one byte to its wake socket. */
	void (*client_wake)(void *context, struct client *client);
	/* The client has gone, and its arena is no longer needed. */
	void (*client_release)(void *context, struct client *client);

	void (*futex_wake)(void *context, _Atomic uint32_t *bell);
	/* A full fence on this thread, and on every app that does not fence for itself. */
	void (*barrier)(void *context);

	/*
	 * Sets region->base to that range of the client's arena. If @fresh, the range is a hole,
	 * and gets its memory here; otherwise its bytes must stay.
	 */
	int (*region_map)(void *context, struct client *client, struct region *region,
			  uint64_t file_offset, bool fresh);
	/*
	 * Deregisters the region, then gives back its pages, but for @kept_bytes at @kept_offset
	 * within it, then calls pool_region_released(), later. A region may be released twice:
	 * first with something kept, and when that has finished, whole.
	 */
	void (*region_release)(void *context, struct client *client, struct region *region,
			       uint64_t file_offset, uint64_t kept_offset, uint64_t kept_bytes);

	/* A local channel's file, named by @id. Creating it also stores it for a successor. */
	int (*local_create)(void *context, uint64_t id, uint64_t window_bytes, void **file,
			    struct cause *cause);
	int (*local_restore)(void *context, uint64_t id, void **file);
	void (*local_release)(void *context, uint64_t id, void *file);
	/* Rings every futex in it, because a slot has news. */
	void (*local_wake)(void *context, void *file);
	/* Untrusted values, good for reports and for guesses. */
	void (*local_inspect)(void *context, void *file, struct local_offsets *offsets);
	/* Gives back the unused pages of its large rings; false if it has to be tried again. */
	bool (*local_reclaim)(void *context, void *file);

	/* Starts one attempt, which ends later, in link_attach() or link_dial_failed(). */
	void (*dial)(void *context, struct link *link);
	/* A peer's word on a fabric benchmark; NULL ignores it. It may call link_post(). */
	void (*take_fabric)(void *context, struct link *link, const struct wire_entry *entry);
};

struct core_counters {
	uint64_t channels_opened, quota_refusals, violations;
	uint64_t memlock_refusals; /* among the quota refusals */
	uint64_t rings_grown, rings_shrunk;
};

struct core {
	struct core_settings settings; /* the owner may change the limits and times in it */
	const struct core_ops *ops;
	void *context;
	struct state *state;
	struct log *log;
	uint64_t now_ns; /* the owner keeps it current, also for calls outside core_poll() */

	struct list tenants, clients, links, channels;
	struct link *self;   /* joins the two ends of local channels; not among @links */
	struct quota memory; /* all slabs */
	uint64_t slab_count;
	struct core_counters counters;

	struct table tenants_by_uid, clients_by_id, links_by_name;
	struct table slots; /* (client, slot): a channel */
	struct table port_slots, ports_by_name;
	struct table knocks;	 /* (owner, port name): opens that wait for a listener */
	struct table wire_names; /* (link, name on the wire): a channel */
	struct table slabs;	 /* (client, file offset) */
	struct table shares;	 /* (link, uid) */
	struct table local_files;
	struct table named;   /* ends that a layer looks up: see core/kin.h */
	struct path loopback; /* under @self */

	struct list hot_clients, hot_channels; /* polled; the others are armed */
	struct list busy_links;		       /* have something to send, or a path to close */
	struct list elastic_channels;	       /* hold more than their floor */
	struct list parked_channels; /* wait for a registration or a rate cap, until @unpark_ns */
	struct list spent_clients;   /* may be ready to be freed */
	struct list timed_channels;  /* have deadlines, none of them before @expire_ns */
	struct list new_verdicts;    /* see scopes_enforce_new() */
	uint64_t expire_ns;
	uint64_t cool_ns, tick_ns, unpark_ns, redial_ns, relieve_ns, relieved_ns;
	enum pressure pressure; /* on a budget that all tenants share */
	bool stopping;

	unsigned char frame[PATH_FRAME_MAX_BYTES]; /* the one being built */
};

int core_new(const struct core_settings *settings, const struct core_ops *ops, void *context,
	     struct state *state, struct log *log, uint64_t now_ns, struct core **core);

/* Rebuilds all that the state holds. Call it once, after core_new(), also on an empty state. */
int core_restore(struct core *core, struct cause *cause);

/*
 * Closes the paths and frees the memory of the core, but changes nothing that was saved and tells
 * nobody: a successor can carry on. No region_release() may be outstanding.
 */
void core_free(struct core *core);

/* Calls @visit for each region that is mapped, so that the owner can unpin them before that. */
void core_for_each_region(struct core *core, void (*visit)(void *context, struct region *region),
			  void *context);

/* One bounded turn of work, timers included. Returns whether anything moved. */
bool core_poll(struct core *core);

/* Arms every doorbell. Returns false if work came meanwhile, and the owner must not sleep. */
bool core_arm(struct core *core);

/* When core_poll() is next due without an event; UINT64_MAX for never. */
uint64_t core_deadline_ns(const struct core *core);

/* Whether all that apps have committed has reached the peers that are up, with every farewell. */
bool core_drained(struct core *core);

/* For a real stop: fails every channel, with -ENOTCONN here and -ECONNRESET at the other end. */
void core_stop(struct core *core);

/* Asks tenant_limits() again for each tenant that has a client. */
void core_reload_limits(struct core *core);

/* For the rest of the core. */

/* Something has to be looked at from time to time. */
void core_need_tick(struct core *core);
/* Fills @cause, and returns the error. */
int core_out_of_memory(struct cause *cause);

#endif

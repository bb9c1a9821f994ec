/* A process that is connected to this daemon, or was, and still has data on its way. */
#ifndef CORE_CHANNEL_CLIENT_H
#define CORE_CHANNEL_CLIENT_H

#include "core/channel/traffic.h"
#include "core/memory/pool.h"

/* What a client's turns go through, in this order. */
enum cycle_stage {
	CYCLE_ARMED, /* a last look at the handles whose bells have just been set */
	CYCLE_DOORBELLS,
	CYCLE_EARLIER_NEWS, /* the handles that were due before the requests */
	CYCLE_REQUESTS,	    /* or, once it has gone, closing what it had open */
	CYCLE_LATER_NEWS,
	CYCLE_POLLING,
};

struct client_cycle {
	struct work work;
	enum cycle_stage stage;
	/* Of handles, each of which is on one of these at most. */
	struct list due;    /* to be looked at once */
	struct list polled; /* to be looked at in each cycle */
	struct list arming; /* for CYCLE_ARMED */
	struct list rest;   /* those that the present stage has yet to look at */
	uint64_t head;	    /* of the submission queue, when the cycle began */
	uint32_t left;	    /* how many more doorbells or requests this stage may take */
	bool arms;	    /* this cycle arms what has been quiet since @quiet_ns */
	uint64_t quiet_ns;
};

/* How far into its control area the daemon has looked: see control_area.h. */
struct control_reach {
	uint32_t slots, uncharged_slots;
	uint64_t bank_bytes; /* of the submission queue */
	bool inherited;	     /* nobody knows how many handles it had before a restart */
};

struct client {
	struct core *core;
	struct saved_client saved;
	uint32_t cell;
	struct rp_control_area *control; /* the app can write all of it */
	void *host;			 /* the owner's */

	struct list node;
	struct tree_entry by_id, by_user;
	struct tenant *tenant;
	struct charge charge, control_charge;
	struct control_reach reach;
	struct list handles, ports;
	uint32_t handle_count, port_count;
	struct pool pool;
	struct traffic *traffic; /* NULL until it has moved a byte over a link */

	struct client_cycle cycle;
	bool polled;		  /* its doorbells and its queue are looked at in each cycle */
	struct list *next_orphan; /* once it has gone: the first of @handles that is still to be
				     closed */
	struct rp_bitmap_cursor doorbells;
	struct rp_queue_end submissions, completions;
	struct refund_wait refund_wait; /* of its next submission */
	uint64_t waited_head;		/* of that queue, when that wait began */
	uint64_t active_ns;
	uint64_t request_count; /* through its queue or its socket, since this daemon started */
	bool serves_several;	/* the daemon keeps it for more users than its own */
	bool confirmed;		/* it has been saved, and may make requests */
	bool stalled; /* its next submission waits for room on the socket, or for refunds */
};

/* Admits a client, which is not saved yet. @control is zeroed. May give -EDQUOT. */
int client_new(struct core *core, const struct credentials *credentials,
	       struct rp_control_area *control, void *host, struct client **client,
	       struct cause *cause);
/* The same for the daemon's connection to itself, which no quota refuses or counts. */
int client_new_for_daemon(struct core *core, const struct credentials *credentials,
			  struct rp_control_area *control, void *host, struct client **client,
			  struct cause *cause);
/* The first step of those: its record and its charge. Checks no quota. */
int client_admit(struct tenant *tenant, const struct credentials *credentials,
		 struct client **client, struct cause *cause);
/* Says that the daemon has made it, so that it is none of its user's "clients". Not saved. */
void client_hide(struct client *client);
int client_restore(struct core *core, uint32_t cell, const struct saved_client *saved);

/* Saves it. Its descriptors must be in the store by now. Only then may it make requests. */
void client_confirm(struct client *client);

struct client *client_find(struct core *core, uint64_t id);

/* A byte has come on its wake socket, or its control socket has room again. */
void client_ring(struct client *client);
/* Has its doorbells and its queue polled until it is quiet again. */
void client_poll_soon(struct client *client);

/* No one user's backlog may hold up what several wait for. */
static inline struct work_queue *client_work_queue(struct client *client)
{
	return client->serves_several ? &client->core->work.unowned : &client->tenant->work;
}

/* Has its cycle run, for a handle that has been put on one of its lists. */
static inline void client_ask_for_turn(struct client *client)
{
	work_queue_add(client_work_queue(client), &client->cycle.work);
}

/* Rings @bell in @slot, after news has been stored. */
void client_notify(struct client *client, uint32_t slot, _Atomic uint32_t *bell);
/* Marks @slot for rp_poll(). */
void client_mark(struct client *client, uint32_t slot);

/* It holds less than it did, so ask for client_reap() in the next turn. */
void client_lightened(struct client *client);
/* Frees it if it has gone and holds nothing. */
void client_reap(struct client *client);
void client_destroy(struct client *client);

static inline struct client *client_of_pool(struct pool *pool)
{
	return container_of(pool, struct client, pool);
}

#endif

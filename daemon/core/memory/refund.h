/*
 * Lets a request wait for what is being given back, so that to free and then to ask again succeeds.
 *
 * A charge lasts until its object is really gone: until a channel's two ends have agreed that it is
 * over, and a slab has been deregistered and punched. A request that does not fit meanwhile is put
 * off, and is run again from its start until it fits, or until nothing more can be expected.
 *
 * Whoever can run a request again brackets it with refund_wait_enter() and refund_wait_leave(). A
 * check of a limit in between still gives -EDQUOT, but neither counts nor logs what it has put off.
 */
#ifndef CORE_MEMORY_REFUND_H
#define CORE_MEMORY_REFUND_H

#include "core/context.h"

/* A request that waits is run again at each refund to its user, and at ticks that grow apart. */
#define REFUND_TICK_NS (500 * NS_PER_US)
#define REFUND_TICK_MAX_NS (10 * NS_PER_MS)
/* How long something that has been closed is expected to go. Its peer may keep it for ever. */
#define CLOSING_PATIENCE_NS (2 * NS_PER_S)
/* How long a user's slabs may make no progress. It can lock its memfd for ever. */
#define RELEASE_PATIENCE_NS (10 * NS_PER_S)

/* What one tenant has coming back, and the requests that wait for that. */
struct refunds {
	struct core *core;
	struct work_queue *work;
	struct list node;     /* in core->awaited_refunds, while it has @waits */
	struct list waits;    /* oldest first; only that one is run again */
	uint64_t queued_ns;   /* when the latest came */
	struct list closings; /* oldest first */
	uint64_t closed_tick; /* when the latest began */
	uint64_t releasing_bytes;
	uint64_t released_ns; /* when they last made progress */
};

/* Marks a charge whose object nobody holds any more. Starts zeroed. */
struct closing {
	struct list node;
	uint64_t since_ns;
	bool begun;
};

/* Lives in whatever has made the request. */
struct refund_wait {
	struct work retry;	 /* runs the request again, or has that done soon */
	struct refunds *refunds; /* those that it waits for, or NULL */
	struct list node;
	struct refund_wait *outer;
	bool put_off; /* in the present attempt */

	/* Its age. The wait for one request also counts for those that were made with it. */
	bool aging;
	uint64_t since_ns, since_tick;
	uint64_t horizon_ns; /* what is closed later than this does not concern it */
};

/* What would make a request fit, besides its user's own closings. */
enum prospect {
	PROSPECT_NONE,
	PROSPECT_GIVING_WAY,  /* rings that shrink, or other users' closings */
	PROSPECT_RELEASE,     /* slabs that are being released, whoever's they are */
	PROSPECT_OWN_RELEASE, /* its user's own are enough */
	PROSPECT_CERTAIN,     /* a job of its own, or an earlier request, has yet to end */
};

void refunds_init(struct refunds *refunds, struct core *core, struct work_queue *work);
/* Whatever still waits is run again. */
void refunds_fini(struct refunds *refunds);

/* Each is harmless if it has been done. */
void closing_begin(struct closing *closing, struct refunds *refunds);
void closing_end(struct closing *closing, struct refunds *refunds);

void refunds_begin_release(struct refunds *refunds, uint64_t bytes);
void refunds_end_release(struct refunds *refunds, uint64_t bytes);
/* Something has been refunded. */
void refunds_announce(struct refunds *refunds);

/* For a check that has failed: puts the present request off, or returns false to refuse it. */
bool refunds_await(struct refunds *refunds, enum prospect prospect);
/* Puts it off, though it might fit, unless its user's slabs have stopped coming back. */
bool refunds_await_release(struct refunds *refunds);
/* For when core->refund_ns has come. */
void refunds_tick(struct core *core);

void refund_wait_init(struct refund_wait *wait, void (*retry)(struct work *retry));
void refund_wait_enter(struct refund_wait *wait, struct core *core);
/* Returns whether the request, which has @failed or not, is put off. If not, the wait is over. */
bool refund_wait_leave(struct refund_wait *wait, struct core *core, bool failed);
/* Harmless if it does not wait. Call it before freeing @wait. */
void refund_wait_cancel(struct refund_wait *wait);

/* The next attempt is of a request that is newer than the last wait. */
static inline void refund_wait_renew(struct refund_wait *wait)
{
	wait->aging = false;
}

/* Whether the present request has been put off, so that its failure must leave no trace. */
static inline bool request_is_put_off(const struct core *core)
{
	return core->refund_wait && core->refund_wait->put_off;
}

#endif

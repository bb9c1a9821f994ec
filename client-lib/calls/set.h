/*
 * Many channels, and perhaps a listener, that one thread waits for and rp_poll() sees as one
 * handle.
 *
 * That thread, the runner, looks at the hot members without a lock. A cold member is armed and
 * costs nothing until its slot is marked; whoever takes the mark moves it to the stirred ones, and
 * the runner makes it hot again. The lists change under the poller's lock, the hot one only by
 * the runner's hand. Calls are the runner's, unless they say otherwise.
 */
#ifndef RP_CALLS_SET_H
#define RP_CALLS_SET_H

#include "client.h"
#include "wait.h"

struct rp_member {
	struct rp_handle *handle; /* its events are what the member waits for */
	_Atomic bool opening;	  /* a channel that is ready once it has opened, or failed to */
	struct rp_reader *reader; /* a channel's, or NULL */
	uint32_t idle_looks;
	struct rp_members *list;
	TAILQ_ENTRY(rp_member) node;
};

TAILQ_HEAD(rp_members, rp_member);

/* The first member of a caller or a server. */
struct rp_set {
	struct rp_handle handle; /* its slot stays free */
	void (*drop)(struct rp_set *set);

	struct rp_members hot, stirred, cold;
	struct rp_member *turn; /* the hot member to look at next; NULL for the first */
	uint32_t count, hot_count, misses;
	struct rp_dozer *dozer;
	_Atomic uint32_t spins;

	_Atomic bool news;	 /* a member was marked since the runner last looked */
	_Atomic bool armed;	 /* rp_poll() may have stopped looking at the set */
	_Atomic bool pending;	 /* the set is ready whatever its members are */
	_Atomic uint64_t due_ns; /* or it will be then */
};

/* @drop frees what holds the set, for rp_disconnect(). Errors come with text. */
int rp_set_init(struct rp_set *set, struct rp_client *client, void (*drop)(struct rp_set *set));
/* Remove the members first. */
void rp_set_fini(struct rp_set *set);

/* It waits for RP_IN at first. Remove it before closing @handle. */
void rp_set_add(struct rp_set *set, struct rp_member *member, struct rp_handle *handle);
void rp_set_remove(struct rp_set *set, struct rp_member *member);

/* Any thread, but one at a time for each member. */
void rp_member_await(struct rp_member *member, uint32_t events);

/* Starts a round. Returns how many looks it has. */
uint32_t rp_set_begin(struct rp_set *set);

/* The next member that is ready, in turn; NULL once the round's @looks are spent. */
struct rp_member *rp_set_next(struct rp_set *set, uint32_t *looks);

/* As rp_waiter_wait(), for any member or the due time. */
int rp_set_wait(struct rp_set *set, struct rp_waiter *waiter);

/* After a wait that only spun: spins a little longer, with the least that shows a message. */
void rp_set_spin(struct rp_set *set, struct rp_waiter *waiter);

void rp_set_republish(struct rp_set *set, bool pending, uint64_t due_ns);

/* Tells rp_poll() what the runner has left to do: now, and later. */
static inline void rp_set_publish(struct rp_set *set, bool pending, uint64_t due_ns)
{
	if (pending != atomic_load_explicit(&set->pending, memory_order_relaxed) ||
	    due_ns != atomic_load_explicit(&set->due_ns, memory_order_relaxed))
		rp_set_republish(set, pending, due_ns);
}

/* For the public *_watch calls. Any thread; @set may be NULL. */
int rp_set_watch(struct rp_set *set, uint32_t events, void *context);

static inline bool rp_set_due(struct rp_set *set)
{
	uint64_t due_ns = atomic_load(&set->due_ns);

	return due_ns != RP_NEVER && rp_clock_ns(CLOCK_MONOTONIC) >= due_ns;
}

/* 0, -EINVAL or -ECHILD. */
static inline int rp_set_usable(const struct rp_set *set)
{
	if (rp_unlikely(!set))
		return -EINVAL;
	return rp_unlikely(rp_client_inherited(set->handle.client)) ? -ECHILD : 0;
}

#endif

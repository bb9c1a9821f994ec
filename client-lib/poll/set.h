/*
 * A set of handles that are waited for together: those that an app watches, or the channels of one
 * caller or server. This file only keeps the lists. poller.h adds the lock and the sleeping.
 *
 * Each round looks at the hot members in turn, so their senders need tell nobody. A cold member is
 * not ready and has its bells set to RP_BELL_MARK, so it costs nothing until its slot appears in
 * the events bitmap. Whoever finds it there moves it to the marked ones, and the thread that runs
 * the set makes it hot again.
 *
 * The lists change under the poller's lock, and the hot one only by the runner's hand. So a set
 * that has just one runner looks at its hot members without the lock.
 */
#ifndef RP_POLL_SET_H
#define RP_POLL_SET_H

#include "clock.h"
#include "handle.h"

/* So few members stay hot, and so need no news from the daemon while the runner is awake. */
#define RP_SET_FEW 2

struct rp_set {
	struct rp_handle handle; /* stands for a nested set among the app's; its slot stays free */

	struct rp_handle_list hot, marked, cold;
	LIST_HEAD(, rp_sleeper) sleepers; /* for poller.c: the threads that wait for it */
	struct rp_handle *turn;		  /* the hot member to look at next; NULL for the first */
	uint32_t count, hot_count;
	uint32_t misses;      /* looks in vain since the last cooling */
	uint32_t vain_checks; /* by rp_set_any_ready(), since that last armed the members */
	_Atomic uint32_t spins;

	bool quiet; /* all members were armed and not ready, and none was marked since */
	_Atomic bool has_marked; /* there are marked members */
	_Atomic uint64_t
		due_ns; /* the runner has work then, whatever the members do; or RP_NEVER */
};

/* Leaves @set->handle alone. */
void rp_set_init(struct rp_set *set);

/* For these, hold the poller's lock. */

/* A new member is cold until it is marked. */
void rp_set_add(struct rp_set *set, struct rp_handle *member);
void rp_set_remove(struct rp_handle *member);
/* @member may have news. */
void rp_set_mark(struct rp_handle *member);

/* Makes the marked members hot. If too many looks were in vain, it cools the idle ones. */
void rp_set_refresh(struct rp_set *set);
/* Before a sleep: arms all members, and cools those that are not ready. Returns @set->quiet. */
bool rp_set_cool(struct rp_set *set);

/*
 * These two serve a thread that is not the runner. The second returns as ops->arm() does. That
 * thread cannot cool members, so it makes an idle set quiet, which then costs it nothing.
 */
bool rp_set_any_ready(struct rp_set *set);
bool rp_set_arm(struct rp_set *set);

/* The rest is for the runner, and needs no lock of its own. */

/* Whether rp_set_refresh() would cool members. */
bool rp_set_needs_cooling(const struct rp_set *set);

/* The next member that is ready, in turn, and its *@events; NULL once the *@looks are spent. */
struct rp_handle *rp_set_next(struct rp_set *set, uint32_t *looks, uint32_t *events);

/* Whether a hot member has a message, by the least that shows one. That member's turn is next. */
bool rp_set_find_input(struct rp_set *set);

static inline bool rp_set_due(struct rp_set *set)
{
	uint64_t due_ns = atomic_load(&set->due_ns);

	return due_ns != RP_NEVER && rp_clock_ns(CLOCK_MONOTONIC) >= due_ns;
}

#endif

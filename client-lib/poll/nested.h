/*
 * The set of a caller or a server: many channels, and perhaps a listener, that one thread runs and
 * that rp_poll() sees as one handle. Calls are that thread's, unless they say otherwise.
 */
#ifndef RP_POLL_NESTED_H
#define RP_POLL_NESTED_H

#include "poll/poller.h"
#include "ring/end.h"

/* The first member of a caller or a server. */
struct rp_nested_set {
	struct rp_set set;
	void (*drop)(struct rp_nested_set *nested);
	struct rp_handle *port; /* the member whose RP_OPENED is the set's, or NULL */
	int shortage; /* -ENOMEM or -EMFILE that has held a member up, until the app is told */

	struct rp_alarm alarm; /* for the due time, while rp_poll() does not look */
	_Atomic bool armed;    /* rp_poll() may have stopped looking at the set */
	_Atomic bool pending;  /* the set is ready whatever its members are */
};

/* @drop frees what holds the set, for rp_disconnect(). Errors come with text. */
int rp_nested_init(struct rp_nested_set *nested, struct rp_client *client,
		   void (*drop)(struct rp_nested_set *nested));
/* Close the members first. */
void rp_nested_fini(struct rp_nested_set *nested);

/* @member stays until it is closed. @context is what rp_nested_next() gives for it. */
void rp_nested_add(struct rp_nested_set *nested, struct rp_handle *member, uint32_t events,
		   void *context);

/* Starts a round. Returns how many looks it has. */
uint32_t rp_nested_begin(struct rp_nested_set *nested);

/* The context of the next member that is ready; NULL once the round's *@looks are spent. */
static inline void *rp_nested_next(struct rp_nested_set *nested, uint32_t *looks)
{
	uint32_t events;
	struct rp_handle *member = *looks ? rp_set_next(&nested->set, looks, &events) : NULL;

	return member ? member->context : NULL;
}

/* As rp_waiter_wait(), for any member or the due time. */
int rp_nested_wait(struct rp_nested_set *nested, struct rp_waiter *waiter);

/* After a wait that only spun: spins a little longer, with the least that shows a message. */
void rp_nested_spin(struct rp_nested_set *nested, struct rp_waiter *waiter);

void rp_nested_republish(struct rp_nested_set *nested, bool pending, uint64_t due_ns);

/* Tells rp_poll() what the runner has left to do: now, and later. */
static inline void rp_nested_publish(struct rp_nested_set *nested, bool pending, uint64_t due_ns)
{
	if (pending != atomic_load_explicit(&nested->pending, memory_order_relaxed) ||
	    due_ns != atomic_load_explicit(&nested->set.due_ns, memory_order_relaxed))
		rp_nested_republish(nested, pending, due_ns);
}

/* For the public *_watch calls. Any thread; @nested may be NULL. */
int rp_nested_watch(struct rp_nested_set *nested, uint32_t events, void *context);

static inline struct rp_client *rp_nested_client(const struct rp_nested_set *nested)
{
	return nested->set.handle.client;
}

/* 0, -EINVAL or -ECHILD. */
static inline int rp_nested_usable(const struct rp_nested_set *nested)
{
	if (rp_unlikely(!nested))
		return -EINVAL;
	return rp_unlikely(rp_client_inherited(rp_nested_client(nested))) ? -ECHILD : 0;
}

#endif

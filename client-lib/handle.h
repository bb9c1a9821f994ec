/* What channels and listeners have in common: a slot, and a place in rp_poll(). */
#ifndef RP_HANDLE_H
#define RP_HANDLE_H

#include "internal/layout.h"

#include <sys/queue.h>

struct rp_handle;

struct rp_handle_ops {
	/* Which of @events hold. Any thread may ask, beside a sender and a receiver. */
	uint32_t (*ready)(struct rp_handle *handle, uint32_t events);
	/* Sets RP_BELL_MARK wherever news of @events is rung. Returns whether an app rings it. */
	bool (*arm)(struct rp_handle *handle, uint32_t events);
	/* Closes and frees it, for rp_disconnect(). */
	void (*drop)(struct rp_handle *handle);
	/* For an owner: @part may have news. Comes under the poller's lock. */
	void (*stir)(struct rp_handle *handle, struct rp_handle *part);
};

/* The first member of a channel or a listener. */
struct rp_handle {
	const struct rp_handle_ops *ops;
	struct rp_client *client;
	struct rp_slot *slot;
	uint32_t index; /* of @slot */

	/* Changed under the poller's lock. */
	_Atomic uint32_t events;
	void *context;
	bool hot;
	uint32_t idle_looks;
	TAILQ_ENTRY(rp_handle) hot_node;
	/* The handle that this is a part of, if any: that one is polled, and drops this one. */
	struct rp_handle *owner;
	uint64_t alarm_ns; /* 0 unless it is among the poller's alarms */
	LIST_ENTRY(rp_handle) alarm_node;
};

#endif

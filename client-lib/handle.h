/* What everything that an app can watch has in common: a slot, and a place in a poll set. */
#ifndef RP_HANDLE_H
#define RP_HANDLE_H

#include "client.h"

#include <sys/queue.h>

struct rp_handle;

struct rp_handle_ops {
	/* Which of @events hold. Any thread may ask, beside a sender and a receiver. */
	uint32_t (*ready)(struct rp_handle *handle, uint32_t events);
	/* Sets RP_BELL_MARK wherever news of @events is rung. Returns whether an app rings it. */
	bool (*arm)(struct rp_handle *handle, uint32_t events);
	/* Closes and frees it, for rp_disconnect(). */
	void (*drop)(struct rp_handle *handle);
};

TAILQ_HEAD(rp_handle_list, rp_handle);

/* The first member of a channel, a listener, a transfer, a buffer or a set. */
struct rp_handle {
	const struct rp_handle_ops *ops;
	struct rp_client *client;
	struct rp_slot *slot;
	uint32_t index; /* of @slot */

	/* For poll/. */
	_Atomic uint32_t events; /* that it is watched for */
	void *context;
	struct rp_set *set;	     /* that it is a member of, or NULL */
	struct rp_handle_list *list; /* which of that set's lists it is in */
	TAILQ_ENTRY(rp_handle) node;
	uint32_t idle_looks;
	struct rp_reader *reader; /* if set, a quick way to see RP_IN */
};

/* Takes a free slot for @handle. Returns 0, or an error with its text. */
int rp_handle_init(struct rp_handle *handle, const struct rp_handle_ops *ops,
		   struct rp_client *client);
/* Gives it the slot @index, which the caller has taken. */
void rp_handle_init_at(struct rp_handle *handle, const struct rp_handle_ops *ops,
		       struct rp_client *client, uint32_t index);

/* Adds RP_APP_* @flags to its slot, and tells the daemon. */
void rp_handle_announce(struct rp_handle *handle, uint32_t flags);

/* Releases its slot. Call rp_poller_forget() first. */
void rp_handle_fini(struct rp_handle *handle);

#endif

/* A process that is connected to this daemon, or was, and still has data on its way. */
#ifndef CORE_CLIENT_H
#define CORE_CLIENT_H

#include "core/core.h"
#include "core/pool.h"

struct client {
	struct core *core;
	struct saved_client saved;
	uint32_t cell;
	struct rp_control_area *control; /* the app can write all of it */
	void *host;			 /* the owner's */

	struct list node, hot_node, spent_node;
	struct table_entry by_id;
	struct tenant *tenant;
	struct charge charge;
	struct list channels, ports;
	uint32_t channel_count, port_count;
	struct pool pool;
	struct rp_bitmap_cursor doorbells;
	uint64_t active_ns;
	bool stalled; /* its next submission waits for room on the socket */
};

/* Admits a client, which is not saved yet. @control is zeroed. May give -EDQUOT. */
int client_new(struct core *core, const struct credentials *credentials,
	       struct rp_control_area *control, void *host, struct client **client,
	       struct cause *cause);

/* Saves it. Its descriptors must be in the store by now. Only then may it make requests. */
void client_confirm(struct client *client);

/* A byte has come on its wake socket. */
void client_ring(struct client *client);

/*
 * Its process has ended, or it is being dropped. Frees its ports at once; what it had committed is
 * still delivered. client_release() follows, from a later core_poll(). Harmless if repeated.
 */
void client_gone(struct client *client);

struct client *client_find(struct core *core, uint64_t id);

/* For the rest of the core. */

/* Makes a client with no app, whose memory only the daemon maps, at the expense of @payer. */
int client_new_hidden(struct client *payer, struct client **client);
int client_restore(struct core *core, uint32_t cell, const struct saved_client *saved);
void client_destroy(struct client *client);
/* Frees it if it has gone and holds nothing. */
void client_reap(struct client *client);
/* Asks for client_reap() in the next turn. */
void client_lightened(struct client *client);
/* Has its doorbells polled until it is quiet again. */
void client_warm(struct client *client);
/* Frees the ports and lets go of the channels of a client that has gone. */
void client_vacate(struct client *client);
bool client_poll(struct client *client);
bool client_arm(struct client *client);
/* Rings @bell in @slot, after news has been stored. */
void client_notify(struct client *client, uint32_t slot, _Atomic uint32_t *bell);
/* Marks @slot for rp_poll(). */
void client_mark(struct client *client, uint32_t slot);
/* Tells the app to look at everything again. */
void client_rouse(struct client *client);

#endif

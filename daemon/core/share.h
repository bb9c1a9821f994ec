/*
 * Whose data goes next on a link: tenants by deficit round robin on their weights, and a tenant's
 * streams in turn, under the link's cap on bytes in flight and the tenant's cap on its rate.
 */
#ifndef CORE_SHARE_H
#define CORE_SHARE_H

#include "core/transmit.h"

/* One tenant's place on one link. It lives while a channel refers to it. */
struct share {
	struct table_entry by_tenant;
	struct tenant *tenant;
	struct list node;  /* in link->shares, while @turns is not empty */
	struct list turns; /* channels that can send */
	int64_t deficit_bytes;
	uint64_t sent_bytes;
	uint64_t ticks; /* a clock that runs with bytes sent for each unit of weight; it wraps */
	uint32_t references;
};

/* Returns false without memory. */
bool share_join(struct channel *channel);
void share_leave(struct channel *channel);

/* Each is harmless if repeated. */
void share_enqueue(struct channel *channel);
void share_dequeue(struct channel *channel);

/* Adds data to @batch until that is full, or nobody may send more. */
void share_fill(struct link *link, struct batch *batch);

#endif

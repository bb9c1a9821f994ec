/*
 * Whose data goes next on a link: tenants by deficit round robin on their weights, and a tenant's
 * streams in turn, under the link's cap on bytes in flight and the tenant's cap on its rate.
 */
#ifndef CORE_LINK_SCHEDULER_H
#define CORE_LINK_SCHEDULER_H

#include "core/link/link.h"
#include "core/stream/sender.h"

/* One tenant's place on one link. It lives while a stream refers to it. */
struct share {
	struct link *link;
	struct tenant *tenant;
	struct table_entry by_tenant;
	struct list node;    /* in link->shares, while @streams is not empty */
	struct list streams; /* those that can send, in their turns */
	struct timer capped; /* runs while its tenant's rate cap keeps it off that list */
	int64_t deficit_bytes;
	uint64_t sent_bytes;
	uint64_t ticks; /* a clock that runs with bytes sent for each unit of weight; it wraps */
	uint32_t references;
};

struct scheduled_stream {
	struct sender *sender;
	struct share *share; /* NULL until it has joined */
	struct list node;
};

void scheduled_stream_init(struct scheduled_stream *stream, struct sender *sender);

/* Lets @stream send on @link, out of @tenant's share. Returns false without memory. */
bool scheduler_join(struct scheduled_stream *stream, struct link *link, struct tenant *tenant);

/* Each of these is harmless if repeated. */
void scheduler_leave(struct scheduled_stream *stream);
void scheduler_enqueue(struct scheduled_stream *stream);
void scheduler_dequeue(struct scheduled_stream *stream);

/* The stream whose turn it is, which may send *@budget of the @most bytes; NULL if none may. */
struct scheduled_stream *scheduler_next(struct link *link, uint64_t most, uint64_t *budget);
/* Ends that turn. Returns false if it could not send for lack of room in the frame. */
bool scheduler_end_turn(struct scheduled_stream *stream, uint64_t sent_bytes);

#endif

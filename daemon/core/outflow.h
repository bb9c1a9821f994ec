/* The sending half of a remote channel: from the app's source ring into the peer's tokens. */
#ifndef CORE_OUTFLOW_H
#define CORE_OUTFLOW_H

#include "core/transmit.h"

/* Forgets the tokens, and all else that held for one path. */
void outflow_reset(struct channel *channel);

uint64_t outflow_limit(const struct channel *channel);
uint64_t outflow_ceiling(const struct channel *channel);
/* Bytes for which there are both data and tokens. */
uint64_t outflow_sendable(const struct channel *channel);

/* Acts on what has changed: grows the ring, and queues for the link. */
void outflow_review(struct channel *channel);

/* Sends up to @budget bytes. Returns how many; with none, the frame is full or it has parked. */
uint64_t outflow_send(struct channel *channel, struct batch *batch, uint64_t budget);
bool outflow_put_want(struct channel *channel, struct wire_writer *writer);

/* These take what the peer says, and return false if that cannot be true. */
bool outflow_take_token(struct channel *channel, const struct wire_entry *entry);
bool outflow_take_ack(struct channel *channel, uint64_t delivered, uint64_t consumed);
bool outflow_take_listing(struct channel *channel, uint64_t delivered, uint64_t consumed);

/* Goes back to the floor, as far as the app and the data in flight allow now. */
void outflow_shrink(struct channel *channel);

#endif

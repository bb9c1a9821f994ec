/* The receiving half of a remote channel: it grants the ring, and hands over what has arrived. */
#ifndef CORE_INFLOW_H
#define CORE_INFLOW_H

#include "core/channel.h"

/* Forgets the tokens, and all else that held for one path. */
void inflow_reset(struct channel *channel);

/* Acts on what has changed: retires and grows rings, and queues grants and acknowledgements. */
void inflow_review(struct channel *channel);
/* The channel has gone quiet, so room that was too little to be worth a token is granted now. */
void inflow_grant_rest(struct channel *channel);
/* The reader's tail at which there will be something to do. */
uint64_t inflow_tail_of_interest(const struct channel *channel);

/* These return false if the frame is full. */
bool inflow_put_grants(struct channel *channel, struct wire_writer *writer);
bool inflow_put_ack_if_new(struct channel *channel, struct wire_writer *writer);

/* These take what the peer says, and return false or NULL if that cannot be true. */
void *inflow_place(struct channel *channel, uint64_t offset, uint64_t length);
bool inflow_take_data(struct channel *channel, const struct wire_entry *entry);
bool inflow_take_want(struct channel *channel, const struct wire_entry *entry);
bool inflow_take_return(struct channel *channel, uint64_t offset);

/* Goes back to the floor, recalling tokens first if the peer has any. */
void inflow_shrink(struct channel *channel);

#endif

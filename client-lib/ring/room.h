/* Where a writer's room comes from: the daemon, or on a local channel the writer itself. */
#ifndef RP_RING_ROOM_H
#define RP_RING_ROOM_H

#include "ring/writer_state.h"

void rp_room_init(struct rp_writer *writer);

/*
 * Updates the writer's view, limit, ring size and ceiling, for a message of @wanted stream bytes.
 * They may be relied on once rp_writer_claim() has succeeded.
 */
int rp_room_refresh(struct rp_writer *writer, uint64_t wanted);

/* Asks for @wanted bytes beyond the head. The writer is ready again once it has @needed. */
void rp_room_ask(struct rp_writer *writer, uint64_t wanted, uint64_t needed);

/* Withdraws that request, if there is one. */
void rp_room_withdraw(struct rp_writer *writer);

/* Returns 0 if every whole message has been delivered, or @consumed; else asks, and -EAGAIN. */
int rp_writer_flush(struct rp_writer *writer, bool consumed);

/* Whether the last refused call can progress; true if none was refused. */
bool rp_writer_ready(struct rp_writer *writer);

static inline uint64_t rp_room_bytes(const struct rp_writer *writer)
{
	return writer->limit > writer->head ? writer->limit - writer->head : 0;
}

#endif

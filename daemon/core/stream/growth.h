/* Gives a stream a larger ring, within its budgets. reclaim.h takes such rings back. */
#ifndef CORE_STREAM_GROWTH_H
#define CORE_STREAM_GROWTH_H

#include "core/stream/stream.h"

#define GROWN_RING_MIN_BYTES (64 * KIB)
/* A stream that has been refused what it needs for this long may as well stop waiting. */
#define GROWTH_DENIAL_NS (400 * NS_PER_MS)

/*
 * Starts a ring of @wanted bytes, or as near to that as the budgets allow. One that is smaller than
 * @needed counts as a refusal. Returns whether the stream has grown.
 */
bool stream_grow(struct stream *stream, uint64_t wanted, uint64_t needed);

bool stream_growth_is_denied(const struct stream *stream);

#endif

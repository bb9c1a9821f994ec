/*
 * The records of a topic. The daemons copy them, or drop them whole, and count nothing: a
 * subscriber works out what it has missed from the numbers here. All words are little-endian.
 *
 * Each record starts with a label: its part in the low bits, and above them the number of its
 * message, counted from 0. A small message is one WHOLE record. A larger one is a run of PIECEs and
 * a SEAL, which publishes it. A run that fails has no seal, and the next message takes its number.
 */
#ifndef RP_TOPICS_FORMAT_H
#define RP_TOPICS_FORMAT_H

#include "internal/layers.h"
#include "internal/record.h"

enum rp_topic_part {
	RP_TOPIC_WHOLE, /* the label, and the message */
	RP_TOPIC_PIECE, /* the whole header, and the bytes from @offset on */
	RP_TOPIC_SEAL,	/* the whole header alone, with @offset at @total */
};

#define RP_TOPIC_PART_BITS 2
/* The most bytes of a message that one record holds. */
#define RP_TOPIC_PIECE_BYTES 4096U

struct rp_topic_header {
	uint64_t label;
	uint64_t run; /* counted from 1, so that the pieces of two runs are never joined */
	uint64_t offset, total;
};

_Static_assert(RP_WORD_BYTES + sizeof(struct rp_topic_header) + RP_TOPIC_PIECE_BYTES <=
		       RP_TOPIC_RECORD_MAX_BYTES,
	       "the daemon takes no larger record");

static inline uint64_t rp_topic_label(enum rp_topic_part part, uint64_t number)
{
	return htole64(number << RP_TOPIC_PART_BITS | part);
}

#endif
